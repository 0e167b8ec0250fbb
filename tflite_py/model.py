"""A loaded model: everything that its interpreters can share."""

from __future__ import annotations

import os
import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

import numpy as np

from tflite_py._native.runtime import Storage, Tensor
from tflite_py.errors import InvalidArgumentError, InvalidModelError
from tflite_py.format.reader import read_graph
from tflite_py.format.source import BytesSource, open_path
from tflite_py.graph.constant import Constant
from tflite_py.graph.graph import Graph
from tflite_py.ops.variables import declared_variables
from tflite_py.passes.planning import Plan, plan
from tflite_py.tensor_type import Shape, TensorType

if TYPE_CHECKING:
    from typing_extensions import Buffer

PLANS_KEPT = 64


class Model:
    """Immutable and thread-safe. It owns the graph, the packed weights and the programs; `load` makes one."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._variables = declared_variables(graph)
        self._initial_state: list[Tensor | None] | None = None
        self._lock = threading.Lock()
        self._plans: OrderedDict[Hashable, Plan] = OrderedDict()
        self._resident: WeakValueDictionary[Hashable, Storage] = WeakValueDictionary()  # the programs keep them alive

    def __repr__(self) -> str:
        subgraphs = self._graph.subgraphs
        return f"<Model: {sum(len(subgraph.nodes) for subgraph in subgraphs)} nodes, {len(self._variables)} variables>"

    def _plan(
        self,
        subgraph: int,
        shapes: tuple[Shape, ...],
        variable_types: tuple[TensorType | None, ...],
        preserves_all: bool,
    ) -> Plan:
        key = subgraph, shapes, variable_types, preserves_all
        with self._lock:
            if key not in self._plans:
                variables = dict(zip(self._variables, variable_types, strict=True))
                place = f"subgraph {subgraph}, " if subgraph else ""
                with np.errstate(
                    all="ignore"
                ):  # extreme scales overflow, as they do in C, and are then refused or clamped
                    self._plans[key] = plan(
                        self._graph.subgraphs[subgraph], shapes, variables, self._home, preserves_all, place
                    )
                if len(self._plans) > PLANS_KEPT:
                    self._plans.popitem(last=False)
            self._plans.move_to_end(key)
            return self._plans[key]

    def _home(self, constant: Constant) -> Storage:
        storage = self._resident.get(constant.key)
        if storage is None:
            storage = self._resident[constant.key] = constant.load()
        return storage


def load(model: str | os.PathLike[str] | Buffer) -> Model:
    """Reads a .tflite model from a path, or from any bytes-like object."""
    if isinstance(model, (str, os.PathLike)):
        try:
            return Model(read_graph(open_path(model)))
        except InvalidModelError as error:
            raise InvalidModelError(f"{os.fspath(model)!r}: {error}") from None
    try:
        memoryview(model)
    except TypeError:
        raise InvalidArgumentError(f"a model is a path or a bytes-like object, not {type(model).__name__}") from None
    return Model(read_graph(BytesSource(model)))
