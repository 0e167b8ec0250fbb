"""Moving bytes: every change of layout is one of these."""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memmove

from kernels.loops cimport Cursor, Loops, next_run, read_loops, seek
from runtime.kernel cimport DONE, INDEX_OUT_OF_RANGE, Outcome, bind
cimport simd.vector as v


cdef enum:  # operands
    SOURCE
    TARGET
    INDICES


cdef enum:
    LONG_RUN_BYTES = 512  # from here on, a call to memcpy pays for itself


cdef struct Strided:
    Loops loops
    Py_ssize_t run_bytes


cdef struct Gather:
    Py_ssize_t batch_units  # units that share their indices
    Py_ssize_t index_count  # in each batch
    Py_ssize_t axis_size
    Py_ssize_t run_bytes
    bint has_wide_indices


cdef inline void _copy_run(char* target, const char* source, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t at = 0
    if size >= LONG_RUN_BYTES:
        memcpy(target, source, size)
    elif size >= v.VECTOR_BYTES:
        while at < size - v.VECTOR_BYTES:
            v.u8_store(target + at, v.u8_load(source + at))
            at += v.VECTOR_BYTES
        v.u8_store(target + size - v.VECTOR_BYTES, v.u8_load(source + size - v.VECTOR_BYTES))
    elif size == 1:
        target[0] = source[0]
    elif size == 4:
        memcpy(target, source, 4)
    else:
        v.store_part(target, v.u8_load(source), size)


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
            _copy_run(target + i * target_step, source + i * source_step, run_bytes)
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
    memmove(operands[TARGET] + first, operands[SOURCE] + first, last - first)
    return DONE


cdef Outcome _gather(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef const Gather* p = <const Gather*>params
    cdef Py_ssize_t unit, start, i
    cdef int64_t index
    for unit in range(first, last):
        start = unit // p.batch_units * p.index_count
        for i in range(p.index_count):
            if p.has_wide_indices:
                index = (<const int64_t*>operands[INDICES])[start + i]
            else:
                index = (<const int32_t*>operands[INDICES])[start + i]
            if not 0 <= index < p.axis_size:
                return INDEX_OUT_OF_RANGE
            _copy_run(operands[TARGET] + (unit * p.index_count + i) * p.run_bytes,
                      operands[SOURCE] + (unit * p.axis_size + index) * p.run_bytes, p.run_bytes)
    return DONE


def contiguous():
    """A unit is a byte. The source and the target may overlap."""
    return bind(_contiguous, NULL, 0)


def strided(loops, Py_ssize_t run_bytes):
    """A unit is a run."""
    cdef Strided params
    read_loops(&params.loops, loops)
    params.run_bytes = run_bytes
    return bind(_strided, &params, sizeof(params))


def gather(**fields):
    """A unit is one position of the axes before the gathered one."""
    cdef Gather params = fields
    return bind(_gather, &params, sizeof(params))
