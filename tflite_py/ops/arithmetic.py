"""Functions of two broadcast elements."""

from __future__ import annotations

import math
from functools import partial

from tflite_py import kernels
from tflite_py.graph.shapes import broadcast
from tflite_py.graph.value import Value
from tflite_py.ops.limits import fused_limits
from tflite_py.ops.registry import Lowering, builtin
from tflite_py.ops.site import Site, check_quantized
from tflite_py.tasks.elementwise import Binary
from tflite_py.tasks.fixed_point import Scale
from tflite_py.tasks.quantized import scale
from tflite_py.tensor_type import BYTES, FLOAT32, INT32, ElementType

_ALL = (FLOAT32, INT32, *BYTES)


def _operands(op: Site, elements: tuple[ElementType, ...]) -> tuple[Value, Value]:
    left = op.input(0, *elements)
    return left, op.same_type(1, left)


def _scales(function: str, left: Value, right: Value, output: Value) -> tuple[Scale, Scale, Scale]:
    if function == "mul":
        return Scale(0, 0), Scale(0, 0), Scale.of(scale(left) * scale(right) / scale(output))
    left_scale, right_scale = float(scale(left)), float(scale(right))
    common = 2 * max(left_scale, right_scale)
    result = common / (2**kernels.binary.ADD_HEADROOM_BITS * float(scale(output)))
    return Scale.of(left_scale / common), Scale.of(right_scale / common), Scale.of(result)


def _arithmetic(op: Site, function: str, elements: tuple[ElementType, ...]) -> Lowering:
    left, right = _operands(op, elements)
    output = op.output(broadcast(left.shape, right.shape), left.element)
    check_quantized(left, right, output)
    limits = fused_limits(op, output) if op.options else (-math.inf, math.inf)
    if left.element in BYTES:
        return lambda: [Binary(function, [left, right], output, limits, _scales(function, left, right, output))]
    return lambda: [Binary(function, [left, right], output, limits)]


def _extremum(op: Site, function: str) -> Lowering:
    left, right = _operands(op, _ALL)
    output = op.rearranged(left, broadcast(left.shape, right.shape))
    limits = (-math.inf, math.inf) if left.element is FLOAT32 else left.element.limits
    return lambda: [Binary(function, [left, right], output, limits)]


for _name in ("ADD", "SUB", "MUL"):
    _rule = partial(_arithmetic, function=_name.lower(), elements=_ALL)
    builtin(_name, f"{_name.title()}Options", inputs=2, types="float32, int32, 8-bit")(_rule)
for _name, _options in {"DIV": "DivOptions", "PRELU": None, "SQUARED_DIFFERENCE": None}.items():
    builtin(_name, _options, inputs=2, types="float32")(
        partial(_arithmetic, function=_name.lower(), elements=(FLOAT32,))
    )
for _name in ("MAXIMUM", "MINIMUM"):
    builtin(_name, inputs=2, types="float32, int32, 8-bit")(partial(_extremum, function=_name.lower()))
