"""Tensors, variables and the run loop. They are one extension, so that they call each other as plain C."""

cimport cython
cimport numpy as cnp
from cpython.buffer cimport PyBuffer_FillInfo, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport (
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_get_thread_ident,
    PyThread_release_lock,
    PyThread_start_new_thread,
    PyThread_type_lock,
)
from cpython.unicode cimport PyUnicode_AsUTF8String
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint64_t, uintptr_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memmove

cimport runtime.platform as platform
from runtime.kernel cimport (
    DONE,
    FORK,
    INDEX_OUT_OF_RANGE,
    JUMP,
    MAX_OPERANDS,
    NEEDS_PYTHON,
    OVERREAD_BYTES,
    TIME_TO_LOOK_UP,
    Kernel,
    Outcome,
    bind,
)

import os
import sys

from tflite_py.errors import (
    DeadlineExceededError,
    FailedPreconditionError,
    InvalidArgumentError,
    OutOfRangeError,
    ResourceExhaustedError,
)
from tflite_py.tensor_type import ElementType, TensorType, as_array


cdef extern from "pythread.h" nogil:
    void PyThread_free_lock(PyThread_type_lock lock)  # Cython's own declaration asks for the GIL, needlessly


cnp.import_array()

include "lock.pxi"
include "storage.pxi"
include "texts.pxi"
include "tensor.pxi"
include "variable.pxi"
include "steps.pxi"
include "team.pxi"
include "pace.pxi"
include "context.pxi"
include "program.pxi"
include "rows.pxi"
include "executor.pxi"


def runnable_isas():
    """The instruction sets that this CPU has, best first."""
    present = {
        "avx512": platform.cpu_has_avx512(),
        "avx2": platform.cpu_has_avx2(),
        "neondot": platform.cpu_has_neondot(),
        "neon": platform.cpu_has_neon(),
        "portable": True,
    }
    return tuple([name for name in present if present[name]])
