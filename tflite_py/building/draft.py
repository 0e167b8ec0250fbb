"""One subgraph, while it is being built."""

from __future__ import annotations

from collections.abc import Iterable

from tflite_py.building.symbol import Symbol
from tflite_py.errors import InvalidArgumentError
from tflite_py.graph.graph import Declaration, Node, Subgraph
from tflite_py.graph.value import Value, VariableKey
from tflite_py.tensor_type import UNKNOWN


class Draft:
    """The body of a loop or a branch has a parent, whose values it captures as further inputs."""

    def __init__(self, name: str, parent: Draft | None = None) -> None:
        self.name, self.parent = name, parent
        self.tensors: list[Declaration] = []
        self.nodes: list[Node] = []
        self.inputs: dict[str, Symbol] = {}
        self.outputs: dict[str, Symbol] = {}
        self.handles: dict[VariableKey, Symbol] = {}
        self.captured: dict[Value, Symbol] = {}
        self.indices: dict[Value, int] = {}

    def declare(self, name: str, value: Value, is_stored: bool = False, is_variable: bool = False) -> int:
        placeholder = tuple(1 if size == UNKNOWN else size for size in value.shape)
        content = value.constant if is_stored else None
        self.indices[value] = len(self.tensors)
        self.tensors.append(
            Declaration(name, value.type._replace(shape=placeholder), value.shape, content, is_variable=is_variable)
        )
        return self.indices[value]

    def check_reach(self, symbol: Symbol) -> None:
        draft: Draft | None = self
        while draft and symbol._value not in draft.indices:
            draft = draft.parent
        if not draft and not symbol._value.constant:
            raise InvalidArgumentError(f"{symbol} belongs to another signature, or to the inside of a loop or a branch")

    def index(self, symbol: Symbol) -> int:
        """A constant is declared, and a parent's value captured, when it is first used."""
        value = symbol._value
        if value not in self.indices:
            self.check_reach(symbol)
            self.declare(f"{'constant' if value.constant else 'outer'}_{len(self.tensors)}", value, is_stored=True)
            if not value.constant:
                self.captured[value] = symbol
        return self.indices[value]

    def receive(self, symbols: Iterable[Symbol]) -> None:
        """Lists a parent's values as the next inputs, whether or not they are used."""
        for symbol in symbols:
            self.index(symbol)
            self.inputs[str(len(self.inputs))] = symbol

    def subgraph(self) -> Subgraph:
        inputs, outputs = (tuple(map(self.index, side.values())) for side in (self.inputs, self.outputs))
        return Subgraph(self.name, list(self.tensors), list(self.nodes), inputs, outputs)
