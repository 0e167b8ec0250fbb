"""The tensors and variables of a model that is being built, with Python's operators."""

from __future__ import annotations

from collections.abc import Callable
from types import EllipsisType
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from tflite_py.errors import InvalidArgumentError
from tflite_py.graph.value import Value, VariableKey
from tflite_py.tensor_type import BOOL, Quantization, Shape, TensorType, as_array

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from tflite_py.building.builder import Builder, Given

Index = int | slice | EllipsisType | None


def _binary(operator: str, on_bools: str = "") -> tuple[Callable[[Symbol, Any], Symbol], ...]:
    """The method, and its reflection."""

    def apply(symbol: Symbol, *operands: Symbol | ArrayLike) -> Symbol:
        name = on_bools if on_bools and symbol._value.element is BOOL else operator
        return symbol._builder.op(name, *map(symbol._alike, operands))

    return (lambda self, other: apply(self, self, other)), (lambda self, other: apply(self, other, self))


class Symbol:
    """A tensor of a model that is being built. In `shape`, -1 is a dimension that the inputs will decide."""

    __array_ufunc__ = None  # so that `array + symbol` comes here

    def __init__(self, builder: Builder, value: Value) -> None:
        self._builder, self._value = builder, value

    @property
    def type(self) -> TensorType:
        return self._value.type

    @property
    def shape(self) -> Shape:
        return self._value.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._value.element.dtype

    @property
    def quantization(self) -> Quantization | None:
        return self._value.quantization

    def __repr__(self) -> str:
        return f"<Symbol {self._value}>"

    def __bool__(self) -> NoReturn:
        raise InvalidArgumentError(f"{self} has no value until the model runs: use Builder.cond or Builder.while_loop")

    def __iter__(self) -> NoReturn:
        raise TypeError(f"{self} is one tensor, and cannot be iterated: index it, or use the UNPACK operator")

    def _alike(self, other: Given) -> Given:
        return other if isinstance(other, (Symbol, Variable)) else as_array(other, self._value.element)

    __add__, __radd__ = _binary("ADD")
    __sub__, __rsub__ = _binary("SUB")
    __mul__, __rmul__ = _binary("MUL")
    __truediv__, __rtruediv__ = _binary("DIV")
    __floordiv__, __rfloordiv__ = _binary("FLOOR_DIV")
    __mod__, __rmod__ = _binary("FLOOR_MOD")
    __pow__, __rpow__ = _binary("POW")
    __matmul__, __rmatmul__ = _binary("BATCH_MATMUL")
    __and__, __rand__ = _binary("LOGICAL_AND")
    __or__, __ror__ = _binary("LOGICAL_OR")
    __xor__, __rxor__ = _binary("BITWISE_XOR", on_bools="NOT_EQUAL")
    __rshift__, __rrshift__ = _binary("RIGHT_SHIFT")
    __lt__, __gt__ = _binary("LESS")
    __le__, __ge__ = _binary("LESS_EQUAL")
    __eq__, __ne__ = _binary("EQUAL")[0], _binary("NOT_EQUAL")[0]  # type: ignore[assignment]

    def __neg__(self) -> Symbol:
        return self._builder.op("NEG", self)

    def __abs__(self) -> Symbol:
        return self._builder.op("ABS", self)

    def __invert__(self) -> Symbol:
        return self._builder.op("LOGICAL_NOT", self)

    def astype(self, dtype: DTypeLike) -> Symbol:
        return self._builder.op("CAST", self, dtype=dtype)

    def reshape(self, *shape: int) -> Symbol:
        return self._builder.op("RESHAPE", self, np.array(shape, np.int32).ravel())

    def __getitem__(self, key: Symbol | Index | tuple[Index, ...]) -> Symbol:
        """numpy's basic indexing, or the rows that a Symbol picks."""
        if isinstance(key, Symbol):
            return self._builder.op("GATHER", self, key)
        keys = key if isinstance(key, tuple) else (key,)
        if not all(isinstance(each, (int, np.integer, slice, EllipsisType)) or each is None for each in keys):
            raise InvalidArgumentError(f"an index is one Symbol, or ints, slices, ... and None, not {key!r}")
        bounds = [each if isinstance(each, slice) else slice(0, 0) for each in keys]
        is_single = [isinstance(each, (int, np.integer)) for each in keys]
        starts = [
            each if single else bound.start or 0 for each, bound, single in zip(keys, bounds, is_single, strict=True)
        ]
        ends, steps = (
            [bound.stop or 0 for bound in bounds],
            [1 if bound.step is None else bound.step for bound in bounds],
        )
        masks = {
            "begin_mask": [bound.start is None for bound in bounds],
            "end_mask": [bound.stop is None for bound in bounds],
            "ellipsis_mask": [each is Ellipsis for each in keys],
            "new_axis_mask": [each is None for each in keys],
            "shrink_axis_mask": is_single,
        }
        options: dict[str, Any] = {name: sum(bit << i for i, bit in enumerate(bits)) for name, bits in masks.items()}
        return self._builder.op("STRIDED_SLICE", self, *np.array([starts, ends, steps], np.int32), **options)


class Variable:
    """A resource variable of a model that is being built. Reads and assignments run in the order of the script."""

    def __init__(self, builder: Builder, key: VariableKey) -> None:
        self._builder, self._key = builder, key

    def _handle(self) -> Symbol:
        handles = self._builder._draft.handles
        if self._key not in handles:
            handles[self._key] = self._builder.op(
                "VAR_HANDLE", container=self._key.container, shared_name=self._key.name
            )
        return handles[self._key]

    def read(self) -> Symbol:
        return self._builder.op("READ_VARIABLE", self._handle())

    def assign(self, value: Symbol | ArrayLike) -> None:
        """Python's numbers take the variable's type. A value of another type is refused."""
        stored = self._builder._stored.get(self._key)
        if not isinstance(value, Symbol):
            element, _, quantization = stored.type if stored else (None, (), None)
            value = self._builder.constant(as_array(value, element), quantization)
        if stored and stored.element is not value._value.element:
            raise InvalidArgumentError(f"variable {self._key.name!r} holds {stored}, and cannot take {value.type}")
        self._builder.multi_op("ASSIGN_VARIABLE", self._handle(), value)
        self._builder._stored[self._key] = Value(*value.type, variable=self._key)
