"""Type and shape inference over a graph whose operators come in dialects. Nothing is run.

graph = inference.Graph()
y = graph.output("y", graph.node("builtin", "RELU6", graph.input("x", "float32", [None, 4])))
inference.infer(graph)[y]  # float32[-1, 4]
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from tflite_py.building.options import complete_options
from tflite_py.errors import Error, InvalidArgumentError, UnsupportedError
from tflite_py.graph import graph as stored
from tflite_py.graph.value import Value
from tflite_py.model import Model
from tflite_py.ops.registry import Operator, builtin, custom
from tflite_py.ops.site import Declared, Scope, Site
from tflite_py.tensor_type import ElementType, Quantization, TensorType
from tflite_py.tensors import tensor

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

__all__ = ["Graph", "Node", "Result", "Rules", "Types", "infer"]

BOUNDARY = "graph"  # the dialect of inputs, constants and outputs


class Result(NamedTuple):
    """One of a node's outputs."""

    node: Node
    position: int


class Node:
    """As an input or a key, a node stands for its first output, and `node[i]` for any."""

    def __init__(self, dialect: str, operator: str, inputs: Sequence[Result | None], options: dict[str, Any]) -> None:
        self.dialect, self.operator, self.inputs, self.options = dialect, operator, tuple(inputs), options
        self.name = ""
        self._value: Value | None = None  # of an input or a constant
        self._declared: list[Declared] = []
        self._stored: stored.Node | None = None

    def __getitem__(self, position: int) -> Result:
        return Result(self, position)

    def __repr__(self) -> str:
        return f"<Node {self.dialect}.{self.operator}{f' {self.name!r}' if self.name else ''}>"


def _result(source: Node | Result) -> Result:
    return source if isinstance(source, Result) else source[0]


class Graph:
    """`nodes` is in dependency order, since a node can only take the results of earlier ones."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.inputs: dict[str, Node] = {}
        self.outputs: dict[str, Node] = {}
        self._model: Model | None = None

    def input(
        self,
        name: str,
        dtype: DTypeLike | None = None,
        shape: Sequence[int | None] = (),
        quantization: Quantization | None = None,
    ) -> Node:
        """With no dtype, its type is not known."""
        value = None if dtype is None else Value(*TensorType.describe(dtype, shape, quantization))
        self.inputs[name] = self._source("input", name, value)
        return self.inputs[name]

    def constant(self, value: ArrayLike, quantization: Quantization | None = None) -> Node:
        return self._source("constant", "", Value.of(tensor(value).numpy(), quantization))

    def node(
        self,
        dialect: str,
        operator: str,
        /,
        *inputs: Node | Result | None,
        dtype: DTypeLike | None = None,
        quantization: Quantization | None = None,
        **options: Any,
    ) -> Node:
        """`dtype` and `quantization` are for the builtin operators that are told their output's, such as BITCAST."""
        node = Node(dialect, operator, [None if each is None else _result(each) for each in inputs], options)
        node._declared = [Declared(None if dtype is None else ElementType.of(dtype), None, quantization)]
        self.nodes.append(node)
        return node

    def output(self, name: str, source: Node | Result) -> Node:
        self.outputs[name] = node = self.node(BOUNDARY, "output", source)
        node.name = name
        return node

    def _source(self, operator: str, name: str, value: Value | None) -> Node:
        node = self.node(BOUNDARY, operator)
        node.name, node._value = name, value
        return node

    @staticmethod
    def of(model: Model, subgraph: int = 0, shapes: Mapping[str, Sequence[int | None]] | None = None) -> Graph:
        """A model's subgraph, in the dialects "builtin" and "custom". `shapes` replaces those of some inputs."""
        if not 0 <= subgraph < len(model._graph.subgraphs):
            raise InvalidArgumentError(f"there is no subgraph {subgraph}: the model has {len(model._graph.subgraphs)}")
        graph, source, shapes = Graph(), model._graph.subgraphs[subgraph], dict(shapes or {})
        graph._model, tensors, (input_names, output_names) = model, source.tensors, model._names(subgraph)
        results: dict[int, Result] = {}

        def result(index: int) -> Result:
            if index not in results:
                name, tensor_type, _, constant, *_ = tensors[index]
                results[index] = graph._source(
                    "constant" if constant else "state", name, Value(*tensor_type, constant)
                )[0]
            return results[index]

        for name, index in zip(input_names, source.inputs, strict=True):
            element, shape, quantization = tensors[index].pattern
            described = TensorType.describe(element, shapes.pop(name, shape), quantization)
            graph.inputs[name] = graph._source("input", name, Value(*described))
            results[index] = graph.inputs[name][0]
        if shapes:
            raise InvalidArgumentError(f"the inputs are {list(input_names)}, and {list(shapes)} are not among them")
        for each in source.nodes:
            inputs = [None if index == stored.ABSENT else result(index) for index in each.inputs]
            node = graph.node("custom" if each.is_custom else "builtin", each.operator, *inputs)
            node.name, node._stored = tensors[each.outputs[0]].name if each.outputs else "", each
            node.options = dict(each.options[1]) if each.options else {}
            node._declared = [Declared(*tensors[index].pattern) for index in each.outputs]
            results.update({index: node[position] for position, index in enumerate(each.outputs)})
        for name, index in zip(output_names, source.outputs, strict=True):
            graph.output(name, result(index))
        return graph


