"""Merges a task into the one that feeds it, or the other way round. No quantized result changes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from tflite_py.graph.value import Value
from tflite_py.ops.limits import stored_limits
from tflite_py.tasks.convolution import Convolution
from tflite_py.tasks.copying import Pad
from tflite_py.tasks.elementwise import Binary, Clamp, Lookup
from tflite_py.tasks.filtering import Filter
from tflite_py.tasks.quantized import zero_point
from tflite_py.tasks.task import Clamping, Task
from tflite_py.tensor_type import FLOAT32

if TYPE_CHECKING:
    # Given a task and the only reader of its output, returns one task that does the work of both, or None.
    Rewrite = Callable[[Task, Task], Task | None]


def without_dead(tasks: list[Task], outputs: Iterable[Value]) -> list[Task]:
    needed, kept = set(outputs), []
    for task in reversed(tasks):
        if task.output in needed or task.output.variable or task.has_effects:
            needed.update(task.inputs)
            kept.append(task)
    return kept[::-1]


def count_readers(tasks: list[Task]) -> Counter[Value]:
    return Counter(value for task in tasks for value in task.inputs)


def _compose_tables(producer: Task, consumer: Task) -> Task | None:
    if not (isinstance(producer, Lookup) and isinstance(consumer, Lookup)):
        return None
    return Lookup(producer.inputs[0], consumer.output, consumer.table[producer.table])


def _absorb_clamp(producer: Task, consumer: Task) -> Task | None:
    if not (isinstance(producer, Clamping) and isinstance(consumer, Clamp)):
        return None
    low, high = consumer.low, consumer.high
    producer.low, producer.high = (min(max(limit, low), high) for limit in (producer.low, producer.high))
    producer.output = consumer.output
    return producer


def _absorb_residual(producer: Task, consumer: Task) -> Task | None:
    if not (isinstance(producer, Convolution) and isinstance(consumer, Binary) and consumer.function == "add"):
        return None
    total = producer.output
    if (
        total.element is not FLOAT32
        or producer.residual
        or any(value.shape != total.shape for value in consumer.inputs)
    ):
        return None
    if (producer.low, producer.high) != stored_limits(total, -float("inf"), float("inf")):
        return None
    producer.inputs.append(consumer.inputs[consumer.inputs[0] is total])
    producer.output, producer.low, producer.high = consumer.output, consumer.low, consumer.high
    return producer


def _absorb_padding(producer: Task, consumer: Task) -> Task | None:
    if not (isinstance(producer, Pad) and isinstance(consumer, Filter) and consumer.inputs[0] is producer.output):
        return None
    source, padded, (y, x, channels) = producer.source, producer.output, consumer.window
    if padded.shape != (consumer.batch, y.size, x.size, channels) or not source.size:
        return None
    images, (top, _), (left, _), depth = producer.margins
    zero = zero_point(padded) if consumer.requantization else 0
    if any((*images, *depth)) or not producer.filler.constant or producer.filler.array().item() != zero:
        return None
    if source.quantization != padded.quantization:
        return None
    consumer.inputs[0] = source
    consumer.window = consumer.window._replace(
        y=y._replace(size=source.shape[1], padding=y.padding + top),
        x=x._replace(size=source.shape[2], padding=x.padding + left),
    )
    return consumer


_REWRITES: tuple[Rewrite, ...] = (_compose_tables, _absorb_clamp, _absorb_residual, _absorb_padding)


def fuse(tasks: list[Task]) -> list[Task]:
    """A merged task takes the later one's place. No rewrite touches a task that reads a variable, so that is safe."""
    readers = count_readers(tasks)
    kept: dict[Task, None] = {}
    producers: dict[Value, Task] = {}
    for task in tasks:
        for value in tuple(task.inputs):
            producer = producers.get(value) if readers[value] == 1 else None
            if producer and (merged := next(filter(None, (rewrite(producer, task) for rewrite in _REWRITES)), None)):
                del kept[producer]
                merged.label = merged.label or producer.label
                task = merged
        kept[task] = None
        producers[task.output] = task
    return list(kept)
