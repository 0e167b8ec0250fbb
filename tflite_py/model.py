"""A loaded model: everything that its interpreters can share."""

from __future__ import annotations

import os
import threading
from collections import OrderedDict
from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Literal
from weakref import WeakSet, WeakValueDictionary

import numpy as np

from tflite_py._native.runtime import Storage, Tensor
from tflite_py.errors import InvalidArgumentError, InvalidModelError
from tflite_py.format.reader import read_graph
from tflite_py.format.source import BytesSource, open_path, read_bytes
from tflite_py.format.source import Source as File
from tflite_py.graph.constant import Constant
from tflite_py.graph.graph import Graph
from tflite_py.graph.state import declared_variables, generators, initializers
from tflite_py.passes.planning import Entry, Plan, plan
from tflite_py.passes.source import Source
from tflite_py.passes.survey import Missing, check_support

if TYPE_CHECKING:
    from typing_extensions import Buffer

    from tflite_py.custom import CustomOp

PLANS_KEPT = 256
Rounding = Literal["litert", "micro"]


class Model:
    """Immutable and thread-safe. It owns the graph, the packed weights and the programs; `load` makes one."""

    def __init__(self, file: File, graph: Graph, rounding: Rounding, custom_ops: Iterable[CustomOp]) -> None:
        if rounding not in ("litert", "micro"):
            raise InvalidArgumentError(f'rounding is "litert" or "micro", not {rounding!r}')
        self._file, self._graph, self._rounding, self._custom_ops = file, graph, rounding, tuple(custom_ops)
        self._source = Source(graph, {each.name: each._operator for each in self._custom_ops}, rounding == "micro")
        self._variables = declared_variables(graph)
        self._keys, self._seeds, self._initializers = list(self._variables), generators(graph), initializers(graph)
        self._initial_state: list[Tensor | None] | None = None
        self._surveyed: set[int] = set()
        self._lock = threading.RLock()
        self._plans: OrderedDict[Entry, Plan] = OrderedDict()
        self._resident: WeakValueDictionary[Hashable, Storage] = WeakValueDictionary()  # the programs keep them alive
        _models.add(self)

    def __repr__(self) -> str:
        return f"<Model: {self._source.node_count} nodes, {len(self._variables)} variables>"

    def __reduce__(self) -> tuple[object, ...]:
        return load, (read_bytes(self._file, 0, self._file.size), self._rounding, self._custom_ops)

    def __deepcopy__(self, _: object) -> Model:
        return self

    @property
    def rounding(self) -> Rounding:
        return self._rounding

    def _with(self, rounding: Rounding | None, custom_ops: Iterable[CustomOp]) -> Model:
        """This model, or one that differs in these options and shares its weights."""
        added = [each for each in custom_ops if each not in self._custom_ops]
        if rounding in (None, self._rounding) and not added:
            return self
        other = Model(self._file, self._graph, rounding or self._rounding, (*self._custom_ops, *added))
        other._resident = self._resident
        return other

    def _plan(self, entry: Entry) -> Plan:
        with self._lock:
            found = self._plans.get(entry)
            if found:
                self._plans.move_to_end(entry)
                return found
            try:
                # Extreme scales overflow, as they do in C, and are then refused or clamped.
                with np.errstate(all="ignore"):
                    found = plan(self._source, entry, self._keys, self._home)
            except Missing as missing:
                check_support(self._source, [entry.subgraph], [missing])
                raise
            if found.stop and entry.is_called_by_script and entry.subgraph not in self._surveyed:
                check_support(self._source, [entry.subgraph])  # the rest is planned only once it runs
                self._surveyed.add(entry.subgraph)
            self._plans[entry] = found
            if len(self._plans) > PLANS_KEPT:
                self._plans.popitem(last=False)
            return found

    def _home(self, constant: Constant) -> Storage:
        storage = self._resident.get(constant.key)
        if storage is None:
            storage = self._resident[constant.key] = constant.load()
        return storage


_models: WeakSet[Model] = WeakSet()


def _unlock_all() -> None:
    """A thread that was planning does not exist in a forked child."""
    for model in _models:
        model._lock = threading.RLock()


os.register_at_fork(after_in_child=_unlock_all)


def load(
    model: str | os.PathLike[str] | Buffer, rounding: Rounding = "litert", custom_ops: Iterable[CustomOp] = ()
) -> Model:
    """Reads a .tflite model from a path, or from any bytes-like object.

    Quantized results equal those of LiteRT's reference kernels or, with rounding="micro", of TFLite Micro's.
    """
    if isinstance(model, (str, os.PathLike)):
        try:
            file = open_path(model)
            return Model(file, read_graph(file), rounding, custom_ops)
        except InvalidModelError as error:
            raise InvalidModelError(f"{os.fspath(model)!r}: {error}") from None
    try:
        memoryview(model)
    except TypeError:
        raise InvalidArgumentError(f"a model is a path or a bytes-like object, not {type(model).__name__}") from None
    file = BytesSource(model)
    return Model(file, read_graph(file), rounding, custom_ops)
