from libc.stdint cimport uint64_t


cdef extern from "runtime/platform.h" nogil:
    bint cpu_has_avx512()
    bint cpu_has_avx2()
    bint cpu_has_neondot()
    bint cpu_has_neon()

    const uint64_t FLUSH_DENORMALS
    uint64_t float_mode()
    void set_float_mode(uint64_t mode)

    void spin_pause()
    void yield_thread()

    # Sequentially consistent atomics.
    int shared_load(int* p)
    int shared_exchange(int* p, int x)
    int shared_add(int* p, int x)  # returns the sum

    double seconds_now()
    double rough_seconds_now()  # cheaper, and a few milliseconds behind
    void prefetch(const void* address)  # any address, valid or not
    void prefetch_closely(const void* address)  # into the first-level cache
    void prefer_large_pages(void* block, size_t size)
