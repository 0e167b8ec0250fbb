"""Running plans: one at a time in a Frame, and one after another where shapes depend on data."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tflite_py._native.runtime import (
    MACHINE_BYTES,
    AllocationType,
    Context,
    Executor,
    ResourceVariable,
    Storage,
    Tensor,
    failure,
    holding,
    types_of,
)
from tflite_py.errors import Error, InvalidGraphError, ResourceExhaustedError
from tflite_py.graph.constant import Literal
from tflite_py.graph.graph import ABSENT
from tflite_py.graph.value import Fact, Value, VariableKey
from tflite_py.memory.placement import ARENA, FIRST_OWN_REGION, Location
from tflite_py.model import Model
from tflite_py.ops.registry import Operand
from tflite_py.passes.lowering import check_size
from tflite_py.passes.planning import Entry, Plan
from tflite_py.passes.scheduling import Settings
from tflite_py.passes.source import Routine
from tflite_py.tasks.quantized import zero_of
from tflite_py.tensor_type import TensorType

if TYPE_CHECKING:
    from tflite_py.jobs import Queue

_NO_ARENA = Storage(0)


def blank(tensor_type: TensorType) -> Tensor:
    """Zeros, or what stands for them."""
    check_size(tensor_type)
    tensor = Tensor(tensor_type, AllocationType.DYNAMIC)
    tensor.view()[...] = zero_of(Value(*tensor_type)).array()
    return tensor


class Environment:
    """What the sessions of one interpreter share."""

    is_synchronous = False
    times: dict[str, float] | None = None  # while a call is profiled, the seconds of each node

    def __init__(
        self,
        model: Model,
        variables: list[ResourceVariable],
        context: Context,
        settings: Settings,
        memory_limit: int | None = None,
    ) -> None:
        self.model, self.variables, self.context, self.settings = model, variables, context, settings
        self.memory_limit = memory_limit
        self.reserved: dict[int, int] = {}  # the bytes that each subgraph's session holds, besides the variables
        self.obstacle: Error | None = None  # why the variables could not be initialised

    @cached_property
    def state(self) -> Mapping[VariableKey, ResourceVariable]:
        return dict(zip(self.model._keys, self.variables, strict=True))

    @cached_property
    def jobs(self) -> Queue:
        from tflite_py.jobs import Queue

        return Queue(self.is_synchronous)

    def clear_tensors(self, subgraph: int) -> None:
        """As in LiteRT, new input shapes put a subgraph's is_variable tensors back to zero."""
        for index, key in self.model._source.routine(subgraph).state.items():
            self.state[key]._store(blank(self.model._graph.subgraphs[subgraph].tensors[index].type))

    def check_memory(self, needed: int, instead_of: int | None = None) -> None:
        """Whether so much, variables included, fits beside what the other sessions hold."""
        if needed > MACHINE_BYTES:
            raise ResourceExhaustedError(f"the model needs {needed:,} bytes, and the machine has {MACHINE_BYTES:,}")
        if self.memory_limit is not None:
            needed += sum(size for number, size in self.reserved.items() if number != instead_of)
            if needed > self.memory_limit:
                raise ResourceExhaustedError(
                    f"the model needs {needed:,} bytes, and memory_limit is {self.memory_limit:,}"
                )


