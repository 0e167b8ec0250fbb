"""Choosing among overlapping boxes."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from tflite_py import kernels
from tflite_py.format.options import number, read_map
from tflite_py.graph.shapes import agree
from tflite_py.graph.value import Value
from tflite_py.ops.registry import Lowering, builtin, custom
from tflite_py.ops.site import Site, check_quantized
from tflite_py.tasks.copying import Gather
from tflite_py.tasks.general import Several
from tflite_py.tasks.indexed import spread
from tflite_py.tasks.quantized import real_of, zero_of
from tflite_py.tasks.reduction import Fold, reduce, top
from tflite_py.tasks.strided import View
from tflite_py.tasks.task import Step, whole
from tflite_py.tasks.term import Term
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import BYTES, FLOAT32, INT32, UNKNOWN

_CANDIDATE_BYTES = 12


def _suppress(work: Work, inputs: list[Value], outputs: list[Value], is_detection: bool) -> list[Value]:
    """From boxes, lists of scores and limits, to the chosen of each list, their scores and their count."""
    boxes, capacity = inputs[0].shape[0], outputs[0].shape[-1]
    filler = -math.inf if is_detection else 0
    kernel = kernels.suppression.suppress(boxes=boxes, capacity=capacity, filler=filler, is_detection=is_detection)
    operands = whole(*inputs, *outputs, Value.scratch(_CANDIDATE_BYTES * (boxes + 1)))
    work.add(Several(Step(kernel, operands, 0, outputs[2].size, cost=4 * inputs[1].size), inputs, outputs))
    return outputs


def _non_max_suppression(op: Site, is_soft: bool) -> Lowering:
    boxes, scores, (capacity,) = op.input(0, FLOAT32, rank=2), op.input(1, FLOAT32, rank=1), op.sizes(2, 1)
    op.require(
        agree(boxes.shape[1], 4) and agree(boxes.shape[0], scores.shape[0]), f"{boxes} does not go with {scores}"
    )
    limits = [op.scalar(position, FLOAT32) for position in range(3, 5 + is_soft)] + [Value.zeros(FLOAT32, ())]
    chosen = op.output((capacity,), INT32)
    ratings = op.output((capacity,), FLOAT32) if is_soft else Value(FLOAT32, (capacity,))
    outputs = [chosen, ratings, op.output((), INT32)]
    return lambda work: _suppress(
        work, [boxes, scores, work.join([View.of(x, (1,)) for x in limits], 0)], outputs, False
    )


builtin("NON_MAX_SUPPRESSION_V4", inputs=5, types="float32")(partial(_non_max_suppression, is_soft=False))
builtin("NON_MAX_SUPPRESSION_V5", inputs=6, types="float32")(partial(_non_max_suppression, is_soft=True))


def _reals(work: Work, value: Value) -> Value:
    return work.compute(real_of(value), value.shape)


def _corners(work: Work, op: Site, encodings: Value, anchors: Value) -> Value:
    """From a centre and a size relative to each anchor's, to [top, left, bottom, right]."""
    count = anchors.shape[0]
    coded, base = (work.copy(View.of(_reals(work, x), x.shape[-2:]).transpose((1, 0))) for x in (encodings, anchors))
    shift, stretch, centre, size = (Term.of(View.of(x).slice(0, start, 2)) for x in (coded, base) for start in (0, 2))
    per_shift, per_stretch = (
        Term.of(Value.of(np.array([[number(op.options, f"{name}_scale")] for name in names], np.float32)), (2, count))
        for names in ("yx", "hw")
    )
    middle = Term.of(work.compute(shift / per_shift * size + centre, (2, count)))
    half = Term.of(work.compute((stretch / per_stretch).apply("exp") * 0.5 * size, (2, count)))
    corners = [View.of(work.compute(x, (2, count))).transpose((1, 0)) for x in (middle - half, middle + half)]
    return work.join(corners, 1)


def _take(work: Work, source: Value, indices: Value, axis: int = 0) -> Value:
    shape = (*indices.shape, *source.shape[axis + 1 :])
    return work.add(Gather(source, indices, axis, axis, source.like(shape)))


def _lists(count: int, capacity: int) -> list[Value]:
    return [Value(INT32, (count, capacity)), Value(FLOAT32, (count, capacity)), Value(INT32, (count,))]


