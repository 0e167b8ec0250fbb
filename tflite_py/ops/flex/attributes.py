"""Registering a Flex rule, and reading its attributes, which may be missing or of any type."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from tflite_py.errors import InvalidGraphError, UnsupportedError
from tflite_py.format.options import read_node_def
from tflite_py.ops.registry import Rule, custom
from tflite_py.ops.site import Site
from tflite_py.tensor_type import ELEMENT_TYPES, ElementType

T = TypeVar("T")


def flex(name: str, inputs: int | tuple[int, float] = 1, types: str = "float32") -> Callable[[Rule], Rule]:
    return custom(f"Flex{name}", read_node_def, inputs=inputs, types=types)


def attribute(op: Site, name: str, default: T) -> T:
    value: Any = op.options.get(name, default)
    if type(value) is not type(default):
        raise InvalidGraphError(f"its attribute {name!r} cannot be {value!r:.40}")
    return value


def integers(op: Site, name: str, count: int, default: int | None = None) -> list[int]:
    values = attribute(op, name, [default] * count)
    if len(values) != count or not all(isinstance(value, int) and 0 <= value < 2**31 for value in values):
        raise InvalidGraphError(f"its attribute {name!r} must be {count} integers, not {values!r:.40}")
    return [value or 0 for value in values]


def element_named(name: object) -> ElementType:
    if not isinstance(name, str) or name not in ELEMENT_TYPES or not ELEMENT_TYPES[name].size:
        raise UnsupportedError(f"elements of type {name}")
    return ELEMENT_TYPES[name]


def check_channels_last(op: Site) -> None:
    if (layout := attribute(op, "data_format", "NHWC")) != "NHWC":
        raise UnsupportedError(f"the data format {layout}")
