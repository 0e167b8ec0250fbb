"""Each operator alone, on an image of [1, side, side, channels]."""

import argparse
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.racing import print_header, print_row, race
from tflite_py import Builder, Interpreter, Quantization
from tflite_py.building.symbol import Symbol
from tflite_py.cli.measuring import LITERT, OURS, Subject

SIZES = ((6, 10), (90, 72))
SCALING = Quantization(0.05, -3)
Make = Callable[[Symbol], Any]


def op(name: str, *inputs: Any, **options: Any) -> Any:
    first = next(each for each in inputs if isinstance(each, Symbol))
    options.setdefault("quantization", first.quantization)
    return first._builder.multi_op(name, *inputs, **options)[0]


def given(x: Symbol, *shape: int, dtype: Any = None) -> Symbol:
    """Another input. One of wide integers is fed zeros and ones."""
    scaling = Quantization(0.03, 5) if x.quantization and not dtype else None
    return x._builder.input(f"x{len(x._builder.inputs)}", shape, dtype or x.dtype, scaling)


def layer(name: str, x: Symbol, shape: tuple[int, ...], *first: Any, **options: Any) -> Any:
    builder, weights = x._builder, np.random.default_rng(0).integers(-99, 99, shape)
    channels, scaling = shape[3 if name.startswith("DEPTH") else 0], Quantization(1e-4) if x.quantization else None
    kernel = builder.constant(weights, scaling, x.dtype)
    bias = builder.constant(np.zeros(channels), scaling and Quantization(5e-6), "int32" if scaling else "float32")
    return op(name, *((*first, kernel, x) if first else (x, kernel)), bias, quantization=x.quantization, **options)


def plain(*names: str, **options: Any) -> dict[str, Make]:
    return {name: lambda x, name=name: op(name, x, **options) for name in names}  # type: ignore[misc]


def with_operand(operand: Callable[[Symbol], Any], suffix: str, *names: str, **options: Any) -> dict[str, Make]:
    return {name + suffix: lambda x, name=name: op(name, x, operand(x), **options) for name in names}  # type: ignore[misc]


def rows(x: Symbol) -> Symbol:
    return x.reshape(-1, x.shape[3])