def _best_classes(work: Work, boxes: Value, scores: View, limits: Value, capacity: int, kept: int) -> list[Value]:
    """The boxes compete by their best class alone. Returns anchors, classes, scores and the count."""
    rows = work.copy(scores)
    best = _reals(work, _best_of_rows(work, rows))
    chosen, _, count = _suppress(work, [boxes, best, limits], _lists(1, capacity), is_detection=True)
    candidates = _reals(work, _take(work, rows, work.reshape(chosen, (capacity,))))
    classes = top(work, candidates, kept)
    anchors = work.copy(View.of(chosen, (capacity, 1)).broadcast((capacity, kept)))
    return [anchors, classes, _take(work, candidates, classes, 1), count]


def _best_of_rows(work: Work, rows: Value) -> Value:
    return work.cast(reduce(work, work.cast(rows, FLOAT32), [1], Fold.MAXIMUM), rows.like((rows.shape[0],)))


def _each_class(work: Work, boxes: Value, scores: View, limits: Value, capacity: int, per_class: int) -> list[Value]:
    """Each class has a contest of its own, and the best of all the winners are kept."""
    classes = scores.shape[1]
    inputs = [boxes, _reals(work, work.copy(scores.transpose((1, 0)))), limits]
    chosen, ratings, counts = _suppress(work, inputs, _lists(classes, per_class), is_detection=True)
    chosen, ratings = (work.reshape(each, (each.size,)) for each in (chosen, ratings))
    places = work.reshape(top(work, ratings, min(capacity, ratings.size)), (min(capacity, ratings.size), 1))
    count = work.compute(Term.of(reduce(work, counts, [0], Fold.SUM)).minimum(capacity), (1,))
    winners = work.compute(Term.of(places) / per_class, places.shape)
    return [_take(work, chosen, places), winners, _take(work, ratings, places), count]


@custom("TFLite_Detection_PostProcess", read_map, inputs=3, types="float32, 8-bit")
def detection_postprocess(op: Site) -> Lowering:
    encodings, scores = (op.input(position, FLOAT32, *BYTES, rank=3) for position in (0, 1))
    anchors, options = op.input(2, FLOAT32, *BYTES, rank=2), op.options
    check_quantized(encodings, scores, anchors)
    capacity, per_box, classes = (
        int(number(options, name)) for name in ("max_detections", "max_classes_per_detection", "num_classes")
    )
    per_class, boxes = min(capacity, int(number(options, "detections_per_class", 100))), anchors.shape[0]
    is_regular = number(options, "use_regular_nms", 0)
    op.require(min(capacity, per_box, classes, per_class if is_regular else 1) > 0, "its counts must be positive")
    fits = all(map(agree, (*encodings.shape[:2], *scores.shape[:2], anchors.shape[1]), (1, boxes, 1, boxes, 4)))
    fits &= boxes != 0 and encodings.shape[2] not in range(4) and scores.shape[2] in (classes, classes + 1, UNKNOWN)
    op.require(fits, f"{encodings}, {scores} and {anchors} do not go together")
    slots = capacity * per_box
    outputs = [op.output(shape, FLOAT32) for shape in ((1, slots, 4), (1, slots), (1, slots), (1,))]
    limits = Value.of(
        np.array([number(options, f"nms_{name}_threshold") for name in ("iou", "score")] + [0], np.float32)
    )

    def lower(work: Work) -> None:
        corners = _corners(work, op, encodings, anchors)
        foreground = View.of(scores, scores.shape[1:]).slice(1, scores.shape[2] - classes, classes)
        if is_regular:
            chosen, labels, ratings, count = _each_class(work, corners, foreground, limits, capacity, per_class)
        else:
            chosen, labels, ratings, count = _best_classes(
                work, corners, foreground, limits, capacity, min(per_box, classes)
            )
        rows, columns = chosen.shape
        layout = (slots, 1) if is_regular else (capacity, per_box)
        for found, output in zip((_take(work, corners, chosen), labels, ratings), outputs, strict=False):
            shape = (rows, columns, found.size // chosen.size)
            is_found = Term.of(View.of(Value.counting(rows), (rows, 1, 1)), shape) < Term.of(count, shape)
            kept = work.compute(is_found.select(Term.of(found).cast(FLOAT32), 0), shape)
            work.reshape(spread(work, kept, zero_of(kept), (0, 0, 0), (1, 1, 1), (*layout, shape[2])), output)
        work.cast(count, outputs[3])

    return lower
