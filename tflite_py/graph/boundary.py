"""A graph that takes and returns real values where the file has quantized ones."""

from __future__ import annotations

from tflite_py.graph.graph import Graph, Node, Subgraph
from tflite_py.tensor_type import FLOAT32, QUANTIZED, TensorType


def _converted(subgraph: Subgraph) -> Subgraph:
    """An input or an output keeps its index, and the quantized tensor behind it gets a new one."""
    tensors, inner = list(subgraph.tensors), {}
    for index in dict.fromkeys((*subgraph.inputs, *subgraph.outputs)):
        tensor = tensors[index]
        element, shape, quantization = tensor.type
        if element in QUANTIZED and quantization and not tensor.is_variable:
            inner[index] = len(tensors)
            tensors.append(tensor)
            tensors[index] = tensor._replace(type=TensorType(FLOAT32, shape), constant=None, encoding=None)

    def renamed(indices: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(inner.get(index, index) for index in indices)

    nodes = [
        *(Node("QUANTIZE", (index,), (inner[index],)) for index in inner if index in subgraph.inputs),
        *(node._replace(inputs=renamed(node.inputs), outputs=renamed(node.outputs)) for node in subgraph.nodes),
        *(Node("DEQUANTIZE", (inner[index],), (index,)) for index in inner if index not in subgraph.inputs),
    ]
    return subgraph._replace(tensors=tensors, nodes=nodes)


def with_real_boundary(graph: Graph) -> Graph:
    entries = {0, *(signature.subgraph for signature in graph.signatures.values())} - graph.called
    return graph._replace(
        subgraphs=[_converted(each) if n in entries else each for n, each in enumerate(graph.subgraphs)]
    )
