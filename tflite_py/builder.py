"""Makes models from a script, with the same rules that check a loaded one."""

from __future__ import annotations

import itertools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tflite_py.errors import Error, InvalidArgumentError, UnsupportedError
from tflite_py.format.schema import ENUMS, TABLES
from tflite_py.graph.constant import Literal
from tflite_py.graph.graph import ABSENT, Declaration, Graph, Node, Signature, Subgraph
from tflite_py.graph.value import Value, VariableKey
from tflite_py.ops import OPERATORS
from tflite_py.ops.site import Declared, Site
from tflite_py.tensor_type import UNKNOWN, ElementType, Quantization, Shape, as_array

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

SIGNATURE_KEY = "serving_default"


class Symbol:
    """A tensor of a model that is being built. In `shape`, -1 is a dimension that the inputs will decide."""

    def __init__(self, builder: Builder, index: int, value: Value) -> None:
        self._builder, self._index, self._value = builder, index, value

    @property
    def shape(self) -> Shape:
        return self._value.shape

    @property
    def dtype(self) -> np.dtype[Any] | None:
        return self._value.element.dtype

    def __repr__(self) -> str:
        return f"<Symbol {self._value}>"


class Variable:
    """A resource variable of a model that is being built. Reads and assignments run in the order of the script."""

    def __init__(self, handle: Symbol) -> None:
        self._handle = handle

    def read(self) -> Symbol:
        return self._handle._builder.op("READ_VARIABLE", self._handle)

    def assign(self, value: Symbol | ArrayLike) -> None:
        self._handle._builder.multi_op("ASSIGN_VARIABLE", self._handle, value)


