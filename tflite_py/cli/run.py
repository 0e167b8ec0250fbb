"""tflite-py run: arrays in, arrays out."""

from __future__ import annotations

import argparse
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import numpy as np

from tflite_py.details import Details
from tflite_py.errors import InvalidArgumentError
from tflite_py.interpreter import Interpreter
from tflite_py.tensor_type import shape_admits

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Array = NDArray[Any]

DESCRIPTION = """\
Runs a model and prints its outputs. Give one .npy file for each input, in the model's order; with
none, the inputs are zeros. Arrays that have one more axis than their inputs are a stream: the model
is called on each row in turn, its variables carry over, and its outputs gain the same axis."""


def add_command(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    parser = commands.add_parser("run", help="run a model on .npy files", description=DESCRIPTION)
    parser.add_argument("model", metavar="MODEL", help="a .tflite file")
    parser.add_argument(
        "inputs", metavar="INPUT", nargs="*", type=Path, help="a .npy file of the input's type and shape"
    )
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="save the outputs by name in a new .npz file")
    parser.set_defaults(command=_run)


def _read(path: Path) -> Array:
    with path.open("rb") as file:
        try:
            return np.lib.format.read_array(file, allow_pickle=False)
        except (ValueError, MemoryError) as error:
            raise InvalidArgumentError(f"{str(path)!r} is not a readable .npy file: {error}") from None


def _is_stream(arrays: list[Array], details: list[Details]) -> bool:
    return bool(arrays) and all(
        array.ndim > 0 and shape_admits(tuple(detail["shape_signature"]), array.shape[1:])
        for array, detail in zip(arrays, details, strict=False)
    )


def _stream(net: Interpreter, arrays: list[Array]) -> Iterator[Array]:
    lengths = [len(array) for array in arrays]
    if len(set(lengths)) > 1 or not lengths[0]:
        raise InvalidArgumentError(f"the streams must have the same number of rows, and at least one, not {lengths}")
    calls = [net._exchange(rows, True) for rows in zip(*arrays, strict=True)]
    for rows in zip(*calls, strict=True):
        if len({row.shape for row in rows}) > 1:
            raise InvalidArgumentError("an output changes its shape from row to row, so the rows make no array")
        yield np.stack(rows)


def _run(options: argparse.Namespace) -> None:
    net, arrays = Interpreter(options.model), [_read(path) for path in options.inputs]
    details = net.get_input_details()
    if details and not arrays:
        net.allocate_tensors()
        print("tflite-py: no input was given, so the model runs on zeros", file=sys.stderr)
        arrays = [np.zeros(detail["shape"], detail["dtype"]) for detail in details]
    results = _stream(net, arrays) if _is_stream(arrays, details) else net._exchange(tuple(arrays), True)
    outputs = dict(zip(net._output_names, results, strict=True))
    for name, array in outputs.items():
        print(f"{name!r}: {array.dtype}{list(array.shape)}")  # repr, as a name may hold control characters
        if not options.output:
            print(array)
    if options.output:
        _save(options.output, outputs)


def _save(path: Path, outputs: dict[str, Array]) -> None:
    """Names come from the model, so they are percent-encoded: none becomes a path when the archive is unpacked."""
    with zipfile.ZipFile(path, "x") as archive:
        for name, array in outputs.items():
            with archive.open(f"{quote(name, safe=':; ')}.npy", "w", force_zip64=True) as member:
                np.save(member, array)
