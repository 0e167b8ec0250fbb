"""Functions of two broadcast elements. A unit is an output element, and the output may be a whole input."""

from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset

from kernels.lanes cimport store_bytes, store_floats
from kernels.loops cimport Cursor, Loops, next_run, read_loops, seek
from kernels.quantized cimport Bytes, byte_value, load_centred
from kernels.requantize cimport PAIR, ByteRange, Narrowing, Scale, narrowing, rescale_all, store_narrowed
from runtime.kernel cimport DONE, Outcome, bind
cimport simd.vector as v


cdef enum:  # operands
    LEFT
    RIGHT
    OUTPUT


cdef enum:
    HEADROOM_BITS = 20  # LiteRT adds 8-bit values at this much finer a scale


cdef enum Function:
    ADD
    SUB
    MUL
    MAXIMUM
    MINIMUM
    DIV
    PRELU
    SQUARED_DIFFERENCE


cdef struct FloatParams:
    float low
    float high


cdef struct IntegerParams:
    int32_t low
    int32_t high


cdef struct ByteParams:
    Bytes left
    Bytes right
    Scale left_scale  # ADD and SUB
    Scale right_scale
    Scale scale
    ByteRange output


ctypedef fused params_t:
    FloatParams
    IntegerParams
    ByteParams


cdef struct Binary:
    Loops loops  # the innermost steps are an element or zero
    Function function
    FloatParams floats
    IntegerParams integers
    ByteParams quantized


# Two runs of elements, either of which may repeat its first.
cdef struct Run:
    const uint8_t* left
    const uint8_t* right
    bint left_repeats
    bint right_repeats
    uint8_t* output
    Py_ssize_t size  # in bytes


cdef inline v.f32 _of_floats(v.f32 a, v.f32 b, const Function function) noexcept nogil:
    if function == ADD:
        return v.f32_add(a, b)
    if function == SUB:
        return v.f32_sub(a, b)
    if function == MUL:
        return v.f32_mul(a, b)
    if function == MAXIMUM:
        return v.f32_larger(a, b)
    if function == MINIMUM:
        return v.f32_smaller(a, b)
    if function == DIV:
        return v.f32_div(a, b)
    if function == PRELU:
        return v.f32_select(v.f32_less(a, v.f32_splat(0)), v.f32_mul(a, b), a)
    return v.f32_mul(v.f32_sub(a, b), v.f32_sub(a, b))


cdef inline v.i32 _of_integers(v.i32 a, v.i32 b, const Function function) noexcept nogil:
    if function == ADD:
        return v.i32_add(a, b)
    if function == SUB:
        return v.i32_sub(a, b)
    if function == MUL:
        return v.i32_mul(a, b)
    if function == MAXIMUM:
        return v.i32_max(a, b)
    return v.i32_min(a, b)


cdef inline v.i32 _to_common_scale(v.i32 x, Scale scale) noexcept nogil:
    if scale.multiplier == 1 << 30 and scale.exponent == 0:  # one half, as it is for the coarser input
        return v.i32_shift_left(x, v.i32_splat(HEADROOM_BITS - 1))
    return rescale_all(v.i32_shift_left(x, v.i32_splat(HEADROOM_BITS)), scale)


cdef inline v.i32 _of_bytes(const ByteParams* p, Run run, Py_ssize_t at, const Function function) noexcept nogil:
    cdef v.i32 a = (v.i32_splat(byte_value(run.left[0], p.left) - p.left.zero_point) if run.left_repeats
                    else load_centred(run.left + at, p.left))
    cdef v.i32 b = (v.i32_splat(byte_value(run.right[0], p.right) - p.right.zero_point) if run.right_repeats
                    else load_centred(run.right + at, p.right))
    if function == ADD or function == SUB:
        a, b = _to_common_scale(a, p.left_scale), _to_common_scale(b, p.right_scale)
    if function == MAXIMUM or function == MINIMUM:
        return _of_integers(a, b, function)
    return rescale_all(_of_integers(a, b, function), p.scale)


cdef inline v.i32 _load_words(const uint8_t* p, Py_ssize_t at, bint repeats) noexcept nogil:
    return v.i32_splat((<const int32_t*>p)[0]) if repeats else v.i32_load(p + at)


