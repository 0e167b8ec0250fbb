"""Many independent states over one copy of a model's weights."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tflite_py._native.runtime import AllocationType, Tensor, swap_values, types_of
from tflite_py.errors import InvalidArgumentError
from tflite_py.interpreter import Interpreter
from tflite_py.model import Model
from tflite_py.running import Frame
from tflite_py.scanning import MOST_CALLS_AS_ONE, calls_as_one, count_rows, fit_rows, stacked
from tflite_py.tensor_type import STRING, Shape
from tflite_py.variables import Snapshot

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Array = NDArray[Any]

State = list[Tensor | None]


class _Table:
    """Each variable as one array with a row for each stream. That needs all streams to agree on its type."""

    def __init__(self, initial: Sequence[Tensor], count: int) -> None:
        self.types = [each.type for each in initial]
        self.columns = [
            Tensor(each._replace(shape=(count, *each.shape)), AllocationType.DYNAMIC) for each in self.types
        ]
        self.arrays = [column.view() for column in self.columns]
        self.put(slice(None), initial)

    def rows(self, first: int, count: int) -> list[Tensor]:
        return [
            Tensor(
                each._replace(shape=(count, *each.shape)), AllocationType.DYNAMIC, column.storage, first * each.nbytes
            )
            for each, column in zip(self.types, self.columns, strict=True)
        ]

    def get(self, stream: int) -> State:
        state = [Tensor(each, AllocationType.DYNAMIC) for each in self.types]
        for tensor, array in zip(state, self.arrays, strict=True):
            tensor.view()[...] = array[stream]
        return list(state)

    def takes(self, state: Sequence[Tensor | None]) -> bool:
        return [tensor.type if tensor else None for tensor in state] == self.types

    def put(self, streams: int | slice, state: Sequence[Tensor | None]) -> None:
        for array, tensor in zip(self.arrays, state, strict=True):
            assert tensor
            array[streams] = tensor.view()


class Streams:
    """`count` independent states of one model, stepped together. Each behaves as an interpreter of its own would.

    Where the graph allows, the streams run as one batch. The other keywords are the Interpreter's.
    """

    def __init__(self, model: Model | Any, count: int, *, signature: str | None = None, **keywords: Any) -> None:
        if not isinstance(count, (int, np.integer)) or count < 1:
            raise InvalidArgumentError(f"the number of streams must be an int of at least 1, not {count!r}")
        self._net = net = Interpreter(model, **keywords)
        self._session = net if signature is None else net.get_signature_runner(signature)._session
        self._count, self._variables = int(count), net.variables._all
        initial = net.variables.snapshot().tensors
        net._environment.check_memory(self._count * sum(tensor.nbytes for tensor in initial if tensor))
        plain = [tensor for tensor in initial if tensor and tensor.type.element is not STRING and len(tensor.shape) < 8]
        is_tabular = len(plain) == len(initial) and not net.model._seeds
        self._table = _Table(plain, self._count) if is_tabular else None
        self._states: list[State] = [] if is_tabular else [self._fresh() for _ in range(self._count)]
        self._shapes: list[Shape] | None = None  # that the frames were made for
        self._batch_size = 0
        self._whole: list[tuple[int, int, Frame]] = []
        self._spare: dict[int, tuple[Frame, _Table]] = {}

    def __len__(self) -> int:
        return self._count

    @property
    def model(self) -> Model:
        return self._net.model

    def __call__(self, /, *inputs: object, streams: Iterable[int] | None = None, **named: object) -> Any:
        """One step. Inputs and outputs have a row for each stream, or for each of `streams` in that order."""
        session = self._session
        arrays = session._arrays(session._in_order(inputs, named) if named else inputs)
        chosen = None if streams is None else self._chosen(streams)
        count = self._count if chosen is None else len(chosen)
        if arrays and count_rows(session, arrays) != count:
            raise InvalidArgumentError(f"{count} streams need {count} rows, but the inputs have {len(arrays[0])}")
        with self._net._lock:
            self._prepare(arrays)
            if self._batch_size or not count:
                outputs = [np.empty((count, *tensor.shape), tensor.dtype) for tensor in session._outputs]
                arrays = [np.ascontiguousarray(array) for array in arrays]
                self._step_all(arrays, outputs) if chosen is None else self._step_some(arrays, outputs, chosen)
            else:
                outputs = self._step_each(arrays, range(count) if chosen is None else chosen)
        return session._returned(outputs)

    def reset(self, stream: int | None = None) -> None:
        """Puts one stream, or all, back to the state just after loading."""
        with self._net._lock:
            if self._table:
                self._table.put(
                    slice(None) if stream is None else self._checked(stream), self._net.variables._initial()
                )
                return
            for each in range(self._count) if stream is None else [self._checked(stream)]:
                self._states[each] = self._fresh()

    def snapshot(self, stream: int) -> Snapshot:
        """An Interpreter of the same model can restore it too."""
        with self._net._lock:
            stream = self._checked(stream)
            return Snapshot(self.model, self._table.get(stream) if self._table else _copied(self._states[stream]))

    def restore(self, stream: int, snapshot: Snapshot) -> None:
        with self._net._lock:
            stream, state = self._checked(stream), self._net.variables._tensors_of(snapshot)
            if self._table and self._table.takes(state):
                self._table.put(stream, state)
            else:
                self._leave_table()
                self._states[stream] = _copied(state)

    def _checked(self, stream: int) -> int:
        if not 0 <= operator.index(stream) < self._count:
            raise InvalidArgumentError(f"there is no stream {stream}: they go from 0 to {self._count - 1}")
        return operator.index(stream)

    def _chosen(self, streams: Iterable[int]) -> list[int]:
        listed = streams.tolist() if isinstance(streams, np.ndarray) else list(streams)
        if any(isinstance(stream, (bool, np.bool_)) for stream in listed[:1]):
            raise InvalidArgumentError("streams lists their numbers, and is not a mask: use numpy.flatnonzero")
        chosen = list(map(self._checked, listed))
        if len(set(chosen)) < len(chosen):
            raise InvalidArgumentError("a stream is listed twice")
        return chosen

    def _fresh(self) -> State:
        self._net.variables.reset()
        return _copied(self._net.variables.snapshot().tensors)

    def _leave_table(self) -> None:
        if self._table:
            self._states = [self._table.get(stream) for stream in range(self._count)]
            self._table, self._batch_size, self._whole, self._spare = None, 0, [], {}

    def _prepare(self, arrays: list[Array]) -> None:
        session, shapes = self._session, [array.shape[1:] for array in arrays]
        if shapes == self._shapes:
            return
        was_used = self._shapes is not None
        fit_rows(session, arrays, True)
        self._shapes, self._batch_size, self._whole, self._spare = shapes, 0, [], {}
        cleared = self.model._source.routine(session._number).state.values() if was_used else ()
        if cleared:  # new shapes do to each stream what they have just done to the interpreter
            self._leave_table()
            for position in map(self.model._keys.index, cleared):
                for state in self._states:
                    state[position] = self._variables[position]._copy(AllocationType.DYNAMIC)
        assert session._plan
        # Where a batch cannot stay in the cache, a few rows still share each fetch of the weights.
        size = max(calls_as_one(session._plan), MOST_CALLS_AS_ONE // 8 if session._plan.memory_bytes < 1 << 20 else 1)
        size = min(self._count, size)
        if self._table and session._needs_no_python and session._batch_plan(session._settings._replace(streams=size)):
            self._batch_size = size
        else:
            self._leave_table()

    def _frame(self, rows: list[Tensor], count: int, like: Frame | None = None) -> Frame:
        session, frame = self._session, Frame(self._net._environment)
        plan = session._batch_plan(session._settings._replace(streams=count))
        assert plan
        assert types_of(self._variables) == tuple(self._table.types if self._table else ())
        frame._bind_batch(plan, session._inputs, count, rows, like)
        return frame

    def _step_all(self, arrays: list[Array], outputs: list[Array]) -> None:
        assert self._table
        if not self._whole:
            whole: list[tuple[int, int, Frame]] = []
            for first in range(0, self._count, self._batch_size):
                count = min(self._batch_size, self._count - first)
                like = whole[-1][2] if whole and count == self._batch_size else None
                whole.append((first, first + count, self._frame(self._table.rows(first, count), count, like)))
            self._whole = whole
        for first, last, frame in self._whole:
            frame._repeat([array[first:last] for array in arrays], [array[first:last] for array in outputs], 1)

    def _step_some(self, arrays: list[Array], outputs: list[Array], chosen: list[int]) -> None:
        """In batches whose sizes are powers of two, so that few programs serve every choice."""
        first = 0
        while first < len(chosen):
            assert self._table
            count = 1 << min(self._batch_size, len(chosen) - first).bit_length() - 1
            if count not in self._spare:
                spare = _Table(list(filter(None, self._table.get(0))), count)
                self._spare[count] = self._frame(spare.columns, count), spare
            (frame, spare), rows = self._spare[count], slice(first, first + count)
            picks = np.array(chosen[rows])
            for array, part in zip(self._table.arrays, spare.arrays, strict=True):
                array.take(picks, 0, part, "clip")
            frame._repeat([array[rows] for array in arrays], [array[rows] for array in outputs], 1)
            for array, part in zip(self._table.arrays, spare.arrays, strict=True):
                array[picks] = part
            first += count

    def _step_each(self, arrays: list[Array], chosen: Iterable[int]) -> list[Array]:
        calls = []
        for row, stream in enumerate(chosen):
            swap_values(self._variables, self._states[stream])
            try:
                calls.append(self._session._exchange(tuple(array[row, ...] for array in arrays), True))
            finally:
                swap_values(self._variables, self._states[stream])
        return stacked(self._session, calls)


def _copied(state: Iterable[Tensor | None]) -> State:
    return [Tensor(tensor, AllocationType.DYNAMIC) if tensor else None for tensor in state]
