/* What AVX2 and AVX-512 spell alike. MM(name) is the intrinsic at the target's width. */
#pragma once

#define BINARY(type, name, native, intrinsic) \
  PRIMITIVE type name(type a, type b) { return (type)MM(intrinsic)((native)a, (native)b); }

BINARY(vf32, f32_larger, mfloat, max_ps)
BINARY(vf32, f32_smaller, mfloat, min_ps)
BINARY(vi32, i32_max, mint, max_epi32)
BINARY(vi32, i32_min, mint, min_epi32)
BINARY(vi16, i16_add, mint, adds_epi16)
BINARY(vu8, u8_max, mint, max_epu8)
BINARY(vu8, u8_min, mint, min_epu8)

PRIMITIVE vf32 f32_fma(vf32 a, vf32 b, vf32 c) { return (vf32)MM(fmadd_ps)((mfloat)a, (mfloat)b, (mfloat)c); }
PRIMITIVE vf32 f32_held(vf32 x) { __asm__("" : "+v"(x)); return x; }
PRIMITIVE vf32 f32_sqrt(vf32 x) { return (vf32)MM(sqrt_ps)((mfloat)x); }
PRIMITIVE vf32 f32_clamp(vf32 x, vf32 low, vf32 high) { return f32_smaller(high, f32_larger(low, x)); }
PRIMITIVE vi16 i32_pack(vi32 a, vi32 b) { return (vi16)MM(packs_epi32)((mint)a, (mint)b); }

typedef uint64_t vu64 __attribute__((vector_size(VECTOR_BYTES)));
typedef double vf64 __attribute__((vector_size(VECTOR_BYTES)));

PRIMITIVE vi32 odd_lanes(vi32 x) { return (vi32)MM(shuffle_epi32)((mint)x, 0xF5); }
PRIMITIVE vu64 even_products(vi32 a, vi32 b) { return (vu64)MM(mul_epi32)((mint)a, (mint)b); }

PRIMITIVE vi32 i32_rounding_high_multiply(vi32 x, vi32 multiplier) {
  vu64 even = even_products(x, multiplier) + (1u << 30);
  vu64 odd = even_products(odd_lanes(x), odd_lanes(multiplier)) + (1u << 30);
  return high_halves((vi32)(even + even), (vi32)(odd + odd));
}

/* Both roundings are one 64-bit addend, which a loop over pixels computes once. */
PRIMITIVE vi32 i32_rescale_half_up(vi32 x, vi32 multiplier, vi32 shift) {
  vu64 first = (vu64){0} + (1u << 30);
  vu64 even_addend = first + (first << ((vu64)shift & 63)), odd_addend = first + (first << ((vu64)shift >> 32));
  vu64 even = even_products(x, multiplier) + even_addend;
  vu64 odd = even_products(odd_lanes(x), odd_lanes(multiplier)) + odd_addend;
  return high_halves((vi32)even, (vi32)odd) >> (shift - 1);
}

PRIMITIVE mhalf scale_rounded_half(mhalf x, const double *scales) {
  vf64 product = (vf64)MM(cvtepi32_pd)(x) * (vf64)MM(loadu_pd)(scales);
  vu64 half = ((vu64)product & 0x8000000000000000u) | (vu64)MM(set1_pd)(ALMOST_HALF);
  return MM(cvttpd_epi32)((mdouble)(product + (vf64)half));
}
