"""A loaded model: everything that its interpreters can share."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Literal
from weakref import WeakSet, WeakValueDictionary

import numpy as np

from tflite_py._native.runtime import Storage, Tensor
from tflite_py.errors import FailedPreconditionError, InvalidArgumentError, InvalidModelError
from tflite_py.format.reader import read_graph
from tflite_py.format.source import BytesSource, open_path, read_bytes
from tflite_py.format.source import Source as File
from tflite_py.graph.constant import Constant
from tflite_py.graph.graph import Graph, Signature
from tflite_py.graph.state import FILE_OPERATORS, declared_variables, generators, initializers, variable_names
from tflite_py.passes.plan_cache import PlanCache
from tflite_py.passes.planning import Entry, Plan, plan
from tflite_py.passes.source import Source
from tflite_py.passes.survey import Missing, check_support

if TYPE_CHECKING:
    from typing_extensions import Buffer

    from tflite_py.custom import CustomOp
    from tflite_py.metadata import Metadata

_CHUNK_BYTES = 1 << 20
Rounding = Literal["litert", "micro"]


class Model:
    """Immutable and thread-safe. It owns the graph, the packed weights and the programs; `load` makes one."""

    def __init__(self, file: File, graph: Graph, rounding: Rounding, custom_ops: Iterable[CustomOp]) -> None:
        if rounding not in ("litert", "micro"):
            raise InvalidArgumentError(f'rounding is "litert" or "micro", not {rounding!r}')
        self._file, self._graph, self._rounding, self._custom_ops = file, graph, rounding, tuple(custom_ops)
        if not all(hasattr(each, "_operator") for each in self._custom_ops):
            raise InvalidArgumentError("custom_ops lists functions that have been decorated with @tflite_py.custom_op")
        self._source = Source(graph, {each.name: each._operator for each in self._custom_ops}, rounding == "micro")
        self._variables = declared_variables(graph)
        self._keys, self._seeds, self._initializers = list(self._variables), generators(graph), initializers(graph)
        self._variable_names, self._variable_types = variable_names(self._keys), tuple(self._variables.values())
        self._tensor_names: dict[int, tuple[tuple[str, ...], tuple[str, ...]]] = {}
        self._initial_state: list[Tensor | None] | None = None
        self._unbatchable: set[Entry] = set()
        self._surveyed: set[int] = set()
        self._lock = threading.RLock()
        self._plans, self._loaded_bytes = PlanCache(), 0
        self._latest: tuple[Entry | None, Plan | None] = None, None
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

    @cached_property
    def metadata(self) -> Metadata:
        """Labels, normalisation and attached files."""
        from tflite_py.metadata import Metadata

        return Metadata(self._graph, self._file)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model again, with its signatures, metadata and attached files."""
        from tflite_py.building.builder import Builder

        Builder(self).save(path)

    @cached_property
    def _digest(self) -> str:
        """Of the file; empty if that has been overwritten since."""
        import hashlib

        digest, size = hashlib.sha256(), self._file.size
        try:
            for start in range(0, size, _CHUNK_BYTES):
                digest.update(read_bytes(self._file, start, min(_CHUNK_BYTES, size - start)))
        except FailedPreconditionError:
            return ""
        return digest.hexdigest()

    @cached_property
    def _has_effects(self) -> bool:
        """Whether making a call again could change anything, or give other results."""
        names = {node.operator for each in self._graph.subgraphs for node in each.nodes if node.is_custom}
        return bool(self._variables or names & {*self._source.custom_operators, *FILE_OPERATORS})

    def _names(self, number: int) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Of a subgraph's inputs and outputs."""
        if number not in self._tensor_names:
            subgraph, signatures = self._graph.subgraphs[number], self._graph.signatures.values()
            _, inputs, outputs = next((each for each in signatures if each.subgraph == number), Signature(0, {}, {}))
            self._tensor_names[number] = (
                subgraph.names(subgraph.inputs, inputs),
                subgraph.names(subgraph.outputs, outputs),
            )
        return self._tensor_names[number]

    def _with(self, rounding: Rounding | None, custom_ops: Iterable[CustomOp]) -> Model:
        """This model, or one that differs in these options and shares its weights."""
        added = tuple(each for each in custom_ops if each not in self._custom_ops) if custom_ops else ()
        if added or rounding not in (None, self._rounding):
            other = Model(self._file, self._graph, rounding or self._rounding, (*self._custom_ops, *added))
            other._resident = self._resident
            return other
        return self

    @cached_property
    def _with_real_boundary(self) -> Model:
        from tflite_py.graph.boundary import with_real_boundary

        other = Model(self._file, with_real_boundary(self._graph), self._rounding, self._custom_ops)
        other._resident = self._resident
        return other

    def _plan(self, entry: Entry, check_memory: Callable[[int], None]) -> Plan:
        latest, found = self._latest
        if found and entry == latest:  # comparing is quicker than hashing, as equal types are mostly the same objects
            return found
        with self._lock:
            found = self._plans.get(entry)
            if found:
                self._latest = entry, found
                return found
            loaded_before = self._loaded_bytes
            try:
                # Extreme scales overflow, as they do in C, and are then refused or clamped.
                with np.errstate(all="ignore"):
                    found = plan(self._source, entry, self._keys, self._home, check_memory)
            except Missing as missing:
                check_support(self._source, [entry.subgraph], [missing])
                raise
            if found.stop and entry.is_called_by_script and entry.subgraph not in self._surveyed:
                check_support(self._source, [entry.subgraph])  # the rest is planned only once it runs
                self._surveyed.add(entry.subgraph)
            self._plans.add(entry, found, self._loaded_bytes - loaded_before)
            return found

    def _home(self, constant: Constant) -> Storage:
        storage = self._resident.get(constant.key)
        if storage is None:
            storage = self._resident[constant.key] = constant.load()
            self._loaded_bytes += storage.size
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
