"""TensorLists. A list is an array with an item in each row, so all its items have one shape.

Until that shape is known, it is a variant whose one dimension is its length, and it has no memory.
"""

from __future__ import annotations

import numpy as np

from tflite_py.errors import InvalidGraphError
from tflite_py.graph.shapes import total
from tflite_py.graph.value import Value
from tflite_py.ops.flex.attributes import attribute, element_named, flex
from tflite_py.ops.registry import Lowering, nothing
from tflite_py.ops.site import Site
from tflite_py.tasks.copying import Gather
from tflite_py.tasks.indexed import REFUSE, Put, Slices
from tflite_py.tasks.strided import View
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import INT32, INT64, UNKNOWN, VARIANT, ElementType, Shape, shape_admits

_ANY = "any"


def _list(op: Site, position: int = 0) -> Value:
    value = op.optional(position)
    if value is None or not value.shape or not (value.element.size or value.element is VARIANT):
        raise InvalidGraphError(f"input {position} is not a list")
    return value


def new_list(op: Site, element: ElementType, shape: Shape) -> Value:
    """The file declares a variant, whatever the list holds."""
    op.next_declared()
    return op.output(shape, element, declared=op.UNDECLARED)


def _item_shape(op: Site, position: int) -> Shape | None:
    """The shape that an input gives the items, if it gives all of it."""
    sizes = op.integers(position)
    return tuple(sizes) if op.input(position).shape and min(sizes, default=0) >= 0 else None


def _shaped(op: Site, position: int) -> Value:
    """The list, as zeros if no item has given it a shape yet."""
    items = _list(op)
    if items.element is not VARIANT:
        return items
    shape = _item_shape(op, position)
    if shape is None and items.shape[0]:
        raise InvalidGraphError("the list has no item yet, and nothing says what shape one would have")
    sizes = tuple(max(0, size) for size in op.integers(position)) if op.input(position).shape else ()
    return Value.zeros(element_named(op.options.get("element_dtype")), (*items.shape, *sizes))


def _taking(items: Value, element: ElementType, shape: Shape) -> Value:
    if items.element is VARIANT or not items.shape[0]:
        return Value.zeros(element, (items.shape[0], *shape))
    if items.element is not element or not shape_admits(items.shape[1:], shape):
        raise InvalidGraphError(f"a list of {items.like(items.shape[1:])} cannot take {element}{list(shape)}")
    return items


def _blank(op: Site, count: int, shape: Shape | None) -> Lowering:
    if shape is None:
        new_list(op, VARIANT, (count,))
        return nothing
    output = new_list(op, element_named(op.options.get("element_dtype")), (count, *shape))
    return lambda work: work.fill(Value.zeros(output.element, ()), output)


@flex("TensorListReserve", 2, _ANY)
def reserve(op: Site) -> Lowering:
    return _blank(op, op.sizes(1, 1)[0], _item_shape(op, 0))


@flex("EmptyTensorList", 2, _ANY)
def empty(op: Site) -> Lowering:
    return _blank(op, 0, None)


@flex("TensorListFromTensor", 2, _ANY)
def from_tensor(op: Site) -> Lowering:
    source = op.input(0)
    op.require(source.shape, "a scalar cannot become a list")
    output = new_list(op, source.element, source.shape)
    return lambda work: work.reshape(source, output)


@flex("TensorListStack", 2, _ANY)
def stack(op: Site) -> Lowering:
    items, count = _shaped(op, 1), attribute(op, "num_elements", -1)
    op.require(count in (-1, items.shape[0]), f"the list has {items.shape[0]} items, not {count}")
    output = op.rearranged(items, items.shape)
    return lambda work: work.reshape(items, output)


@flex("TensorListConcatV2", 3, _ANY)
def concatenate(op: Site) -> Lowering:
    items = _shaped(op, 1)
    op.require(len(items.shape) > 1, "scalars cannot be concatenated")
    count, length, *rest = items.shape
    output, lengths = op.rearranged(items, (count * length, *rest)), op.output((count,), INT64)
    return lambda work: (work.reshape(items, output), work.fill(Value.of(np.array(length, np.int64)), lengths))


