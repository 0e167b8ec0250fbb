"""Constants that a file does not store as plain arrays: strings, integers of a few bits, and sparse tensors."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from tflite_py._native.runtime import strings_of
from tflite_py.errors import InvalidModelError
from tflite_py.graph.constant import Computed, Constant, Texts
from tflite_py.graph.value import Value
from tflite_py.tensor_type import STRING, ElementType, Shape, TensorType

if TYPE_CHECKING:
    from numpy.typing import NDArray


def decode(stored: Constant, tensor_type: TensorType, sparsity: dict[str, Any] | None) -> Constant:
    element, count = tensor_type.element, math.prod(tensor_type.shape)
    if element is STRING:
        return Texts(_strings(stored.read(), count))
    if sparsity:
        return _dense(stored, tensor_type, sparsity)
    _check_size(stored, count, element)
    if 0 < element.bits < 8:
        return Computed((element.name, count, stored.key), count, lambda: _elements(stored, count, element))
    return stored


def encode_constant(value: Value) -> bytes:
    array, bits = value.array().ravel(), value.element.bits
    if value.element is STRING:
        contents = strings_of(array).tolist()
        offsets = 4 * (len(contents) + 2) + np.cumsum([0, *map(len, contents)])
        return np.array([len(contents), *offsets], np.int32).tobytes() + b"".join(contents)
    if bits < 8:
        planes = np.unpackbits(array.view(np.uint8)[:, np.newaxis], axis=1, count=bits, bitorder="little")
        return np.packbits(planes, bitorder="little").tobytes()
    return array.tobytes()


def _check_size(stored: Constant, count: int, element: ElementType) -> None:
    if 8 * stored.size < count * element.bits:
        raise InvalidModelError(f"it has {count:,} elements of {element}, but {stored.size:,} bytes")


def _elements(stored: Constant, count: int, element: ElementType) -> NDArray[Any]:
    """Those of a few bits fill each byte from its low end."""
    if element.bits >= 8:
        return np.frombuffer(stored.read(), element.dtype, count)
    packed = np.frombuffer(stored.read(), element.dtype, -(-count * element.bits // 8))
    spare = 8 - element.bits
    return np.stack([packed << shift >> spare for shift in range(spare, -1, -element.bits)], axis=1).ravel()[:count]


def _strings(content: memoryview, count: int) -> NDArray[np.object_]:
    """The count, then the offset of each string and of the end, then the bytes."""
    if len(content) < 4 * (count + 2):
        raise InvalidModelError(f"{len(content):,} bytes cannot hold {count:,} strings")
    stored_count, *offsets = np.frombuffer(content, np.int32, count + 2).tolist()
    if stored_count != count or any(a > b for a, b in pairwise([0, *offsets, len(content)])):
        raise InvalidModelError("the offsets of its strings are out of order")
    return np.array([bytes(content[start:end]) for start, end in pairwise(offsets)], object)


def _levels(shape: Shape, sparsity: dict[str, Any]) -> list[tuple[int, int, dict[str, Any]]]:
    """The size, the step in the dense tensor, and the table of each level of the traversal."""
    order, blocked = list(sparsity["traversal_order"] or ()), list(sparsity["block_map"] or ())
    tables, rank = sparsity["dim_metadata"] or (), len(shape)
    is_sound = sorted(order) == list(range(rank + len(blocked))) and len(tables) == len(order)
    if not is_sound or len(set(blocked) & set(range(rank))) != len(blocked):
        raise InvalidModelError("its sparse layout does not fit its shape")
    sizes, steps = list(shape), [math.prod(shape[axis + 1 :]) for axis in range(rank)]
    for inner, axis in enumerate(blocked, rank):
        block = tables[order.index(inner)]["dense_size"]
        if block < 1 or sizes[axis] % block:
            raise InvalidModelError(f"its blocks of {block} do not divide {sizes[axis]}")
        sizes.append(block)
        steps.append(steps[axis])
        sizes[axis], steps[axis] = sizes[axis] // block, steps[axis] * block
    return [(sizes[axis], steps[axis], table) for axis, table in zip(order, tables, strict=True)]


def _vector(table: dict[str, Any], field: str) -> NDArray[np.int64]:
    values = table[field] and table[field][1].get("values")
    return np.array(() if values is None else values, np.int64)


def _dense(stored: Constant, tensor_type: TensorType, sparsity: dict[str, Any]) -> Constant:
    """Each level is dense, or holds rows of indices as a CSR matrix does."""
    element, shape, _ = tensor_type
    if not element.size or min(shape, default=0) < 0:
        raise InvalidModelError(f"{tensor_type} cannot be sparse")
    levels, count = _levels(shape, sparsity), 1
    for size, _, table in levels:
        if table["format"] == "DENSE":
            count *= size
            continue
        ends, indices = _vector(table, "array_segments"), _vector(table, "array_indices")
        is_sound = ends.size == count + 1 and ends[0] == 0 and ends[-1] == indices.size and (np.diff(ends) >= 0).all()
        if not is_sound or ((indices < 0) | (indices >= size)).any():
            raise InvalidModelError("its sparse indices are out of range")
        count = indices.size
    _check_size(stored, count, element)

    def densify() -> NDArray[Any]:
        dense, positions = np.zeros(math.prod(shape), element.dtype), np.zeros(1, np.int64)
        for size, step, table in levels if count else ():
            if table["format"] == "DENSE":
                positions = np.add.outer(positions, step * np.arange(size)).ravel()
            else:
                lengths = np.diff(_vector(table, "array_segments")).astype(np.intp)
                positions = positions.repeat(lengths) + step * _vector(table, "array_indices")
        dense[positions[:count]] = _elements(stored, count, element)
        return dense

    return Computed(object(), tensor_type.nbytes, densify)
