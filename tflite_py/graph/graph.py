"""What a file says. Nothing here changes after loading, and indices are the file's own."""

from __future__ import annotations

from typing import Any, NamedTuple

from tflite_py.graph.constant import Constant
from tflite_py.tensor_type import Shape, TensorType

ABSENT = -1  # in place of an optional input


class Declaration(NamedTuple):
    name: str
    type: TensorType
    shape_signature: Shape
    constant: Constant | None = None
    obstacle: str | None = None  # a feature of this tensor that is not supported


class Node(NamedTuple):
    operator: str
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    options: tuple[str, dict[str, Any]] | None = None  # the table's name, and its fields
    is_custom: bool = False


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
