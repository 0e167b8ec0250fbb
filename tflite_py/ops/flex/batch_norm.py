"""Batch normalization over the last axis, and its gradient. Version 3 adds a scratch tensor that nothing reads."""

from __future__ import annotations

from functools import partial

from tflite_py.graph.shapes import common_shape
from tflite_py.graph.value import Value
from tflite_py.ops.flex.attributes import attribute, check_channels_last, flex
from tflite_py.ops.registry import Lowering
from tflite_py.ops.site import Site
from tflite_py.tasks.reduction import Fold, reduce
from tflite_py.tasks.term import Term
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import FLOAT32


def _images(op: Site, position: int) -> Value:
    check_channels_last(op)
    source = op.input(position, FLOAT32, rank=4)
    op.require(source.size, "an empty batch has no mean")
    return source


def _per_channel(op: Site, source: Value, *positions: int) -> list[Value]:
    vectors = [op.input(position, FLOAT32, rank=1) for position in positions]
    shapes = [source.shape[3:], *(each.shape for each in vectors)]
    op.require(common_shape(shapes), f"inputs {list(positions)} must have a value for each channel of {source}")
    return vectors


def _sums(work: Work, term: Term, source: Value, divisor: int = 1) -> Value:
    return work.reshape(reduce(work, work.compute(term, source.shape), range(3), Fold.SUM, divisor), source.shape[3:])


def _inverse_deviation(work: Work, variance: Value, epsilon: float) -> Value:
    return work.compute(1 / (Term.of(variance) + epsilon).apply("sqrt"), variance.shape)


def _normalize(op: Site, has_scratch: bool) -> Lowering:
    source, is_training = _images(op, 0), attribute(op, "is_training", True)
    epsilon, rate = attribute(op, "epsilon", 1e-4), attribute(op, "exponential_avg_factor", 1.0)
    scale, offset = _per_channel(op, source, 1, 2)
    running = [] if is_training and rate == 1 else _per_channel(op, source, 3, 4)
    output, statistics = op.output(source.shape, FLOAT32), [op.output(scale.shape, FLOAT32) for _ in range(4)]
    scratch = op.output((), FLOAT32) if has_scratch else None

    def lower(work: Work) -> None:
        wide, count = partial(Term.of, shape=source.shape), source.size // scale.size
        mean = _sums(work, wide(source), source, count) if is_training else running[0]
        centred = wide(source) - wide(mean)
        variance = _sums(work, centred * centred, source, count) if is_training else running[1]
        work.compute(centred * wide(_inverse_deviation(work, variance, epsilon)) * wide(scale) + wide(offset), output)
        updated = [Term.of(mean), Term.of(variance) * (count / max(count - 1, 1) if is_training else 1)]
        if is_training and running:
            updated = [new * rate + Term.of(old) * (1 - rate) for new, old in zip(updated, running, strict=True)]
        for term, into in zip([*updated, Term.of(mean), Term.of(variance)], statistics, strict=True):
            work.compute(term, into)
        if scratch:
            work.fill(Value.zeros(FLOAT32, ()), scratch)

    return lower


def _differentiate(op: Site) -> Lowering:
    gradient, source = _images(op, 0), _images(op, 1)
    op.require(common_shape([gradient.shape, source.shape]), f"the gradient is {gradient}, but the input is {source}")
    epsilon, is_training = attribute(op, "epsilon", 1e-4), attribute(op, "is_training", True)
    scale, mean, variance = _per_channel(op, source, 2, 3, 4)
    shapes = source.shape, scale.shape, scale.shape, (0,), (0,)
    of_source, of_scale, of_offset, *empty = (op.output(shape, FLOAT32) for shape in shapes)

    def lower(work: Work) -> None:
        wide, count = partial(Term.of, shape=source.shape), source.size // scale.size
        inverse, g = wide(_inverse_deviation(work, variance, epsilon)), wide(gradient)
        normal = (wide(source) - wide(mean)) * inverse
        work.reshape(_sums(work, g * normal, source), of_scale)
        work.reshape(_sums(work, g, source), of_offset)
        if is_training:  # the mean and the variance depend on the input too
            g = g - (wide(of_offset) + normal * wide(of_scale)) / count
        work.compute(g * inverse * wide(scale), of_source)
        for each in empty:
            work.fill(Value.zeros(FLOAT32, ()), each)

    return lower


for _version in ("", "V2", "V3"):
    flex(f"FusedBatchNorm{_version}", 5)(partial(_normalize, has_scratch=_version == "V3"))
    flex(f"FusedBatchNormGrad{_version}", 5 + (_version == "V3"))(_differentiate)
