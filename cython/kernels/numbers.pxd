# The four types in which kernels do plain arithmetic. Narrower ones are widened first.

from libc.stdint cimport int32_t, int64_t

from kernels.lanes cimport MAXIMUM, PRODUCT, SUM, Fold


cdef enum Number:
    FLOAT32
    FLOAT64
    INT32
    INT64


ctypedef fused number_t:
    float
    double
    int32_t
    int64_t


cdef inline number_t combine_numbers(number_t total, number_t x, Fold fold) noexcept nogil:
    if fold == SUM:
        return total + x
    if fold == PRODUCT:
        return total * x
    if fold == MAXIMUM:
        return x if x > total else total
    return x if x < total else total
