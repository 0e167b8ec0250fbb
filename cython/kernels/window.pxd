# A window that slides over one image of shape [height, width, channels].

from runtime.kernel cimport ceil_divide


cdef struct Axis:
    Py_ssize_t size      # of the input
    Py_ssize_t outputs
    Py_ssize_t taps
    Py_ssize_t stride
    Py_ssize_t dilation
    Py_ssize_t padding   # before the first input


cdef struct Window:
    Axis y
    Axis x
    Py_ssize_t channels


cdef struct Range:
    Py_ssize_t first
    Py_ssize_t last


# Visits the top-left corner of each output pixel's window, row by row. Steps are in bytes.
cdef struct Corners:
    const char* row
    Py_ssize_t column
    Py_ssize_t columns
    Py_ssize_t column_step
    Py_ssize_t row_step


cdef inline Py_ssize_t origin(const Axis* axis, Py_ssize_t output) noexcept nogil:
    """The input under an output's first tap; negative in the padding."""
    return output * axis.stride - axis.padding


cdef inline Py_ssize_t extent(const Axis* axis, Py_ssize_t outputs) noexcept nogil:
    """How many inputs, padding included, lie under so many neighbouring outputs."""
    return (outputs - 1) * axis.stride + (axis.taps - 1) * axis.dilation + 1


cdef inline Range inside(Py_ssize_t start, Py_ssize_t step, Py_ssize_t count, Py_ssize_t size) noexcept nogil:
    """The i in [0, count) for which 0 <= start + i * step < size."""
    cdef Range found = Range(0, count)
    if start < 0:
        found.first = min(count, -start if step == 1 else ceil_divide(-start, step))
    if start + (count - 1) * step >= size:
        found.last = max(found.first, size - start if step == 1 else ceil_divide(size - start, step))
    return found


cdef inline Range taps_inside(const Axis* axis, Py_ssize_t output) noexcept nogil:
    return inside(origin(axis, output), axis.dilation, axis.taps, axis.size)


cdef inline void list_corners(Corners* cursor, const char** corners, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t run, i
    if cursor.columns == 1:
        for i in range(count):
            corners[i] = cursor.row + i * cursor.row_step
        cursor.row += count * cursor.row_step
        return
    while count:
        run = min(count, cursor.columns - cursor.column)
        for i in range(run):
            corners[i] = cursor.row + (cursor.column + i) * cursor.column_step
        corners += run
        count -= run
        cursor.column += run
        if cursor.column == cursor.columns:
            cursor.column = 0
            cursor.row += cursor.row_step
