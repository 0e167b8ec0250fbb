# Nested loops over two strided arrays, visited one innermost run at a time.

cdef enum:
    MAX_LOOPS = 16


# Innermost first. Steps are in bytes, and may be zero or negative.
cdef struct Loops:
    Py_ssize_t depth
    Py_ssize_t sizes[MAX_LOOPS]
    Py_ssize_t steps[MAX_LOOPS][2]


cdef struct Cursor:
    Py_ssize_t index[MAX_LOOPS]
    Py_ssize_t offsets[2]


cdef inline int read_loops(Loops* loops, object rows) except -1:
    """From (size, first array's step, second array's step) for each loop."""
    cdef int level
    if not 0 < len(rows) <= MAX_LOOPS:
        raise ValueError(f"a kernel takes 1 to {MAX_LOOPS} loops")
    loops.depth = len(rows)
    for level in range(MAX_LOOPS):
        loops.sizes[level], loops.steps[level][0], loops.steps[level][1] = (
            rows[level] if level < loops.depth else (1, 0, 0))
    return 0


cdef inline void seek(Cursor* cursor, const Loops* loops, Py_ssize_t position) noexcept nogil:
    cdef int level
    cursor.offsets[0] = cursor.offsets[1] = 0
    for level in range(loops.depth):
        cursor.index[level] = 0
        if position:
            cursor.index[level] = position % loops.sizes[level]
            position //= loops.sizes[level]
            cursor.offsets[0] += cursor.index[level] * loops.steps[level][0]
            cursor.offsets[1] += cursor.index[level] * loops.steps[level][1]


cdef inline void next_run(Cursor* cursor, const Loops* loops) noexcept nogil:
    """Goes to the start of the innermost loop's next run."""
    cdef int level = 0
    while True:
        cursor.offsets[0] -= cursor.index[level] * loops.steps[level][0]
        cursor.offsets[1] -= cursor.index[level] * loops.steps[level][1]
        cursor.index[level] = 0
        level += 1
        if level == loops.depth:
            return
        if cursor.index[level] + 1 < loops.sizes[level]:
            cursor.index[level] += 1
            cursor.offsets[0] += loops.steps[level][0]
            cursor.offsets[1] += loops.steps[level][1]
            return
