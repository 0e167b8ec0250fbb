"""What a file says. Nothing here changes after loading, and indices are the file's own."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from tflite_py.graph.constant import Constant
from tflite_py.tensor_type import Shape, TensorType

ABSENT = -1  # in place of an optional input


class Encoding(NamedTuple):
    """How the file stores a tensor whose constant has to be decoded, so that it can be written again."""

    content: Constant | None
    fields: dict[str, Any]


class Declaration(NamedTuple):
    name: str
    type: TensorType
    shape_signature: Shape
    constant: Constant | None = None
    obstacle: str | None = None  # a feature of this tensor that is not supported
    is_variable: bool = False
    encoding: Encoding | None = None

    @property
    def pattern(self) -> TensorType:
        """The type, with -1 for each unknown dimension."""
        return self.type._replace(shape=self.shape_signature)


class Node(NamedTuple):
    operator: str
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    options: tuple[str, dict[str, Any]] | None = None  # the table's name, and its fields
    is_custom: bool = False
    custom_options: bytes = b""
    intermediates: tuple[int, ...] = ()
    version: int = 1

    @property
    def subgraphs(self) -> list[int]:
        """Those that its options name."""
        fields = self.options[1] if self.options else {}
        named = [index for name, index in fields.items() if name.endswith("subgraph_index")]
        return [*named, *(fields.get("branch_subgraph_indices") or ())]


class Subgraph(NamedTuple):
    name: str
    tensors: list[Declaration]
    nodes: list[Node]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]

    def names(self, indices: tuple[int, ...], signature: dict[str, int]) -> tuple[str, ...]:
        """The signature's name for each tensor or else its own, made unique."""
        given: dict[int, list[str]] = {}
        for name, index in signature.items():
            given.setdefault(index, []).append(name)
        return unique_names(given[index].pop(0) if given.get(index) else self.tensors[index].name for index in indices)


def unique_names(names: Iterable[str]) -> tuple[str, ...]:
    found: dict[str, None] = {}
    for position, name in enumerate(names):
        while name in found:
            name += f"_{position}"
        found[name] = None
    return tuple(found)


class Signature(NamedTuple):
    subgraph: int
    inputs: dict[str, int]
    outputs: dict[str, int]


class Graph(NamedTuple):
    subgraphs: list[Subgraph]
    signatures: dict[str, Signature]
    metadata: tuple[tuple[str, Constant], ...] = ()

    @property
    def called(self) -> set[int]:
        """The subgraphs that some node runs."""
        return {index for subgraph in self.subgraphs for node in subgraph.nodes for index in node.subgraphs}

    def reachable(self, number: int) -> list[int]:
        """A subgraph, and all that it may call."""
        found = [number]
        seen = {number}
        for caller in found:
            called = {index for node in self.subgraphs[caller].nodes for index in node.subgraphs} - seen
            found += sorted(called)
            seen |= called
        return found