class Frame(Executor):
    """An arena, and the plan that is loaded on it."""

    def __init__(self, environment: Environment) -> None:
        self._share(environment.context)
        self._environment = environment
        self._plan: Plan | None = None
        self._arena = _NO_ARENA
        self._inputs: list[Tensor] = []
        self._outputs: list[Tensor] = []

    def _bind(self, plan: Plan, inputs: list[Tensor], outputs: list[Tensor], tensors: list[Tensor | None]) -> None:
        self._plan, self._inputs, self._outputs = plan, inputs, outputs
        self._load(plan.program, self._arena, plan.arena_bytes, inputs, outputs, self._environment.variables, tensors)

    def _bind_batch(
        self, plan: Plan, inputs: list[Tensor], count: int, state: list[Tensor] | None = None, like: Frame | None = None
    ) -> None:
        """For a plan of `count` calls that each take such inputs. `state` stands in for the variables.

        Frames that run in turn can share all else.
        """
        if like:
            self._arena, self._inputs, self._outputs = like._arena, like._inputs, like._outputs
        else:
            self._arena = Storage(plan.arena_bytes)
            wide = [each.type._replace(shape=(count, each.nbytes // each.type.element.size)) for each in inputs]
            self._inputs = [Tensor(each, AllocationType.PERSISTENT) for each in wide]
            self._outputs = [Tensor(each, AllocationType.PERSISTENT) for _, each in plan.outputs]
        self._plan, variables = plan, self._environment.variables if state is None else holding(state)
        self._load(plan.program, self._arena, plan.arena_bytes, self._inputs, self._outputs, variables, [])

    def _note_times(self, seconds: Iterable[float], times: dict[str, float]) -> None:
        assert self._plan
        for label, each in zip(self._plan.labels, seconds, strict=True):
            if label and each:
                times[label] = times.get(label, 0) + each

    def _tensor_at(self, location: Location) -> Tensor:
        tensor_type, region, offset, constant = location
        if constant:
            return Tensor(tensor_type, AllocationType.READ_ONLY, constant.load())
        if region == ARENA:
            return Tensor(tensor_type, AllocationType.ARENA, self._arena, offset)
        owners: list[Tensor | ResourceVariable] = [*self._inputs, *self._outputs, *self._environment.variables]
        owner = owners[region - FIRST_OWN_REGION]
        host = owner if isinstance(owner, Tensor) else owner.tensor
        return Tensor(tensor_type, host.allocation_type, host.storage, offset)

    def _interrupted(self, step: int, outcome: int) -> None:
        assert self._plan
        if step not in self._plan.actions:
            raise failure(self._plan.labels[step], outcome)
        action, locations = self._plan.actions[step]
        action([self._tensor_at(location) for location in locations], self._environment.state)


class Runner(Frame):
    """Calls subgraphs from Python, a program at a time. What passes between two programs is a dynamic tensor."""

    def __init__(self, environment: Environment) -> None:
        super().__init__(environment)
        self.state = environment.state
        self.memo: dict[str, Any] = {}
        self._callers: list[dict[int, Operand]] = []  # the live tensors of each call under way

    def tensor(self, operand: Operand) -> Tensor:
        if isinstance(operand, Tensor):
            return operand
        if not operand.constant or not operand.type.element.size:
            raise InvalidGraphError(f"{operand.type} has no values")
        return Tensor(operand.type, AllocationType.READ_ONLY, operand.constant.load())

    def call(self, subgraph: int, arguments: Sequence[Operand]) -> list[Operand]:
        live = self.finish(subgraph, arguments, self._environment.settings._replace(preserves_all=False))
        return [live[index] for index in self._environment.model._graph.subgraphs[subgraph].outputs]

    def finish(
        self, subgraph: int, arguments: Sequence[Operand], settings: Settings, kept: dict[int, Operand] | None = None
    ) -> dict[int, Operand]:
        """Runs a subgraph, and returns what is live at its end. `kept` gets every tensor that was ever live."""
        environment, position = self._environment, 0
        routine = environment.model._source.routine(subgraph)
        live = dict(zip(routine.subgraph.inputs, arguments, strict=True))
        self._callers.append(live)
        try:
            while True:
                environment.context.look_up()
                values = tuple(
                    [(index, each.type if isinstance(each, Tensor) else each) for index, each in live.items()]
                )
                plan = environment.model._plan(
                    Entry(subgraph, position, values, types_of(environment.variables), settings),
                    environment.check_memory,
                )
                self._callers[-1] = live = self._run_plan(plan, live, kept)
                if not plan.stop:
                    return live
                position = self._resume(routine, plan, live)
        finally:
            self._callers.pop()
            if not self._callers:
                self.memo.clear()

    def _run_plan(self, plan: Plan, live: dict[int, Operand], kept: dict[int, Operand] | None) -> dict[int, Operand]:
        if self._environment.memory_limit is not None:
            inputs = {id(each) for each in live.values()}
            waiting = {id(x): x.nbytes for each in self._callers for x in each.values() if isinstance(x, Tensor)}
            self._environment.check_memory(
                plan.memory_bytes + sum(n for key, n in waiting.items() if key not in inputs)
            )
        outputs = [Tensor(tensor_type, AllocationType.DYNAMIC) for _, tensor_type in plan.outputs]
        if plan.arena_bytes > self._arena.size or kept is not None:
            is_tight = self._environment.memory_limit is not None or kept is not None
            self._arena = Storage(plan.arena_bytes if is_tight else max(plan.arena_bytes, 2 * self._arena.size))
        if plan.program.step_count or kept is not None:
            self._bind(plan, [each for each in live.values() if isinstance(each, Tensor)], outputs, [])
            if self._environment.times is None:
                self._run_loaded()
            else:
                self._note_times(self._time_steps(False), self._environment.times)
        if kept is not None:
            kept.update({index: self._tensor_at(location) for index, location in plan.preserved.items()})
        following: dict[int, Operand] = {index: live[index] for index in plan.passed_on}
        following.update(plan.facts)
        following.update(zip([index for index, _ in plan.outputs], outputs, strict=True))
        return following

    def _resume(self, routine: Routine, plan: Plan, live: dict[int, Operand]) -> int:
        """Does what the plan stopped for, and returns where the next one starts."""
        assert plan.stop
        position, needs, later = plan.stop
        if needs is not None:
            tensor = self.tensor(live[needs])
            live[needs] = Fact(tensor.type, Literal(tensor.view().tobytes()))
            return position
        node = routine.nodes[position]
        assert later
        assert node
        times, began = self._environment.times, time.perf_counter()
        inner = sum(times.values()) if times else 0
        try:
            results = later.function(self, [live[index] for index in node.inputs if index != ABSENT])
        except Error as error:
            if str(error).startswith(("node ", "subgraph ", "the ")):
                raise
            raise type(error)(f"{routine.label(position)}: {error}") from error.__cause__
        if times is not None:
            own = time.perf_counter() - began - (sum(times.values()) - inner)
            times[routine.label(position)] = times.get(routine.label(position), 0) + own
        live.update(zip(node.outputs, results, strict=True))
        return position + 1
