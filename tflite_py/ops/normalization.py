"""Normalization over the last axis."""

from __future__ import annotations

from tflite_py.errors import UnsupportedError
from tflite_py.graph.value import Value
from tflite_py.ops.registry import Lowering, builtin
from tflite_py.ops.site import Site, check_quantized
from tflite_py.tasks.fixed_point import inverse_sqrt, rescale
from tflite_py.tasks.indexed import spread
from tflite_py.tasks.quantized import steps_of, zero_of
from tflite_py.tasks.reduction import Fold, reduce
from tflite_py.tasks.strided import View
from tflite_py.tasks.term import Term
from tflite_py.tasks.window import Axis
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import BYTES, FLOAT32, UINT8


@builtin("L2_NORMALIZATION", "L2NormOptions", types="float32, 8-bit")
def l2_normalization(op: Site) -> Lowering:
    if op.options["fused_activation_function"] != "NONE":
        raise UnsupportedError("a fused activation")
    source = op.input(0, FLOAT32, *BYTES)
    op.require(source.shape, "its input must have at least one dimension")
    output, shape = op.output(source.shape, source.element), source.shape
    check_quantized(source, output)

    def lower(work: Work) -> Value:
        x = Term.of(source) if source.element is FLOAT32 else steps_of(source)
        squares = reduce(work, work.compute(x * x, shape), [len(shape) - 1], Fold.SUM)
        if source.element is FLOAT32:
            norms = work.compute(Term.of(squares).apply("sqrt").clamp(1e-6, float("inf")), squares.shape)
            return work.compute(x / Term.of(norms, shape), output)
        multiplier, exponent = (
            Term.of(work.compute(each, squares.shape), shape) for each in inverse_sqrt(Term.of(squares))
        )
        # The output counts 128ths. The two references scale up on either side of the rounding.
        if source.element is UINT8:
            return work.compute(rescale(x << 7, multiplier, exponent).narrow(UINT8, 128), output)
        return work.compute(rescale(x, multiplier, exponent + 7).narrow(output.element), output)

    return lower


@builtin("LOCAL_RESPONSE_NORMALIZATION", "LocalResponseNormalizationOptions", types="float32")
def local_response_normalization(op: Site) -> Lowering:
    source, options = op.input(0, FLOAT32, rank=4), op.options
    output = op.output(source.shape, FLOAT32)
    op.require(options["radius"] >= 0, "its radius cannot be negative")

    def lower(work: Work) -> None:
        depth, x = source.shape[3], Term.of(source)
        radius, pixels = min(options["radius"], depth), source.size // depth
        squares = work.compute(x * x, (pixels, depth))
        padded = spread(work, squares, zero_of(squares), (0, radius), (1, 1), (pixels, depth + 2 * radius))
        neighbours = work.copy(View.of(padded).windows(1, Axis(0, depth, 2 * radius + 1)).transpose((0, 2, 1)))
        base = Term.of(reduce(work, neighbours, [1], Fold.SUM)) * options["alpha"] + options["bias"]
        work.compute(x * (base.apply("log") * -options["beta"]).apply("exp") if options["beta"] else x, output)

    return lower
