"""Takes slices from a tensor, or puts them in it, at starts that are read at run time. A unit is a slice."""

from libc.stdint cimport int32_t, int64_t

from kernels.lanes cimport SUM, Fold
from kernels.loops cimport Cursor, Loops, next_run, read_loops, seek
from kernels.numbers cimport FLOAT32, FLOAT64, INT32, Number, combine_numbers, number_t
from kernels.runs cimport copy_run
from runtime.kernel cimport DONE, INDEX_OUT_OF_RANGE, Outcome, bind


cdef enum:  # operands
    TENSOR
    SLICES
    STARTS


cdef enum:
    MAX_DEPTH = 8


cdef enum Stray:  # what becomes of a start that is out of range
    REFUSE
    WRAP           # a negative one counts from the end; any other is refused
    CLAMP
    SKIP_NEGATIVE  # any other is refused


cdef enum Action:
    TAKE
    PUT
    COMBINE


cdef struct Start:
    Py_ssize_t greatest
    Py_ssize_t step  # in bytes


cdef struct Indexed:
    Py_ssize_t depth        # how many numbers make a start
    Py_ssize_t run_count    # in a slice
    Py_ssize_t run_bytes
    Py_ssize_t slice_step   # in bytes
    bint has_wide_starts
    Stray stray
    Action action
    Fold fold
    Number number


cdef struct Params:
    Indexed indexed
    Start starts[MAX_DEPTH]
    Loops loops  # over a slice's runs: the steps in the tensor, and in the slice


cdef inline void _combine_run(number_t* target, const char* source, Py_ssize_t size, Fold fold) noexcept nogil:
    cdef const number_t* values = <const number_t*>source
    cdef Py_ssize_t i, count = size // <Py_ssize_t>sizeof(number_t)
    if fold == SUM:
        for i in range(count):
            target[i] += values[i]
    else:
        for i in range(count):
            target[i] = combine_numbers(target[i], values[i], fold)


cdef inline void _move_run(const Indexed* p, char* tensor, char* slices) noexcept nogil:
    if p.action == TAKE:
        copy_run(slices, tensor, p.run_bytes)
    elif p.action == PUT:
        copy_run(tensor, slices, p.run_bytes)
    elif p.number == FLOAT32:
        _combine_run(<float*>tensor, slices, p.run_bytes, p.fold)
    elif p.number == FLOAT64:
        _combine_run(<double*>tensor, slices, p.run_bytes, p.fold)
    elif p.number == INT32:
        _combine_run(<int32_t*>tensor, slices, p.run_bytes, p.fold)
    else:
        _combine_run(<int64_t*>tensor, slices, p.run_bytes, p.fold)


cdef inline void _move_slice(const Indexed* p, const Loops* loops, char* tensor, char* slices) noexcept nogil:
    cdef Py_ssize_t done = 0, i
    cdef Cursor cursor
    if p.run_count == 1:
        _move_run(p, tensor, slices)
        return
    seek(&cursor, loops, 0)
    while done < p.run_count:
        for i in range(loops.sizes[0]):
            _move_run(p, tensor + cursor.offsets[0] + i * loops.steps[0][0],
                      slices + cursor.offsets[1] + i * loops.steps[0][1])
        done += loops.sizes[0]
        next_run(&cursor, loops)


cdef Outcome _move_slices(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    cdef Indexed p = (<const Params*>params).indexed
    cdef const Start* starts = &(<const Params*>params).starts[0]
    cdef Py_ssize_t unit, axis, offset
    cdef int64_t index
    for unit in range(first, last):
        offset = 0
        for axis in range(p.depth):
            if p.has_wide_starts:
                index = (<const int64_t*>operands[STARTS])[unit * p.depth + axis]
            else:
                index = (<const int32_t*>operands[STARTS])[unit * p.depth + axis]
            if p.stray == CLAMP:
                index = max(<int64_t>0, min(index, <int64_t>starts[axis].greatest))
            elif index < 0 and p.stray == WRAP:
                index += starts[axis].greatest + 1
            elif index < 0 and p.stray == SKIP_NEGATIVE:
                break
            if not 0 <= index <= starts[axis].greatest:
                return INDEX_OUT_OF_RANGE
            offset += index * starts[axis].step
        else:
            _move_slice(&p, &(<const Params*>params).loops, operands[TENSOR] + offset,
                        operands[SLICES] + unit * p.slice_step)
    return DONE


def move_slices(list starts, loops, **fields):
    """`starts` holds the greatest value and the step of each number in a start."""
    cdef Params params
    cdef int axis
    if len(starts) > MAX_DEPTH:
        raise ValueError(f"a start has at most {MAX_DEPTH} numbers")
    params.indexed = {"depth": len(starts), **fields}
    for axis in range(MAX_DEPTH):
        params.starts[axis].greatest, params.starts[axis].step = starts[axis] if axis < len(starts) else (0, 0)
    read_loops(&params.loops, loops)
    return bind(_move_slices, &params, sizeof(params))
