"""Functions of one element. A unit is an element, and the output may be the input."""

from libc.math cimport expf, tanhf
from libc.stdint cimport uint8_t

cimport kernels.maths as maths
from kernels.lanes cimport store_bytes, store_floats
from runtime.kernel cimport DONE, Outcome, bind
cimport simd.vector as v


cdef enum:  # operands
    INPUT
    OUTPUT
    TABLE


cdef enum Function:
    ABS
    CLAMP
    EXP
    HARD_SWISH
    LEAKY_RELU
    LOGISTIC
    NEG
    RSQRT
    SQRT
    SQUARE
    TANH


cdef struct Unary:
    Function function
    float low  # CLAMP
    float high
    float slope  # LEAKY_RELU


cdef inline v.f32 _apply(const Unary* p, v.f32 x, const Function function) noexcept nogil:
    cdef v.f32 zero = v.f32_splat(0)
    if function == ABS:
        return maths.absolute(x)
    if function == CLAMP:
        return v.f32_clamp(x, v.f32_splat(p.low), v.f32_splat(p.high))
    if function == EXP:
        return maths.exp(x)
    if function == HARD_SWISH:
        return v.f32_mul(x, v.f32_clamp(v.f32_fma(x, v.f32_splat(1.0 / 6), v.f32_splat(0.5)), zero, v.f32_splat(1)))
    if function == LEAKY_RELU:
        return v.f32_select(v.f32_less(zero, x), x, v.f32_mul(x, v.f32_splat(p.slope)))
    if function == LOGISTIC:
        return maths.logistic(x)
    if function == NEG:
        return v.f32_mul(x, v.f32_splat(-1))
    if function == RSQRT:
        return v.f32_div(v.f32_splat(1), v.f32_sqrt(x))
    if function == SQRT:
        return v.f32_sqrt(x)
    if function == SQUARE:
        return v.f32_mul(x, x)
    return maths.tanh(x)


cdef inline void _map(const Unary* p, const float* input, float* output, Py_ssize_t count,
                      const Function function) noexcept nogil:
    while count > 0:
        store_floats(output, _apply(p, v.f32_load(input), function), count)
        input += v.LANES
        output += v.LANES
        count -= v.LANES


cdef Outcome _map_floats(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef Unary p = (<const Unary*>params)[0]
    cdef const float* input = <const float*>operands[INPUT] + first
    cdef float* output = <float*>operands[OUTPUT] + first
    if p.function == ABS:
        _map(&p, input, output, last - first, ABS)
    elif p.function == CLAMP:
        _map(&p, input, output, last - first, CLAMP)
    elif p.function == EXP:
        _map(&p, input, output, last - first, EXP)
    elif p.function == HARD_SWISH:
        _map(&p, input, output, last - first, HARD_SWISH)
    elif p.function == LEAKY_RELU:
        _map(&p, input, output, last - first, LEAKY_RELU)
    elif p.function == LOGISTIC:
        _map(&p, input, output, last - first, LOGISTIC)
    elif p.function == NEG:
        _map(&p, input, output, last - first, NEG)
    elif p.function == RSQRT:
        _map(&p, input, output, last - first, RSQRT)
    elif p.function == SQRT:
        _map(&p, input, output, last - first, SQRT)
    elif p.function == SQUARE:
        _map(&p, input, output, last - first, SQUARE)
    else:
        _map(&p, input, output, last - first, TANH)
    return DONE


cdef Outcome _look_up(const void* _params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef const uint8_t* table = <const uint8_t*>operands[TABLE]
    cdef const char* input = operands[INPUT]
    cdef char* output = operands[OUTPUT]
    while first < last:
        store_bytes(output + first, v.u8_lookup(table, v.u8_load(input + first)), last - first)
        first += v.VECTOR_BYTES
    return DONE


FUNCTIONS = {
    "abs": ABS, "clamp": CLAMP, "exp": EXP, "hard_swish": HARD_SWISH, "leaky_relu": LEAKY_RELU, "logistic": LOGISTIC,
    "neg": NEG, "rsqrt": RSQRT, "sqrt": SQRT, "square": SQUARE, "tanh": TANH,
}


def floats(str function, float low, float high, float slope):
    cdef Unary params = Unary(FUNCTIONS[function], low, high, slope)
    return bind(_map_floats, &params, sizeof(params))


def look_up():
    """Maps bytes through a table of 256."""
    return bind(_look_up, NULL, 0)


# LiteRT fills its 8-bit tables from the C library, whose last bit can decide an entry.
def libm_exp(list values):
    return [expf(value) for value in values]


def libm_tanh(list values):
    return [tanhf(value) for value in values]
