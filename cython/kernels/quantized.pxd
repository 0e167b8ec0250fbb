# 8-bit inputs. They reach `dot` xor a flip, so that they have the sign that the target wants.

from libc.stdint cimport int32_t, uint8_t

cimport simd.vector as v


cdef struct Bytes:
    int32_t zero_point
    bint is_signed


# Of int8 values that were quantized at run time.
cdef struct RowScale:
    float scale
    int32_t zero_point


cdef inline uint8_t input_flip(Bytes input) noexcept nogil:
    return 0x80 if input.is_signed == <bint>v.DOT_UNSIGNED else 0


cdef inline int32_t staged_zero_point(Bytes input) noexcept nogil:
    return input.zero_point + (128 if input.is_signed else 0) - (0 if v.DOT_UNSIGNED else 128)


cdef inline int32_t byte_value(uint8_t byte, Bytes kind) noexcept nogil:
    return <int32_t><signed char>byte if kind.is_signed else <int32_t>byte


cdef inline v.i32 load_centred(const uint8_t* p, Bytes input) noexcept nogil:
    """LANES bytes, less their zero point."""
    cdef int32_t flip = 0x80 if input.is_signed else 0
    return v.i32_sub(v.i32_xor(v.i32_from_u8(p), v.i32_splat(flip)), v.i32_splat(input.zero_point + flip))
