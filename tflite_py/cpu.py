"""Chooses the instruction set, once, at import."""

import os

from tflite_py._native.runtime import runnable_isas
from tflite_py.errors import FailedPreconditionError

_AVAILABLE = runnable_isas()
_CHOSEN = os.environ.get("TFLITE_PY_ISA") or _AVAILABLE[0]
if _CHOSEN not in _AVAILABLE:
    raise FailedPreconditionError(f"TFLITE_PY_ISA is {_CHOSEN!r}, but this CPU runs only {', '.join(_AVAILABLE)}")


def isa() -> str:
    """The instruction set in use: the best that the CPU has, unless TFLITE_PY_ISA names another."""
    return _CHOSEN


def available_isas() -> tuple[str, ...]:
    """The values of TFLITE_PY_ISA that this CPU can run, best first."""
    return _AVAILABLE
