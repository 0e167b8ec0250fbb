"""One subgraph's tensors and program: the slow paths behind the Cython Executor."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tflite_py._native.runtime import MAX_RANK, AllocationType, Executor, Lock, ResourceVariable, Storage, Tensor
from tflite_py.errors import FailedPreconditionError, InvalidArgumentError, InvalidGraphError, OutOfRangeError
from tflite_py.graph.graph import Declaration
from tflite_py.graph.value import VariableKey
from tflite_py.memory.placement import ARENA, FIRST_OWN_REGION, Location
from tflite_py.model import Model
from tflite_py.passes.planning import Plan
from tflite_py.tensor_type import UINT8, Shape, TensorType, as_array, shape_admits

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Session(Executor):
    def __init__(
        self, model: Model, number: int, state: Mapping[VariableKey, ResourceVariable], lock: Lock, preserves_all: bool
    ) -> None:
        self._share_lock(lock)
        self._model, self._number, self._state, self._preserves_all = model, number, state, preserves_all
        self._subgraph = subgraph = model._graph.subgraphs[number]
        self._shapes = [subgraph.tensors[index].type.shape for index in subgraph.inputs]
        self._plan: Plan | None = None
        self._is_allocated = False
        self._arena = Storage(0)
        self._inputs: list[Tensor] = []
        self._outputs: list[Tensor] = []
        signature = next((each for each in model._graph.signatures.values() if each.subgraph == number), None)
        self._input_names = self._names(subgraph.inputs, signature.inputs if signature else {})
        self._output_names = self._names(subgraph.outputs, signature.outputs if signature else {})

    def _names(self, indices: Sequence[int], signature: dict[str, int]) -> tuple[str, ...]:
        """The signature's name for each tensor or else its own, made unique."""
        unused, names = dict(signature), {}
        for index in indices:
            name = next((key for key in unused if unused[key] == index), self._subgraph.tensors[index].name)
            unused.pop(name, None)
            while name in names:
                name += "_"
            names[name] = index
        return tuple(names)

    def _declaration(self, index: int) -> Declaration:
        if not 0 <= index < len(self._subgraph.tensors):
            raise InvalidArgumentError(f"there is no tensor {index}: the subgraph has {len(self._subgraph.tensors)}")
        return self._subgraph.tensors[index]

    def _shape(self, index: int) -> Shape:
        declared = self._declaration(index).type.shape
        if index in self._subgraph.inputs:
            return self._shapes[self._subgraph.inputs.index(index)]
        return self._plan.shapes.get(index, declared) if self._plan else declared

    def _resize(self, position: int, shape: Shape, strict: bool) -> None:
        if shape == self._shapes[position]:
            return
        name, tensor = self._input_names[position], self._subgraph.tensors[self._subgraph.inputs[position]]
        if min(shape, default=0) < 0 or len(shape) > MAX_RANK:
            raise InvalidArgumentError(f"input {name!r} cannot have the shape {list(shape)}")
        if strict and not shape_admits(tensor.shape_signature, shape):
            raise InvalidGraphError(f"input {name!r} has the shape {list(tensor.shape_signature)}, not {list(shape)}")
        self._shapes[position], self._is_allocated = shape, False
        self._unload()

    def _allocate(self) -> None:
        """Loads the plan for the present shapes and variables. Inputs and outputs that keep their type stay put."""
        subgraph, variables = self._subgraph, list(self._state.values())
        types = tuple(variable.tensor.type if variable.is_initialized else None for variable in variables)
        plan = self._model._plan(self._number, tuple(self._shapes), types, self._preserves_all)
        input_types = [
            subgraph.tensors[i].type._replace(shape=s) for i, s in zip(subgraph.inputs, self._shapes, strict=True)
        ]
        inputs, outputs = _persistent(input_types, self._inputs), _persistent(plan.output_types, self._outputs)
        if self._preserves_all or not plan.arena_bytes <= self._arena.size <= 4 * plan.arena_bytes:
            self._arena = Storage(plan.arena_bytes)
        self._plan, self._inputs, self._outputs = plan, inputs, outputs
        tensors: list[Tensor | None] = [None] * len(subgraph.tensors)
        for index, location in plan.preserved.items():
            tensors[index] = None if location.constant else self._tensor_at(location)
        for index, tensor in zip((*subgraph.outputs, *subgraph.inputs), (*outputs, *inputs), strict=True):
            tensors[index] = tensor
        arena = Tensor(TensorType(UINT8, (self._arena.size,)), AllocationType.ARENA, self._arena)
        self._load(plan.program, arena, inputs, outputs, variables, tensors)
        self._is_allocated = True

    def _tensor_at(self, location: Location) -> Tensor:
        tensor_type, region, offset, constant = location
        if constant:
            return Tensor(tensor_type, AllocationType.READ_ONLY, constant.load())
        if region == ARENA:
            return Tensor(tensor_type, AllocationType.ARENA, self._arena, offset)
        owners: list[Tensor | ResourceVariable] = [*self._inputs, *self._outputs, *self._state.values()]
        owner = owners[region - FIRST_OWN_REGION]
        host = owner if isinstance(owner, Tensor) else owner.tensor
        return Tensor(tensor_type, host.allocation_type, host.storage, offset)

    # The Executor's hooks

    def _prepare(self) -> None:
        if not self._is_allocated:
            raise FailedPreconditionError("call allocate_tensors() before invoke(), and again after resizing an input")
        self._allocate()

    def _interrupted(self, step: int, outcome: int) -> None:
        assert self._plan
        if step not in self._plan.actions:
            raise OutOfRangeError(f"{self._plan.labels[step]}: an index is out of range")
        action, locations = self._plan.actions[step]
        action([self._tensor_at(location) for location in locations], self._state)

    def _explain(self, index: int, subgraph_index: int) -> Tensor:
        """A constant, or the reason why the tensor has no value."""
        name, tensor_type, _, constant, obstacle = self._declaration(index)
        if obstacle or not tensor_type.element.size:
            raise InvalidArgumentError(
                f"tensor {index} ({name!r}) cannot be read: it is one of the {obstacle or 'handles'}"
            )
        if constant and index not in self._subgraph.inputs:
            return Tensor(tensor_type, AllocationType.READ_ONLY, constant.load())
        if not self._is_allocated or not self._plan:
            raise FailedPreconditionError(f"tensor {index} ({name!r}) has no memory yet: call allocate_tensors() first")
        if index in self._plan.preserved:
            return self._tensor_at(self._plan.preserved[index])
        cure = "no node writes it" if self._preserves_all else "pass experimental_preserve_all_tensors=True to keep it"
        raise InvalidArgumentError(f"tensor {index} ({name!r}) is an intermediate that is not kept: {cure}")

    def _coerce(self, index: int, tensor: Tensor, value: object) -> NDArray[Any]:
        name = f"tensor {index} ({self._subgraph.tensors[index].name!r})"
        if tensor.allocation_type == AllocationType.READ_ONLY:
            raise InvalidArgumentError(f"{name} is a constant, and cannot be set")
        array = np.asarray(value)
        if array.dtype.newbyteorder("=") != tensor.dtype or array.shape != tensor.shape:
            raise InvalidArgumentError(f"{name} is {tensor.type}, but the value is {array.dtype}{list(array.shape)}")
        return array.astype(tensor.dtype, copy=False)

    def _in_order(self, values: tuple[object, ...], named: dict[str, object]) -> tuple[object, ...]:
        rest = self._input_names[len(values) :]
        if set(named) != set(rest):
            raise InvalidArgumentError(f"the inputs are {list(self._input_names)}, but {list(named)} were named")
        return (*values, *(named[name] for name in rest))

    def _fit(self, values: tuple[object, ...], strict: bool) -> tuple[NDArray[Any], ...]:
        """Resizes and allocates for these inputs, or raises and leaves the shapes as they were."""
        if len(values) != len(self._shapes):
            raise InvalidArgumentError(
                f"the model takes the inputs {list(self._input_names)}, but got {len(values)} values"
            )
        arrays = []
        for name, index, value in zip(self._input_names, self._subgraph.inputs, values, strict=True):
            element = self._subgraph.tensors[index].type.element
            array = as_array(value, element)
            if element.size and array.dtype.newbyteorder("=") != element.dtype:
                raise InvalidArgumentError(f"input {name!r} must be {element}, but the value is {array.dtype}")
            arrays.append(array.astype(element.dtype or array.dtype, copy=False))
        shapes, was_allocated = list(self._shapes), self._is_allocated
        try:
            for position, array in enumerate(arrays):
                self._resize(position, array.shape, strict)
            if not self._is_allocated:
                self._allocate()
        except BaseException:
            self._shapes = shapes
            if was_allocated:
                self._allocate()
            raise
        return tuple(arrays)


def _persistent(types: list[TensorType], old: list[Tensor]) -> list[Tensor]:
    return [old[i] if old and old[i].type == t else Tensor(t, AllocationType.PERSISTENT) for i, t in enumerate(types)]
