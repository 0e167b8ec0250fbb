"""Turns a Graph into a file's tables."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from tflite_py.format.decoding import encode_constant
from tflite_py.format.encoder import encode
from tflite_py.format.reader import IDENTIFIER, VERSION, Table
from tflite_py.format.schema import ENUMS, UNIONS
from tflite_py.graph.graph import Declaration, Graph, Node, Signature
from tflite_py.graph.value import Value
from tflite_py.tensor_type import UNKNOWN

if TYPE_CHECKING:
    from numpy.typing import NDArray

_LARGEST_BYTE_CODE = 127


def write_graph(graph: Graph) -> bytes:
    return encode("Model", model_table(graph), IDENTIFIER)


def model_table(graph: Graph) -> Table:
    buffers: list[Table] = [{}]
    codes: dict[tuple[str, bool, int], int] = {}
    subgraphs = [
        {
            "name": subgraph.name,
            "tensors": _tensors(subgraph.tensors, buffers),
            "operators": [_operator(node, codes) for node in subgraph.nodes],
            "inputs": subgraph.inputs,
            "outputs": subgraph.outputs,
        }
        for subgraph in graph.subgraphs
    ]
    return {
        "version": VERSION,
        "description": "Written by tflite-py",
        "operator_codes": [_operator_code(*code) for code in codes],
        "subgraphs": subgraphs,
        "metadata": [{"name": name, "buffer": _buffer(content.read(), buffers)} for name, content in graph.metadata],
        "buffers": buffers,
        "signature_defs": [_signature(key, signature) for key, signature in graph.signatures.items()],
    }


def _tensors(tensors: list[Declaration], buffers: list[Table]) -> list[Table]:
    """Blockwise quantization keeps its numbers in other tensors, which follow the rest."""
    tables = [_tensor(tensor, buffers) for tensor in tensors]

    def added(array: NDArray[Any]) -> int:
        value = Value.of(array)
        tables.append(_tensor(Declaration("blocks", value.type, value.shape, value.constant), buffers))
        return len(tables) - 1

    for tensor, table in zip(tensors, list(tables), strict=True):
        _, shape, scaling = tensor.type
        if scaling and scaling.block_size and not tensor.encoding:
            scales, zero_points = (each.reshape(*shape[:-1], -1) for each in (scaling.scales, scaling.zero_points))
            with np.errstate(over="ignore"):
                halves = scales.astype(np.float16)  # the only type that LiteRT takes
            details = {
                "scales": added(halves if np.array_equal(halves, scales) else scales),
                "zero_points": added(zero_points.astype(np.int32)) if zero_points.any() else -1,
                "block_size": scaling.block_size,
            }
            table["quantization"] = {"details": ("BlockwiseQuantization", details)}
    return tables


def _tensor(tensor: Declaration, buffers: list[Table]) -> Table:
    element, shape, quantization = tensor.type
    table: dict[str, Any] = {"name": tensor.name, "type": element.name.upper(), "shape": shape, "has_rank": True}
    if UNKNOWN in tensor.shape_signature:
        table["shape_signature"] = tensor.shape_signature
    if quantization:
        table["quantization"] = {
            "scale": quantization.scales,
            "zero_point": quantization.zero_points,
            "quantized_dimension": quantization.axis,
        }
    table["is_variable"] = tensor.is_variable
    if tensor.encoding:
        table |= tensor.encoding.fields
        if tensor.encoding.content:
            table["buffer"] = _buffer(tensor.encoding.content.read(), buffers)
    elif tensor.constant:
        table["buffer"] = _buffer(encode_constant(Value(*tensor.type, tensor.constant)), buffers)
    return table


def _buffer(content: bytes | memoryview, buffers: list[Table]) -> int:
    buffers.append({"data": content})
    return len(buffers) - 1


def _operator(node: Node, codes: dict[tuple[str, bool, int], int]) -> Table:
    table: Table = {
        "opcode_index": codes.setdefault((node.operator, node.is_custom, node.version), len(codes)),
        "inputs": node.inputs,
        "outputs": node.outputs,
        "custom_options": node.custom_options or None,
        "intermediates": node.intermediates or None,
    }
    if node.options:
        table["builtin_options" if node.options[0] in UNIONS["BuiltinOptions"] else "builtin_options_2"] = node.options
    return table


def _operator_code(name: str, is_custom: bool, version: int) -> Table:
    number = ENUMS["BuiltinOperator"][1].index("CUSTOM" if is_custom else name)
    return {
        "builtin_code": number,
        "deprecated_builtin_code": min(number, _LARGEST_BYTE_CODE),
        "custom_code": name if is_custom else None,
        "version": version,
    }


def _signature(key: str, signature: Signature) -> Table:
    inputs, outputs = (
        [{"name": name, "tensor_index": index} for name, index in side.items()]
        for side in (signature.inputs, signature.outputs)
    )
    return {"signature_key": key, "subgraph_index": signature.subgraph, "inputs": inputs, "outputs": outputs}
