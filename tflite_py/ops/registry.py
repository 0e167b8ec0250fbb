"""Where rules are found by their operator's name."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from tflite_py.format.schema import TABLES
from tflite_py.graph.graph import Node
from tflite_py.ops.site import Site
from tflite_py.tasks.task import Task

# A rule runs on shapes that may have unknown dimensions. What it returns is called only when none has.
Lowering = Callable[[], list[Task]]
Rule = Callable[[Site], Lowering]

ANY_NUMBER = (1, math.inf)


class Operator(NamedTuple):
    rule: Rule
    options_table: str | None
    input_counts: tuple[int, float]
    types: str  # for the docs

    def default_options(self) -> dict[str, Any]:
        return {name: default for name, _, _, default in TABLES[self.options_table]} if self.options_table else {}

    def options_of(self, node: Node) -> dict[str, Any]:
        return node.options[1] if node.options and node.options[0] == self.options_table else self.default_options()

    def infer(self, site: Site) -> Lowering:
        least, most = self.input_counts
        site.require(least <= len(site.inputs) <= most, f"it cannot take {len(site.inputs)} inputs")
        return self.rule(site)


OPERATORS: dict[str, Operator] = {}


def builtin(
    name: str, options: str | None = None, *, inputs: int | tuple[int, float] = 1, types: str = "any"
) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        OPERATORS[name] = Operator(rule, options, (inputs, inputs) if isinstance(inputs, int) else inputs, types)
        return rule

    return register


def no_tasks() -> list[Task]:
    return []
