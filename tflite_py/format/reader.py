"""Turns a file's tables into a Graph, checking every index and size that the rest relies on."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from tflite_py._native.runtime import MAX_RANK, Storage
from tflite_py._native.walker import walk
from tflite_py.errors import InvalidArgumentError, InvalidModelError
from tflite_py.format.decoding import decode
from tflite_py.format.schema import ENUMS
from tflite_py.format.source import Source, read_bytes
from tflite_py.graph.constant import Constant, Literal
from tflite_py.graph.graph import Declaration, Encoding, Graph, Node, Signature, Subgraph
from tflite_py.graph.value import Value
from tflite_py.tensor_type import ELEMENT_TYPES, REALS, UNKNOWN, ElementType, Quantization, TensorType

if TYPE_CHECKING:
    from numpy.typing import NDArray

IDENTIFIER = b"TFL3"
VERSION = 3
MAX_NESTING = 32
_MAX_DECLARED_RANK = 64
_OPTIONS_WITH_BYTES = {
    "FullyConnectedOptions": "quant_spec",
    "StableHLOCompositeOptions": "composite_attributes",
    "StablehloCustomCallOptions": "custom_attributes",
}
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
    subgraphs = [_subgraph(table, constants, codes, source) for table in model["subgraphs"]]
    _check_calls(subgraphs)
    signatures = {table["signature_key"] or "": _signature(table, subgraphs) for table in model["signature_defs"] or ()}
    metadata = tuple(
        (entry["name"] or "", _item(constants, entry["buffer"], "buffer") or Literal(b""))
        for entry in model["metadata"] or ()
    )
    return Graph(subgraphs, signatures, metadata)


def _check_calls(subgraphs: list[Subgraph]) -> None:
    """Each round sets aside the subgraphs that call none of the others."""
    callees = {
        number: {index for node in subgraph.nodes if node.options for index in node.subgraphs}
        for number, subgraph in enumerate(subgraphs)
    }
    for index in set().union(*callees.values()):
        _item(subgraphs, index, "subgraph")
    for _ in range(MAX_NESTING):
        callees = {number: called & callees.keys() for number, called in callees.items() if called & callees.keys()}
        if not callees:
            return
    raise InvalidModelError(f"subgraph {min(callees)} calls itself, or its calls nest more than {MAX_NESTING} deep")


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


def _operator_code(code: Table) -> tuple[str, bool, int]:
    """The operator's name, whether it is a custom one, and its version."""
    names = ENUMS["BuiltinOperator"][1]
    builtin = code["builtin_code"]
    number = max(names.index(builtin) if isinstance(builtin, str) else builtin, code["deprecated_builtin_code"])
    name = names[number] if 0 <= number < len(names) else f"builtin operator {number}"
    return code["custom_code"] or "" if name == "CUSTOM" else name, name == "CUSTOM", code["version"]


def _quantization(table: Table | None) -> Quantization | None:
    if table is None or table["scale"] is None or not table["scale"].size:
        return None
    zero_points = table["zero_point"] if table["zero_point"] is not None and table["zero_point"].size else 0
    return Quantization(table["scale"], zero_points, table["quantized_dimension"])


def _obstacle(table: Table, element: ElementType) -> str | None:
    """Why no operator can use this tensor, if so."""
    details = table["quantization"] and table["quantization"]["details"]
    if table["external_buffer"]:
        return "weights in another file"
    if details and (details[0] != "BlockwiseQuantization" or math.prod((details[1]["block_shape"] or ())[:-1]) != 1):
        return "custom or multi-axis quantization"
    if len(table["shape"] or ()) > MAX_RANK:
        return f"tensors of more than {MAX_RANK} dimensions"
    return None if element.name in ELEMENT_TYPES else f"tensors of {element}"


