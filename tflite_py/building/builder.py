"""Makes models from a script, with the same rules that check a loaded one."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from tflite_py.building.draft import Draft
from tflite_py.building.options import complete_options
from tflite_py.building.symbol import Symbol, Variable
from tflite_py.custom import CustomOp
from tflite_py.errors import Error, InvalidArgumentError, UnsupportedError
from tflite_py.files import write_atomically
from tflite_py.format.options import write_options
from tflite_py.format.writer import write_graph
from tflite_py.graph.constant import Literal
from tflite_py.graph.graph import ABSENT, Graph, Node, Signature
from tflite_py.graph.value import Value, VariableKey
from tflite_py.metadata import Attachments, with_attachments
from tflite_py.model import Model
from tflite_py.ops.registry import Operator, builtin, custom
from tflite_py.ops.site import Declared, Scope, Site
from tflite_py.tensor_type import BOOL, UNKNOWN, ElementType, Quantization, Shape, TensorType, as_array
from tflite_py.tensors import tensor

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    Given = Symbol | Variable | ArrayLike
    Function = Callable[..., Given | Sequence[Given] | None]

DEFAULT_SIGNATURE = "serving_default"
_LEAST_VERSIONS = {"BROADCAST_TO": 2}  # that LiteRT registers
_RESULTS_FROM_A_SUBGRAPH = ("WHILE", "IF", "STABLEHLO_CASE", "STABLEHLO_COMPOSITE")


class Builder:
    """Each call checks its types and shapes at once, so a mistake raises at the line that makes it.

    Given a Model, it starts from that model's graph.
    """

    def __init__(self, model: Model | None = None) -> None:
        self.variables: dict[str, Variable] = {}
        self.metadata: dict[str, bytes] = {}
        self.files: dict[str, bytes] = {}  # attached in an archive after the model
        self._drafts: list[Draft] = []
        self._signatures: dict[str, Draft] = {}
        self._open: list[Draft] = []  # the innermost last
        self._default_key = DEFAULT_SIGNATURE
        self._stored: dict[VariableKey, Value] = {}
        self._setup: list[Callable[[], None]] = []  # each adds its part to the subgraph that runs once
        if model is not None:
            self._adopt(model)

    # Tensors

    @property
    def inputs(self) -> dict[str, Symbol]:
        """Those of the present signature, by name."""
        return dict(self._draft.inputs)

    @property
    def outputs(self) -> dict[str, Symbol]:
        """Those of the present signature, by name. An entry may be replaced or deleted."""
        return self._draft.outputs

    def input(
        self,
        name: str,
        shape: Sequence[int | None],
        dtype: DTypeLike = "float32",
        quantization: Quantization | None = None,
    ) -> Symbol:
        """None or -1 is a dimension that may change from call to call."""
        draft = self._signature_draft("an input")
        if name in draft.inputs:
            raise InvalidArgumentError(f"input {name!r} is declared twice")
        draft.inputs[name] = self._declare(name, TensorType.describe(dtype, shape, quantization))
        return draft.inputs[name]

    def output(self, name: str, value: Given) -> None:
        draft, symbol = self._signature_draft("an output"), self._symbol(value)
        if name in draft.outputs:
            raise InvalidArgumentError(f"there is already an output {name!r}")
        draft.outputs[name] = symbol

    def constant(
        self, value: ArrayLike, quantization: Quantization | None = None, dtype: DTypeLike | None = None
    ) -> Symbol:
        """The type is inferred as `tflite_py.tensor` does it."""
        made = tensor(value, dtype)
        content = Value.of(made.numpy()).constant
        return Symbol(self, Value(made.type.element, made.shape, quantization or made.quantization, content))

    def variable(
        self, name: str, initial: ArrayLike | None = None, quantization: Quantization | None = None
    ) -> Variable:
        """A resource variable, which every signature shares. With no initial value, it must be assigned first."""
        if name in self.variables:
            raise InvalidArgumentError(f"there is already a variable {name!r}")
        variable = Variable(self, VariableKey("resource", "", name))
        if initial is not None:
            self._initialize(variable, self.constant(initial, quantization))
        self.variables[name] = variable
        return variable

    def state(
        self, name: str, shape: Sequence[int], dtype: DTypeLike = "float32", quantization: Quantization | None = None
    ) -> Symbol:
        """An is_variable tensor, in which a fused LSTM, RNN or SVDF operator keeps its state. It starts at zero."""
        return self._declare(name, TensorType.describe(dtype, shape, quantization), is_variable=True)

    @contextmanager
    def signature(self, key: str) -> Iterator[None]:
        """What is added inside the `with` block belongs to this entry point."""
        with self._inside(self._signature(key)):
            yield

    # Operators

    def op(self, operator: str | CustomOp, /, *inputs: Given | None, **keywords: Any) -> Symbol:
        """Adds an operator that has one output. The arguments are those of `multi_op`."""
        outputs = self.multi_op(operator, *inputs, **keywords)
        if len(outputs) != 1:
            del self._draft.nodes[-1]
            for output in outputs:
                del self._draft.indices[output._value]
            raise InvalidArgumentError(f"{operator} has {len(outputs)} outputs here: use multi_op")
        return outputs[0]

    def multi_op(
        self,
        operator: str | CustomOp,
        /,
        *inputs: Given | None,
        dtype: DTypeLike | list[DTypeLike | None] | None = None,
        quantization: Quantization | list[Quantization | None] | None = None,
        output_shape: Sequence[int | None] | None = None,
        intermediates: Sequence[Quantization | None] = (),
        custom_options: bytes | None = None,
        **options: Any,
    ) -> list[Symbol]:
        """Adds an operator, and returns its outputs.

        An input that is not a Symbol becomes a constant, and None leaves an optional one out. `dtype` and
        `quantization` describe the outputs: all of them, or each in a list. `output_shape` is for an operator that
        has no rule for it. The other keywords are the options.
        """
        name, rule, is_custom = self._find(operator)
        draft, symbols = self._draft, [None if value is None else self._symbol(value) for value in inputs]
        try:
            node = Node(name, (), (), is_custom=is_custom, version=_LEAST_VERSIONS.get(name, 1))
            if is_custom:
                encoded = write_options(name, options)
                node = node._replace(custom_options=encoded if custom_options is None else custom_options)
            elif (checked := complete_options(rule.options_table, options)) and rule.options_table:
                node = node._replace(options=(rule.options_table, checked))
            shape = None if output_shape is None else TensorType.describe("bool", output_shape).shape
            results = self._outline(node, rule, symbols, _declared(dtype, shape, quantization), intermediates)
        except Error as error:
            cause = f"{error} is not supported" if isinstance(error, UnsupportedError) else error
            raise type(error)(f"{name}: {cause}") from None
        draft.nodes.append(
            node._replace(
                inputs=tuple(ABSENT if symbol is None else draft.index(symbol) for symbol in symbols),
                outputs=tuple(draft.declare(f"{name.lower()}_{len(draft.tensors)}", value) for value in results),
                intermediates=tuple(
                    draft.declare("intermediate", Value(*TensorType.describe("int16", (0,), each)))
                    for each in intermediates
                ),
            )
        )
        return [Symbol(self, value) for value in results]

    # Control flow

    def while_loop(self, condition: Function, body: Function, initial: Sequence[Given]) -> list[Symbol]:
        """Repeats `values = body(*values)` while `condition(*values)`, and returns the last values.

        Both functions are called once, now, on Symbols. They may use outer Symbols and variables.
        """
        values = [self._symbol(value) for value in initial]
        test, turn = (self._traced(function, [each.type for each in values]) for function in (condition, body))
        flags, results = ([each.type for each in draft.outputs.values()] for draft in (test, turn))
        if len(flags) != 1 or flags[0].element is not BOOL or any(size != 1 for size in flags[0].shape):
            raise InvalidArgumentError(f"a loop's condition must return one bool, not {_listed(flags)}")
        _check_alike("a loop starts with {}, but its body returns {}", [each.type for each in values], results)
        captured = self._share_captured(test, turn)
        turn.outputs.update({f"outer {number}": each for number, each in enumerate(captured)})
        numbers: dict[str, Any] = {"cond_subgraph_index": self._add(test), "body_subgraph_index": self._add(turn)}
        return self.multi_op("WHILE", *values, *captured, **numbers)[: len(values)]

    def cond(self, condition: Given, then: Function, otherwise: Function | None = None) -> Any:
        """Runs one of two functions that take no arguments. Returns its Symbol, a list of them, or None."""
        flag, arms = self._symbol(condition), [self._traced(each or (lambda: None), []) for each in (then, otherwise)]
        _check_alike(
            "one branch returns {}, and the other {}", *([x.type for x in arm.outputs.values()] for arm in arms)
        )
        captured = self._share_captured(*arms)
        numbers: dict[str, Any] = {"then_subgraph_index": self._add(arms[0]), "else_subgraph_index": self._add(arms[1])}
        results = self.multi_op("IF", flag, *captured, **numbers)
        return results[0] if len(results) == 1 else results or None

    def subgraph(self, function: Function, *like: Given) -> int:
        """Adds a function of such arguments, for an option that takes a subgraph's index. It captures nothing."""
        types = [each.type if isinstance(each, Symbol) else TensorType.of(as_array(each)) for each in like]
        return self._add(self._traced(function, types, captures=False))

    # Files

    def build(self) -> bytes:
        """The content of a .tflite file."""
        return with_attachments(write_graph(self._graph()), self.files)

    def save(self, path: str | os.PathLike[str]) -> None:
        """A failure leaves any old file whole."""
        content = self.build()
        write_atomically(path, lambda file: file.write(content))

    # The inside

    @property
    def _draft(self) -> Draft:
        return self._open[-1] if self._open else self._signature(self._default_key)

    def _signature(self, key: str) -> Draft:
        if key not in self._signatures:
            self._signatures[key] = Draft(key if self._drafts else "main")
            self._add(self._signatures[key])
        return self._signatures[key]

    def _signature_draft(self, what: str) -> Draft:
        if self._draft.parent or self._draft not in self._drafts:
            raise InvalidArgumentError(f"{what} cannot be declared inside a loop or a branch")
        return self._draft

    def _add(self, draft: Draft) -> int:
        self._drafts.append(draft)
        return len(self._drafts) - 1

    @contextmanager
    def _inside(self, draft: Draft) -> Iterator[None]:
        self._open.append(draft)
        try:
            yield
        finally:
            self._open.pop()

    def _declare(self, name: str, tensor_type: TensorType, is_variable: bool = False) -> Symbol:
        symbol = Symbol(self, Value(*tensor_type))
        self._draft.declare(name, symbol._value, is_variable=is_variable)
        return symbol

    def _initialize(self, variable: Variable, value: Symbol) -> None:
        self._stored[variable._key] = Value(*value.type, variable=variable._key)
        self._setup.append(lambda: variable.assign(value))

    def _symbol(self, value: Given) -> Symbol:
        if isinstance(value, Variable):
            return value.read()
        if not isinstance(value, Symbol):
            return self.constant(value)
        if value._builder is not self:
            raise InvalidArgumentError(f"{value} belongs to another Builder")
        self._draft.check_reach(value)
        return value

    def _find(self, operator: str | CustomOp) -> tuple[str, Operator, bool]:
        if isinstance(operator, CustomOp):
            return operator.name, operator._operator, True
        rule = builtin.get(operator) if operator.isupper() else None
        if rule is None and operator not in custom:
            raise UnsupportedError(f"{operator!r} is not one of the supported operators")
        return operator, rule or custom[operator], rule is None

    def _outline(
        self,
        node: Node,
        rule: Operator,
        symbols: list[Symbol | None],
        described: list[Declared],
        intermediates: Sequence[Quantization | None],
    ) -> list[Value]:
        if not all(0 < number < len(self._drafts) for number in node.subgraphs):
            raise InvalidArgumentError(f"{node.subgraphs} are not all results of Builder.subgraph")
        graph = Graph([draft.subgraph() for draft in self._drafts] if node.subgraphs else [], {})

        def declared() -> Iterator[Declared]:
            if node.operator in _RESULTS_FROM_A_SUBGRAPH and node.subgraphs:
                givers = node.subgraphs[1:] if node.operator == "WHILE" else node.subgraphs
                for results in zip(*(self._drafts[number].outputs.values() for number in givers), strict=False):
                    yield Declared(*results[0].type)._replace(shape=_either([each.shape for each in results]))
            yield from itertools.chain(described, itertools.repeat(described[-1]))

        def site() -> Site:
            values = [None if symbol is None else symbol._value for symbol in symbols]
            made = Site(values, rule.options_of(node), declared(), Scope(graph, dict(self._stored)))
            made.intermediates = intermediates
            return made

        return rule.outline(site)

    def _traced(self, function: Function, types: list[TensorType], captures: bool = True) -> Draft:
        outer = self._draft
        draft = Draft(getattr(function, "__name__", "function"), outer if captures else None)
        with self._inside(draft):
            draft.inputs = {str(number): self._declare(f"argument_{number}", each) for number, each in enumerate(types)}
            results = function(*draft.inputs.values())
            listed: Any = () if results is None else results if isinstance(results, (list, tuple)) else [results]
            draft.outputs = {str(number): self._symbol(each) for number, each in enumerate(listed)}
            for symbol in draft.outputs.values():
                draft.index(symbol)
        return draft

    @staticmethod
    def _share_captured(*drafts: Draft) -> list[Symbol]:
        captured = list({value: symbol for draft in drafts for value, symbol in draft.captured.items()}.values())
        for draft in drafts:
            draft.receive(captured)
        return captured

    def _adopt(self, model: Model) -> None:
        graph = model._graph
        names = {each.subgraph: each for each in graph.signatures.values()}
        for number, subgraph in enumerate(graph.subgraphs):
            draft, tensors = Draft(subgraph.name), subgraph.tensors
            draft.tensors, draft.nodes = list(tensors), list(subgraph.nodes)
            for side, indices, named in zip(
                (draft.inputs, draft.outputs), subgraph[3:], names.get(number, Signature(0, {}, {}))[1:], strict=True
            ):
                for name, index in zip(subgraph.names(indices, named), indices, strict=True):
                    side[name] = Symbol(self, Value(*tensors[index].pattern))
                    draft.indices[side[name]._value] = index
            self._add(draft)
        self._signatures = {key: self._drafts[each.subgraph] for key, each in graph.signatures.items()}
        self._default_key = next((key for key, each in graph.signatures.items() if not each.subgraph), _UNNAMED)
        self._signatures[self._default_key] = self._drafts[0]
        self.metadata = {name: bytes(content.read()) for name, content in graph.metadata}
        self.files = dict(Attachments(model._file))
        for (key, declared), name in zip(model._variables.items(), model._variable_names, strict=True):
            if key.kind == "resource":
                self.variables[name] = Variable(self, key)
                self._stored.update({key: Value(*declared, variable=key)} if declared else {})

    def _graph(self) -> Graph:
        drafts = list(self._drafts) or [self._draft]
        entries = {key: drafts.index(draft) for key, draft in self._signatures.items()}
        if self._setup:
            stored = dict(self._stored)
            drafts.append(Draft("initialize"))
            with self._inside(drafts[-1]):
                for add in self._setup:
                    add()
            self._stored = stored
        subgraphs = [draft.subgraph() for draft in drafts]
        for number in set(entries.values()) if self._setup else ():
            options = ("CallOnceOptions", {"init_subgraph_index": len(drafts) - 1})
            subgraphs[number].nodes.insert(0, Node("CALL_ONCE", (), (), options))
        signatures = {
            key: Signature(
                number,
                dict(zip(drafts[number].inputs, subgraphs[number].inputs, strict=True)),
                dict(zip(drafts[number].outputs, subgraphs[number].outputs, strict=True)),
            )
            for key, number in entries.items()
            if key is not _UNNAMED
        }
        metadata = tuple((name, Literal(content)) for name, content in self.metadata.items())
        return Graph(subgraphs, signatures, metadata)


_UNNAMED = "the first subgraph of a model that has no signature for it"


def _declared(dtype: Any, shape: Shape | None, quantization: Any) -> list[Declared]:
    """What the script says of each output. The last entry serves all the rest."""
    count = max(len(each) if isinstance(each, list) else 0 for each in (dtype, quantization)) + 1
    dtypes: list[Any]
    dtypes, scalings = (
        [*each, *[None] * count] if isinstance(each, list) else [each] * count for each in (dtype, quantization)
    )
    return [
        Declared(None if dtypes[i] is None else ElementType.of(dtypes[i]), shape, scalings[i]) for i in range(count)
    ]


def _either(shapes: list[Shape]) -> Shape:
    return tuple(sizes[0] if len(set(sizes)) == 1 else UNKNOWN for sizes in zip(*shapes, strict=False))


def _listed(types: list[TensorType]) -> str:
    return ", ".join(map(str, types)) or "nothing"


def _check_alike(problem: str, first: list[TensorType], second: list[TensorType]) -> None:
    """Sizes may differ, but not types or ranks."""
    if [(each.element, len(each.shape)) for each in first] != [(each.element, len(each.shape)) for each in second]:
        raise InvalidArgumentError(problem.format(_listed(first), _listed(second)))
