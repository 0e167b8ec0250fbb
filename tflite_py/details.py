"""The dicts with which LiteRT's API describes tensors and operators."""

from __future__ import annotations

from typing import Any

import numpy as np

from tflite_py.graph.graph import ABSENT, Subgraph
from tflite_py.session import Session
from tflite_py.tensor_type import STRING, ElementType

Details = dict[str, Any]


def _scalar_class(element: ElementType) -> type:
    return np.bytes_ if element is STRING else element.dtype.type


def _sparsity(table: dict[str, Any] | None) -> Details:
    def dimension(entry: dict[str, Any]) -> Details:
        if entry["format"] == "DENSE":
            return {"format": 0, "dense_size": entry["dense_size"]}
        return {"format": 1} | {
            name: np.array(entry[name][1]["values"], np.int32) for name in ("array_segments", "array_indices")
        }

    if not table:
        return {}
    orders = {name: np.array(table[name] or (), np.int32) for name in ("traversal_order", "block_map")}
    return orders | {"dim_metadata": [dimension(entry) for entry in table["dim_metadata"] or ()]}


def tensor_details(session: Session, index: int) -> Details:
    tensor, shape = session._declaration(index), session._shape(index)
    quantization = tensor.type.quantization
    scales = np.array(quantization.scales if quantization else (), np.float32)
    zero_points = np.array(quantization.zero_points if quantization else ()).astype(np.int32)
    return {
        "name": tensor.name,
        "index": index,
        "shape": np.array(shape, np.int32),
        "shape_signature": np.array(
            tensor.shape_signature if tensor.shape_signature != tensor.type.shape else shape, np.int32
        ),
        "dtype": _scalar_class(tensor.type.element),
        "quantization": (float(scales[0]), int(zero_points[0])) if scales.size == 1 else (0.0, 0),
        "quantization_parameters": {
            "scales": scales,
            "zero_points": zero_points,
            "quantized_dimension": quantization.axis if quantization else 0,
            "block_size": quantization.block_size if quantization else 0,
        },
        "sparsity_parameters": _sparsity(tensor.encoding.fields["sparsity"] if tensor.encoding else None),
    }


def node_details(subgraph: Subgraph, index: int) -> Details:
    node = subgraph.nodes[index]
    operand_types, result_types = (
        [_scalar_class(subgraph.tensors[i].type.element) for i in side if i != ABSENT]
        for side in (node.inputs, node.outputs)
    )
    return {
        "index": index,
        "op_name": node.operator,
        "inputs": np.array(node.inputs, np.int32),
        "outputs": np.array(node.outputs, np.int32),
        "operand_types": operand_types,
        "result_types": result_types,
    }
