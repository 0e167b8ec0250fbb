"""Merges a task into the one that feeds it, or the other way round. No quantized result changes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import numpy as np

from tflite_py.graph.constant import Zeros
from tflite_py.graph.value import Value
from tflite_py.tasks.convolution import HARD_SWISH, PRELU, Convolution
from tflite_py.tasks.copying import Copy, Pad
from tflite_py.tasks.elementwise import MOST_INPUTS, Elementwise
from tflite_py.tasks.filtering import Filter
from tflite_py.tasks.quantized import stored_limits, zero_point
from tflite_py.tasks.task import Clamping, Task
from tflite_py.tasks.term import Scalar, Source, Term
from tflite_py.tensor_type import FLOAT32

if TYPE_CHECKING:
    # Given a task and the only reader of its output, returns one task that does the work of both, or None.
    Rewrite = Callable[[Task, Task], Task | None]

_MOST_LINES = 48
_LEAST_GATHERED_RUN = 8  # elements; the copying kernels do better with shorter runs


def without_dead(tasks: list[Task], outputs: Iterable[Value]) -> list[Task]:
    needed, kept = set(outputs), []
    for task in reversed(tasks):
        if task.has_effects or task.output.variable or not needed.isdisjoint(task.outputs):
            needed.update(task.inputs)
            kept.append(task)
    return kept[::-1]


def count_readers(tasks: list[Task]) -> Counter[Value]:
    return Counter(value for task in tasks for value in task.inputs)


def _only_line(consumer: Task, producer: Task, instruction: str) -> Term | None:
    """The consumer's formula, if it is this one instruction on whole inputs, and the producer could do it instead."""
    if (
        not isinstance(consumer, Elementwise)
        or len(consumer.lines) > 1
        or consumer.output.shape != producer.output.shape
    ):
        return None
    ((line, operands),) = consumer.lines.items()
    is_plain = line.instruction == instruction and len(consumer.inputs) == len(operands)
    return line if is_plain and all(map(consumer.reads_whole, consumer.inputs)) else None


def _absorb_clamp(producer: Task, consumer: Task) -> Task | None:
    line = _only_line(consumer, producer, "clamp_float32") if isinstance(producer, Clamping) else None
    if not line or not isinstance(producer, Clamping) or producer.output.element is not line.element:
        return None
    if isinstance(producer, Convolution) and producer.curve:
        return None
    low, high = line.parameters
    producer.low, producer.high = (min(max(limit, low), high) for limit in (producer.low, producer.high))
    producer.output = consumer.output
    return producer


def _is_open(producer: Convolution) -> bool:
    """Whether it gives its float sums as they are, so that more may be added to them."""
    low, high = stored_limits(producer.output)
    return producer.output.element is FLOAT32 and not producer.curve and producer.low <= low and producer.high >= high


def _absorb_residual(producer: Task, consumer: Task) -> Task | None:
    line = _only_line(consumer, producer, "add_float32") if isinstance(producer, Convolution) else None
    if not line or not isinstance(producer, Convolution) or producer.residual or not _is_open(producer):
        return None
    producer.add_residual(consumer.inputs[consumer.inputs[0] is producer.output])
    producer.output, (producer.low, producer.high) = consumer.output, line.parameters
    return producer


def _for_each_channel(term: Term, channels: int) -> Value | None:
    """The constants, if those are what it repeats."""
    if isinstance(term, Scalar):
        return Value.of(np.full(channels, term.bits, np.uint32).view(np.float32))
    if not (isinstance(term, Source) and term.value.constant and term.value.size == channels):
        return None
    return term.value if term.loops[0][:2] == (channels, 4) and not any(loop[1] for loop in term.loops[1:]) else None


