"""Turns a file's tables into a Graph, checking every index and size that the rest relies on."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeVar

from tflite_py._native.runtime import Storage
from tflite_py._native.walker import walk
from tflite_py.errors import InvalidArgumentError, InvalidModelError
from tflite_py.format.schema import ENUMS
from tflite_py.format.source import Source, read_bytes
from tflite_py.graph.constant import Constant, Literal
from tflite_py.graph.graph import Declaration, Graph, Node, Signature, Subgraph
from tflite_py.tensor_type import ELEMENT_TYPES, UNKNOWN, ElementType, Quantization, TensorType

IDENTIFIER = b"TFL3"
VERSION = 3
_KEPT_BYTES = 1024  # shapes, axes and the like, which every new plan reads again

Table = dict[str, Any]
T = TypeVar("T")


class _Stored(Constant):
    """Bytes that stay in the file until they are needed."""

    def __init__(self, source: Source, offset: int, size: int) -> None:
        self._source, self._offset = source, offset
        self.size, self.key = size, (offset, size)

    def load(self) -> Storage:
        storage = Storage(self.size)
        self._source.read_into(memoryview(storage), self._offset)
        return storage


def read_graph(source: Source) -> Graph:
    head = read_bytes(source, 0, min(8, source.size))
    if head[4:] != IDENTIFIER:
        found = f"it starts with {head!r}" if head else "it is empty"
        raise InvalidModelError(f"this is not a TensorFlow Lite model: {found}")
    model = walk(source, "Model")
    if model["version"] != VERSION:
        raise InvalidModelError(f"the model has format version {model['version']}; only {VERSION} is known")
    if not model["subgraphs"]:
        raise InvalidModelError("the model has no subgraph")
    constants = [_constant(source, buffer) for buffer in model["buffers"] or ()]
    codes = [_operator_code(code) for code in model["operator_codes"] or ()]
    subgraphs = [_subgraph(table, constants, codes) for table in model["subgraphs"]]
    signatures = {table["signature_key"] or "": _signature(table, subgraphs) for table in model["signature_defs"] or ()}
    return Graph(subgraphs, signatures)


def _item(items: Sequence[T], index: int, kind: str) -> T:
    if not 0 <= index < len(items):
        raise InvalidModelError(f"the model is damaged: it refers to {kind} {index}, and has {len(items)}")
    return items[index]


def _constant(source: Source, buffer: Table) -> Constant | None:
    offset, size = (buffer["offset"], buffer["size"]) if buffer["offset"] > 1 else buffer["data"] or (0, 0)
    if offset + size > source.size:
        raise InvalidModelError(f"the model is truncated: a buffer ends at byte {offset + size:,} of {source.size:,}")
    if size > _KEPT_BYTES:
        return _Stored(source, offset, size)
    return Literal(read_bytes(source, offset, size)) if size else None


def _operator_code(code: Table) -> tuple[str, bool]:
    """The operator's name, and whether it is a custom one."""
    names = ENUMS["BuiltinOperator"][1]
    builtin = code["builtin_code"]
    number = max(names.index(builtin) if isinstance(builtin, str) else builtin, code["deprecated_builtin_code"])
    name = names[number] if 0 <= number < len(names) else f"builtin operator {number}"
    return (code["custom_code"] or "", True) if name == "CUSTOM" else (name, False)


def _quantization(table: Table | None, name: str) -> Quantization | None:
    if table is None or table["scale"] is None or not table["scale"].size:
        return None
    zero_points = table["zero_point"] if table["zero_point"] is not None and table["zero_point"].size else 0
    try:
        return Quantization(table["scale"], zero_points, table["quantized_dimension"])
    except InvalidArgumentError as error:
        raise InvalidModelError(f"tensor {name!r} is damaged: {error}") from None


def _obstacle(table: Table, element: ElementType) -> str | None:
    """Why no operator can use this tensor, if so."""
    if table["sparsity"]:
        return "sparse tensors"
    if table["is_variable"]:
        return "is_variable tensors"
    if table["external_buffer"]:
        return "weights in another file"
    if table["quantization"] and table["quantization"]["details"]:
        return "blockwise or custom quantization"
    return None if element.size or element.name == "resource" else f"{element} tensors"


def _declaration(table: Table, constants: list[Constant | None]) -> Declaration:
    name, shape, kind = table["name"] or "", table["shape"] or (), table["type"]
    element = ELEMENT_TYPES[kind.lower()] if isinstance(kind, str) else ElementType(f"type {kind}")
    tensor_type = TensorType(element, shape, _quantization(table["quantization"], name))
    constant = _item(constants, table["buffer"], "buffer") if table["buffer"] else None
    obstacle = _obstacle(table, element)
    if min(shape, default=0) < (0 if constant else UNKNOWN):
        raise InvalidModelError(f"tensor {name!r} is damaged: its shape is {list(shape)}")
    if constant and not obstacle and constant.size < math.prod(shape) * element.size:
        raise InvalidModelError(f"tensor {name!r} is damaged: it is {tensor_type}, but has {constant.size:,} bytes")
    return Declaration(name, tensor_type, table["shape_signature"] or shape, constant, obstacle)


def _indices(indices: tuple[int, ...] | None, tensors: list[Declaration], optional: bool = False) -> tuple[int, ...]:
    for index in indices or ():
        if not (optional and index == -1):
            _item(tensors, index, "tensor")
    return indices or ()


def _subgraph(table: Table, constants: list[Constant | None], codes: list[tuple[str, bool]]) -> Subgraph:
    tensors = [_declaration(tensor, constants) for tensor in table["tensors"] or ()]
    nodes = []
    for operator in table["operators"] or ():
        name, is_custom = _item(codes, operator["opcode_index"], "operator code")
        inputs, outputs = _indices(operator["inputs"], tensors, optional=True), _indices(operator["outputs"], tensors)
        nodes.append(
            Node(name, inputs, outputs, operator["builtin_options"] or operator["builtin_options_2"], is_custom)
        )
    inputs, outputs = _indices(table["inputs"], tensors), _indices(table["outputs"], tensors)
    return Subgraph(table["name"] or "", tensors, nodes, inputs, outputs)


def _signature(table: Table, subgraphs: list[Subgraph]) -> Signature:
    subgraph = _item(subgraphs, table["subgraph_index"], "subgraph")
    inputs, outputs = (
        dict(sorted((entry["name"] or "", entry["tensor_index"]) for entry in table[side] or ()))
        for side in ("inputs", "outputs")
    )
    if sorted(inputs.values()) != sorted(subgraph.inputs) or not set(outputs.values()) <= set(subgraph.outputs):
        raise InvalidModelError(
            f"signature {table['signature_key']!r} does not match its subgraph's inputs and outputs"
        )
    return Signature(table["subgraph_index"], inputs, outputs)
