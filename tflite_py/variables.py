"""An interpreter's state."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tflite_py._native.runtime import Context, ResourceVariable, Tensor, tensor_of
from tflite_py.errors import InvalidArgumentError
from tflite_py.graph.state import state_tensors
from tflite_py.graph.value import VariableKey
from tflite_py.model import Model
from tflite_py.passes.scheduling import Settings
from tflite_py.running import Environment, Runner, blank

_VISIBLE = ("resource", "tensor")


class Snapshot(NamedTuple):
    """The value of every variable at one moment. It can be restored into any interpreter of the same Model."""

    model: Model
    tensors: Sequence[Tensor | None]


class Variables(Mapping[str, ResourceVariable]):
    """The resource variables and the is_variable tensors, by name. Every signature of an interpreter shares them.

    Hash tables and random generators are not listed, but are part of every snapshot.
    """

    def __init__(self, model: Model, context: Context, memory_limit: int | None = None) -> None:
        self._model, self._context, self._lock, self._memory_limit = model, context, context.lock, memory_limit
        self._by_name: dict[str, ResourceVariable] = {}
        self._by_key: dict[VariableKey, ResourceVariable] = {}
        for key, declared in model._variables.items():
            name = "/".join(filter(None, key[1:])) if key.kind == "resource" else key.name
            name = name if key.kind in _VISIBLE else f"{key.kind} of {'generator' if key.kind == 'random' else 'table'} {name}"
            while name in self._by_name:
                name += "_"
            self._by_key[key] = ResourceVariable(name, declared, self._lock)
            if key.kind in _VISIBLE:
                self._by_name[name] = self._by_key[key]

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
            self._model._initial_state = self._initial_state()
        with self._lock:
            self._store(self._model._initial_state)
            for key, seeds in self._model._seeds.items():
                if not any(seeds):  # as in LiteRT, such a generator is new with every load
                    self._by_key[key]._store(tensor_of(np.frombuffer(os.urandom(24), np.uint64)))

    def _initial_state(self) -> list[Tensor | None]:
        model, context = self._model, Context(timeout=self._context.timeout)
        fresh = Variables(model, context)
        environment = Environment(model, fresh._by_key, context, Settings(), self._memory_limit)
        for key, (seed, second_seed) in model._seeds.items():
            fresh._by_key[key]._store(tensor_of(np.array([seed, 0, second_seed], np.int64).view(np.uint64)))
        declared = {
            key: subgraph.tensors[index].type
            for number, subgraph in enumerate(model._graph.subgraphs)
            for index, key in state_tensors(number, subgraph).items()
        }
        environment.check_memory(sum(each.nbytes for each in declared.values()))
        for key, tensor_type in declared.items():
            fresh._by_key[key]._store(blank(tensor_type))
        context.start_call()
        for subgraph in model._initializers:
            Runner(environment).call(subgraph, [])
        return list(fresh.snapshot().tensors)

    def _store(self, tensors: Sequence[Tensor | None]) -> None:
        with self._lock:
            for variable, tensor in zip(self._by_key.values(), tensors, strict=True):
                variable._store(tensor)
