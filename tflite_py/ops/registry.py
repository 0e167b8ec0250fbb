"""Where rules are found by their operator's name."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from tflite_py._native.runtime import Tensor, tensor_of
from tflite_py.format.schema import TABLES
from tflite_py.graph.graph import Node
from tflite_py.graph.value import Fact, Value
from tflite_py.ops import homes
from tflite_py.ops.site import NeedsValue, Site
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import UNKNOWN

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tflite_py._native.runtime import ResourceVariable
    from tflite_py.graph.value import VariableKey

ANY_NUMBER = (1, math.inf)
Operand = Tensor | Fact  # a value between two programs


class Caller(Protocol):
    """Runs subgraphs, for an operator that runs in Python."""

    state: Mapping[VariableKey, ResourceVariable]
    memo: dict[str, Any]  # lasts for one call from the script

    def call(self, subgraph: int, arguments: Sequence[Operand]) -> list[Operand]: ...

    def tensor(self, operand: Operand) -> Tensor: ...


class Later(NamedTuple):
    """The outputs' shapes depend on data. The program ends here, and this function runs before the next begins."""

    function: Callable[[Caller, list[Operand]], Sequence[Operand]]

    @staticmethod
    def on_arrays(op: Site, function: Callable[..., Sequence[NDArray[Any]]]) -> Later:
        types = [output.type for output in op.outputs]

        def run(caller: Caller, operands: list[Operand]) -> list[Operand]:
            results = function(*(caller.tensor(operand).numpy() for operand in operands))
            pairs = zip(results, types, strict=True)
            return [tensor_of(array.astype(each.element.dtype, copy=False), each.quantization) for array, each in pairs]

        return Later(run)


# A rule runs on shapes that may have unknown dimensions. What it returns is called only when none has.
Lowering = Callable[[Work], object] | Later
Rule = Callable[[Site], Lowering]


class Operator(NamedTuple):
    rule: Rule
    options_table: str | None
    input_counts: tuple[int, float]
    types: str  # for the docs
    decode: Callable[[bytes], dict[str, Any]] | None = None  # a custom operator's options

    def default_options(self) -> dict[str, Any]:
        return {name: default for name, _, _, default in TABLES[self.options_table]} if self.options_table else {}

    def options_of(self, node: Node) -> dict[str, Any]:
        if self.decode:
            return self.decode(node.custom_options)
        return node.options[1] if node.options and node.options[0] == self.options_table else self.default_options()

    def infer(self, site: Site) -> Lowering:
        least, most = self.input_counts
        site.require(least <= len(site.inputs) <= most, f"it cannot take {len(site.inputs)} inputs")
        return self.rule(site)

    def outline(self, site_for: Callable[[], Site]) -> list[Value]:
        """The outputs, as far as they are known without running. If data decide their shapes, only the ranks are."""
        site = site_for()
        try:
            self.infer(site)
        except NeedsValue:
            site = site_for()
            site.guesses = True
            self.infer(site)
            return [output.like((UNKNOWN,) * len(output.shape)) for output in site.outputs]
        return site.outputs


class Dialect(Mapping[str, Operator]):
    """A set of operators. Each is registered by its module, which is imported when the operator is first wanted."""

    def __init__(self, modules: Mapping[str, Sequence[str]]) -> None:
        self._operators: dict[str, Operator] = {}
        self._homes = {name: module for module, names in modules.items() for name in names}

    def __getitem__(self, name: str) -> Operator:
        if name not in self._operators:
            import_module(f"tflite_py.ops.{self._homes[name]}")
        return self._operators[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._homes)

    def __len__(self) -> int:
        return len(self._homes)

    def __call__(
        self,
        name: str,
        options: str | Callable[[bytes], dict[str, Any]] | None = None,
        *,
        inputs: int | tuple[int, float] = 1,
        types: str = "any",
    ) -> Callable[[Rule], Rule]:
        """A decorator. `options` names a builtin operator's table, or decodes a custom one's bytes."""
        table, decode = (options, None) if isinstance(options, str) else (None, options)
        counts = (inputs, inputs) if isinstance(inputs, int) else inputs

        def register(rule: Rule) -> Rule:
            self._operators[name] = Operator(rule, table, counts, types, decode)
            return rule

        return register


builtin, custom = Dialect(homes.BUILTIN), Dialect(homes.CUSTOM)


def nothing(_: Work) -> None:
    """The lowering of an operator that needs no task."""
