"""Between floats and narrower types. A unit is an element."""

from libc.stdint cimport int32_t, uint8_t, uint16_t

cimport kernels.maths as maths
from kernels.lanes cimport store_floats
from kernels.quantized cimport Bytes, load_centred
from kernels.requantize cimport PAIR, ByteRange, Narrowing, narrowing, store_narrowed
from runtime.kernel cimport DONE, Outcome, bind
cimport simd.vector as v


cdef enum:  # operands
    INPUT
    OUTPUT


cdef struct Quantize:
    float scale
    ByteRange output


cdef struct Dequantize:
    float scale
    Bytes input


cdef inline v.i32 _steps(const float* input, v.f32 scale) noexcept nogil:
    """input / scale, with ties rounded away from zero. Far values saturate, and NaN goes to the bottom."""
    cdef v.f32 x = v.f32_smaller(v.f32_larger(v.f32_div(v.f32_load(input), scale), v.f32_splat(-512)), v.f32_splat(512))
    return v.f32_truncate(v.f32_add(x, maths.with_sign_of(v.f32_splat(0.49999997), x)))


cdef Outcome _quantize(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef const float* input = <const float*>operands[INPUT]
    cdef char* output = operands[OUTPUT]
    cdef Narrowing to = narrowing((<const Quantize*>params).output)
    cdef v.f32 scale = v.f32_splat((<const Quantize*>params).scale)
    while first < last:
        store_narrowed(output + first, _steps(input + first, scale), _steps(input + first + v.LANES, scale), &to,
                       last - first)
        first += PAIR
    return DONE


cdef Outcome _dequantize(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef Dequantize p = (<const Dequantize*>params)[0]
    cdef const uint8_t* input = <const uint8_t*>operands[INPUT]
    cdef float* output = <float*>operands[OUTPUT]
    cdef v.f32 steps
    while first < last:
        steps = v.f32_from_i32(load_centred(input + first, p.input))
        store_floats(output + first, v.f32_mul(steps, v.f32_splat(p.scale)), last - first)
        first += v.LANES
    return DONE


cdef inline v.f32 _widen_half(v.i32 half) noexcept nogil:
    cdef int32_t rebias = (127 - 15) << 23
    cdef v.i32 magnitude = v.i32_and(half, v.i32_splat(0x7FFF))
    cdef v.i32 bits = v.i32_add(v.i32_shift_left(magnitude, v.i32_splat(13)), v.i32_splat(rebias))
    cdef v.i32 is_special = v.i32_less(v.i32_splat(0x7BFF), magnitude)
    cdef v.f32 normal = v.f32_from_bits(v.i32_add(bits, v.i32_and(is_special, v.i32_splat(rebias))))
    cdef v.f32 subnormal = v.f32_mul(v.f32_from_i32(magnitude), v.f32_splat(1.0 / (1 << 24)))
    return maths.with_sign_of(v.f32_select(v.i32_less(magnitude, v.i32_splat(0x400)), subnormal, normal),
                              v.f32_from_bits(v.i32_shift_left(half, v.i32_splat(16))))


cdef Outcome _widen_halves(const void* _params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef const uint16_t* input = <const uint16_t*>operands[INPUT]
    cdef float* output = <float*>operands[OUTPUT]
    while first < last:
        store_floats(output + first, _widen_half(v.i32_from_u16(input + first)), last - first)
        first += v.LANES
    return DONE


def quantize(**fields):
    cdef Quantize params = fields
    return bind(_quantize, &params, sizeof(params))


def dequantize(**fields):
    cdef Dequantize params = fields
    return bind(_dequantize, &params, sizeof(params))


def widen_halves():
    return bind(_widen_halves, NULL, 0)