Rule = Callable[[Node, list[TensorType | None]], Any]


class Rules:
    """One rule for each dialect. "builtin" and "custom" are there from the start.

    A rule takes a node and its inputs' types, with None for those that are not known. It returns a TensorType or
    (dtype, shape), a list of them for several outputs, or None if it has no answer.
    """

    def __init__(self) -> None:
        self._rules: dict[str, Rule] = {}

    def bind(self, dialect: str, rule: Rule | Mapping[str, Rule]) -> Rules:
        """`rule` serves the whole dialect, or maps operators to rules. Where it has no answer, ours is asked."""
        if dialect in self._rules or dialect == BOUNDARY:
            raise InvalidArgumentError(f"the dialect {dialect!r} is already bound")
        if isinstance(rule, Mapping):
            table = dict(rule)
            self._rules[dialect] = lambda node, types: (
                table[node.operator](node, types) if node.operator in table else None
            )
        else:
            self._rules[dialect] = rule
        return self


class Types(Mapping[Node | Result, TensorType]):
    """The annotations: `types[node]`, `types[node[1]]`. It iterates in the order of the visit."""

    def __init__(self, values: dict[Result, Value]) -> None:
        self._values = values

    def is_known(self, node: Node | Result) -> bool:
        return _result(node) in self._values

    def __getitem__(self, node: Node | Result) -> TensorType:
        return self._values[_result(node)].type

    def __iter__(self) -> Iterator[Node | Result]:
        return (result if result.position else result.node for result in self._values)

    def __len__(self) -> int:
        return len(self._values)


def _operator(node: Node, model: Model | None) -> Operator | None:
    if node.dialect == "custom":
        return (model._source.custom_operators.get(node.operator) if model else None) or custom.get(node.operator)
    return builtin.get(node.operator) if node.dialect == "builtin" else None


def _by_operator(node: Node, inputs: list[Value | None], operator: Operator, graph: Graph) -> list[Value]:
    if node._stored:
        options = operator.options_of(node._stored)
    else:
        options = node.options if operator.decode else complete_options(operator.options_table, node.options)
    scope = Scope(graph._model._graph if graph._model else stored.Graph([], {}), {})

    def site() -> Site:
        made = Site(inputs, options, iter(node._declared) if node._stored else itertools.cycle(node._declared), scope)
        if node._stored and graph._model:
            made.output_count = len(node._declared)
        return made

    return operator.outline(site)


def _answer(node: Node, inputs: list[Value | None], rules: Rules, graph: Graph) -> list[Value]:
    is_complete = all(value or not source for value, source in zip(inputs, node.inputs, strict=True))
    if node.dialect == BOUNDARY:
        return [value for value in (*inputs, node._value) if value]
    rule = rules._rules.get(node.dialect)
    answer = rule(node, [value.type if value else None for value in inputs]) if rule else None
    if answer is not None:
        return [Value(*TensorType.coerce(each)) for each in (answer if isinstance(answer, list) else [answer])]
    operator = _operator(node, graph._model)
    try:
        return _by_operator(node, inputs, operator, graph) if operator and is_complete else []
    except UnsupportedError:
        return []
    except Error as error:
        raise type(error)(f"{node}: {error}") from None


def infer(graph: Graph, rules: Rules | None = None) -> Types:
    """Visits every node, from the inputs to the outputs. Inputs that do not go together raise an error."""
    values: dict[Result, Value] = {}
    for node in graph.nodes:
        inputs = [values.get(source) if source else None for source in node.inputs]
        answers = _answer(node, inputs, rules or Rules(), graph)
        values.update({node[position]: value for position, value in enumerate(answers)})
    return Types(values)