@flex("TensorListGather", 3, _ANY)
@flex("TensorListGetItem", 3, _ANY)
def get_items(op: Site) -> Lowering:
    items, indices = _shaped(op, 2), op.input(1, INT32)
    output = op.rearranged(items, (*indices.shape, *items.shape[1:]))
    return lambda work: work.add(Gather(items, indices, 0, 0, output))


def _resized(work: Work, items: Value, count: int) -> Value:
    kept = min(count, items.shape[0])
    zeros = View.of(Value.zeros(items.element, ())).broadcast((count - kept, *items.shape[1:]))
    return items if count == items.shape[0] else work.join([View.of(items).slice(0, 0, kept), zeros], 0)


def _put(op: Site, items: Value, indices: Value, rows: Value, count: int) -> Lowering:
    output = new_list(op, items.element, (count, *items.shape[1:]))

    def lower(work: Work) -> None:
        work.add(Put(Slices.rows(_resized(work, items, count), indices, 1, indices.size, REFUSE), rows, output))

    return lower


@flex("TensorListSetItem", 3, _ANY)
def set_item(op: Site) -> Lowering:
    index, item = op.scalar(1, INT32), op.input(2)
    items = _taking(_list(op), item.element, item.shape)
    least = op.sizes(1, 1)[0] + 1 if attribute(op, "resize_if_index_out_of_bounds", False) else 0
    return _put(op, items, index, item, max(items.shape[0], least))


def _scatter(op: Site, items: Value, first: int) -> Lowering:
    rows, indices = op.input(first), op.input(first + 1, INT32, rank=1)
    op.require(rows.shape[:1] == indices.shape, f"{rows} must have a row for each of {indices}")
    count = max(items.shape[0], max(op.sizes(first + 1), default=-1) + 1)
    return _put(op, _taking(items, rows.element, rows.shape[1:]), indices, rows, count)


@flex("TensorListScatterV2", 4, _ANY)
def scatter(op: Site) -> Lowering:
    return _scatter(op, Value(VARIANT, (max(0, op.integers(3, 1)[0]),)), 0)


@flex("TensorListScatterIntoExistingList", 3, _ANY)
def scatter_into(op: Site) -> Lowering:
    return _scatter(op, _list(op), 1)


@flex("TensorListResize", 2, _ANY)
def resize(op: Site) -> Lowering:
    items, (count,) = _list(op), op.sizes(1, 1)
    output = new_list(op, items.element, (count, *items.shape[1:]))
    return nothing if items.element is VARIANT else lambda work: work.reshape(_resized(work, items, count), output)


@flex("TensorListPushBack", 2, _ANY)
def push_back(op: Site) -> Lowering:
    item = op.input(1)
    items = _taking(_list(op), item.element, item.shape)
    output = new_list(op, item.element, (total((items.shape[0], 1)), *item.shape))
    return lambda work: work.join([items, View.of(item, (1, *item.shape))], 0, output)


@flex("TensorListPopBack", 2, _ANY)
def pop_back(op: Site) -> Lowering:
    items = _shaped(op, 1)
    op.require(items.shape[0], "the list is empty")
    count, view = max(UNKNOWN, items.shape[0] - 1), View.of(items)
    rest, last = new_list(op, items.element, (count, *items.shape[1:])), op.rearranged(items, items.shape[1:])
    return lambda work: (work.copy(view.slice(0, 0, count), rest), work.copy(view.slice(0, count, 1), last))


@flex("TensorListLength", 1, _ANY)
def length(op: Site) -> Lowering:
    count, output = _list(op).shape[0], op.output((), INT32)
    return lambda work: work.reshape(Value.of(np.array(count, np.int32)), output)


@flex("TensorListElementShape", 1, _ANY)
def element_shape(op: Site) -> Lowering:
    items = _list(op)
    sizes = np.array(-1 if items.element is VARIANT else items.shape[1:])
    output = op.output(sizes.shape, INT32, INT64)
    return lambda work: work.reshape(Value.of(sizes.astype(output.element.dtype)), output)
