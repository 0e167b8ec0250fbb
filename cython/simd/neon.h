/* 64-bit Arm, with or without the dot-product extension. */
#pragma once

#include <arm_neon.h>

#define VECTOR_BYTES 16
#define TILE_VECTORS 4
#define TILE_SUMS 20
#define DOT_UNSIGNED 0
#ifdef TFLITE_PY_TARGET_neondot
#define DOT_GROUP 4
#else
#define DOT_GROUP 2
#define HAS_PLANAR_DOT
#endif
#define HAS_NARROW_STORES
#include "common.h"

PRIMITIVE vf32 f32_fma(vf32 a, vf32 b, vf32 c) { return vfmaq_f32(c, a, b); }
PRIMITIVE vf32 f32_held(vf32 x) { return x; }
PRIMITIVE vf32 f32_sqrt(vf32 x) { return vsqrtq_f32(x); }
PRIMITIVE vf32 f32_larger(vf32 a, vf32 b) { return vbslq_f32(vcgtq_f32(a, b), a, b); }
PRIMITIVE vf32 f32_smaller(vf32 a, vf32 b) { return vbslq_f32(vcltq_f32(a, b), a, b); }
PRIMITIVE vf32 f32_clamp(vf32 x, vf32 low, vf32 high) { return vminq_f32(vmaxq_f32(x, low), high); }
PRIMITIVE vi32 i32_max(vi32 a, vi32 b) { return vmaxq_s32(a, b); }
PRIMITIVE vi32 i32_min(vi32 a, vi32 b) { return vminq_s32(a, b); }
PRIMITIVE uint32_t i32_bits(vi32 mask) { return vaddvq_u32((vu32)mask & (vu32){1, 2, 4, 8}); }
PRIMITIVE int i32_any(vi32 mask) { return vmaxvq_u32((vu32)mask) != 0; }
PRIMITIVE vi16 i16_add(vi16 a, vi16 b) { return vqaddq_s16(a, b); }
PRIMITIVE vu8 u8_max(vu8 a, vu8 b) { return vmaxq_u8(a, b); }
PRIMITIVE vu8 u8_min(vu8 a, vu8 b) { return vminq_u8(a, b); }

PRIMITIVE uint8x8_t load_half(const void *p) { return vld1_u8((const uint8_t *)p); }
PRIMITIVE void i32_store_bytes(void *p, vi32 x) {
  int8x8_t bytes = vmovn_s16(vcombine_s16(vmovn_s32(x), vdup_n_s16(0)));
  memcpy(p, &bytes, 4);
}
PRIMITIVE void i32_store_words(void *p, vi32 x) { vst1_s8((int8_t *)p, vreinterpret_s8_s16(vmovn_s32(x))); }
PRIMITIVE vi32 i32_from_u8(const void *p) { return (vi32)vmovl_u16(vget_low_u16(vmovl_u8(load_half(p)))); }
PRIMITIVE vi32 i32_from_u16(const void *p) { return (vi32)vmovl_u16(vreinterpret_u16_u8(load_half(p))); }
PRIMITIVE vi16 i32_pack(vi32 a, vi32 b) { return vqmovn_high_s32(vqmovn_s32(a), b); }
PRIMITIVE vu8 i16_pack(vi16 ab, vi16 cd) { return vqmovun_high_s16(vqmovun_s16(ab), cd); }

PRIMITIVE vi32 i32_rounding_high_multiply(vi32 x, vi32 multiplier) { return vqrdmulhq_s32(x, multiplier); }
PRIMITIVE vi32 i32_rescale_half_up(vi32 x, vi32 multiplier, vi32 shift) {
  return vrshlq_s32(vqrdmulhq_s32(x, multiplier), -shift);
}