def _declaration(table: Table, constants: list[Constant | None]) -> Declaration:
    name, shape, kind = table["name"] or "", table["shape"] or (), table["type"]
    element = ELEMENT_TYPES[kind.lower()] if isinstance(kind, str) else ElementType(f"type {kind}")
    stored = constant = _item(constants, table["buffer"], "buffer") if table["buffer"] else None
    obstacle, encoding = _obstacle(table, element), None
    if len(shape) > _MAX_DECLARED_RANK or min(shape, default=0) < (0 if stored else UNKNOWN):
        raise InvalidModelError(f"tensor {name!r} is damaged: its shape is {list(shape[:_MAX_DECLARED_RANK])}")
    try:
        tensor_type = TensorType(element, shape, _quantization(table["quantization"]))
        if not obstacle and (stored or table["sparsity"]):
            constant = decode(stored or Literal(b""), tensor_type, table["sparsity"])
    except InvalidArgumentError as error:
        raise InvalidModelError(f"tensor {name!r} is damaged: {error}") from None
    if constant is not stored or (table["quantization"] and table["quantization"]["details"]):
        encoding = Encoding(stored, {field: table[field] for field in ("sparsity", "quantization")})
    signature = table["shape_signature"] or shape
    if len(signature) != len(shape) or min(signature, default=0) < UNKNOWN:
        signature = shape
    return Declaration(name, tensor_type, signature, constant, obstacle, table["is_variable"], encoding)


def _with_block_scales(tensor: Declaration, tensors: list[Declaration]) -> Declaration:
    """Blockwise quantization keeps its numbers in other tensors."""
    table = tensor.encoding and not tensor.obstacle and tensor.encoding.fields["quantization"]
    if not (table and table["details"]):
        return tensor
    details = table["details"][1]
    size = details["block_shape"][-1] if details["block_shape"] else details["block_size"]
    element, shape, _ = tensor.type

    def numbers(index: int) -> NDArray[Any]:
        _, numbers_type, _, constant, obstacle, *_ = _item(tensors, index, "tensor")
        blocks = math.prod(shape) // size if size > 0 and shape and shape[-1] % size == 0 else 0
        if (
            obstacle
            or not constant
            or numbers_type.element not in REALS
            or not 0 < blocks == math.prod(numbers_type.shape)
        ):
            raise InvalidModelError(f"tensor {tensor.name!r} is damaged: {numbers_type} does not fit its blocks")
        return Value(*numbers_type, constant).array().ravel()

    zero_points = numbers(details["zero_points"]) if details["zero_points"] >= 0 else 0
    quantization = Quantization(numbers(details["scales"]), zero_points, block_size=size)
    return tensor._replace(type=TensorType(element, shape, quantization))


def _indices(indices: tuple[int, ...] | None, tensors: list[Declaration], optional: bool = False) -> tuple[int, ...]:
    for index in indices or ():
        if not (optional and index == -1):
            _item(tensors, index, "tensor")
    return indices or ()


def _node(table: Table, codes: list[tuple[str, bool, int]], tensors: list[Declaration], source: Source) -> Node:
    name, is_custom, version = _item(codes, table["opcode_index"], "operator code")
    options = table["builtin_options"] or table["builtin_options_2"]
    if options and options[0] in _OPTIONS_WITH_BYTES:
        field = _OPTIONS_WITH_BYTES[options[0]]
        options[1][field] = options[1][field] and read_bytes(source, *options[1][field])
    custom = None
    if is_custom:
        place = {"offset": table["large_custom_options_offset"], "size": table["large_custom_options_size"]}
        custom = _constant(source, {"data": table["custom_options"], **place})
    return Node(
        name,
        _indices(table["inputs"], tensors, optional=True),
        _indices(table["outputs"], tensors),
        options,
        is_custom,
        bytes(custom.read()) if custom else b"",
        _indices(table["intermediates"], tensors),
        version,
    )


def _subgraph(
    table: Table, constants: list[Constant | None], codes: list[tuple[str, bool, int]], source: Source
) -> Subgraph:
    tensors = [_declaration(tensor, constants) for tensor in table["tensors"] or ()]
    tensors = [_with_block_scales(tensor, tensors) if tensor.encoding else tensor for tensor in tensors]
    nodes = [_node(operator, codes, tensors, source) for operator in table["operators"] or ()]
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
