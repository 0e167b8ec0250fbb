# The contract between the run loop and a kernel.
#
# A kernel computes units [first, last) of its output; each kernel says what a unit is. Its
# parameters hold no pointers, and Python has checked them against the operands' sizes.
# It may read OVERREAD_BYTES past the end of any operand, if nothing it writes depends on them.
# It writes only its own units and its scratch.

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.string cimport memcpy


cdef enum:
    OVERREAD_BYTES = 128
    MAX_OPERANDS = 16


cdef enum Outcome:
    DONE = 0
    INDEX_OUT_OF_RANGE
    DIVISION_BY_ZERO
    # The rest steer the run loop.
    NEEDS_PYTHON
    JUMP
    FORK
    TIME_TO_LOOK_UP  # for signals and deadlines


ctypedef Outcome (*Kernel)(const void* params, char** operands, Py_ssize_t first, Py_ssize_t last) noexcept nogil


cdef inline bytes bind(Kernel kernel, const void* params, Py_ssize_t size):
    """A kernel's address followed by its parameters: what Python passes around, hashes and compares.

    A struct's padding is arbitrary. Those of kernels that prepare weights have none, so that plans share the result.
    """
    cdef bytes bound = PyBytes_FromStringAndSize(NULL, sizeof(Kernel) + size)
    memcpy(PyBytes_AS_STRING(bound), &kernel, sizeof(Kernel))
    if size:
        memcpy(PyBytes_AS_STRING(bound) + sizeof(Kernel), params, size)
    return bound


cdef inline Py_ssize_t ceil_divide(Py_ssize_t count, Py_ssize_t group) noexcept nogil:
    return (count + group - 1) // group
