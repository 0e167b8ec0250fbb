/* What the compiler's vector extensions express well on every target.
 * A target's header defines VECTOR_BYTES and DOT_GROUP, and then includes this. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define PRIMITIVE static inline __attribute__((always_inline))
#define LANES (VECTOR_BYTES / 4)

typedef float vf32 __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t vi32 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t vu32 __attribute__((vector_size(VECTOR_BYTES)));
typedef int16_t vi16 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint8_t vu8 __attribute__((vector_size(VECTOR_BYTES)));

#if DOT_GROUP == 4
typedef int8_t dot_member;
#else
typedef int16_t dot_member;
#endif

#define DEFINE_MEMORY_ACCESS(name, scalar)                                                        \
  PRIMITIVE v##name name##_load(const void *p) { v##name x; memcpy(&x, p, sizeof x); return x; } \
  PRIMITIVE void name##_store(void *p, v##name x) { memcpy(p, &x, sizeof x); }                   \
  PRIMITIVE v##name name##_splat(scalar x) { return x - (v##name){0}; }

DEFINE_MEMORY_ACCESS(f32, float)
DEFINE_MEMORY_ACCESS(i32, int32_t)
DEFINE_MEMORY_ACCESS(i16, int16_t)
DEFINE_MEMORY_ACCESS(u8, uint8_t)

PRIMITIVE vf32 f32_add(vf32 a, vf32 b) { return a + b; }
PRIMITIVE vf32 f32_sub(vf32 a, vf32 b) { return a - b; }
PRIMITIVE vf32 f32_mul(vf32 a, vf32 b) { return a * b; }
PRIMITIVE vf32 f32_div(vf32 a, vf32 b) { return a / b; }
PRIMITIVE vi32 f32_less(vf32 a, vf32 b) { return a < b; }
PRIMITIVE vi32 f32_less_equal(vf32 a, vf32 b) { return a <= b; }
PRIMITIVE vi32 f32_equal(vf32 a, vf32 b) { return a == b; }
PRIMITIVE vi32 f32_bits(vf32 x) { return (vi32)x; }
PRIMITIVE vu8 f32_bytes(vf32 x) { return (vu8)x; }
PRIMITIVE vf32 f32_from_bits(vi32 x) { return (vf32)x; }
PRIMITIVE vf32 f32_from_i32(vi32 x) { return __builtin_convertvector(x, vf32); }
PRIMITIVE vi32 f32_truncate(vf32 x) { return __builtin_convertvector(x, vi32); }

PRIMITIVE vi32 i32_add(vi32 a, vi32 b) { return (vi32)((vu32)a + (vu32)b); }
PRIMITIVE vi32 i32_sub(vi32 a, vi32 b) { return (vi32)((vu32)a - (vu32)b); }
PRIMITIVE vi32 i32_mul(vi32 a, vi32 b) { return (vi32)((vu32)a * (vu32)b); }
PRIMITIVE vi32 i32_and(vi32 a, vi32 b) { return a & b; }
PRIMITIVE vi32 i32_or(vi32 a, vi32 b) { return a | b; }
PRIMITIVE vi32 i32_xor(vi32 a, vi32 b) { return a ^ b; }
PRIMITIVE vi32 i32_less(vi32 a, vi32 b) { return a < b; }
PRIMITIVE vi32 i32_equal(vi32 a, vi32 b) { return a == b; }
PRIMITIVE vi32 i32_shift_left(vi32 x, vi32 bits) { return (vi32)((vu32)x << (vu32)bits); }
PRIMITIVE vi32 i32_shift_right(vi32 x, vi32 bits) { return x >> bits; }
PRIMITIVE vi32 i32_select(vi32 mask, vi32 a, vi32 b) { return (mask & a) | (~mask & b); }
PRIMITIVE vu8 i32_bytes(vi32 x) { return (vu8)x; }
PRIMITIVE vi32 i32_splat_from(const void *p) { int32_t x; memcpy(&x, p, 4); return i32_splat(x); }

PRIMITIVE vi32 i32_splat_pair(const void *p) {
  typedef uint64_t pairs __attribute__((vector_size(VECTOR_BYTES)));
  uint64_t x;
  memcpy(&x, p, 8);
  return (vi32)(x + (pairs){0});
}

PRIMITIVE vf32 f32_select(vi32 mask, vf32 a, vf32 b) { return (vf32)i32_select(mask, (vi32)a, (vi32)b); }
PRIMITIVE vu8 u8_xor(vu8 a, vu8 b) { return a ^ b; }

PRIMITIVE int count_bits(uint64_t bits) { return __builtin_popcountll(bits); }
PRIMITIVE int lowest_bit(uint64_t bits) { return __builtin_ctzll(bits); }
PRIMITIVE ptrdiff_t opaque(ptrdiff_t x) { __asm__ volatile("" : "+r"(x)); return x; }

#ifndef HAS_NARROW_STORES
#define DEFINE_NARROW_STORE(name, scalar)                                      \
  PRIMITIVE void i32_store_##name(void *p, vi32 x) {                           \
    typedef scalar narrow __attribute__((vector_size(LANES * sizeof(scalar)))); \
    narrow low = __builtin_convertvector(x, narrow);                           \
    memcpy(p, &low, sizeof low);                                               \
  }
DEFINE_NARROW_STORE(bytes, int8_t)
DEFINE_NARROW_STORE(words, int16_t)
#endif

#if LANES == 16
#define LANE_NUMBERS {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}
#elif LANES == 8
#define LANE_NUMBERS {0, 1, 2, 3, 4, 5, 6, 7}
#else
#define LANE_NUMBERS {0, 1, 2, 3}
#endif
PRIMITIVE vi32 i32_lane_numbers(void) { return (vi32)LANE_NUMBERS; }

/* The order is always a constant, so the compiler picks the target's best shuffle for it. */
PRIMITIVE vi32 shuffle(vi32 a, vi32 b, vi32 order) {
#ifdef __clang__
  vi32 result;
  _Pragma("unroll") for (int i = 0; i < LANES; i++) result[i] = order[i] < LANES ? a[order[i]] : b[order[i] - LANES];
  return result;
#else
  return __builtin_shuffle(a, b, order);
#endif
}
PRIMITIVE vf32 f32_swap(vf32 x, int distance) { return (vf32)shuffle((vi32)x, (vi32)x, i32_lane_numbers() ^ distance); }
PRIMITIVE vu8 u8_from_quarter(vu8 x, int quarter) {
  return (vu8)shuffle((vi32)x, (vi32)x, (i32_lane_numbers() + quarter * (LANES / 4)) & (LANES - 1));
}
PRIMITIVE vf32 f32_zip(vf32 a, vf32 b, int half) {
  vi32 lane = i32_lane_numbers();
  return (vf32)shuffle((vi32)a, (vi32)b, (lane >> 1) + (lane & 1) * LANES + half * (LANES / 2));
}
PRIMITIVE vf32 f32_unzip(vf32 a, vf32 b, int parity) {
  return (vf32)shuffle((vi32)a, (vi32)b, i32_lane_numbers() * 2 + parity);
}

/* The largest double below one half: adding it and truncating rounds ties away from zero. */
#define ALMOST_HALF 0.49999999999999994

#ifndef HAS_MASKED_STORE
PRIMITIVE void store_part(void *p, vu8 x, ptrdiff_t bytes) {
  char *to = (char *)p;
  const char *from = (const char *)&x;
#define STORE_PIECE(size) \
  if (size <= VECTOR_BYTES && (bytes & size)) { memcpy(to, from, size); to += size; from += size; }
  STORE_PIECE(32) STORE_PIECE(16) STORE_PIECE(8) STORE_PIECE(4) STORE_PIECE(2) STORE_PIECE(1)
#undef STORE_PIECE
}
#endif

#ifndef CAN_ROUND_DOWN
#define CAN_ROUND_DOWN 0
#define f32_fma_down(a, b, c) (__builtin_trap(), c)
#define f32_floor(x) (__builtin_trap(), (vi32)x)
#endif

#ifndef HAS_PLANAR_DOT
PRIMITIVE int dot_position(int lane, int member) { return lane * DOT_GROUP + member; }
#endif