class Builder:
    """Each call checks its types and shapes at once, so a mistake raises at the line that makes it."""

    def __init__(self) -> None:
        self._tensors: list[Declaration] = []
        self._nodes: list[Node] = []
        self._inputs: dict[str, int] = {}
        self._outputs: dict[str, int] = {}
        self._stored: dict[VariableKey, Value] = {}
        self._variable_names: set[str] = set()
        self._initializer: Builder | None = None

    def input(
        self,
        name: str,
        shape: Sequence[int | None],
        dtype: DTypeLike = "float32",
        quantization: Quantization | None = None,
    ) -> Symbol:
        """None or -1 is a dimension that may change from call to call."""
        sizes = tuple(UNKNOWN if size is None else int(size) for size in shape)
        if name in self._inputs or min(sizes, default=0) < UNKNOWN:
            raise InvalidArgumentError(f"input {name!r} is declared twice, or has a negative size: {list(sizes)}")
        symbol = self._declare(name, Value(ElementType.of(dtype), sizes, quantization))
        self._inputs[name] = symbol._index
        return symbol

    def constant(self, value: ArrayLike, quantization: Quantization | None = None) -> Symbol:
        """An array keeps its type. Python's floats become float32, and its ints int32."""
        array = as_array(value)
        element = ElementType.of(array.dtype)
        content = Literal(array.astype(element.dtype, copy=False).tobytes())
        return self._declare(
            f"constant_{len(self._tensors)}", Value(element, array.shape, quantization, content), content
        )

    def variable(
        self, name: str, initial: ArrayLike | None = None, quantization: Quantization | None = None
    ) -> Variable:
        """With no initial value, it is uninitialised until it is assigned."""
        if name in self._variable_names:
            raise InvalidArgumentError(f"there is already a variable {name!r}")
        if initial is not None:
            self._initializer = self._initializer or Builder()
            value = self._initializer.constant(initial, quantization)
            self._initializer.variable(name).assign(value)
            self._stored.setdefault(("", name), self._initializer._stored["", name])
        self._variable_names.add(name)
        return Variable(self.op("VAR_HANDLE", container="", shared_name=name))

    def op(self, operator: str, /, *inputs: Symbol | ArrayLike | None, **keywords: Any) -> Symbol:
        """Adds an operator that has one output. The arguments are those of `multi_op`."""
        outputs = self.multi_op(operator, *inputs, **keywords)
        if len(outputs) != 1:
            del self._nodes[-1]
            raise InvalidArgumentError(f"{operator} has {len(outputs)} outputs here: use multi_op")
        return outputs[0]

    def multi_op(
        self,
        operator: str,
        /,
        *inputs: Symbol | ArrayLike | None,
        dtype: DTypeLike | None = None,
        quantization: Quantization | None = None,
        **options: Any,
    ) -> list[Symbol]:
        """Adds a builtin operator, and returns its outputs.

        An input that is not a Symbol becomes a constant, and None leaves an optional one out. `dtype` and
        `quantization` describe the outputs. The other keywords are the operator's options in schemas/operators.fbs.
        """
        if operator not in OPERATORS:
            raise UnsupportedError(f"{operator!r} is not one of the supported operators")
        table = OPERATORS[operator].options_table
        options = OPERATORS[operator].default_options() | _checked_options(operator, table, options)
        symbols = [None if value is None else self._symbol(value) for value in inputs]
        declared = Declared(None if dtype is None else ElementType.of(dtype), None, quantization)
        values = [symbol._value if symbol else None for symbol in symbols]
        site = Site(values, options, itertools.repeat(declared), self._stored)
        try:
            OPERATORS[operator].infer(site)
        except Error as error:
            cause = f"{error} is not supported" if isinstance(error, UnsupportedError) else error
            raise type(error)(f"{operator}: {cause}") from None
        outputs = [self._declare(f"{operator.lower()}_{len(self._tensors)}", value) for value in site.outputs]
        indices = tuple(symbol._index if symbol else ABSENT for symbol in symbols)
        self._nodes.append(
            Node(operator, indices, tuple(s._index for s in outputs), (table, options) if table else None)
        )
        return outputs

    def output(self, name: str, value: Symbol) -> None:
        if name in self._outputs:
            raise InvalidArgumentError(f"there is already an output {name!r}")
        self._outputs[name] = self._symbol(value)._index

    def build(self) -> bytes:
        """The content of a .tflite file, with one signature, "serving_default"."""
        from tflite_py.format.writer import write_graph  # flatbuffers is not needed just to run a model

        return write_graph(self._graph())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the file beside its place and then renames it, so that a failure leaves any old one whole."""
        content, target = self.build(), Path(path).resolve()
        draft = target.with_name(f".{os.urandom(8).hex()}.tflite")
        try:
            with draft.open("xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)

    def _graph(self) -> Graph:
        subgraphs = [self._subgraph("main")]
        if self._initializer:
            subgraphs[0].nodes.insert(0, Node("CALL_ONCE", (), (), ("CallOnceOptions", {"init_subgraph_index": 1})))
            subgraphs.append(self._initializer._subgraph("initialize"))
        return Graph(subgraphs, {SIGNATURE_KEY: Signature(0, self._inputs, self._outputs)})

    def _subgraph(self, name: str) -> Subgraph:
        inputs, outputs = tuple(self._inputs.values()), tuple(self._outputs.values())
        return Subgraph(name, list(self._tensors), list(self._nodes), inputs, outputs)

    def _declare(self, name: str, value: Value, content: Literal | None = None) -> Symbol:
        placeholder = tuple(1 if size == UNKNOWN else size for size in value.shape)
        self._tensors.append(Declaration(name, value.type._replace(shape=placeholder), value.shape, content))
        return Symbol(self, len(self._tensors) - 1, value)

    def _symbol(self, value: Symbol | ArrayLike) -> Symbol:
        if not isinstance(value, Symbol):
            return self.constant(value)
        if value._builder is not self:
            raise InvalidArgumentError(f"{value} belongs to another Builder")
        return value


def _checked_options(operator: str, table: str | None, options: dict[str, Any]) -> dict[str, Any]:
    """The options as the file will give them back."""
    types = {name: type_name for name, _, type_name, _ in TABLES[table]} if table else {}
    checked = {}
    for name, value in options.items():
        if name not in types:
            raise InvalidArgumentError(f"{operator} has no option {name!r}: it has {list(types)}")
        if types[name] in ENUMS and value not in ENUMS[types[name]][1]:
            raise InvalidArgumentError(f"{operator}: {name} is one of {ENUMS[types[name]][1]}, not {value!r}")
        if types[name] == "int" and not (isinstance(value, (int, np.integer)) and -(2**31) <= value < 2**31):
            raise InvalidArgumentError(f"{operator}: {name} must be a 32-bit integer, not {value!r}")
        checked[name] = {"int": int, "float": float, "bool": bool, "[int]": tuple}.get(types[name], str)(value)
    return checked
