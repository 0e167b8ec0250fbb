"""The Interpreter, with LiteRT's methods and the variables that LiteRT hides."""

from __future__ import annotations

import enum
import operator
import os
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex

from tflite_py._native.runtime import Context, Tensor
from tflite_py.details import Details, node_details, tensor_details
from tflite_py.errors import InvalidArgumentError, UnsupportedError
from tflite_py.model import Model, Rounding, load
from tflite_py.passes.scheduling import Settings
from tflite_py.passes.survey import check_support
from tflite_py.running import Environment
from tflite_py.session import Session
from tflite_py.signature import SignatureRunner
from tflite_py.variables import Variables

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from typing_extensions import Buffer

    from tflite_py.custom import CustomOp

__all__ = ["Interpreter", "OpResolverType", "SignatureRunner"]


class OpResolverType(enum.Enum):
    """Accepted and ignored: there is one set of kernels, and its quantized results are BUILTIN_REF's."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


def _cpu_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Interpreter(Session):
    """One arena and one set of variables over a Model. Calls from several threads take turns.

    `net(x)` runs the model. `set_tensor`, `invoke` and `get_tensor` do the same in three steps.
    """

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
    ) -> None:
        given = [source for source in (model_path, model_content) if source is not None]
        if len(given) != 1:
            raise InvalidArgumentError("give either a model (model_path) or its bytes (model_content)")
        if experimental_delegates:
            raise InvalidArgumentError("tflite-py runs on the CPU, and takes no delegates")
        if num_threads is not None and (not isinstance(num_threads, int) or num_threads < 1):
            raise InvalidArgumentError(f"num_threads must be an int of at least 1, not {num_threads!r}")
        if not isinstance(experimental_op_resolver_type, enum.Enum):
            raise InvalidArgumentError(f"{experimental_op_resolver_type!r} is not an OpResolverType")
        if not all(limit is None or limit > 0 for limit in (memory_limit, timeout)):
            raise InvalidArgumentError("memory_limit and timeout must be positive")
        if isinstance(given[0], Model):
            model = given[0]._with(rounding, custom_ops)
        else:
            model = load(given[0], rounding or "litert", custom_ops)
        context = Context(min(num_threads or 1, _cpu_count()), timeout or 0)
        self._variables = Variables(model, context, memory_limit)
        settings = Settings(bool(experimental_preserve_all_tensors), context.threads)
        super().__init__(Environment(model, self._variables._by_key, context, settings, memory_limit), 0)
        self._other_sessions: dict[int, Session] = {}
        try:
            self._variables.reset()
        except UnsupportedError:
            try:  # as in LiteRT, the model can still be looked at, and it is allocating that raises
                check_support(model._source, [0, *model._initializers])
                raise
            except UnsupportedError as error:
                self._environment.obstacle = error

    @property
    def model(self) -> Model:
        return self._model

    @property
    def variables(self) -> Variables:
        return self._variables

    def fork(self) -> Interpreter:
        """Another interpreter of the same Model, with its own copy of the variables and the input shapes."""
        twin = Interpreter(
            self._model,
            num_threads=self._settings.threads,
            experimental_preserve_all_tensors=self._settings.preserves_all,
            memory_limit=self._environment.memory_limit,
            timeout=self._context.timeout or None,
        )
        with self._lock:
            twin._variables.restore(self._variables.snapshot())
            twin._shapes = list(self._shapes)
            if self._is_allocated:
                twin._allocate()
        return twin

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
        return lambda: self._tensor(tensor_index).view()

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
