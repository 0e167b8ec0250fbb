"""An interpreter's state."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tflite_py._native.runtime import (
    Context,
    ResourceVariable,
    Tensor,
    copy_values,
    new_variables,
    store_values,
    tensor_of,
)
from tflite_py.errors import InvalidArgumentError
from tflite_py.graph.state import state_tensors
from tflite_py.model import Model
from tflite_py.passes.scheduling import Settings
from tflite_py.running import Environment, Runner, blank

_VISIBLE = ("resource", "tensor")


class Snapshot(NamedTuple):
    """The value of every variable at one moment. It can be restored into any interpreter of the same model."""

    model: Model
    tensors: Sequence[Tensor | None]


class Variables(Mapping[str, ResourceVariable]):
    """The resource variables and the is_variable tensors, by name. Every signature of an interpreter shares them.

    Hash tables and random generators are not listed, but are part of every snapshot and saved file.
    """

    def __init__(self, model: Model, context: Context, memory_limit: int | None = None) -> None:
        self._model, self._context, self._memory_limit = model, context, memory_limit
        self._all = new_variables(model._variable_names, model._variable_types, context.lock)

    @cached_property
    def _by_name(self) -> dict[str, ResourceVariable]:
        return {each.name: each for key, each in zip(self._model._keys, self._all, strict=True) if key.kind in _VISIBLE}

    def __getitem__(self, name: str) -> ResourceVariable:
        return self._by_name[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)

    def __repr__(self) -> str:
        return f"Variables({list(self.values())})"

    def snapshot(self) -> Snapshot:
        with self._context.lock:
            return Snapshot(self._model, copy_values(self._all))

    def restore(self, snapshot: Snapshot) -> None:
        tensors = self._tensors_of(snapshot)
        with self._context.lock:
            store_values(self._all, tensors)

    def reset(self) -> None:
        """Back to the values just after loading."""
        initial = self._initial()
        with self._context.lock:
            store_values(self._all, initial)
            for key, seeds in self._model._seeds.items():
                if not any(seeds):  # as in LiteRT, such a generator is new with every load
                    self._all[self._model._keys.index(key)]._store(tensor_of(np.frombuffer(os.urandom(24), np.uint64)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes an .npz file, at exactly this path. A failure leaves any old file whole."""
        from tflite_py.format.checkpoint import Checkpoint, write_checkpoint

        tensors = dict(zip(self._model._variable_names, self.snapshot().tensors, strict=True))
        write_checkpoint(path, Checkpoint(self._model._digest, tensors))

    def load(self, path: str | os.PathLike[str]) -> None:
        """A file that is damaged, or that another model saved, is refused, and nothing changes."""
        from tflite_py.format.checkpoint import read_checkpoint

        (digest, tensors), names = read_checkpoint(path), self._model._variable_names
        problem = f"{os.fspath(path)!r} was saved from a different model"
        if unshared := sorted(set(names) ^ set(tensors)):
            raise InvalidArgumentError(f"{problem}: only one of the two has the variable {unshared[0]!r}")
        if digest and self._model._digest not in (digest, ""):
            raise InvalidArgumentError(f"{problem}: its SHA-256 is {digest[:12]}..., not {self._model._digest[:12]}...")
        self.restore(Snapshot(self._model, self._checked([tensors[name] for name in names])))

    def _tensors_of(self, snapshot: Snapshot) -> Sequence[Tensor | None]:
        if not isinstance(snapshot, Snapshot):
            raise InvalidArgumentError(f"what is restored is the result of snapshot(), not a {type(snapshot).__name__}")
        if snapshot.model._file is self._model._file:
            return snapshot.tensors
        if not self._model._digest or snapshot.model._digest != self._model._digest:
            raise InvalidArgumentError("the snapshot is from an interpreter of a different model")
        return self._checked(snapshot.tensors)

    def _checked(self, tensors: Sequence[Tensor | None]) -> list[Tensor | None]:
        """For values that may come from another process, where strings had other numbers."""
        from tflite_py.ops.lookup import put_in_order

        trial = Variables(self._model, Context())._all
        for variable, declared, tensor in zip(trial, self._model._variable_types, tensors, strict=True):
            # Only the element type is held to: the model itself may have assigned any shape.
            if tensor and declared and tensor.type.element is not declared.element:
                raise InvalidArgumentError(
                    f"variable {variable.name!r} holds {declared}, and cannot take {tensor.type}"
                )
            variable._store(tensor)
        state = dict(zip(self._model._keys, trial, strict=True))
        for key, variable in state.items():
            if key.kind == "keys" and variable.is_initialized:
                put_in_order(state, key)
        return copy_values(trial)

    def _initial(self) -> list[Tensor | None]:
        if self._model._initial_state is None:
            self._model._initial_state = self._run_initializers()
        return self._model._initial_state

    def _run_initializers(self) -> list[Tensor | None]:
        model, context = self._model, Context(timeout=self._context.timeout)
        environment = Environment(model, Variables(model, context)._all, context, Settings(), self._memory_limit)
        for key, (seed, second_seed) in model._seeds.items():
            environment.state[key]._store(tensor_of(np.array([seed, 0, second_seed], np.int64).view(np.uint64)))
        declared = {
            key: subgraph.tensors[index].type
            for number, subgraph in enumerate(model._graph.subgraphs)
            for index, key in state_tensors(number, subgraph).items()
        }
        environment.check_memory(sum(each.nbytes for each in declared.values()))
        for key, tensor_type in declared.items():
            environment.state[key]._store(blank(tensor_type))
        context.start_call()
        for subgraph in model._initializers:
            Runner(environment).call(subgraph, [])
        return copy_values(environment.variables)
