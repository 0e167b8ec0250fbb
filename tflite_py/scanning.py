"""One call for each row of some arrays, with as little as possible between the calls."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tflite_py.errors import InvalidArgumentError
from tflite_py.passes.planning import Plan
from tflite_py.running import Frame

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tflite_py.session import Session

    Array = NDArray[Any]

MOST_CALLS_AS_ONE = 64
_BATCH_BYTES = 768 * 1024  # all that a batch of calls touches, but for the weights, should stay in the cache


def calls_as_one(plan: Plan) -> int:
    return min(MOST_CALLS_AS_ONE, _BATCH_BYTES // max(1, plan.memory_bytes))


def count_rows(session: Session, arrays: Sequence[Array]) -> int:
    lengths = [len(array) if array.ndim else None for array in arrays]
    if len(set(lengths)) != 1 or lengths[0] is None:
        found = ", ".join(
            f"{name!r} is {list(each.shape)}" for name, each in zip(session._input_names, arrays, strict=True)
        )
        raise InvalidArgumentError(f"every input needs a first axis of one length, with a row for each call: {found}")
    return lengths[0]


def fit_rows(session: Session, arrays: Sequence[Array], strict: bool) -> None:
    session._fit_shapes([array.shape[1:] for array in arrays], strict)
    session._get_ready()


def stacked(session: Session, calls: list[list[Array]]) -> list[Array]:
    columns = list(zip(*calls, strict=True))
    for name, rows in zip(session._output_names, columns, strict=True):
        if len({row.shape for row in rows}) > 1:
            raise InvalidArgumentError(f"output {name!r} changes its shape from row to row, so its rows make no array")
    return [np.stack(rows) for rows in columns]


def _natively(session: Session, arrays: Sequence[Array], count: int) -> list[Array]:
    assert session._plan
    inputs = [np.ascontiguousarray(array) for array in arrays]
    outputs = [np.empty((count, *tensor.shape), tensor.dtype) for tensor in session._outputs]
    size, done = calls_as_one(session._plan), 0
    if 4 <= size <= count // 2 and (plan := session._batch_plan(session._settings._replace(steps=size))):
        frame, done = Frame(session._environment), count - 1 - (count - 1) % size
        frame._bind_batch(plan, session._inputs, size)
        frame._repeat(inputs, outputs, done // size)
    # The last call is always the session's own, so that its tensors are as after a loop.
    session._repeat([array[done:] for array in inputs], [array[done:] for array in outputs], count - done)
    return outputs


def _row_by_row(session: Session, arrays: Sequence[Array], count: int, strict: bool) -> list[Array]:
    calls: list[list[Array]] = []
    fit_rows(session, arrays, strict)
    while len(calls) < count and not session._needs_no_python:
        calls.append(session._exchange(tuple(array[len(calls), ...] for array in arrays), strict))
        session._get_ready()
        session._environment.context.look_up()
    if calls and len(calls) == count:
        return stacked(session, calls)
    if not count:
        return [np.empty((0, *tensor.shape), tensor.dtype) for tensor in session._outputs]
    rest = _natively(session, [array[len(calls) :] for array in arrays], count - len(calls))
    if not calls:
        return rest
    head = stacked(session, [*calls, [array[0, ...] for array in rest]])
    return [np.concatenate([first, array[1:]]) for first, array in zip(head, rest, strict=True)]


def scan(session: Session, values: tuple[object, ...], strict: bool) -> list[Array]:
    arrays, context = session._arrays(values), session._environment.context
    count = count_rows(session, arrays)
    with session._lock:
        context.start_call()
        context.keeps_deadline = True
        try:
            return _row_by_row(session, arrays, count, strict)
        finally:
            context.keeps_deadline = False
