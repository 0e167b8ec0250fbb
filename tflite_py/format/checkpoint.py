"""The file of saved variables: an .npz archive with no pickled objects. docs/variables.md describes it."""

from __future__ import annotations

import json
import math
import os
import zipfile
import zlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import numpy as np

from tflite_py._native.runtime import MACHINE_BYTES, AllocationType, Tensor
from tflite_py.errors import InvalidArgumentError, failure_to_open
from tflite_py.files import write_atomically
from tflite_py.tensor_type import STRING, Quantization, TensorType

if TYPE_CHECKING:
    from numpy.typing import NDArray

FORMAT = "tflite-py variables"
VERSION = 1
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    ArithmeticError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


class Checkpoint(NamedTuple):
    model: str  # the SHA-256 of the model's file; empty if that is not known
    tensors: Mapping[str, Tensor | None]


def _entry(name: str, tensor: Tensor | None) -> dict[str, Any]:
    if tensor is None:
        return {"name": name}
    element, shape, scaling = tensor.type
    entry: dict[str, Any] = {"name": name, "type": element.name, "shape": shape}
    if scaling:
        entry["quantization"] = [
            scaling.scales.tolist(),
            scaling.zero_points.tolist(),
            scaling.axis,
            scaling.block_size,
        ]
    return entry


def _members(number: int, tensor: Tensor) -> dict[str, NDArray[Any]]:
    array = tensor.numpy()
    if tensor.type.element is STRING:
        texts = array.ravel().tolist()
        lengths = np.array([len(text) for text in texts], np.int64)
        return {f"value_{number}": np.frombuffer(b"".join(texts), np.uint8), f"lengths_{number}": lengths}
    return {f"value_{number}": array.view(_storable(array.dtype))}


def _storable(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """.npy has no name for the narrow floats, so they are stored as their bits."""
    return dtype if dtype.type.__module__ == "numpy" else np.dtype(f"u{dtype.itemsize}")


def write_checkpoint(path: str | os.PathLike[str], checkpoint: Checkpoint) -> None:
    entries = [_entry(*each) for each in checkpoint.tensors.items()]
    header = {"format": FORMAT, "version": VERSION, "model": checkpoint.model, "variables": entries}
    members: dict[str, Any] = {"header": np.array(json.dumps(header))}
    for number, tensor in enumerate(checkpoint.tensors.values()):
        members |= _members(number, tensor) if tensor else {}
    write_atomically(path, lambda file: np.savez(file, **members))


def _read_member(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    if archive.getinfo(f"{name}.npy").file_size > MACHINE_BYTES // 2:
        raise ValueError(f"{name} is larger than this machine can hold")
    with archive.open(f"{name}.npy") as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        if member.read(1):  # reading to the end is also what checks the CRC
            raise ValueError(f"{name} is longer than its shape says")
    return array


def _read_tensor(archive: zipfile.ZipFile, number: int, entry: dict[str, Any]) -> Tensor | None:
    if "type" not in entry:
        return None
    quantization = Quantization(*entry["quantization"]) if "quantization" in entry else None
    tensor_type = TensorType.describe(entry["type"], entry["shape"], quantization)
    array = _read_member(archive, f"value_{number}")
    if tensor_type.element is STRING:
        content, ends = array.tobytes(), np.cumsum(_read_member(archive, f"lengths_{number}")).tolist()
        if len(ends) != math.prod(tensor_type.shape) or [0, *ends][-1] != len(content):
            raise ValueError(f"the strings of {entry['name']!r} do not add up")
        texts = [content[start:end] for start, end in zip([0, *ends], ends, strict=False)]
        array = np.array(texts, object).reshape(tensor_type.shape)
    elif not tensor_type.element.size or (array.dtype, array.shape) != (
        _storable(tensor_type.dtype),
        tensor_type.shape,
    ):
        raise ValueError(
            f"{entry['name']!r} is listed as {tensor_type}, but stored as {array.dtype}{list(array.shape)}"
        )
    tensor = Tensor(tensor_type, AllocationType.DYNAMIC)
    tensor._write_array(array.view(tensor_type.dtype))
    return tensor


def _read(file: BinaryIO) -> Checkpoint:
    with zipfile.ZipFile(file) as archive:
        header = json.loads(_read_member(archive, "header").item())
        if header["format"] != FORMAT:
            raise ValueError("its header names another format")
        if header["version"] != VERSION:
            raise ValueError(f"it has format version {header['version']!r}, and this tflite-py knows {VERSION}")
        entries = enumerate(header["variables"])
        return Checkpoint(
            str(header["model"]), {str(each["name"]): _read_tensor(archive, n, each) for n, each in entries}
        )


def read_checkpoint(path: str | os.PathLike[str]) -> Checkpoint:
    name = os.fspath(path)
    try:
        file = open(name, "rb")  # noqa: SIM115 (a failure to open is told apart from damage)
    except OSError as error:
        raise failure_to_open("the saved variables", name, error) from None
    try:
        with file:
            return _read(file)
    except (*_DAMAGE, MemoryError) as error:
        raise InvalidArgumentError(f"{name!r} is damaged, or holds no saved variables: {error}") from None
