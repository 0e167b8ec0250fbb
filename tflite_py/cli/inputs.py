"""From files to a model's real inputs, with a row for each call."""

from __future__ import annotations

import argparse
import math
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tflite_py.cli.arguments import positive
from tflite_py.cli.media import read_audio, read_image
from tflite_py.cli.report import complain
from tflite_py.errors import InvalidArgumentError
from tflite_py.metadata import TensorMetadata
from tflite_py.model import Model
from tflite_py.passes.lowering import check_size
from tflite_py.tensor_type import INT16, QUANTIZED, UINT8, UNKNOWN, TensorType, shape_admits
from tflite_py.tensors import tensor

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Array = NDArray[Any]

_AUDIO = (".wav", ".flac", ".ogg", ".mp3", ".aiff")


def add_inputs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", metavar="INPUT", nargs="*", type=Path, help="a .npy or .npz file, an image or audio")
    scaling = "what black and white become, as in 0 1, -1 1 or 0 255 (default: as the model says)"
    parser.add_argument("--range", type=float, nargs=2, metavar=("BLACK", "WHITE"), help=scaling)
    parser.add_argument("--rate", type=positive, metavar="HZ", help="the model's sample rate (default: as it says)")


class Calls(NamedTuple):
    rows: list[Array]  # for each input
    is_stream: bool


def is_quantized(stored: TensorType) -> bool:
    return stored.element in QUANTIZED and stored.quantization is not None


def to_real(array: Array, stored: TensorType) -> Array:
    assert stored.quantization
    return (array.astype(np.float32) - np.float32(stored.quantization.zero_points[0])) * stored.quantization.scales[0]  # type: ignore[no-any-return]


def to_stored(array: Array, stored: TensorType) -> Array:
    if not stored.quantization or not is_quantized(stored):
        return array
    steps = np.rint(array / stored.quantization.scales[0]) + stored.quantization.zero_points[0]
    return np.asarray(np.clip(steps, *stored.element.limits), stored.dtype)