cdef inline void _map_run(const params_t* p, Run run, const Function function) noexcept nogil:
    cdef Py_ssize_t at = 0
    cdef Narrowing to
    cdef v.i32 a, b
    if params_t is ByteParams:
        to = narrowing(p.output)
        while at < run.size:
            store_narrowed(run.output + at, _of_bytes(p, run, at, function), _of_bytes(p, run, at + v.LANES, function),
                           &to, run.size - at)
            at += PAIR
    else:
        while at < run.size:
            a, b = _load_words(run.left, at, run.left_repeats), _load_words(run.right, at, run.right_repeats)
            if params_t is FloatParams:
                store_floats(run.output + at,
                             v.f32_clamp(_of_floats(v.f32_from_bits(a), v.f32_from_bits(b), function),
                                         v.f32_splat(p.low), v.f32_splat(p.high)),
                             (run.size - at) >> 2)
            else:
                a = v.i32_min(v.i32_max(_of_integers(a, b, function), v.i32_splat(p.low)), v.i32_splat(p.high))
                store_bytes(run.output + at, v.i32_bytes(a), run.size - at)
            at += v.VECTOR_BYTES


cdef inline void _map(params_t p, const Loops* loops, char** operands, Py_ssize_t first, Py_ssize_t last,
                      const Function function) noexcept nogil:
    cdef Py_ssize_t element_bytes = 1 if params_t is ByteParams else 4, count
    cdef Cursor cursor
    cdef Run run
    run.left_repeats, run.right_repeats = loops.steps[0][0] == 0, loops.steps[0][1] == 0
    seek(&cursor, loops, first)
    while first < last:
        count = min(last - first, loops.sizes[0] - cursor.index[0])
        run.left = <const uint8_t*>operands[LEFT] + cursor.offsets[0]
        run.right = <const uint8_t*>operands[RIGHT] + cursor.offsets[1]
        run.output, run.size = <uint8_t*>operands[OUTPUT] + first * element_bytes, count * element_bytes
        _map_run(&p, run, function)
        first += count
        next_run(&cursor, loops)


cdef inline Outcome _dispatch(const Binary* binary, params_t p, char** operands, Py_ssize_t first,
                              Py_ssize_t last) noexcept nogil:
    if binary.function == ADD:
        _map(p, &binary.loops, operands, first, last, ADD)
    elif binary.function == SUB:
        _map(p, &binary.loops, operands, first, last, SUB)
    elif binary.function == MUL:
        _map(p, &binary.loops, operands, first, last, MUL)
    elif binary.function == MAXIMUM:
        _map(p, &binary.loops, operands, first, last, MAXIMUM)
    elif binary.function == MINIMUM:
        _map(p, &binary.loops, operands, first, last, MINIMUM)
    elif params_t is FloatParams:
        if binary.function == DIV:
            _map(p, &binary.loops, operands, first, last, DIV)
        elif binary.function == PRELU:
            _map(p, &binary.loops, operands, first, last, PRELU)
        else:
            _map(p, &binary.loops, operands, first, last, SQUARED_DIFFERENCE)
    return DONE


cdef Outcome _map_floats(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    return _dispatch(<const Binary*>params, (<Binary*>params).floats, operands, first, last)


cdef Outcome _map_integers(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    return _dispatch(<const Binary*>params, (<Binary*>params).integers, operands, first, last)


cdef Outcome _map_bytes(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    return _dispatch(<const Binary*>params, (<Binary*>params).quantized, operands, first, last)


FUNCTIONS = {
    "add": ADD, "sub": SUB, "mul": MUL, "maximum": MAXIMUM, "minimum": MINIMUM, "div": DIV, "prelu": PRELU,
    "squared_difference": SQUARED_DIFFERENCE,
}


cdef Binary _binary(str function, loops) except *:
    cdef Binary params
    memset(&params, 0, sizeof(params))
    read_loops(&params.loops, loops)
    params.function = FUNCTIONS[function]
    return params


def floats(str function, loops, **fields):
    cdef Binary params = _binary(function, loops)
    params.floats = fields
    return bind(_map_floats, &params, sizeof(params))


def integers(str function, loops, **fields):
    cdef Binary params = _binary(function, loops)
    params.integers = fields
    return bind(_map_integers, &params, sizeof(params))


def quantized(str function, loops, **fields):
    cdef Binary params = _binary(function, loops)
    params.quantized = fields
    return bind(_map_bytes, &params, sizeof(params))


ADD_HEADROOM_BITS = HEADROOM_BITS
