# One line of a formula (see formula.pyx): a function of up to three streams, over a block of elements.
#
# Streams come in groups of GROUP elements. An instruction may read and write to the end of the
# last group. Its output is either clear of its inputs or, at the same element size, exactly one of them.

from libc.stdint cimport int32_t

from runtime.kernel cimport Outcome


cdef enum:
    GROUP = 16
    MAX_BLOCK = 1024  # elements


cdef struct Stream:
    char* data
    Py_ssize_t step  # in bytes, from group to group; zero repeats one value


cdef union Parameter:
    float real
    int32_t integer


ctypedef Outcome (*Instruction)(char* output, Stream* a, Stream* b, Stream* c, Py_ssize_t count,
                                const Parameter* parameters) noexcept nogil
