"""Writes dicts and lists as a flatbuffer: the reverse of the walker, from the same schema."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import flatbuffers
import numpy as np
from flatbuffers import number_types

from tflite_py.format.schema import ENUMS, TABLES, UNIONS

_BYTES_ALIGNMENT = 16
_SCALARS = {
    "bool": number_types.BoolFlags,
    "byte": number_types.Int8Flags,
    "ubyte": number_types.Uint8Flags,
    "short": number_types.Int16Flags,
    "ushort": number_types.Uint16Flags,
    "int": number_types.Int32Flags,
    "uint": number_types.Uint32Flags,
    "long": number_types.Int64Flags,
    "ulong": number_types.Uint64Flags,
    "float": number_types.Float32Flags,
}


def encode(root: str, values: Mapping[str, Any], identifier: bytes) -> bytes:
    """Fields that are missing or None are left out. Byte vectors are bytes, and unions (table name, dict)."""
    builder = flatbuffers.Builder()
    builder.Finish(_table(builder, root, values), identifier)
    return bytes(builder.Output())


def _flags(type_name: str) -> Any:
    return _SCALARS.get(ENUMS[type_name][0] if type_name in ENUMS else type_name)


def _number(type_name: str, value: Any) -> Any:
    return ENUMS[type_name][1].index(value) if isinstance(value, str) else value


def _vector(builder: flatbuffers.Builder, type_name: str, items: Any) -> Any:
    if type_name == "ubyte":
        builder.Prep(_BYTES_ALIGNMENT, len(items))
        return builder.CreateByteVector(bytes(items))
    if flags := _flags(type_name):
        numbers = [_number(type_name, item) for item in items] if type_name in ENUMS else items
        return builder.CreateNumpyVector(np.asarray(numbers, number_types.to_numpy_type(flags)))
    offsets = [_object(builder, type_name, item) for item in items]
    builder.StartVector(4, len(offsets), 4)
    for offset in reversed(offsets):
        builder.PrependUOffsetTRelative(offset)
    return builder.EndVector()


def _object(builder: flatbuffers.Builder, type_name: str, value: Any) -> Any:
    if type_name.startswith("["):
        return _vector(builder, type_name[1:-1], value)
    if type_name == "string":
        return builder.CreateString(value)
    return _table(builder, *value) if type_name in UNIONS else _table(builder, type_name, value)


def _table(builder: flatbuffers.Builder, table: str, values: Mapping[str, Any]) -> Any:
    fields = [field for field in TABLES[table] if values.get(field[0]) is not None]
    offsets = {name: _object(builder, kind, values[name]) for name, _, kind, _ in fields if not _flags(kind)}
    builder.StartObject(fields[-1][1] + 1 if fields else 0)
    for name, slot, kind, default in fields:
        if name in offsets:
            builder.PrependUOffsetTRelativeSlot(slot, offsets[name], 0)
        else:
            builder.PrependSlot(_flags(kind), slot, _number(kind, values[name]), _number(kind, default))
        if kind in UNIONS:
            builder.PrependUint8Slot(slot - 1, UNIONS[kind].index(values[name][0]), 0)
    return builder.EndObject()
