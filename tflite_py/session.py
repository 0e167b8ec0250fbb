"""One subgraph's tensors and program: the slow paths behind the Cython Executor."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tflite_py._native.runtime import MAX_RANK, PAUSE, AllocationType, Program, Storage, Tensor, types_of
from tflite_py.errors import FailedPreconditionError, InvalidArgumentError, InvalidGraphError, ResourceExhaustedError
from tflite_py.graph.graph import Declaration
from tflite_py.ops.registry import Operand
from tflite_py.passes.planning import Entry, Plan
from tflite_py.passes.scheduling import Settings
from tflite_py.running import Environment, Frame, Runner
from tflite_py.tasks.batch import NotBatchable
from tflite_py.tensor_type import STRING, ElementType, Shape, TensorType, as_array, shape_admits

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tflite_py.jobs import Job

_PERSISTENT = AllocationType.PERSISTENT
_LARGEST_PLACEHOLDER = 1 << 24  # elements
_BINDINGS_KEPT, _LARGEST_BINDING = 8, 1 << 18  # in a larger model, allocating takes next to none of the time
_HAND_OVER = Program([(PAUSE, [], 0, 1, 1)], [])  # all that a session runs itself if shapes depend on data


Pickled = tuple[list[Shape], list[Tensor] | None]  # the input shapes and, once they are allocated, the inputs


class Binding(NamedTuple):
    """All that it takes to go back to some input shapes. The Executor reads the first two."""

    inputs: list[Tensor]
    is_strict: bool  # only unknown dimensions differ from the model's
    outputs: list[Tensor]
    plan: Plan
    arena: Storage
    variable_types: tuple[TensorType | None, ...]


class Session(Frame):
    def __init__(self, environment: Environment, number: int) -> None:
        super().__init__(environment)
        self._model, self._number, self._settings = environment.model, number, environment.settings
        self._subgraph = subgraph = self._model._graph.subgraphs[number]
        self._shapes = [subgraph.tensors[index].type.shape for index in subgraph.inputs]
        self._is_allocated = False
        self._runner: Runner | None = None
        self._twin: Session | None = None  # keeps every tensor, and repeats a call when a script asks for one
        self._kept: dict[int, Operand] = {}  # from the last call that the runner made, if all are preserved
        self._input_names, self._output_names = self._model._names(number)

    def _declaration(self, index: int) -> Declaration:
        if not 0 <= index < len(self._subgraph.tensors):
            raise InvalidArgumentError(f"there is no tensor {index}: the subgraph has {len(self._subgraph.tensors)}")
        return self._subgraph.tensors[index]

    def _shape(self, index: int) -> Shape:
        declared = self._declaration(index).type.shape
        if index in self._subgraph.inputs:
            return self._shapes[self._subgraph.inputs.index(index)]
        if self._plan and self._plan.stop and index in self._subgraph.outputs:
            return self._outputs[self._subgraph.outputs.index(index)].shape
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

    def _input_types(self) -> list[TensorType]:
        tensors, types = self._subgraph.tensors, []
        for index, shape in zip(self._subgraph.inputs, self._shapes, strict=True):
            declared = tensors[index].type
            types.append(
                declared if shape is declared.shape else TensorType(declared.element, shape, declared.quantization)
            )
        return types

    def _entry(self, settings: Settings) -> Entry:
        given = tuple(zip(self._subgraph.inputs, self._input_types(), strict=True))
        return Entry(self._number, 0, given, types_of(self._environment.variables), settings, True)

    def _plan_for_shapes(self) -> Plan:
        if self._environment.obstacle:
            raise self._environment.obstacle
        return self._model._plan(self._entry(self._settings), self._check_memory)

    def _check_memory(self, needed: int) -> None:
        self._environment.check_memory(needed, instead_of=self._number)

    def _allocate(self) -> None:
        """Loads the plan for the present shapes and variables. Inputs and outputs that keep their type stay put."""
        environment, input_types = self._environment, self._input_types()
        if self._inputs and [each.type for each in self._inputs] != input_types:
            environment.clear_tensors(self._number)
        plan = self._plan_for_shapes()
        self._check_memory(plan.memory_bytes)
        inputs = _persistent(input_types, self._inputs)
        if plan.stop:
            plan, outputs = plan._replace(program=_HAND_OVER, arena_bytes=0, preserved={}), self._dynamic_outputs(plan)
        else:
            outputs = _persistent([tensor_type for _, tensor_type in plan.outputs], self._outputs)
        most = plan.arena_bytes * (4 if environment.memory_limit is None else 1)
        if self._settings.preserves_all or not plan.arena_bytes <= self._arena.size <= most:
            self._arena = Storage(plan.arena_bytes)
        if environment.memory_limit is not None:
            environment.reserved[self._number] = plan.arena_bytes + sum(each.nbytes for each in (*inputs, *outputs))
        self._load_plan(plan, inputs, outputs)

    def _load_plan(self, plan: Plan, inputs: list[Tensor], outputs: list[Tensor]) -> None:
        subgraph = self._subgraph
        tensors: list[Tensor | None] = [None] * len(subgraph.tensors)
        for index, tensor in zip(subgraph.outputs + subgraph.inputs, outputs + inputs):  # noqa: B905 (the keyword is slow)
            tensors[index] = tensor
        self._bind(plan, inputs, outputs, tensors)
        self._is_allocated = True

    def _take_after(self, other: Session) -> None:
        """Becomes a copy of a session whose variables have the same types."""
        self._shapes = list(other._shapes)
        if other._is_allocated and other._plan:
            inputs, outputs = ([Tensor(x, x.allocation_type) for x in side] for side in (other._inputs, other._outputs))
            self._arena, self._environment.reserved = (
                Storage(other._plan.arena_bytes),
                dict(other._environment.reserved),
            )
            self._load_plan(other._plan, inputs, outputs)
            self._expect(other._variable_types)

    def _pickled(self) -> Pickled:
        return list(self._shapes), [Tensor(x, x.allocation_type) for x in self._inputs] if self._is_allocated else None

    def _unpickle(self, state: Pickled) -> None:
        self._shapes, inputs = state
        if inputs is not None:
            self._allocate()
            for tensor, value in zip(self._inputs, inputs, strict=True):
                tensor._copy_from(value)

    def _batch_plan(self, settings: Settings) -> Plan | None:
        """For many calls at once, if the graph and the memory limit allow it."""
        if settings.preserves_all:
            return None
        entry, model = self._entry(settings), self._model
        try:
            # It is checked once it is cached, or one that does not fit would be planned again on every call.
            plan = None if entry in model._unbatchable else model._plan(entry, check_memory=lambda _: None)
            self._environment.check_memory(plan.memory_bytes if plan else 0)
        except NotBatchable:
            model._unbatchable = {entry, *list(model._unbatchable)[:16]}
            return None
        except ResourceExhaustedError:
            return None
        return plan

    @property
    def _needs_no_python(self) -> bool:
        plan, tensors = self._plan, (*self._inputs, *self._outputs)
        return bool(plan and not plan.stop and not plan.actions and all(x.type.element is not STRING for x in tensors))

    def _dynamic_outputs(self, plan: Plan) -> list[Tensor]:
        """Until a call tells their shapes, those that the first program does not know are as declared."""
        if self._plan and self._plan.stop:
            return self._outputs
        types = [self._subgraph.tensors[index].type for index in self._subgraph.outputs]
        shapes = [plan.shapes.get(index, each.shape) for index, each in zip(self._subgraph.outputs, types, strict=True)]
        return [
            Tensor(
                each._replace(
                    shape=shape
                    if 0 <= math.prod(shape) <= _LARGEST_PLACEHOLDER and min(shape, default=0) >= 0
                    else (0,)
                ),
                AllocationType.DYNAMIC,
            )
            for each, shape in zip(types, shapes, strict=True)
        ]

    # The Executor's hooks

    def _prepare(self) -> None:
        if not self._is_allocated:
            raise FailedPreconditionError("call allocate_tensors() before invoke(), and again after resizing an input")
        self._allocate()

    def _interrupted(self, step: int, outcome: int) -> None:
        if not (self._plan and self._plan.stop):
            super()._interrupted(step, outcome)
            return
        self._runner = runner = self._runner or Runner(self._environment)
        self._kept = {}
        live = runner.finish(
            self._number, self._inputs, self._settings, self._kept if self._settings.preserves_all else None
        )
        for index, output in zip(self._subgraph.outputs, self._outputs, strict=True):
            output._become(runner.tensor(live[index]))

    def _explain(self, index: int, subgraph_index: int) -> Tensor:
        """A constant, or the reason why the tensor has no value."""
        name, tensor_type, _, constant, obstacle, *_ = self._declaration(index)
        if obstacle or not tensor_type.element.size:
            kind = obstacle or "handles"
            raise InvalidArgumentError(f"tensor {index} ({name!r}) cannot be read: it is one of the {kind}")
        state = self._model._source.routine(self._number).state
        if index in state:
            return self._environment.state[state[index]].tensor
        if constant and index not in self._subgraph.inputs:
            return Tensor(tensor_type, AllocationType.READ_ONLY, constant.load())
        if not self._is_allocated or not self._plan:
            raise FailedPreconditionError(f"tensor {index} ({name!r}) has no memory yet: call allocate_tensors() first")
        if index in self._plan.preserved:
            return self._tensor_at(self._plan.preserved[index])
        if self._runner and index in self._kept:
            return self._runner.tensor(self._kept[index])
        problem = f"tensor {index} ({name!r}) is an intermediate"
        if self._settings.preserves_all:
            raise InvalidArgumentError(f"{problem} that no node has written")
        if self._model._has_effects:
            raise InvalidArgumentError(f"{problem} of a model with state: pass experimental_preserve_all_tensors=True")
        if not self._is_fresh:
            raise FailedPreconditionError(f"{problem}, and the inputs have not been run yet: call invoke() first")
        found = self._repeated()._tensor(index)
        return Tensor(found, AllocationType.READ_ONLY)

    def _repeated(self) -> Session:
        """A session that has made the last call again, and kept every tensor."""
        if self._twin is None:
            shared = self._environment
            settings = self._settings._replace(preserves_all=True)
            own = Environment(self._model, [], shared.context, settings, shared.memory_limit)
            own.reserved = {-1 - number: size for number, size in shared.reserved.items()}
            self._twin = Session(own, self._number)
        if not self._is_repeated:
            self._twin._exchange(tuple(each.numpy() for each in self._shadows or self._inputs), False)
            self._is_repeated = True
        return self._twin

    def _time_nodes(self) -> dict[str, float]:
        times: dict[str, float] = {}
        self._environment.times = times
        try:
            seconds = self._time_steps(True)
        finally:
            self._environment.times = None
        if self._plan and not self._plan.stop:
            self._note_times(seconds, times)
        return times

    def _view(self, index: int) -> NDArray[Any]:
        with self._lock:
            tensor = self._tensor(index)
            if index in self._subgraph.inputs and not self._model._has_effects:
                self._keep_inputs()
            return tensor.view()

    def _coerce(self, index: int, tensor: Tensor, value: object) -> NDArray[Any]:
        name = f"tensor {index} ({self._subgraph.tensors[index].name!r})"
        if tensor.allocation_type == AllocationType.READ_ONLY:
            raise InvalidArgumentError(f"{name} is a constant or an intermediate, and cannot be set")
        array = np.asarray(value)
        if not _is_of(array, tensor.type.element) or array.shape != tensor.shape:
            raise InvalidArgumentError(f"{name} is {tensor.type}, but the value is {array.dtype}{list(array.shape)}")
        return array.astype(tensor.dtype, copy=False)

    def _in_order(self, values: tuple[object, ...], named: dict[str, object]) -> tuple[object, ...]:
        rest = self._input_names[len(values) :]
        if set(named) != set(rest):
            raise InvalidArgumentError(f"the inputs are {list(self._input_names)}, but {list(named)} were named")
        return (*values, *(named[name] for name in rest))

    def _arrays(self, values: tuple[object, ...]) -> list[NDArray[Any]]:
        """Of the inputs' element types."""
        if len(values) != len(self._shapes):
            raise InvalidArgumentError(
                f"the model takes the inputs {list(self._input_names)}, but got {len(values)} values"
            )
        arrays = []
        for name, index, value in zip(self._input_names, self._subgraph.inputs, values, strict=True):
            element = self._subgraph.tensors[index].type.element
            array = as_array(value, element)
            if element.size and not _is_of(array, element):
                raise InvalidArgumentError(f"input {name!r} must be {element}, but the value is {array.dtype}")
            arrays.append(array.astype(element.dtype if element.size else array.dtype, copy=False))
        return arrays

    def _fit_shapes(self, wanted: list[Shape], strict: bool) -> None:
        """Resizes and allocates, or raises and leaves the shapes as they were."""
        shapes, was_allocated = list(self._shapes), self._is_allocated
        try:
            for position, shape in enumerate(wanted):
                self._resize(position, shape, strict)
            if not self._is_allocated:
                self._allocate()
        except BaseException:
            self._shapes = shapes
            if was_allocated:
                self._allocate()
            raise

    def _fit(self, values: tuple[object, ...], strict: bool) -> tuple[NDArray[Any], ...]:
        arrays = self._arrays(values)
        self._fit_shapes([array.shape for array in arrays], strict)
        plan, is_plain = self._plan, self._environment.memory_limit is None and not self._settings.preserves_all
        if (
            plan
            and is_plain
            and plan.memory_bytes <= _LARGEST_BINDING
            and not (plan.stop or self._model._source.routine(self._number).state)
        ):
            others = [each for each in self._recent if each.plan is not plan][: _BINDINGS_KEPT - 1]
            self._recent[:] = (
                Binding(self._inputs, strict, self._outputs, plan, self._arena, self._variable_types),
                *others,
            )
        return tuple(arrays)

    def _rebind(self, binding: Binding) -> None:
        inputs, _, outputs, plan, self._arena, variable_types = binding
        self._shapes = [each.shape for each in inputs]
        self._load_plan(plan, inputs, outputs)
        self._expect(variable_types)

    def _start(self, call: Callable[..., object], inputs: Sequence[object], named: dict[str, object]) -> Job:
        values, keywords = [_captured(each) for each in inputs], {name: _captured(x) for name, x in named.items()}
        return self._environment.jobs.start(lambda: call(*values, **keywords))


def _captured(value: object) -> object:
    if isinstance(value, (list, tuple)):
        return [_captured(item) for item in value]
    return value if value is None or np.isscalar(value) else np.array(np.asarray(value))


def _is_of(array: NDArray[Any], element: ElementType) -> bool:
    return array.dtype.kind in "OSUT" if element is STRING else array.dtype.newbyteorder("=") == element.dtype


def _persistent(types: list[TensorType], old: list[Tensor]) -> list[Tensor]:
    if not old:
        return [Tensor(each, _PERSISTENT) for each in types]
    return [
        old[i] if old[i].type == t and old[i].allocation_type == _PERSISTENT else Tensor(t, _PERSISTENT)
        for i, t in enumerate(types)
    ]
