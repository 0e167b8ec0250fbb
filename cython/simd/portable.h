/* Any little-endian CPU: 16-byte vectors, which the compiler maps to whatever it has. */
#pragma once

#include <math.h>

#define VECTOR_BYTES 16
#define TILE_VECTORS 2
#define TILE_SUMS 8
#define DOT_GROUP 2
#define DOT_UNSIGNED 0
#include "common.h"

#define EACH_LANE(type, expression) \
  type result;                      \
  for (int i = 0; i < (int)(sizeof result / sizeof result[0]); i++) result[i] = (expression); \
  return result

#define DEFINE_CHOICE(type, name, comparison) \
  PRIMITIVE type name(type a, type b) { type mask = (type)(a comparison b); return (mask & a) | (~mask & b); }

DEFINE_CHOICE(vi32, i32_max, >)
DEFINE_CHOICE(vi32, i32_min, <)
DEFINE_CHOICE(vi16, i16_max, >)
DEFINE_CHOICE(vi16, i16_min, <)
DEFINE_CHOICE(vu8, u8_max, >)
DEFINE_CHOICE(vu8, u8_min, <)

PRIMITIVE vf32 f32_fma(vf32 a, vf32 b, vf32 c) { return a * b + c; }
PRIMITIVE vf32 f32_held(vf32 x) { return x; }
PRIMITIVE vf32 f32_sqrt(vf32 x) { EACH_LANE(vf32, sqrtf(x[i])); }
PRIMITIVE vf32 f32_larger(vf32 a, vf32 b) { return f32_select(a > b, a, b); }
PRIMITIVE vf32 f32_smaller(vf32 a, vf32 b) { return f32_select(a < b, a, b); }
PRIMITIVE vf32 f32_clamp(vf32 x, vf32 low, vf32 high) { return f32_smaller(high, f32_larger(low, x)); }

PRIMITIVE vi32 i32_from_u8(const void *p) { EACH_LANE(vi32, ((const uint8_t *)p)[i]); }
PRIMITIVE vi32 i32_from_u16(const void *p) { EACH_LANE(vi32, ((const uint16_t *)p)[i]); }

/* Lane i holds a[i] in its low half and b[i] in its high half. */
PRIMITIVE vi32 saturate_to_i16(vi32 x) { return i32_min(i32_max(x, i32_splat(INT16_MIN)), i32_splat(INT16_MAX)); }
PRIMITIVE vi16 i32_pack(vi32 a, vi32 b) {
  return (vi16)(((vu32)saturate_to_i16(a) & 0xFFFF) | (vu32)saturate_to_i16(b) << 16);
}
PRIMITIVE vi16 clamp_words(vi16 x, int16_t low, int16_t high) { return i16_min(i16_max(x, i16_splat(low)), i16_splat(high)); }
PRIMITIVE vi16 i16_add(vi16 a, vi16 b) { return clamp_words(a, -16384, 16383) + b; }
PRIMITIVE vu8 i16_pack(vi16 ab, vi16 cd) {
  vi16 x = clamp_words(ab, 0, 255), y = clamp_words(cd, 0, 255);
  return (vu8){x[0], x[2], x[4], x[6], x[1], x[3], x[5], x[7], y[0], y[2], y[4], y[6], y[1], y[3], y[5], y[7]};
}
PRIMITIVE uint32_t i32_bits(vi32 mask) { return (mask[0] & 1) | (mask[1] & 2) | (mask[2] & 4) | (mask[3] & 8); }
PRIMITIVE int i32_any(vi32 mask) { return (mask[0] | mask[1] | mask[2] | mask[3]) != 0; }

PRIMITIVE vi32 i32_rounding_high_multiply(vi32 x, vi32 multiplier) {
  EACH_LANE(vi32, ((int64_t)x[i] * multiplier[i] + (1 << 30)) >> 31);
}
PRIMITIVE vi32 i32_rescale_half_up(vi32 x, vi32 multiplier, vi32 shift) {
  EACH_LANE(vi32, ((int64_t)x[i] * multiplier[i] + (1 << 30) + ((int64_t)1 << (30 + shift[i]))) >> (31 + shift[i]));
}
PRIMITIVE vi32 i32_scale_rounded(vi32 x, const double *scales) {
  EACH_LANE(vi32, (int64_t)(x[i] * scales[i] + (x[i] < 0 ? -ALMOST_HALF : ALMOST_HALF)));
}

PRIMITIVE vu8 u8_lookup(const uint8_t *table, vu8 index) { EACH_LANE(vu8, table[index[i]]); }

PRIMITIVE vi16 widen(const void *p, uint8_t flip) { EACH_LANE(vi16, (int8_t)(((const uint8_t *)p)[i] ^ flip)); }
PRIMITIVE vi32 dot_inputs(const void *p, vu8 flip) { return (vi32)widen(p, flip[0]); }
PRIMITIVE vi32 dot_weights(const void *p) { return (vi32)widen(p, 0); }

PRIMITIVE void dot_interleave(vi32 *pair, const uint8_t **members, vu8 flip) {
  vi16 a = widen(members[0], flip[0]), b = widen(members[1], flip[0]);
  pair[0] = (vi32)(vi16){a[0], b[0], a[1], b[1], a[2], b[2], a[3], b[3]};
  pair[1] = (vi32)(vi16){a[4], b[4], a[5], b[5], a[6], b[6], a[7], b[7]};
}

/* An 8-bit input times a 9-bit weight fits in 16 bits. */
PRIMITIVE vi32 dot(vi32 sums, vi32 inputs, vi32 weights) {
  vi32 products = (vi32)((vi16)inputs * (vi16)weights);
  return i32_add(sums, ((vi32)((vu32)products << 16) >> 16) + (products >> 16));
}
PRIMITIVE vi32 dot_group(vi32 sums, const void *group, vi32 weights) {
  return dot(sums, i32_splat_from(group), weights);
}