PRIMITIVE int32x2_t scale_rounded_half(int32x2_t x, const double *scales) {
  return vqmovn_s64(vcvtaq_s64_f64(vmulq_f64(vcvtq_f64_s64(vmovl_s32(x)), vld1q_f64(scales))));
}
PRIMITIVE vi32 i32_scale_rounded(vi32 x, const double *scales) {
  return vcombine_s32(scale_rounded_half(vget_low_s32(x), scales), scale_rounded_half(vget_high_s32(x), scales + 2));
}

PRIMITIVE vu8 u8_lookup(const uint8_t *table, vu8 index) {
  vu8 found = vqtbl4q_u8(vld1q_u8_x4(table), index);
  found = vqtbx4q_u8(found, vld1q_u8_x4(table + 64), index ^ 64);
  found = vqtbx4q_u8(found, vld1q_u8_x4(table + 128), index ^ 128);
  return vqtbx4q_u8(found, vld1q_u8_x4(table + 192), index ^ 192);
}

#if DOT_GROUP == 4

PRIMITIVE vi32 dot_inputs(const void *p, vu8 flip) { return (vi32)(u8_load(p) ^ flip); }
PRIMITIVE vi32 dot_weights(const void *p) { return i32_load(p); }

PRIMITIVE vi16 zip_bytes(const uint8_t *a, const uint8_t *b) {
  return (vi16)vzip1q_u8(vcombine_u8(load_half(a), vdup_n_u8(0)), vcombine_u8(load_half(b), vdup_n_u8(0)));
}
PRIMITIVE void dot_interleave(vi32 *pair, const uint8_t **members, vu8 flip) {
  vi16 ab = zip_bytes(members[0], members[1]), cd = zip_bytes(members[2], members[3]);
  pair[0] = (vi32)vzip1q_s16(ab, cd) ^ (vi32)flip;
  pair[1] = (vi32)vzip2q_s16(ab, cd) ^ (vi32)flip;
}

PRIMITIVE vi32 dot(vi32 sums, vi32 inputs, vi32 weights) {
  return vdotq_s32(sums, (int8x16_t)inputs, (int8x16_t)weights);
}
PRIMITIVE vi32 dot_group(vi32 sums, const void *group, vi32 weights) {
  return vdotq_lane_s32(sums, (int8x16_t)weights, vreinterpret_s8_u8(load_half(group)), 0);
}

#else /* A vector holds its four first members, then its four second ones: two widening multiply-adds. */

PRIMITIVE int dot_position(int lane, int member) { return member * LANES + lane; }

PRIMITIVE vi32 widen(uint8x8_t x) { return (vi32)vmovl_s8(vreinterpret_s8_u8(x)); }
PRIMITIVE vi32 dot_inputs(const void *p, vu8 flip) { return widen(veor_u8(load_half(p), vget_low_u8(flip))); }
PRIMITIVE vi32 dot_weights(const void *p) { return widen(vtbl1_u8(load_half(p), vcreate_u8(0x0705030106040200))); }

PRIMITIVE void dot_interleave(vi32 *pair, const uint8_t **members, vu8 flip) {
  int64x2_t a = (int64x2_t)dot_inputs(members[0], flip), b = (int64x2_t)dot_inputs(members[1], flip);
  pair[0] = (vi32)vzip1q_s64(a, b);
  pair[1] = (vi32)vzip2q_s64(a, b);
}

PRIMITIVE vi32 dot(vi32 sums, vi32 inputs, vi32 weights) {
  sums = vmlal_s16(sums, vget_low_s16((vi16)inputs), vget_low_s16((vi16)weights));
  return vmlal_high_s16(sums, (vi16)inputs, (vi16)weights);
}
PRIMITIVE vi32 dot_group(vi32 sums, const void *group, vi32 weights) {
  int16x4_t members = vreinterpret_s16_u8(load_half(group));
  sums = vmlal_lane_s16(sums, vget_low_s16((vi16)weights), members, 0);
  return vmlal_high_lane_s16(sums, (vi16)weights, members, 1);
}

#endif
