"""Moving bytes: every change of layout is one of these."""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memmove

from kernels.lanes cimport store_bytes, store_floats, transpose
from kernels.loops cimport Cursor, Loops, next_run, read_loops, seek
from kernels.runs cimport copy_run, repeated
from runtime.kernel cimport DONE, INDEX_OUT_OF_RANGE, Outcome, bind, ceil_divide
cimport simd.vector as v


cdef enum:  # operands
    SOURCE
    TARGET
    INDICES


cdef struct Strided:
    Loops loops
    Py_ssize_t run_bytes


cdef struct Transposed:
    Loops loops  # over the matrices, after an innermost loop of one
    Py_ssize_t rows
    Py_ssize_t columns
    Py_ssize_t source_step  # from row to row
    Py_ssize_t target_step  # from column to column


cdef struct Gather:
    Py_ssize_t batch_units  # units that share their indices
    Py_ssize_t index_count  # in each batch
    Py_ssize_t axis_size
    Py_ssize_t run_bytes
    bint has_wide_indices


cdef inline void _copy_runs(const Strided* p, char** operands, Py_ssize_t first, Py_ssize_t last,
                            const Py_ssize_t run_bytes) noexcept nogil:
    cdef Py_ssize_t source_step = p.loops.steps[0][0], target_step = p.loops.steps[0][1], count, i
    cdef const char* source
    cdef char* target
    cdef Cursor cursor
    seek(&cursor, &p.loops, first)
    while first < last:
        count = min(last - first, p.loops.sizes[0] - cursor.index[0])
        source, target = operands[SOURCE] + cursor.offsets[0], operands[TARGET] + cursor.offsets[1]
        for i in range(count):
            copy_run(target + i * target_step, source + i * source_step, run_bytes)
        first += count
        next_run(&cursor, &p.loops)


cdef Outcome _strided(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef const Strided* p = <const Strided*>params
    if p.run_bytes == 1:
        _copy_runs(p, operands, first, last, 1)
    elif p.run_bytes == 4:
        _copy_runs(p, operands, first, last, 4)
    else:
        _copy_runs(p, operands, first, last, p.run_bytes)
    return DONE


cdef Outcome _contiguous(const void* _params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    if operands[TARGET] != operands[SOURCE]:
        memmove(operands[TARGET] + first, operands[SOURCE] + first, last - first)
    return DONE


cdef Outcome _spread(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef const Strided* p = <const Strided*>params
    cdef Py_ssize_t count, at
    cdef Cursor cursor
    cdef v.u8 pattern
    seek(&cursor, &p.loops, first)
    while first < last:
        count, at = min(last - first, p.loops.sizes[0] - cursor.index[0]), 0
        pattern = repeated(operands[SOURCE] + cursor.offsets[0], p.run_bytes)
        while at < count * p.run_bytes:
            store_bytes(operands[TARGET] + cursor.offsets[1] + at, pattern, count * p.run_bytes - at)
            at += v.VECTOR_BYTES
        first += count
        next_run(&cursor, &p.loops)
    return DONE


cdef inline void _transpose_tile(char* target, Py_ssize_t target_step, const char* source, Py_ssize_t source_step,
                                 Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    cdef v.f32[v.LANES] tile
    cdef int i
    for i in range(v.LANES):
        tile[i] = v.f32_load(source)
        source += source_step if i + 1 < rows else 0
    transpose(tile)
    for i in range(v.LANES):
        if i < columns:
            store_floats(target + i * target_step, tile[i], rows)


cdef Outcome _transposed(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef Transposed p = (<const Transposed*>params)[0]
    cdef Py_ssize_t down, across, row, column, _
    cdef const char* source
    cdef char* target
    cdef Cursor cursor
    seek(&cursor, &p.loops, first)
    for _ in range(first, last):
        for down in range(ceil_divide(p.rows, v.LANES)):
            for across in range(ceil_divide(p.columns, v.LANES)):
                row, column = down * v.LANES, across * v.LANES
                source = operands[SOURCE] + cursor.offsets[0] + row * p.source_step + 4 * column
                target = operands[TARGET] + cursor.offsets[1] + column * p.target_step + 4 * row
                if row + v.LANES <= p.rows and column + v.LANES <= p.columns:
                    _transpose_tile(target, p.target_step, source, p.source_step, v.LANES, v.LANES)
                else:
                    _transpose_tile(target, p.target_step, source, p.source_step, p.rows - row, p.columns - column)
        next_run(&cursor, &p.loops)
    return DONE


cdef inline Outcome _gather_runs(Gather p, char** operands, Py_ssize_t first, Py_ssize_t last,
                                 const Py_ssize_t run_bytes) noexcept nogil:
    cdef const char* source = operands[SOURCE]
    cdef const char* indices = operands[INDICES]
    cdef char* target = operands[TARGET]
    cdef Py_ssize_t unit, start, i
    cdef int64_t index
    for unit in range(first, last):
        start = 0 if unit < p.batch_units else unit // p.batch_units * p.index_count
        for i in range(p.index_count):
            index = (<const int64_t*>indices)[start + i] if p.has_wide_indices else (<const int32_t*>indices)[start + i]
            if not 0 <= index < p.axis_size:
                return INDEX_OUT_OF_RANGE
            copy_run(target + (unit * p.index_count + i) * run_bytes, source + (unit * p.axis_size + index) * run_bytes,
                     run_bytes)
    return DONE


cdef Outcome _gather(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef const Gather* p = <const Gather*>params
    if p.run_bytes == 4:
        return _gather_runs(p[0], operands, first, last, 4)
    return _gather_runs(p[0], operands, first, last, p.run_bytes)


def contiguous():
    """A unit is a byte. The source and the target may overlap."""
    return bind(_contiguous, NULL, 0)


def strided(loops, Py_ssize_t run_bytes):
    """A unit is a run."""
    cdef Strided params
    read_loops(&params.loops, loops)
    params.run_bytes = run_bytes
    if run_bytes in (1, 2, 4, 8) and loops[0][1:] == (0, run_bytes):
        return bind(_spread, &params, sizeof(params))
    return bind(_strided, &params, sizeof(params))


def transposed(loops, rows, columns, source_step, target_step):
    """A unit is a matrix of 4-byte elements."""
    cdef Transposed params
    read_loops(&params.loops, [(1, 0, 0), *loops])
    params.rows, params.columns, params.source_step, params.target_step = rows, columns, source_step, target_step
    return bind(_transposed, &params, sizeof(params))


def gather(**fields):
    """A unit is one position of the axes before the gathered one."""
    cdef Gather params = fields
    return bind(_gather, &params, sizeof(params))