def _absorb_by_channel(producer: Task, consumer: Task) -> Task | None:
    """A bias, or a curve."""
    if not (isinstance(producer, Convolution) and isinstance(consumer, Elementwise)) or producer.curve:
        return None
    link = producer.output
    if len(consumer.lines) > 1 or consumer.output.type != link.type or not consumer.reads_whole(link):
        return None
    ((line, (first, *others)),) = consumer.lines.items()
    if not isinstance(first, Source) or first.value is not link or link.element is not FLOAT32:
        return None
    vector = _for_each_channel(others[0], producer.out_channels) if others else None
    if line.instruction == "hard_swish_float32":
        producer.curve = HARD_SWISH
    elif line.instruction == "prelu_float32" and vector:
        producer.curve, producer.slopes = PRELU, vector
    elif line.instruction == "add_float32" and vector and _is_open(producer) and _has_no_bias(producer):
        producer.inputs[2], (producer.low, producer.high) = vector, line.parameters
    else:
        return None
    producer.output = consumer.output
    return producer


def _has_no_bias(task: Convolution) -> bool:
    """A product of two inputs is left alone: it may be followed by a mask, so large that it must be added last."""
    return bool(task.inputs[1].constant) and isinstance(task.inputs[2].constant, Zeros)


def _absorb_padding(producer: Task, consumer: Task) -> Task | None:
    if not (isinstance(producer, Pad) and isinstance(consumer, Filter) and consumer.inputs[0] is producer.output):
        return None
    source, padded, (y, x, channels) = producer.source, producer.output, consumer.window
    if padded.shape != (consumer.batch, y.size, x.size, channels) or not source.size:
        return None
    images, (top, _), (left, _), depth = producer.margins
    zero = 0 if consumer.is_float else zero_point(padded)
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


def _copied_term(copy: Copy) -> Term | None:
    """What the copy gives, if a formula can read that directly."""
    move, size = copy.moves[0], copy.output.element.size
    if len(copy.moves) > 1 or move.source.variable or move.source.element.size != size:
        return None
    covered, loops = move.run_bytes, [(move.run_bytes // size, size, 0)] * (move.run_bytes > size or not move.loops)
    for count, source_step, target_step in move.loops:
        if target_step != covered:
            return None
        covered *= count
        loops.append((count, source_step, 0))
    is_cheap = len(loops) == 1 or loops[0][0] >= _LEAST_GATHERED_RUN
    return Source(move.source, move.source_offset, loops) if is_cheap and loops[0][1] in (0, size) else None


def _merge_formulas(producer: Task, consumer: Task) -> Task | None:
    link = producer.output
    if not (isinstance(consumer, Elementwise) and consumer.reads_whole(link)):
        return None
    if isinstance(producer, Elementwise):
        term, replaced = producer.term, producer.replaced
        if len(producer.lines) + len(consumer.lines) > _MOST_LINES:
            return None
    elif isinstance(producer, Copy) and producer.moves and (copied := _copied_term(producer)):
        term, replaced = copied, {}
    else:
        return None
    readings = {source: term for source in consumer.sources if source.value is link}
    merged = Elementwise(consumer.term, consumer.output, replaced | consumer.replaced | readings)
    loses_table = any(isinstance(each, Elementwise) and each.is_table for each in (producer, consumer))
    if len(merged.inputs) > MOST_INPUTS or (loses_table and not merged.is_table):
        return None
    merged.label = consumer.label
    return merged


_REWRITES: tuple[Rewrite, ...] = (_absorb_clamp, _absorb_by_channel, _absorb_residual, _absorb_padding, _merge_formulas)


def fuse(tasks: list[Task]) -> list[Task]:
    """A merged task takes the later one's place. No rewrite moves the reading of a variable, so that is safe."""
    readers = count_readers(tasks)
    kept: dict[Task, None] = {}
    producers: dict[Value, Task] = {}

    def merged_once(task: Task) -> Task | None:
        feeders = [producers[value] for value in task.inputs if readers[value] == 1 and value in producers]
        for rewrite in _REWRITES if feeders else ():
            for producer in feeders:
                before = [*producer.inputs, *task.inputs]
                if merged := rewrite(producer, task):
                    del kept[producer]
                    readers.subtract(before)
                    readers.update(merged.inputs)
                    return merged
        return None

    for task in tasks:
        while isinstance(task, (Elementwise, Filter)) and (merged := merged_once(task)):
            task = merged
        kept[task] = None
        if not task.output.variable:
            producers[task.output] = task
    return list(kept)
