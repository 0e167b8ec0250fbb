/* Stands in for the compiler's header, so that the AVX-512 kernels can be tested on a CPU that lacks it. */
#pragma once

#define SIMDE_NO_NATIVE
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

/* What Debian 12's SIMDe lacks, after Intel's Intrinsics Guide. */
#include <stdint.h>
#include <string.h>

#define DEFINE_CONVERSION(name, Result, result_lane, Source, source_lane)                     \
  static inline Result emulated_##name(Source x) {                                            \
    source_lane from[sizeof x / sizeof(source_lane)];                                         \
    result_lane to[sizeof from / sizeof *from];                                               \
    Result result;                                                                            \
    memcpy(from, &x, sizeof x);                                                               \
    for (size_t i = 0; i < sizeof from / sizeof *from; i++) to[i] = (result_lane)from[i];     \
    memcpy(&result, to, sizeof result);                                                       \
    return result;                                                                            \
  }

DEFINE_CONVERSION(cvtepi32_pd, __m512d, double, __m256i, int32_t)
DEFINE_CONVERSION(cvttpd_epi32, __m256i, int32_t, __m512d, double)
DEFINE_CONVERSION(cvtepu16_epi32, __m512i, int32_t, __m256i, uint16_t)
DEFINE_CONVERSION(cvtepu8_epi32, __m512i, int32_t, __m128i, uint8_t)

static inline void emulated_masked_store(void *p, uint64_t mask, const void *x) {
  for (int i = 0; i < 64; i++)
    if (mask >> i & 1) ((char *)p)[i] = ((const char *)x)[i];
}

static inline __m512i emulated_shuffle_epi32(__m512i x, int order) {
  int32_t from[16], to[16];
  memcpy(from, &x, sizeof x);
  for (int i = 0; i < 16; i++) to[i] = from[i / 4 * 4 + (order >> 2 * (i % 4) & 3)];
  memcpy(&x, to, sizeof x);
  return x;
}

#define _mm512_cvtepi32_pd emulated_cvtepi32_pd
#define _mm512_cvttpd_epi32 emulated_cvttpd_epi32
#define _mm512_cvtepu16_epi32 emulated_cvtepu16_epi32
#define _mm512_cvtepu8_epi32 emulated_cvtepu8_epi32
#define _mm512_shuffle_epi32 emulated_shuffle_epi32
#define _mm256_mask_storeu_epi8(p, mask, x) emulated_masked_store(p, mask, (__m256i[]){x})
#define _mm512_mask_storeu_epi8(p, mask, x) emulated_masked_store(p, mask, (__m512i[]){x})
