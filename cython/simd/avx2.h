/* AVX2 with FMA. Its byte multiply-add saturates, so exact dot products widen to 16 bits. */
#pragma once

#include <immintrin.h>

#define VECTOR_BYTES 32
#define TILE_VECTORS 2
#define TILE_SUMS 12
#define DOT_GROUP 2
#define DOT_UNSIGNED 1
#define HAS_NARROW_STORES
#include "common.h"

#define MM(name) _mm256_##name
typedef __m256 mfloat;
typedef __m256d mdouble;
typedef __m256i mint;
typedef __m128i mhalf;

PRIMITIVE vi32 high_halves(vi32 even, vi32 odd) {
  return (vi32)_mm256_blend_epi32(_mm256_srli_epi64((mint)even, 32), (mint)odd, 0xAA);
}

#include "x86.h"

PRIMITIVE mhalf load_half(const void *p) { return _mm_loadu_si128((const mhalf *)p); }
PRIMITIVE mint load_twice(const void *p) { return _mm256_broadcastsi128_si256(load_half(p)); }

PRIMITIVE mhalf low_words(vi32 x) {
  return _mm_packus_epi32(_mm256_castsi256_si128((mint)x), _mm256_extracti128_si256((mint)x, 1));
}
PRIMITIVE void i32_store_bytes(void *p, vi32 x) {
  _mm_storel_epi64((mhalf *)p, _mm_packus_epi16(low_words(x & 0xFF), _mm_setzero_si128()));
}
PRIMITIVE void i32_store_words(void *p, vi32 x) { _mm_storeu_si128((mhalf *)p, low_words(x & 0xFFFF)); }
PRIMITIVE vi32 i32_from_u8(const void *p) { return (vi32)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const mhalf *)p)); }
PRIMITIVE vi32 i32_from_u16(const void *p) { return (vi32)_mm256_cvtepu16_epi32(load_half(p)); }

PRIMITIVE vi32 i32_scale_rounded(vi32 x, const double *scales) {
  return (vi32)_mm256_set_m128i(scale_rounded_half(_mm256_extracti128_si256((mint)x, 1), scales + 4),
                                scale_rounded_half(_mm256_castsi256_si128((mint)x), scales));
}

PRIMITIVE uint32_t i32_bits(vi32 mask) { return _mm256_movemask_ps((mfloat)mask); }
PRIMITIVE int i32_any(vi32 mask) { return !_mm256_testz_si256((mint)mask, (mint)mask); }

PRIMITIVE vu8 i16_pack(vi16 ab, vi16 cd) {
  vi32 order = {0, 4, 1, 5, 2, 6, 3, 7};
  return (vu8)_mm256_permutevar8x32_epi32(_mm256_packus_epi16((mint)ab, (mint)cd), (mint)order);
}

/* A shuffle reads 16 entries and gives zero where bit 7 is set; bits 4 to 6 pick among the rest. */
PRIMITIVE mint lookup_row(const uint8_t *row, vu8 index) {
  return _mm256_or_si256(_mm256_shuffle_epi8(load_twice(row), (mint)index),
                         _mm256_shuffle_epi8(load_twice(row + 128), (mint)(index ^ 128)));
}
#define LOOKUP_EITHER(name, half, bit)                                                  \
  PRIMITIVE mint name(const uint8_t *table, vu8 index) {                                \
    mint choice = _mm256_slli_epi16((mint)index, 7 - bit);                              \
    return _mm256_blendv_epi8(half(table, index), half(table + (1 << bit), index), choice); \
  }
LOOKUP_EITHER(lookup_2_rows, lookup_row, 4)
LOOKUP_EITHER(lookup_4_rows, lookup_2_rows, 5)
LOOKUP_EITHER(lookup_8_rows, lookup_4_rows, 6)
PRIMITIVE vu8 u8_lookup(const uint8_t *table, vu8 index) { return (vu8)lookup_8_rows(table, index); }

/* Word i becomes byte order[i] of its own half. A shuffle within halves is cheaper than a widening across them. */
PRIMITIVE vi32 spread(mint bytes, vu8 flip, vi16 order) {
  return (vi32)_mm256_shuffle_epi8(bytes ^ (mint)flip, (mint)(order | INT16_MIN));
}

PRIMITIVE vi32 dot_inputs(const void *p, vu8 flip) {
  return spread(load_twice(p), flip, (vi16){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15});
}
PRIMITIVE vi32 dot_weights(const void *p) { return (vi32)_mm256_cvtepi8_epi16(load_half(p)); }

PRIMITIVE void dot_interleave(vi32 *pair, const uint8_t **members, vu8 flip) {
  mint a = load_twice(members[0]), b = load_twice(members[1]);
  pair[0] = spread(_mm256_unpacklo_epi64(a, b), flip, (vi16){0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15});
  pair[1] = spread(_mm256_unpackhi_epi64(a, b), flip, (vi16){0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15});
}

PRIMITIVE vi32 dot(vi32 sums, vi32 inputs, vi32 weights) {
  return i32_add(sums, (vi32)_mm256_madd_epi16((mint)weights, (mint)inputs));
}
PRIMITIVE vi32 dot_group(vi32 sums, const void *group, vi32 weights) {
  return dot(sums, i32_splat_from(group), weights);
}
