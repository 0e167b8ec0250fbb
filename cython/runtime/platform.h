/* Everything that depends on the operating system or on the CPU's control registers. */
#pragma once

#include <sched.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#if defined(__x86_64__)

#include <xmmintrin.h>

static inline int cpu_has_avx2(void) { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }
static inline int cpu_has_avx512(void) {
  return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
         __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
         __builtin_cpu_supports("avx512vnni");
}
#define cpu_has_neon() 0
#define cpu_has_neondot() 0

#define spin_pause() _mm_pause()

#define FLUSH_DENORMALS 0x8040 /* MXCSR: flush-to-zero and denormals-are-zero */
static inline uint64_t float_mode(void) { return _mm_getcsr(); }
static inline void set_float_mode(uint64_t mode) { _mm_setcsr((unsigned)mode); }

#elif defined(__aarch64__)

#define cpu_has_avx2() 0
#define cpu_has_avx512() 0
#define cpu_has_neon() 1
#if defined(__linux__)
#include <sys/auxv.h>
#define cpu_has_neondot() ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0)
#elif defined(__APPLE__)
#define cpu_has_neondot() 1 /* every Arm Mac */
#else
#define cpu_has_neondot() 0
#endif

#define spin_pause() __asm__ volatile("yield")

#define FLUSH_DENORMALS (1 << 24) /* FPCR.FZ */
static inline uint64_t float_mode(void) { uint64_t mode; __asm__ volatile("mrs %0, fpcr" : "=r"(mode)); return mode; }
static inline void set_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }

#else

#define cpu_has_avx2() 0
#define cpu_has_avx512() 0
#define cpu_has_neon() 0
#define cpu_has_neondot() 0

#define spin_pause() ((void)0)

#define FLUSH_DENORMALS 0
static inline uint64_t float_mode(void) { return 0; }
static inline void set_float_mode(uint64_t mode) { (void)mode; }

#endif

static inline void prefetch(const void *address) { __builtin_prefetch(address, 0, 2); }
static inline void prefetch_closely(const void *address) { __builtin_prefetch(address, 0, 3); }
static inline void yield_thread(void) { sched_yield(); }

static inline int shared_load(int *p) { return __atomic_load_n(p, __ATOMIC_SEQ_CST); }
static inline int shared_exchange(int *p, int x) { return __atomic_exchange_n(p, x, __ATOMIC_SEQ_CST); }
static inline int shared_add(int *p, int x) { return __atomic_add_fetch(p, x, __ATOMIC_SEQ_CST); }

static inline double seconds_on(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec + now.tv_nsec * 1e-9;
}
static inline double seconds_now(void) { return seconds_on(CLOCK_MONOTONIC); }
#ifdef CLOCK_MONOTONIC_COARSE
static inline double rough_seconds_now(void) { return seconds_on(CLOCK_MONOTONIC_COARSE); }
#else
static inline double rough_seconds_now(void) { return seconds_now(); }
#endif

#if defined(__linux__)
#include <sys/mman.h>

/* Only whole large pages inside the block are asked for, so it takes no more memory than its size. */
static inline void prefer_large_pages(void *block, size_t size) {
  const uintptr_t page = 2 << 20;
  uintptr_t first = ((uintptr_t)block + page - 1) & -page, last = ((uintptr_t)block + size) & -page;
  if (first < last) madvise((void *)first, last - first, MADV_HUGEPAGE);
}
#else
static inline void prefer_large_pages(void *block, size_t size) { (void)block, (void)size; }
#endif