BOTH: dict[str, Make] = {
    "CONV_2D": lambda x: layer("CONV_2D", x, (x.shape[3], 3, 3, x.shape[3])),
    "DEPTHWISE_CONV_2D": lambda x: layer("DEPTHWISE_CONV_2D", x, (1, 5, 5, x.shape[3]), depth_multiplier=1),
    "FULLY_CONNECTED": lambda x: layer("FULLY_CONNECTED", x, (200, x.shape[3])),
    "TRANSPOSE_CONV": lambda x: layer(
        "TRANSPOSE_CONV", x, (16, 3, 3, x.shape[3]), [1, *[2 * x.shape[1]] * 2, 16], stride_h=2, stride_w=2
    ),
    "BATCH_MATMUL": lambda x: op("BATCH_MATMUL", x, given(x, *x.shape), adj_y=True),
    **plain("AVERAGE_POOL_2D", "MAX_POOL_2D", filter_height=3, filter_width=3, stride_h=2, stride_w=2),
    **plain("RELU6", "HARD_SWISH", "LEAKY_RELU", "TANH", "ELU", "GELU", "ABS", "EXP"),
    **plain("LOGISTIC", "SOFTMAX", quantization=Quantization(1 / 256, -128)),
    **plain("LOG_SOFTMAX", quantization=Quantization(1 / 16, 127)),
    **plain("L2_NORMALIZATION", quantization=Quantization(1 / 128)),
    **plain("SPACE_TO_DEPTH", block_size=2),
    **with_operand(lambda x: given(x, *x.shape), "", "ADD", "MUL", "MAXIMUM", "SQUARED_DIFFERENCE", "LESS"),
    **with_operand(lambda x: given(x, x.shape[3]), " by channel", "SUB", "MUL", "PRELU"),
    **with_operand(lambda _: [1, 2], " of pixels", "MEAN", "SUM", "REDUCE_MAX"),
    **with_operand(lambda _: [3], " of channels", "MEAN", "REDUCE_MIN", "REVERSE_V2"),
    **with_operand(lambda _: 3, "", "ARG_MAX", output_type="INT32"),
    **with_operand(lambda _: 5, "", "TOPK_V2", quantization=None),
    **with_operand(
        lambda x: [2 * x.shape[1]] * 2, "", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", half_pixel_centers=True
    ),
    **with_operand(lambda _: [[0, 0], [1, 2], [2, 1], [0, 0]], "", "PAD", "MIRROR_PAD"),
    **with_operand(lambda _: [0, 3, 1, 2], "", "TRANSPOSE"),
    **with_operand(lambda _: [1, 1, 2, 2], "", "TILE"),
    **with_operand(lambda x: x, "", "CONCATENATION", axis=3),
    "STRIDED_SLICE": lambda x: x[:, 1:, ::2, 2:],
    "GATHER": lambda x: rows(x)[given(x, x.shape[1] ** 2, dtype="int32")],
    "GATHER_ND": lambda x: op("GATHER_ND", x[0], given(x, x.shape[1] ** 2, 2, dtype="int32")),
    "SELECT_V2": lambda x: op("SELECT_V2", given(x, *x.shape, dtype="bool"), x, x[:, :1], quantization=x.quantization),
    "SPACE_TO_BATCH_ND": lambda x: op("SPACE_TO_BATCH_ND", x, [2, 2], [[1, 1], [1, 1]]),
}
FLOATS: dict[str, Make] = {
    **plain("LOG", "SQRT", "RSQRT", "SIN", "FLOOR", "ROUND", "NEG", "SIGN", "WHERE"),
    **plain("LOCAL_RESPONSE_NORMALIZATION", radius=2, alpha=1e-3, beta=0.75, bias=1),
    **plain("QUANTIZE", quantization=SCALING),
    **plain("CAST", dtype="int32"),
    **plain("BUCKETIZE", boundaries=[0.1, 0.3, 0.5, 0.9]),
    **with_operand(lambda x: given(x, *x.shape), "", "DIV", "POW", "FLOOR_MOD", "ATAN2", "ADD_N"),
    **with_operand(lambda _: 3, "", "CUMSUM", "REDUCE_PROD"),
    **with_operand(lambda _: [8, 128], "", "RFFT2D"),
    "UNIQUE": lambda x: op("UNIQUE", (x * 50).astype("int32").reshape(-1), idx_out_type="INT32"),
    "ONE_HOT": lambda x: op("ONE_HOT", given(x, x.shape[1] ** 2, dtype="int32"), x.shape[3], 1.0, 0.0, axis=-1),
    "UNSORTED_SEGMENT_SUM": lambda x: op("UNSORTED_SEGMENT_SUM", rows(x), given(x, x.shape[1] ** 2, dtype="int32"), 4),
    "DYNAMIC_UPDATE_SLICE": lambda x: op("DYNAMIC_UPDATE_SLICE", x, x[:, :2], given(x, 4, dtype="int32")),
    "CONV_3D": lambda x: op("CONV_3D", x.reshape(1, *x.shape[1:3], -1, 2), np.ones((3, 3, 3, 2, 8), np.float32)),
    "RANDOM_UNIFORM": lambda x: x._builder.op("RANDOM_UNIFORM", list(x.shape), seed=1),
}
CASES = {
    **{(name, "float32"): make for name, make in (BOTH | FLOATS).items()},
    **{(name, "int8"): make for name, make in (BOTH | plain("DEQUANTIZE", quantization=None)).items()},
}


def timed(make: Make, dtype: str, side: int, channels: int, seconds: float) -> tuple[float, float, float]:
    builder = Builder()
    builder.output(
        "y", make(builder.input("x", [1, side, side, channels], dtype, SCALING if dtype == "int8" else None))
    )
    with tempfile.TemporaryDirectory() as folder:
        builder.save(path := Path(folder) / "model.tflite")
        shapes = [each["shape"] for each in Interpreter(path).get_input_details()]
        ours, theirs = (Subject(engine, str(path), shapes).start()[1] for engine in (OURS, LITERT))
        return race(ours, theirs, seconds)


def run(options: argparse.Namespace) -> None:
    print_header("Operator", *(title for size in ("Small", "Large") for title in (f"{size}, µs", "LiteRT", "Speed-up")))
    for (name, dtype), make in CASES.items():
        if re.search(options.match, f"{name}, {dtype}"):
            print_row(f"{name}, {dtype}", *(timed(make, dtype, *size, options.seconds) for size in SIZES))
