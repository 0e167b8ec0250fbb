"""The Interpreter, with LiteRT's methods and the variables that LiteRT hides."""

from __future__ import annotations

import enum
import operator
import os
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsIndex

import numpy as np

from tflite_py._native.runtime import MAX_THREADS, Context, Tensor, assign_values
from tflite_py.details import Details, node_details, tensor_details
from tflite_py.errors import InvalidArgumentError, NotFoundError, UnsupportedError
from tflite_py.model import Model, Rounding, load
from tflite_py.passes.scheduling import Settings
from tflite_py.passes.survey import check_support
from tflite_py.running import Environment
from tflite_py.session import Pickled, Session
from tflite_py.signature import SignatureRunner
from tflite_py.variables import Snapshot, Variables

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from typing_extensions import Buffer

    from tflite_py.custom import CustomOp
    from tflite_py.jobs import Job

__all__ = ["Delegate", "Interpreter", "InterpreterWithCustomOps", "OpResolverType", "SignatureRunner", "load_delegate"]


class OpResolverType(enum.Enum):
    """Accepted and ignored: there is one set of kernels, and its quantized results are BUILTIN_REF's."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


class Delegate:
    """None can be loaded. The error is the one that programs catch to fall back to the CPU."""

    def __init__(self, library: object, options: object = None) -> None:
        raise NotFoundError(f"Failed to load delegate from {library}: tflite-py runs on the CPU only")


def load_delegate(library: object, options: object = None) -> Delegate:
    return Delegate(library, options)


def _cpu_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Options(NamedTuple):
    settings: Settings
    memory_limit: int | None
    timeout: float
    float_io: bool
    is_synchronous: bool


class Interpreter(Session):
    """One arena and one set of variables over a Model. Calls from several threads take turns.

    `net(x)` runs the model. `set_tensor`, `invoke` and `get_tensor` do the same in three steps.
    """

    _compresses_zero_points = False

    def __init__(
        self,
        model_path: Model | str | os.PathLike[str] | Buffer | None = None,
        model_content: Buffer | None = None,
        experimental_delegates: Sequence[object] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: OpResolverType = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        experimental_disable_delegate_clustering: bool = False,
        experimental_default_delegate_latest_features: bool = False,
        experimental_compress_quantization_zero_points: bool = False,
        experimental_disable_delegate_node_fusion: bool = False,
        experimental_force_delegate_node_profiling: bool = False,
        *,
        rounding: Rounding | None = None,
        custom_ops: Iterable[CustomOp] = (),
        memory_limit: int | None = None,
        timeout: float | None = None,
        float_io: bool = False,
        synchronous: bool = False,
    ) -> None:
        given = model_content if model_path is None else model_path
        if given is None or (model_path is not None and model_content is not None):
            raise InvalidArgumentError("give either a model (model_path) or its bytes (model_content)")
        if experimental_delegates:
            raise InvalidArgumentError("tflite-py runs on the CPU, and takes no delegates")
        if num_threads is not None and (not isinstance(num_threads, int) or num_threads < 1):
            raise InvalidArgumentError(f"num_threads must be an int of at least 1, not {num_threads!r}")
        if not isinstance(experimental_op_resolver_type, enum.Enum):
            raise InvalidArgumentError(f"{experimental_op_resolver_type!r} is not an OpResolverType")
        if not ((memory_limit is None or memory_limit > 0) and (timeout is None or timeout > 0)):
            raise InvalidArgumentError("memory_limit and timeout must be positive")
        model = (
            given._with(rounding, custom_ops)
            if isinstance(given, Model)
            else load(given, rounding or "litert", custom_ops)
        )
        threads = min(num_threads, _cpu_count(), MAX_THREADS) if num_threads and num_threads > 1 else 1
        settings = Settings(bool(experimental_preserve_all_tensors), threads)
        self._set_up(model, _Options(settings, memory_limit, timeout or 0, bool(float_io), bool(synchronous)))
        self._compresses_zero_points = experimental_compress_quantization_zero_points
        try:
            self._variables.reset()
        except UnsupportedError:
            try:  # as in LiteRT, the model can still be looked at, and it is allocating that raises
                check_support(model._source, [0, *model._initializers])
                raise
            except UnsupportedError as error:
                self._environment.obstacle = error

    def _set_up(self, model: Model, options: _Options) -> None:
        self._given_model, self._options = model, options
        context, run = (
            Context(options.settings.threads, options.timeout),
            model._with_real_boundary if options.float_io else model,
        )
        self._variables = Variables(model, context, options.memory_limit)
        Session.__init__(
            self, Environment(run, self._variables._all, context, options.settings, options.memory_limit), 0
        )
        self._environment.is_synchronous = options.is_synchronous
        self._other_sessions: dict[int, Session] = {}

    @property
    def experimental_compress_quantization_zero_points(self) -> bool:
        return self._compresses_zero_points

    @property
    def model(self) -> Model:
        return self._given_model

    @property
    def variables(self) -> Variables:
        return self._variables

    def scan(self, /, *inputs: object, **named: object) -> Any:
        """One call for each row of the inputs, as a loop would make them. Each output has a row for each call."""
        from tflite_py.scanning import scan

        return self._returned(scan(self, self._in_order(inputs, named) if named else inputs, True))

    def start(self, /, *inputs: object, **named: object) -> Job:
        """Begins a call in the background, on a copy of the inputs. An interpreter's jobs run in order."""
        return self._start(self, inputs, named)

    def profile(self, calls: int = 20) -> dict[str, float]:
        """The median seconds that each node takes on the present inputs, with those fused into it. State is kept."""
        twin = self.fork()
        twin.allocate_tensors()
        state, samples = twin.variables.snapshot(), []
        for _ in range(calls + 1):
            twin.variables.restore(state)
            samples.append(twin._time_nodes())
        return {label: float(np.median([each.get(label, 0) for each in samples[1:]])) for label in samples[-1]}

    def export(self, path: str | os.PathLike[str]) -> None:
        """Writes a .tflite file whose variables start from their present values."""
        from tflite_py.building.export import with_state

        with_state(self.model, self._variables.snapshot().tensors).save(path)

    def fork(self) -> Interpreter:
        """Another interpreter of the same Model, with its own copy of the variables, the inputs and the outputs."""
        twin = Interpreter.__new__(Interpreter)
        twin._set_up(self._given_model, self._options)
        twin._environment.obstacle = self._environment.obstacle
        with self._lock:
            assign_values(twin._variables._all, self._variables._all)
            twin._take_after(self)
            for number, session in self._other_sessions.items():
                twin._session(number)._take_after(session)
        return twin

    def __copy__(self) -> Interpreter:
        return self.fork()

    def __deepcopy__(self, _: object) -> Interpreter:
        return self.fork()

    def __reduce__(self) -> tuple[object, ...]:
        with self._lock:
            sessions = {0: self, **self._other_sessions}
            states = {number: session._pickled() for number, session in sessions.items()}
            return _unpickled, (self._given_model, self._options, self._variables.snapshot().tensors, states)

    def reset_all_variables(self) -> None:
        """Puts every variable back to its value just after loading."""
        self._variables.reset()

    def allocate_tensors(self) -> None:
        """Plans the model for its input shapes. It costs nothing if they have not changed, and keeps the variables."""
        if not self._is_allocated:
            with self._lock:
                self._allocate()

    def resize_tensor_input(self, input_index: int, tensor_size: Iterable[SupportsIndex], strict: bool = False) -> None:
        """`input_index` is a tensor index. With `strict`, only the model's unknown dimensions may change."""
        if input_index not in self._subgraph.inputs:
            raise InvalidArgumentError(f"tensor {input_index} is not one of the inputs, {list(self._subgraph.inputs)}")
        with self._lock:
            self._resize(self._subgraph.inputs.index(input_index), tuple(map(operator.index, tensor_size)), strict)

    def tensor(self, tensor_index: int) -> Callable[[], NDArray[Any]]:
        """A function that returns a view of the tensor. A view is always safe to hold, and live until a resize."""
        return lambda: self._view(tensor_index)

    def num_subgraphs(self) -> int:
        return len(self._model._graph.subgraphs)

    def get_input_details(self) -> list[Details]:
        return [tensor_details(self, index) for index in self._subgraph.inputs]

    def get_output_details(self) -> list[Details]:
        return [tensor_details(self, index) for index in self._subgraph.outputs]

    def get_tensor_details(self, subgraph_index: int = 0) -> list[Details]:
        session = self._session(subgraph_index)
        return [tensor_details(session, index) for index in range(len(session._subgraph.tensors))]

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        signatures = self._get_full_signature_list().items()
        return {key: {side: list(names) for side, names in signature.items()} for key, signature in signatures}

    def get_signature_runner(self, signature_key: str | None = None) -> SignatureRunner:
        """The key may be left out if the model has just one signature."""
        signatures = self._model._graph.signatures
        if signature_key is None and len(signatures) == 1:
            (signature_key,) = signatures
        if signature_key is None or signature_key not in signatures:
            raise InvalidArgumentError(
                f"the model's signatures are {list(signatures)}, and {signature_key!r} is not one"
            )
        return SignatureRunner(self._session(signatures[signature_key].subgraph), signatures[signature_key])

    # Private in LiteRT, but widely used.

    def _get_tensor_details(self, tensor_index: int, subgraph_index: int = 0) -> Details:
        return tensor_details(self._session(subgraph_index), tensor_index)

    def _get_op_details(self, op_index: int) -> Details:
        if not 0 <= op_index < len(self._subgraph.nodes):
            raise InvalidArgumentError(f"there is no node {op_index}: the model has {len(self._subgraph.nodes)}")
        return node_details(self._subgraph, op_index)

    def _get_ops_details(self) -> list[Details]:
        return [node_details(self._subgraph, index) for index in range(len(self._subgraph.nodes))]

    def _get_full_signature_list(self) -> dict[str, dict[str, dict[str, int]]]:
        signatures = self._model._graph.signatures.items()
        return {key: {"inputs": dict(each.inputs), "outputs": dict(each.outputs)} for key, each in signatures}

    def _session(self, number: int) -> Session:
        if number == 0:
            return self
        if not 0 < number < self.num_subgraphs():
            raise InvalidArgumentError(f"there is no subgraph {number}: the model has {self.num_subgraphs()}")
        with self._lock:
            if number not in self._other_sessions:
                self._other_sessions[number] = Session(self._environment, number)
            return self._other_sessions[number]

    def _explain(self, index: int, subgraph_index: int) -> Tensor:
        return self._session(subgraph_index)._tensor(index) if subgraph_index else super()._explain(index, 0)


class InterpreterWithCustomOps(Interpreter):
    """LiteRT's registerers hand native code a C++ pointer, so none can work here: use `custom_ops=`."""

    def __init__(self, custom_op_registerers: Sequence[object] | None = None, **keywords: Any) -> None:
        if custom_op_registerers:
            raise InvalidArgumentError("native custom operators cannot be registered: see tflite_py.custom_op")
        super().__init__(**keywords)


def _unpickled(
    model: Model, options: _Options, tensors: list[Tensor | None], states: dict[int, Pickled]
) -> Interpreter:
    net = Interpreter(model)
    obstacle = net._environment.obstacle
    net._set_up(
        model, options._replace(settings=options.settings._replace(threads=min(options.settings.threads, _cpu_count())))
    )
    net._environment.obstacle = obstacle
    net._variables.restore(Snapshot(model, net._variables._checked(tensors)))
    for number, state in states.items():
        net._session(number)._unpickle(state)
    return net
