"""Moving bytes: every change of layout is one of these."""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memmove

from kernels.lanes cimport store_bytes, store_floats, store_narrow, transpose
from kernels.loops cimport Cursor, Loops, next_run, read_loops, seek
from kernels.runs cimport copy_run, every_other, repeated
from runtime.kernel cimport DONE, INDEX_OUT_OF_RANGE, JUMP, Outcome, bind, ceil_divide
cimport simd.vector as v


cdef enum:  # operands
    SOURCE
    TARGET
    INDICES
    RESULT
    HISTORY


cdef struct Strided:
    Loops loops
    Py_ssize_t run_bytes


cdef struct Transposed:
    Loops loops  # over the matrices, after an innermost loop of one
    Py_ssize_t size  # of an element
    Py_ssize_t rows
    Py_ssize_t columns
    Py_ssize_t source_step  # from row to row
    Py_ssize_t target_step  # from column to column


cdef struct Gather:
    Py_ssize_t batch_units  # units that share their indices
    Py_ssize_t index_count  # in each batch
    Py_ssize_t axis_size
    Py_ssize_t run_bytes
    Py_ssize_t has_wide_indices


cdef struct Sweep:
    Py_ssize_t turns
    Py_ssize_t row_bytes
    Py_ssize_t result_bytes
    bint is_reversed


cdef inline void _reverse(char* target, const char* last, Py_ssize_t count, const int size) noexcept nogil:
    """The last vector overlaps the one before."""
    cdef Py_ssize_t i, at
    for i in range(ceil_divide(count, v.LANES)):
        at = min(i * v.LANES, count - v.LANES)
        _store_lanes(target + at * size, v.f32_swap(_load_lanes(last - (at + v.LANES - 1) * size, size), v.LANES - 1),
                     size, v.LANES)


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
        if (run_bytes == 1 or run_bytes == 4) and target_step == run_bytes == -source_step and count >= v.LANES:
            _reverse(target, source, count, run_bytes)
        elif run_bytes == 4 == target_step and source_step == 8:
            for i in range(ceil_divide(count, v.LANES)):
                store_floats(target + i * v.VECTOR_BYTES, every_other(source + 2 * i * v.VECTOR_BYTES),
                             count - i * v.LANES)
        else:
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


cdef inline v.f32 _load_lanes(const char* source, const int size) noexcept nogil:
    """Elements of one, two or four bytes, one to a lane."""
    return v.f32_from_bits(
        v.i32_load(source) if size == 4 else v.i32_from_u16(source) if size == 2 else v.i32_from_u8(source))


cdef inline void _store_lanes(char* target, v.f32 x, const int size, Py_ssize_t remaining) noexcept nogil:
    if size == 4:
        store_floats(target, x, remaining)
    else:
        store_narrow(target, v.f32_bits(x), size, remaining)


cdef inline void _transpose_tile(char* target, Py_ssize_t target_step, const char* source, Py_ssize_t source_step,
                                 Py_ssize_t rows, Py_ssize_t columns, const int size) noexcept nogil:
    cdef v.f32[v.LANES] tile
    cdef int i
    for i in range(v.LANES):
        tile[i] = _load_lanes(source, size)
        source += source_step if i + 1 < rows else 0
    transpose(tile)
    for i in range(v.LANES):
        if i < columns:
            _store_lanes(target + i * target_step, tile[i], size, rows)


cdef inline void _transpose(const Transposed* p, char* target, const char* source, const int size) noexcept nogil:
    cdef Py_ssize_t down, across, row, column, source_step = p.source_step, target_step = p.target_step
    for down in range(ceil_divide(p.rows, v.LANES)):
        for across in range(ceil_divide(p.columns, v.LANES)):
            row, column = down * v.LANES, across * v.LANES
            if row + v.LANES <= p.rows and column + v.LANES <= p.columns:
                _transpose_tile(target + column * target_step + size * row, target_step,
                                source + row * source_step + size * column, source_step, v.LANES, v.LANES, size)
            else:
                _transpose_tile(target + column * target_step + size * row, target_step,
                                source + row * source_step + size * column, source_step, p.rows - row,
                                p.columns - column, size)


cdef inline void _zip_rows(const Transposed* p, char* target, const char* source) noexcept nogil:
    cdef Py_ssize_t at = 0, count = 2 * p.columns
    cdef int half
    while at < count:
        for half in range(2):
            if at + half * v.LANES < count:
                store_floats(target + 4 * (at + half * v.LANES),
                             v.f32_zip(v.f32_load(source + 2 * at), v.f32_load(source + 2 * at + p.source_step), half),
                             count - at - half * v.LANES)
        at += 2 * v.LANES


cdef Outcome _transposed(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef const Transposed* p = <const Transposed*>params
    cdef Py_ssize_t _
    cdef Cursor cursor
    seek(&cursor, &p.loops, first)
    for _ in range(first, last):
        if p.size == 4 and p.rows == 2 and p.target_step == 8:
            _zip_rows(p, operands[TARGET] + cursor.offsets[1], operands[SOURCE] + cursor.offsets[0])
        elif p.size == 4:
            _transpose(p, operands[TARGET] + cursor.offsets[1], operands[SOURCE] + cursor.offsets[0], 4)
        elif p.size == 2:
            _transpose(p, operands[TARGET] + cursor.offsets[1], operands[SOURCE] + cursor.offsets[0], 2)
        else:
            _transpose(p, operands[TARGET] + cursor.offsets[1], operands[SOURCE] + cursor.offsets[0], 1)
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


cdef Outcome _turn(const void* params, char** operands, Py_ssize_t _first, Py_ssize_t _last) noexcept nogil:
    cdef const Sweep* p = <const Sweep*>params
    cdef int32_t* counter = <int32_t*>operands[INDICES]
    cdef Py_ssize_t done = counter[0], row = p.turns - 1 - done if p.is_reversed else done
    if done:
        copy_run(operands[HISTORY] + (row + 1 if p.is_reversed else row - 1) * p.result_bytes, operands[RESULT],
                 p.result_bytes)
    if done == p.turns:
        return DONE
    copy_run(operands[TARGET], operands[SOURCE] + row * p.row_bytes, p.row_bytes)
    counter[0] = done + 1
    return JUMP


def turn(**fields):
    """Between two turns of a loop, it files the last one's result, fetches the next one's row, and jumps."""
    cdef Sweep params = fields
    return bind(_turn, &params, sizeof(params))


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


def transposed(loops, size, rows, columns, source_step, target_step):
    """A unit is a matrix."""
    cdef Transposed params
    read_loops(&params.loops, [(1, 0, 0), *loops])
    params.size = size
    params.rows, params.columns, params.source_step, params.target_step = rows, columns, source_step, target_step
    return bind(_transposed, &params, sizeof(params))


def gather(**fields):
    """A unit is one position of the axes before the gathered one."""
    cdef Gather params = fields
    return bind(_gather, &params, sizeof(params))
