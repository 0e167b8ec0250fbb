# One call for each row of some arrays.

cdef struct Transfer:
    char* tensor
    char* rows
    Py_ssize_t size


cdef Transfer transfer(Tensor tensor, cnp.ndarray rows, Py_ssize_t count) except *:
    is_plain = cnp.PyArray_IS_C_CONTIGUOUS(rows) and cnp.PyArray_TYPE(rows) != cnp.NPY_OBJECT
    if not is_plain or cnp.PyArray_NBYTES(rows) < count * tensor.header.nbytes:
        raise ValueError(f"the array does not hold {count} rows of {tensor.type}")
    return Transfer(tensor.header.data, <char*>cnp.PyArray_DATA(rows), tensor.header.nbytes)


cdef Outcome run_rows(Run* run, Py_ssize_t step_count, const Transfer* transfers, Py_ssize_t input_count,
                      Py_ssize_t total, Py_ssize_t* row, Py_ssize_t* position, Py_ssize_t count) noexcept nogil:
    """Goes on from a step of a row, and leaves both where it stops."""
    cdef Outcome outcome
    cdef Py_ssize_t i
    while row[0] < count:
        for i in range(input_count):
            memcpy(transfers[i].tensor, transfers[i].rows + row[0] * transfers[i].size, transfers[i].size)
        outcome = run_steps(run, position, step_count)
        if outcome != DONE:
            return outcome
        for i in range(input_count, total):
            memcpy(transfers[i].rows + row[0] * transfers[i].size, transfers[i].tensor, transfers[i].size)
        row[0], position[0] = row[0] + 1, 0
        if row[0] < count and is_time_to_look_up(run):
            return TIME_TO_LOOK_UP
    return DONE
