"""How a Tensor prints."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tflite_py.tensor_type import ElementType

if TYPE_CHECKING:
    from numpy.typing import NDArray

_MOST_ELEMENTS = 1000
_EDGE = 3  # how much of each end of an axis is shown, in a larger tensor
_GAP = "..."
_NAMES = {
    "uint8": "Byte",
    "int8": "Char",
    "int16": "Short",
    "int32": "Int",
    "int64": "Long",
    "float16": "Half",
    "float32": "Float",
    "float64": "Double",
    "bfloat16": "BFloat16",
    "complex64": "ComplexFloat",
    "complex128": "ComplexDouble",
}


def _cell(value: Any, element: ElementType) -> str:
    if element.kind == "s":
        return repr(value)
    if element.kind in "fc":
        return format(complex(value) if element.kind == "c" else float(value), ".6g")
    return str(int(value))


def _shown(size: int, is_abridged: bool) -> Sequence[int | None]:
    return [*range(_EDGE), None, *range(size - _EDGE, size)] if is_abridged and size > 2 * _EDGE else range(size)


def _rows(
    array: NDArray[Any], element: ElementType, at: tuple[int, ...], is_abridged: bool
) -> Iterator[str | list[str]]:
    """A list is a row of cells, and a str a line of its own."""
    if array.ndim == 2 and at:
        yield f"({','.join(map(str, at))},.,.) ="
    for count, position in enumerate(_shown(len(array), is_abridged)):
        if position is None or (is_abridged and len(at) > 2 and count):
            yield f" {_GAP}"
            if position is not None:
                return
        elif array.ndim == 2:
            row = array[position]
            yield [_GAP if i is None else _cell(row[i], element) for i in _shown(len(row), is_abridged)]
        else:
            yield from _rows(array[position], element, (*at, position), is_abridged)


def format_tensor(array: NDArray[Any], element: ElementType) -> str:
    rows = list(_rows(np.atleast_2d(array), element, (), array.size > _MOST_ELEMENTS)) if array.size else []
    width = max((len(cell) for row in rows if isinstance(row, list) for cell in row), default=0)
    lines = [row if isinstance(row, str) else " " + "  ".join(cell.rjust(width) for cell in row) for row in rows]
    name = _NAMES.get(element.name) or element.name.capitalize().replace("Uint", "UInt")
    return "\n".join([*lines, f"[ CPU{name}Type{{{','.join(map(str, array.shape))}}} ]"])
