"""Holds schemas/ against the generated reader and writer that ship with LiteRT."""

import re
from pathlib import Path

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as official

from tflite_py._native.walker import walk
from tflite_py.format import schema
from tflite_py.format.encoder import encode
from tflite_py.format.source import BytesSource

# LiteRT ships no reader for these.
METADATA = set(
    re.findall(r"^(?:table|enum|union) (\w+)", (Path(__file__).parents[1] / "schemas/metadata.fbs").read_text(), re.M)
)
ENUMS, TABLES, UNIONS = (
    {k: v for k, v in each.items() if k not in METADATA} for each in (schema.ENUMS, schema.TABLES, schema.UNIONS)
)

# Each survives only in a field of its own type.
SAMPLES = {
    "byte": -100,
    "ubyte": 200,
    "ushort": 60_000,
    "int": -(2**30),
    "uint": 2**31 + 1,
    "long": -(2**40),
    "ulong": 2**63 + 1,
}


def camel_case(name):
    first, *rest = name.split("_")
    return first + "".join(word.title() for word in rest)


def sample(kind, slot, default=None):
    if kind.startswith("["):
        return [sample(kind[1:-1], slot + i) for i in range(2)]
    if kind in ENUMS:
        return ENUMS[kind][1][-1 - slot % len(ENUMS[kind][1])]
    if kind in UNIONS:
        return UNIONS[kind][1], sample(UNIONS[kind][1], 0)
    if kind in TABLES:
        return {name: sample(field, slot, default) for name, slot, field, default in TABLES[kind]}
    if kind in SAMPLES:
        return SAMPLES[kind] + slot
    return {"bool": not default, "float": slot + 0.5, "string": f"text {slot}"}[kind]


def from_official(kind, value):
    """LiteRT's objects in the form that `sample` gives."""
    if value is None:
        return None
    if kind.startswith("["):
        return [from_official(kind[1:-1], item) for item in value]
    if kind in ENUMS:
        return ENUMS[kind][1][value]
    if kind in UNIONS:
        name = type(value).__name__.removesuffix("T")
        return name, from_official(name, value)
    if kind in TABLES:
        return {name: from_official(field, getattr(value, camel_case(name))) for name, _, field, _ in TABLES[kind]}
    return value.decode() if kind == "string" else np.asarray(value).item()


def from_walker(kind, value, content):
    if kind == "[ubyte]":
        return list(content[value[0] :][: value[1]] if isinstance(value, tuple) else value)
    if kind.startswith("["):
        return [from_walker(kind[1:-1], item, content) for item in value]
    if kind in UNIONS:
        return value[0], from_walker(*value, content)
    if kind in TABLES:
        return {name: from_walker(field, value[name], content) for name, _, field, _ in TABLES[kind]}
    return value


def read_officially(table, content):
    return getattr(official, f"{table}T").InitFromPackedBuf(content, 0)


def test_nothing_is_missing():
    classes = {name for name, value in vars(official).items() if isinstance(value, type)}
    assert classes == {*ENUMS, *UNIONS, *TABLES, *(f"{name}T" for name in TABLES)}


@pytest.mark.parametrize("name", [*ENUMS, *UNIONS])
def test_enum_values(name):
    ours = UNIONS[name] if name in UNIONS else ENUMS[name][1]
    theirs = {key: value for key, value in vars(getattr(official, name)).items() if not key.startswith("_")}
    assert {key: value for value, key in enumerate(ours)} == theirs


@pytest.mark.parametrize("table", [name for name, fields in TABLES.items() if fields])
def test_order_types_and_defaults_of_fields(table):
    empty = read_officially(table, encode(table, {}, b"TFL3"))
    assert from_official(table, empty) == {name: default for name, _, _, default in TABLES[table]}
    assert len(vars(empty)) == sum(1 + (kind in UNIONS) for _, _, kind, _ in TABLES[table])

    written = sample(table, 0)
    theirs = read_officially(table, encode(table, written, b"TFL3"))
    assert from_official(table, theirs) == written

    builder = flatbuffers.Builder()
    builder.Finish(theirs.Pack(builder))
    content = bytes(builder.Output())
    assert from_walker(table, walk(BytesSource(content), table), content) == written


def test_tables_without_fields():
    assert not any(vars(getattr(official, f"{name}T")()) for name, fields in TABLES.items() if not fields)
