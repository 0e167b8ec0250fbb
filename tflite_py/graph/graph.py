"""What a file says. Nothing here changes after loading, and indices are the file's own."""

from __future__ import annotations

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


class Signature(NamedTuple):
    subgraph: int
    inputs: dict[str, int]
    outputs: dict[str, int]


class Graph(NamedTuple):
    subgraphs: list[Subgraph]
    signatures: dict[str, Signature]
    metadata: tuple[tuple[str, Constant], ...] = ()

    def reachable(self, number: int) -> list[int]:
        """A subgraph, and all that it may call."""
        found = [number]
        seen = {number}
        for caller in found:
            called = {index for node in self.subgraphs[caller].nodes for index in node.subgraphs} - seen
            found += sorted(called)
            seen |= called
        return found
