"""Each error is also the built-in exception that LiteRT raises in the same place."""

import enum


class Status(enum.IntEnum):
    """The canonical codes, with gRPC's and Abseil's numbers."""

    UNKNOWN = 2
    INVALID_ARGUMENT = 3
    DEADLINE_EXCEEDED = 4
    NOT_FOUND = 5
    RESOURCE_EXHAUSTED = 8
    FAILED_PRECONDITION = 9
    OUT_OF_RANGE = 11
    UNIMPLEMENTED = 12


class Error(Exception):
    code = Status.UNKNOWN


class InvalidArgumentError(Error, ValueError):
    """A call was given something that it cannot take."""

    code = Status.INVALID_ARGUMENT


class InvalidModelError(InvalidArgumentError):
    """The file is no model, or is damaged."""


class InvalidGraphError(InvalidArgumentError, RuntimeError):
    """An operator's inputs, shapes or options do not go together."""


class NotFoundError(Error, OSError, ValueError):
    """A file cannot be opened, or a delegate loaded."""

    code = Status.NOT_FOUND


class MissingFileError(NotFoundError, FileNotFoundError):
    """There is no file of that name."""


def failure_to_open(what: str, path: str | bytes, error: OSError) -> NotFoundError:
    kind = MissingFileError if isinstance(error, FileNotFoundError) else NotFoundError
    return kind(f"cannot open {what} {path!r}: {error.strerror}")


class FailedPreconditionError(Error, RuntimeError, ValueError):
    """Something else has to happen first."""

    code = Status.FAILED_PRECONDITION


class OutOfRangeError(Error, RuntimeError):
    """An index in the data lies outside its tensor, or an integer is divided by zero."""

    code = Status.OUT_OF_RANGE


class ResourceExhaustedError(Error, MemoryError, RuntimeError):
    """The model needs more memory, or more work, than a limit allows."""

    code = Status.RESOURCE_EXHAUSTED


class DeadlineExceededError(Error, TimeoutError, RuntimeError):
    """A call ran past the interpreter's timeout."""

    code = Status.DEADLINE_EXCEEDED


class UnsupportedError(Error, RuntimeError):
    """The model is valid, but needs operators, types or options that tflite-py lacks."""

    code = Status.UNIMPLEMENTED
