"""Arithmetic on shapes that may have unknown dimensions."""

from __future__ import annotations

import math
from collections.abc import Iterable
from itertools import zip_longest

from tflite_py.errors import InvalidGraphError
from tflite_py.tensor_type import UNKNOWN, Shape


def element_count(shape: Shape) -> int:
    return UNKNOWN if UNKNOWN in shape else math.prod(shape)


def total(sizes: Iterable[int]) -> int:
    sizes = tuple(sizes)
    return UNKNOWN if UNKNOWN in sizes else sum(sizes)


def scaled(size: int, factor: int) -> int:
    return UNKNOWN if size == UNKNOWN else size * factor


def agree(a: int, b: int) -> bool:
    return a == b or UNKNOWN in (a, b)


def with_size(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def resolve_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise InvalidGraphError(f"axis {axis} is out of range for {rank} dimensions")
    return axis % rank


def common_shape(shapes: Iterable[Shape]) -> Shape | None:
    """The one shape that they can all be, if there is one."""
    merged, *others = shapes
    for shape in others:
        if len(shape) != len(merged) or not all(map(agree, merged, shape)):
            return None
        merged = tuple(map(max, merged, shape))
    return merged


def broadcast(a: Shape, b: Shape) -> Shape:
    if a == b:
        return a
    pairs = list(zip_longest(reversed(a), reversed(b), fillvalue=1))
    if not all(agree(x, y) or 1 in (x, y) for x, y in pairs):
        raise InvalidGraphError(f"shapes {list(a)} and {list(b)} do not broadcast")
    return tuple(y if x == 1 else x if y == 1 else max(x, y) for x, y in reversed(pairs))
