"""Finds the first node at which tflite-py and another way of running a model part.

Integers must be equal, and floats within 1e-4 of their tensor's range. With no input, a random one is used.
Of a stream, every call is compared.
"""

from __future__ import annotations

import argparse
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from tflite_py.cli.arguments import add_shapes, model_command, resize
from tflite_py.cli.inputs import Reader, add_inputs, to_stored
from tflite_py.cli.report import plain, print_json
from tflite_py.errors import FailedPreconditionError
from tflite_py.interpreter import Interpreter

if TYPE_CHECKING:
    from tflite_py.cli.arguments import Commands
    from tflite_py.cli.inputs import Array

_TOLERANCE = 1e-4
_RESOLVERS = {"litert": "BUILTIN_REF", "litert-optimized": "BUILTIN_WITHOUT_DEFAULT_DELEGATES"}


def add_command(commands: Commands) -> None:
    parser = model_command(commands, "compare", "find the first layer at which two runtimes part", __doc__, _compare)
    add_inputs(parser)
    add_shapes(parser)
    others = "LiteRT's reference kernels (the default), its optimized ones, or tflite-py with TFLite Micro's rounding"
    parser.add_argument("--against", choices=(*_RESOLVERS, "micro"), default="litert", help=others)


def _other(net: Interpreter, options: argparse.Namespace) -> Any:
    if options.against == "micro":
        return Interpreter(net.model, experimental_preserve_all_tensors=True, rounding="micro")
    from ai_edge_litert import interpreter as litert

    resolver = litert.OpResolverType[_RESOLVERS[options.against]]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return litert.Interpreter(
            options.model, experimental_op_resolver_type=resolver, experimental_preserve_all_tensors=True
        )


def _calls(net: Interpreter, options: argparse.Namespace) -> list[list[Array]]:
    if not options.inputs:
        from tflite_py.cli.measuring import random_input

        resize(net, options.shape)
        net.allocate_tensors()
        return [[random_input(detail) for detail in net.get_input_details()]]
    reader, types = Reader(net.model, 0, options), net._input_types()
    rows = (row for paths in reader.jobs() for row in zip(*reader.read(paths).rows, strict=True))
    return [[to_stored(np.asarray(array), each) for array, each in zip(row, types, strict=True)] for row in rows]


def _invoke(net: Any, arrays: list[Array]) -> None:
    inputs = [(detail["index"], array) for detail, array in zip(net.get_input_details(), arrays, strict=True)]
    for index, array in inputs:
        net.resize_tensor_input(index, array.shape)
    net.allocate_tensors()
    for index, array in inputs:
        net.set_tensor(index, array)
    net.invoke()


def _difference(ours: Array, theirs: Array) -> dict[str, Any] | None:
    if ours.shape != theirs.shape:
        return {"shapes": [ours.shape, theirs.shape]}
    if ours.dtype == object:
        return None if np.array_equal(ours, theirs) else {"differing": int((ours != theirs).sum()), "size": ours.size}
    a, b = (each.astype(np.complex128 if each.dtype.kind == "c" else np.float64) for each in (ours, theirs))
    finite = np.abs(b[np.isfinite(b)])
    is_apart = (
        ours != theirs if ours.dtype.kind in "iub" else ~np.isclose(a, b, 0, _TOLERANCE * finite.max(initial=0), True)
    )
    if not is_apart.any():
        return None
    return {"differing": int(is_apart.sum()), "size": ours.size, "largest": np.abs(a[is_apart] - b[is_apart]).max()}


def _first_difference(net: Interpreter, other: Any, calls: list[list[Array]]) -> dict[str, Any]:
    compared = 0
    for number, arrays in enumerate(calls):
        _invoke(net, arrays)
        try:
            _invoke(other, arrays)
        except (RuntimeError, ValueError) as error:
            raise FailedPreconditionError(f"the other side cannot run the model: {error}") from None
        for position, node in enumerate(net._subgraph.nodes):
            for index in node.outputs:
                try:
                    pair = net.get_tensor(index), other.get_tensor(index)
                except ValueError:  # a handle, or an empty tensor that LiteRT will not show
                    continue
                compared += 1
                if difference := _difference(*pair):
                    place = {"call": number, "node": position, "operator": node.operator, "tensor": index}
                    return {
                        "compared": compared,
                        "first_difference": place | {"name": net._subgraph.tensors[index].name} | difference,
                    }
    return {"compared": compared, "first_difference": None}


def _compare(options: argparse.Namespace) -> None:
    net = Interpreter(options.model, experimental_preserve_all_tensors=True)
    calls = _calls(net, options)
    try:
        other = _other(net, options)
    except ValueError as error:
        raise FailedPreconditionError(f"the other side cannot load the model: {error}") from None
    report = {"against": options.against} | _first_difference(net, other, calls)
    found = report["first_difference"]
    if options.json:
        print_json(report)
    elif found is None:
        print(f"all {report['compared']} tensors agree with {options.against}")
    else:
        how = (
            f"the shapes are {found['shapes']}"
            if "shapes" in found
            else f"{found['differing']} of {found['size']} values differ"
        )
        how += f", by up to {found['largest']:.4g}" if "largest" in found else ""
        print(f"they part in call {found['call']} at node {found['node']} ({plain(found['operator'])})")
        print(f"tensor {found['tensor']} ({found['name']!r}): {how}")