class Reader:
    def __init__(self, model: Model, subgraph: int, options: argparse.Namespace) -> None:
        self._model, self._subgraph, self._options = model, subgraph, options
        source = model._graph.subgraphs[subgraph]
        self.names, self._types = model._names(subgraph)[0], [source.tensors[i].pattern for i in source.inputs]
        self._notes: set[str] = set()

    def note(self, message: str) -> None:
        if message not in self._notes:
            self._notes.add(message)
            complain(message)

    def jobs(self) -> list[list[Path]]:
        """An .npz file holds all the inputs, and any other file one."""
        paths, count = self._options.inputs, len(self.names)
        if all(path.suffix.lower() == ".npz" for path in paths):
            return [[path] for path in paths] or [[]]
        if not count or len(paths) % count:
            raise InvalidArgumentError(f"the model takes the inputs {list(self.names)}, but got {len(paths)} files")
        return [paths[start : start + count] for start in range(0, len(paths), count)]

    def read(self, paths: list[Path]) -> Calls:
        if not paths:
            if self.names:
                self.note("no input was given, so the model runs on zeros")
            return Calls([self._zeros(each) for each in self._types], False)
        if len(paths) == 1 and paths[0].suffix.lower() == ".npz":
            parts = [self._of_array(array, position) for position, array in enumerate(self._members(paths[0]))]
        else:
            parts = [self._of_file(path, position) for position, path in enumerate(paths)]
        count = max((len(rows) for rows, _ in parts), default=1)
        if any(is_stream and len(rows) != count for rows, is_stream in parts):
            raise InvalidArgumentError(f"the streams have different lengths: {[len(rows) for rows, _ in parts]}")
        return Calls([np.broadcast_to(rows, (count, *rows.shape[1:])) for rows, _ in parts], any(s for _, s in parts))

    @staticmethod
    def _zeros(stored: TensorType) -> Array:
        shape = (1, *(1 if size == UNKNOWN else size for size in stored.shape))
        check_size(stored._replace(shape=shape))
        if stored.element.kind == "s":
            return np.full(shape, b"", object)
        return np.zeros(shape, np.float32 if is_quantized(stored) else stored.dtype)

    def _metadata(self, position: int) -> TensorMetadata | None:
        return None if self._subgraph else self._model.metadata.inputs[position]

    def _members(self, path: Path) -> list[Array]:
        arrays = _load(path)
        for keys in (self.names, [f"arr_{position}" for position in range(len(self.names))]):
            if set(keys) == set(arrays):
                return [arrays[key] for key in keys]
        if len(arrays) == len(self.names) == 1:
            return list(arrays.values())
        raise InvalidArgumentError(f"it holds {list(arrays)}, but the model's inputs are {list(self.names)}")

    def _of_file(self, path: Path, position: int) -> tuple[Array, bool]:
        stored, metadata, suffix = self._types[position], self._metadata, path.suffix.lower()
        if suffix == ".npy":
            return self._of_array(_load(path)[""], position)
        if suffix in _AUDIO:
            described = metadata(position)
            rows = read_audio(
                path, stored.shape, self._options.rate or (described.sample_rate if described else None), self.note
            )
            if stored.element is INT16 and not stored.quantization:
                rows = np.clip(np.rint(rows * 32768), *INT16.limits).astype(np.int16)
            return self._typed(rows, position), len(rows) > 1
        pixels, channel_axis = read_image(path, stored.shape, self.note)
        scaled = np.moveaxis(self._scaled(np.moveaxis(pixels, channel_axis, -1), position), -1, channel_axis)
        has_channels = len(stored.shape) == 4 or shape_admits(stored.shape, scaled.shape)
        return self._in_rows(scaled if has_channels else scaled[..., 0], position)

    def _scaled(self, pixels: Array, position: int) -> Array:
        stored, described = self._types[position], self._metadata(position)
        normalization = described.normalization if described else None
        if self._options.range:
            black, white = self._options.range
            return self._typed(
                pixels.astype(np.float32) * np.float32((white - black) / 255) + np.float32(black), position
            )
        if stored.element is UINT8 and not is_quantized(stored):
            return pixels.astype(np.uint8)
        if normalization and stored.element is not UINT8:
            if not {len(each) for each in normalization} <= {1, pixels.shape[-1]} or 0 in normalization.std:
                raise InvalidArgumentError(f"the model's {normalization} does not fit its input: pass --range")
            return self._typed((pixels - np.array(normalization.mean)) / np.array(normalization.std), position)
        if not is_quantized(stored) or stored.element.size > 1:
            raise InvalidArgumentError("the model does not say how to scale pixels: pass --range 0 1, -1 1 or 0 255")
        if not normalization:
            ends = to_real(np.array(stored.element.limits), stored)
            self.note(
                "the model does not say how to scale pixels, so they span its input, "
                f"{ends[0]:.3g} to {ends[1]:.3g}: see --range"
            )
        return to_real(pixels.astype(np.float32) + stored.element.limits[0], stored)

    def _of_array(self, array: Array, position: int) -> tuple[Array, bool]:
        stored = self._types[position]
        holds_pixels = array.dtype == np.uint8 and (stored.element.kind == "f" or is_quantized(stored))
        if holds_pixels and (stored.element is not UINT8 or self._options.range):
            return self._in_rows(self._scaled(array, position), position)
        return self._in_rows(self._typed(array, position), position)

    def _typed(self, array: Array, position: int) -> Array:
        stored = self._types[position]
        problem = f"input {self.names[position]!r} is {stored.element}, but the values are {array.dtype}"
        if is_quantized(stored):
            if array.dtype.kind != "f" and array.dtype.newbyteorder("=") != stored.dtype:
                raise InvalidArgumentError(
                    f"{problem}, which could be real or stored ones: save floats, or {stored.element}"
                )
            return array.astype(np.float32) if array.dtype.kind == "f" else to_real(array, stored)
        if array.dtype.kind == "f" and stored.element.kind not in "fc":
            raise InvalidArgumentError(problem)
        return tensor(array, stored.dtype).numpy()

    def _in_rows(self, array: Array, position: int) -> tuple[Array, bool]:
        pattern = self._types[position].shape
        for ones in range(len(pattern) + 1):
            if shape_admits(pattern, (1,) * ones + array.shape):
                return array.reshape((1,) * (ones + 1) + array.shape), False
        for ones in range(len(pattern) + 1):
            if array.ndim and len(array) and shape_admits(pattern, (1,) * ones + array.shape[1:]):
                return array.reshape(len(array), *(1,) * ones, *array.shape[1:]), True
        # What is left is a long recording, to be cut along the input's first long axis.
        axis = next((axis for axis, size in enumerate(pattern) if size > 1), len(pattern))
        step, *frame = pattern[axis:] or [0]
        *lead, length = array.shape[: array.ndim - len(frame)] or [0]
        if not (0 < step <= length and math.prod(lead) == 1 and list(array.shape[len(lead) + 1 :]) == frame):
            raise InvalidArgumentError(
                f"input {self.names[position]!r} has the shape {list(pattern)}, not {list(array.shape)}"
            )
        if length % step:
            self.note(f"each call takes {step} frames, so the last {length % step} of {length} are left out")
        return array.reshape(length, *frame)[: length - length % step].reshape(-1, *(1,) * axis, step, *frame), True


def _load(path: Path) -> dict[str, Array]:
    with path.open("rb") as file:
        try:
            if path.suffix.lower() == ".npy":
                return {"": np.lib.format.read_array(file, allow_pickle=False)}
            return dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
        except (ValueError, MemoryError, EOFError, zipfile.BadZipFile) as error:
            raise InvalidArgumentError(f"it is not a readable {path.suffix} file: {error}") from None
