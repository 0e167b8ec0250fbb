"""An interpreter's state."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tflite_py._native.runtime import Lock, ResourceVariable, Tensor
from tflite_py.errors import InvalidArgumentError
from tflite_py.graph.value import VariableKey
from tflite_py.model import Model
from tflite_py.ops.variables import initializers
from tflite_py.session import Session


class Snapshot(NamedTuple):
    """The value of every variable at one moment. It can be restored into any interpreter of the same Model."""

    model: Model
    tensors: Sequence[Tensor | None]


class Variables(Mapping[str, ResourceVariable]):
    """The resource variables by name. Every signature of an interpreter shares them."""

    def __init__(self, model: Model, lock: Lock) -> None:
        self._model, self._lock = model, lock
        self._by_name: dict[str, ResourceVariable] = {}
        self._by_key: dict[VariableKey, ResourceVariable] = {}
        for key, declared in model._variables.items():
            name = "/".join(filter(None, key))
            while name in self._by_name:
                name += "_"
            self._by_name[name] = self._by_key[key] = ResourceVariable(name, declared, lock)

    def __getitem__(self, name: str) -> ResourceVariable:
        return self._by_name[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)

    def __repr__(self) -> str:
        return f"Variables({list(self.values())})"

    def snapshot(self) -> Snapshot:
        with self._lock:
            return Snapshot(self._model, [variable._copy() for variable in self._by_key.values()])

    def restore(self, snapshot: Snapshot) -> None:
        if not isinstance(snapshot, Snapshot) or snapshot.model is not self._model:
            raise InvalidArgumentError("only a snapshot from an interpreter of the same Model can be restored")
        self._store(snapshot.tensors)

    def reset(self) -> None:
        """Back to the values just after loading."""
        if self._model._initial_state is None:
            fresh = Variables(self._model, Lock())
            for subgraph in initializers(self._model._graph):
                Session(self._model, subgraph, fresh._by_key, fresh._lock, preserves_all=False)._exchange((), True)
            self._model._initial_state = list(fresh.snapshot().tensors)
        self._store(self._model._initial_state)

    def _store(self, tensors: Sequence[Tensor | None]) -> None:
        with self._lock:
            for variable, tensor in zip(self._by_key.values(), tensors, strict=True):
                variable._store(tensor)
