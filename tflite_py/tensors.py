"""Making a Tensor from Python's values."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from tflite_py._native.runtime import AllocationType, Tensor
from tflite_py.errors import InvalidArgumentError
from tflite_py.tensor_type import STRING, ElementType, TensorType, as_array

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray


def _converted(array: NDArray[Any], element: ElementType) -> NDArray[Any]:
    source = ElementType.of(array.dtype)
    if array.size and ((source is STRING) != (element is STRING) or (source.kind == "c" and element.kind != "c")):
        raise InvalidArgumentError(f"values of type {source} cannot become {element}")
    if element.is_integer and array.size:
        low, high = element.limits
        for extreme in (array.min().item(), array.max().item()):
            if not low - 1 < extreme < high + 1:
                raise InvalidArgumentError(f"{extreme} does not fit in {element}")
    with np.errstate(over="ignore"):  # a float that is too large becomes infinite
        return array.astype(element.dtype, copy=False)


def tensor(data: object, dtype: DTypeLike | None = None) -> Tensor:
    """A copy of a scalar, nested lists or an array.

    Arrays keep their type. Python's floats become float32, and its ints int32, or int64 if they need it.
    `dtype` overrides that, and may also be the format's name for a type, such as "int4".
    """
    if isinstance(data, Tensor) and dtype is None:
        return Tensor(data, AllocationType.DYNAMIC)
    element = None if dtype is None else ElementType.of(dtype)
    if element and not element.size:
        raise InvalidArgumentError(f"a tensor of {element} has no values")
    is_plain = isinstance(data, (int, float, list, tuple))
    array = as_array(data, element if is_plain else None)
    if array.dtype == object:
        if all(isinstance(item, (int, float)) for item in array.flat) and array.size and is_plain:
            raise InvalidArgumentError(f"{max(array.flat, key=abs)} does not fit in one 64-bit type with the rest")
        if strays := [item for item in array.flat if not isinstance(item, (str, bytes))]:
            raise InvalidArgumentError(
                f"a tensor holds numbers, bools or only strings, not {type(strays[-1]).__name__}"
            )
    element = element or ElementType.of(array.dtype)
    made = Tensor(TensorType(element, array.shape), AllocationType.DYNAMIC)
    made._write_array(_converted(array, element))
    return made
