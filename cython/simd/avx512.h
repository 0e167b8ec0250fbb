/* AVX-512 F, BW, DQ, VL and VNNI: Cascade Lake, Zen 4 and later. */
#pragma once

#include <immintrin.h>

#define VECTOR_BYTES 64
#define TILE_VECTORS 4
#define TILE_SUMS 24
#define DOT_GROUP 4
#define DOT_UNSIGNED 1
#define CAN_ROUND_DOWN 1
#define HAS_MASKED_STORE
#define HAS_NARROW_STORES
#include "common.h"

#define MM(name) _mm512_##name
typedef __m512 mfloat;
typedef __m512d mdouble;
typedef __m512i mint;
typedef __m256i mhalf;

PRIMITIVE vi32 high_halves(vi32 even, vi32 odd) {
  return (vi32)_mm512_mask_shuffle_epi32((mint)odd, 0x5555, (mint)even, 0xF5);
}

#include "x86.h"

PRIMITIVE mhalf load_half(const void *p) { return _mm256_loadu_si256((const mhalf *)p); }
PRIMITIVE mint join(mhalf low, mhalf high) { return _mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1); }

PRIMITIVE void store_part(void *p, vu8 x, ptrdiff_t bytes) {
  /* A masked store pays for every cache line under the whole vector, so use the narrowest. */
  if (bytes <= 32)
    _mm256_mask_storeu_epi8(p, (uint32_t)((1ull << bytes) - 1), _mm512_castsi512_si256((mint)x));
  else
    _mm512_mask_storeu_epi8(p, ~0ull >> (64 - bytes), (mint)x);
}

PRIMITIVE void i32_store_bytes(void *p, vi32 x) { _mm_storeu_si128((__m128i *)p, _mm512_cvtepi32_epi8((mint)x)); }
PRIMITIVE void i32_store_words(void *p, vi32 x) { _mm256_storeu_si256((mhalf *)p, _mm512_cvtepi32_epi16((mint)x)); }
PRIMITIVE vi32 i32_from_u8(const void *p) { return (vi32)_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)p)); }
PRIMITIVE vi32 i32_from_u16(const void *p) { return (vi32)_mm512_cvtepu16_epi32(load_half(p)); }

PRIMITIVE vi32 i32_scale_rounded(vi32 x, const double *scales) {
  return (vi32)join(scale_rounded_half(_mm512_castsi512_si256((mint)x), scales),
                    scale_rounded_half(_mm512_extracti64x4_epi64((mint)x, 1), scales + 8));
}

#define DOWNWARD (_MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC)
PRIMITIVE vf32 f32_fma_down(vf32 a, vf32 b, vf32 c) { return _mm512_fmadd_round_ps(a, b, c, DOWNWARD); }
PRIMITIVE vi32 f32_floor(vf32 x) { return (vi32)_mm512_cvt_roundps_epi32(x, DOWNWARD); }

PRIMITIVE uint32_t i32_bits(vi32 mask) { return _mm512_movepi32_mask((mint)mask); }
PRIMITIVE int i32_any(vi32 mask) { return _mm512_test_epi32_mask((mint)mask, (mint)mask) != 0; }

PRIMITIVE vu8 i16_pack(vi16 ab, vi16 cd) {
  vi32 order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
  return (vu8)_mm512_permutexvar_epi32((mint)order, _mm512_packus_epi16((mint)ab, (mint)cd));
}

/* Byte permutes need VBMI, which Cascade Lake lacks, so the table is read as 128 words. */
PRIMITIVE mint lookup_words(const uint8_t *table, mint word_index, uint32_t upper_half) {
  mint low = _mm512_permutex2var_epi16((mint)u8_load(table), word_index, (mint)u8_load(table + 64));
  mint high = _mm512_permutex2var_epi16((mint)u8_load(table + 128), word_index, (mint)u8_load(table + 192));
  return _mm512_mask_blend_epi16(upper_half, low, high);
}
PRIMITIVE vu8 u8_lookup(const uint8_t *table, vu8 index) {
  mint x = (mint)index;
  mint even = lookup_words(table, _mm512_srli_epi16(x, 1), _mm512_movepi16_mask(_mm512_slli_epi16(x, 8)));
  mint odd = lookup_words(table, _mm512_srli_epi16(x, 9), _mm512_movepi16_mask(x));
  mint low_bytes = _mm512_mask_blend_epi8(0xAAAAAAAAAAAAAAAAull, even, _mm512_slli_epi16(odd, 8));
  mint high_bytes = _mm512_mask_blend_epi8(0xAAAAAAAAAAAAAAAAull, _mm512_srli_epi16(even, 8), odd);
  return (vu8)_mm512_mask_blend_epi8(_mm512_movepi8_mask(_mm512_slli_epi16(x, 7)), low_bytes, high_bytes);
}

PRIMITIVE vi32 dot_inputs(const void *p, vu8 flip) { return (vi32)(u8_load(p) ^ flip); }
PRIMITIVE vi32 dot_weights(const void *p) { return i32_load(p); }

PRIMITIVE void dot_interleave(vi32 *pair, const uint8_t **members, vu8 flip) {
  mint ab = join(load_half(members[0]), load_half(members[1]));
  mint cd = join(load_half(members[2]), load_half(members[3]));
  vi32 quads = {0, 8, 16, 24, 1, 9, 17, 25, 2, 10, 18, 26, 3, 11, 19, 27};
  mint transpose = _mm512_set4_epi32(0x0F0B0703, 0x0E0A0602, 0x0D090501, 0x0C080400);
  pair[0] = (vi32)_mm512_shuffle_epi8(_mm512_permutex2var_epi32(ab, (mint)quads, cd), transpose) ^ (vi32)flip;
  pair[1] = (vi32)_mm512_shuffle_epi8(_mm512_permutex2var_epi32(ab, (mint)(quads + 4), cd), transpose) ^ (vi32)flip;
}

PRIMITIVE vi32 dot(vi32 sums, vi32 inputs, vi32 weights) {
  return (vi32)_mm512_dpbusd_epi32((mint)sums, (mint)inputs, (mint)weights);
}
PRIMITIVE vi32 dot_group(vi32 sums, const void *group, vi32 weights) {
  return dot(sums, i32_splat_from(group), weights);
}
