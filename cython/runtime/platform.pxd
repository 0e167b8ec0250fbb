from libc.stdint cimport uint64_t


cdef extern from "runtime/platform.h" nogil:
    bint cpu_has_avx512()
    bint cpu_has_avx2()
    bint cpu_has_neondot()
    bint cpu_has_neon()

    const uint64_t FLUSH_DENORMALS
    uint64_t float_mode()
    void set_float_mode(uint64_t mode)

    double seconds_now()
    void prefetch(const void* address)  # any address, valid or not
    void prefer_large_pages(void* block, size_t size)
