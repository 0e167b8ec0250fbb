"""The attributes of a Flex operator: the part of TensorFlow's NodeDef protobuf that holds them."""

from __future__ import annotations

from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory

from tflite_py.errors import InvalidGraphError
from tflite_py.tensor_type import ElementType

# By TensorFlow's number for each.
_TYPES = {
    **dict(enumerate(("float32", "float64", "int32", "uint8", "int16", "int8", "string", "complex64", "int64"), 1)),
    **{10: "bool", 14: "bfloat16", 17: "uint16", 18: "complex128", 19: "float16", 20: "resource", 21: "variant"},
    **{22: "uint32", 23: "uint64"},
}
_KINDS = {
    "s": (2, "bytes"),
    "i": (3, "int64"),
    "f": (4, "float"),
    "b": (5, "bool"),
    "type": (6, "int32"),
    "shape": (7, "Shape"),
}
# Each field's number, and its type; in a list if it repeats.
_MESSAGES: dict[str, dict[str, tuple[int, str | list[str]]]] = {
    "Dimension": {"size": (1, "int64")},
    "Shape": {"dim": (2, ["Dimension"]), "unknown_rank": (3, "bool")},
    "List": {name: (number, [kind]) for name, (number, kind) in _KINDS.items()},
    "Value": {"list": (1, "List"), **_KINDS},
    "Attribute": {"key": (1, "bytes"), "value": (2, "Value")},
    "Node": {"op": (2, "bytes"), "attr": (5, ["Attribute"])},
}


def _node_class() -> Any:
    file: Any = descriptor_pb2.FileDescriptorProto(name="node_def")
    for name, fields in _MESSAGES.items():
        described = file.message_type.add(name=name)
        for field, (number, given) in fields.items():
            kind, label = (given[0], "LABEL_REPEATED") if isinstance(given, list) else (given, "LABEL_OPTIONAL")
            typed = (
                {"type": "TYPE_MESSAGE", "type_name": kind} if kind in _MESSAGES else {"type": f"TYPE_{kind.upper()}"}
            )
            described.field.add(name=field, number=number, label=label, **typed)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Node"))


_Node = _node_class()


def _item(kind: str, item: Any) -> Any:
    if kind == "list":
        return [_item(field.name, each) for field, items in item.ListFields() for each in items]
    if kind == "shape":
        return None if item.unknown_rank else tuple(dimension.size for dimension in item.dim)
    if kind == "type":
        return _TYPES.get(item, f"type {item}")
    return item.decode(errors="backslashreplace") if kind == "s" else item


def decode_attributes(content: bytes) -> dict[str, Any]:
    """Types come as their names, and shapes as tuples. Tensors and functions are left out."""
    try:
        node = _Node.FromString(content)
    except message.DecodeError as error:
        raise InvalidGraphError(f"its NodeDef is damaged: {error}") from None
    return {
        _item("s", each.key): _item(field.name, item) for each in node.attr for field, item in each.value.ListFields()
    }


def _field(item: object) -> tuple[str, Any]:
    if isinstance(item, (np.dtype, type)):
        name = ElementType.of(item).name
        return "type", next(number for number, each in _TYPES.items() if each == name)
    if isinstance(item, str):
        return "s", item.encode()
    return "b" if isinstance(item, bool) else "f" if isinstance(item, float) else "i", item


def encode_node(operator: str, attributes: dict[str, Any]) -> bytes:
    """A type is given as a numpy dtype."""
    node = _Node(op=operator.encode())
    for name, given in attributes.items():
        value = node.attr.add(key=name.encode()).value
        if isinstance(given, (list, tuple)):
            value.list.SetInParent()
            for kind, item in map(_field, given):
                getattr(value.list, kind).append(item)
        else:
            setattr(value, *_field(given))
    return bytes(node.SerializeToString())
