"""Maximum and average pooling. Padding takes no part in either. A unit is an output row."""

from libc.float cimport FLT_MAX
from libc.stdint cimport int32_t, uint8_t

from kernels.lanes cimport load_words, store_bytes, store_floats, store_narrow
from kernels.quantized cimport Bytes, load_centred
from kernels.requantize cimport PAIR, ByteRange, Narrowing, narrowing, store_narrowed
from kernels.window cimport Range, Window, origin, taps_inside
from runtime.kernel cimport DONE, Outcome, bind
cimport simd.vector as v


cdef enum:  # operands
    INPUT
    OUTPUT


cdef enum Kind:
    FLOAT_MAXIMUM
    FLOAT_AVERAGE
    BYTE_MAXIMUM
    BYTE_AVERAGE
    WORD_MAXIMUM
    WORD_AVERAGE


cdef struct Pooling:
    Window window
    Py_ssize_t element_bytes  # 4 is a float
    bint is_average
    bint is_signed
    float low   # of the stored values
    float high


# The part of one window that lies inside the image. Steps are in bytes.
cdef struct Patch:
    const uint8_t* corner
    Py_ssize_t rows
    Py_ssize_t columns
    Py_ssize_t row_step
    Py_ssize_t column_step


cdef inline void _pool_floats(const Pooling* p, Patch patch, uint8_t* output, const bint is_average) noexcept nogil:
    cdef Py_ssize_t at = 0, row, column
    cdef v.f32 total, x
    while at < patch.column_step:
        total = v.f32_splat(0 if is_average else -FLT_MAX)
        for row in range(patch.rows):
            for column in range(patch.columns):
                x = v.f32_load(patch.corner + row * patch.row_step + column * patch.column_step + at)
                total = v.f32_add(total, x) if is_average else v.f32_larger(x, total)
        if is_average:
            total = v.f32_div(total, v.f32_splat(patch.rows * patch.columns))
        store_floats(output + at, v.f32_clamp(total, v.f32_splat(p.low), v.f32_splat(p.high)),
                     (patch.column_step - at) // <Py_ssize_t>sizeof(float))
        at += v.VECTOR_BYTES


cdef inline void _largest_bytes(const Pooling* p, Patch patch, uint8_t* output) noexcept nogil:
    cdef int32_t shift = 128 if p.is_signed else 0
    cdef v.u8 flip = v.u8_splat(shift), largest
    cdef Py_ssize_t at = 0, row, column
    while at < patch.column_step:
        largest = v.u8_splat(<int32_t>p.low + shift)
        for row in range(patch.rows):
            for column in range(patch.columns):
                largest = v.u8_max(largest, v.u8_xor(
                    v.u8_load(patch.corner + row * patch.row_step + column * patch.column_step + at), flip))
        largest = v.u8_min(largest, v.u8_splat(<int32_t>p.high + shift))
        store_bytes(output + at, v.u8_xor(largest, flip), patch.column_step - at)
        at += v.VECTOR_BYTES


cdef inline void _set_reciprocal(double* reciprocal, Patch patch) noexcept nogil:
    """A shade too large, so that ties go away from zero; too little to move anything else."""
    cdef int lane
    for lane in range(v.LANES):
        reciprocal[lane] = (1 + 1e-14) / (patch.rows * patch.columns)


cdef inline void _pool_words(const Pooling* p, Patch patch, uint8_t* output, const bint is_average) noexcept nogil:
    cdef double[v.LANES] reciprocal
    cdef Py_ssize_t at = 0, row, column
    cdef v.i32 total, x
    _set_reciprocal(reciprocal, patch)
    while at < patch.column_step:
        total = v.i32_splat(0 if is_average else -32768)
        for row in range(patch.rows):
            for column in range(patch.columns):
                x = load_words(patch.corner + row * patch.row_step + column * patch.column_step + at)
                total = v.i32_add(total, x) if is_average else v.i32_max(total, x)
        if is_average:
            total = v.i32_scale_rounded(total, reciprocal)
        total = v.i32_min(v.i32_max(total, v.i32_splat(<int32_t>p.low)), v.i32_splat(<int32_t>p.high))
        store_narrow(output + at, total, 2, (patch.column_step - at) // 2)
        at += 2 * v.LANES


cdef inline void _average_bytes(const Pooling* p, Patch patch, uint8_t* output) noexcept nogil:
    cdef Narrowing to = narrowing(ByteRange(0, <int32_t>p.low, <int32_t>p.high))
    cdef double[v.LANES] reciprocal
    cdef const uint8_t* source
    cdef Py_ssize_t at = 0, row, column
    cdef v.i32 a, b
    _set_reciprocal(reciprocal, patch)
    while at < patch.column_step:
        a = b = v.i32_splat(0)
        for row in range(patch.rows):
            for column in range(patch.columns):
                source = patch.corner + row * patch.row_step + column * patch.column_step + at
                a = v.i32_add(a, load_centred(source, Bytes(0, p.is_signed)))
                b = v.i32_add(b, load_centred(source + v.LANES, Bytes(0, p.is_signed)))
        store_narrowed(output + at, v.i32_scale_rounded(a, reciprocal), v.i32_scale_rounded(b, reciprocal), &to,
                       patch.column_step - at)
        at += PAIR


cdef inline void _pool_patch(const Pooling* p, Patch patch, const Py_ssize_t rows, const Py_ssize_t columns,
                             uint8_t* output, const Kind kind) noexcept nogil:
    patch.rows, patch.columns = rows, columns
    if kind == BYTE_MAXIMUM:
        _largest_bytes(p, patch, output)
    elif kind == BYTE_AVERAGE:
        _average_bytes(p, patch, output)
    elif kind == WORD_MAXIMUM or kind == WORD_AVERAGE:
        _pool_words(p, patch, output, kind == WORD_AVERAGE)
    else:
        _pool_floats(p, patch, output, kind == FLOAT_AVERAGE)


cdef inline void _pool_rows(const Pooling* p, char** operands, Py_ssize_t first, Py_ssize_t last,
                            const Kind kind) noexcept nogil:
    cdef Patch patch
    cdef Range rows, columns
    cdef Py_ssize_t y, x
    cdef uint8_t* output
    patch.column_step = p.window.channels * p.element_bytes
    patch.row_step = p.window.x.size * patch.column_step
    for y in range(first, last):
        rows = taps_inside(&p.window.y, y)
        for x in range(p.window.x.outputs):
            columns = taps_inside(&p.window.x, x)
            patch.rows, patch.columns = rows.last - rows.first, columns.last - columns.first
            patch.corner = <const uint8_t*>operands[INPUT] + (
                (origin(&p.window.y, y) + rows.first) * patch.row_step
                + (origin(&p.window.x, x) + columns.first) * patch.column_step)
            output = <uint8_t*>operands[OUTPUT] + (y * p.window.x.outputs + x) * patch.column_step
            if patch.rows == patch.columns == 2:  # the usual sizes are unrolled
                _pool_patch(p, patch, 2, 2, output, kind)
            elif patch.rows == patch.columns == 3:
                _pool_patch(p, patch, 3, 3, output, kind)
            else:
                _pool_patch(p, patch, patch.rows, patch.columns, output, kind)


cdef Outcome _pool(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef Pooling p = (<const Pooling*>params)[0]
    if p.element_bytes == 4 and p.is_average:
        _pool_rows(&p, operands, first, last, FLOAT_AVERAGE)
    elif p.element_bytes == 4:
        _pool_rows(&p, operands, first, last, FLOAT_MAXIMUM)
    elif p.element_bytes == 2:
        _pool_rows(&p, operands, first, last, WORD_AVERAGE if p.is_average else WORD_MAXIMUM)
    elif p.is_average:
        _pool_rows(&p, operands, first, last, BYTE_AVERAGE)
    else:
        _pool_rows(&p, operands, first, last, BYTE_MAXIMUM)
    return DONE


def pool(**fields):
    cdef Pooling params = fields
    return bind(_pool, &params, sizeof(params))
