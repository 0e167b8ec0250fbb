"""Convolutions and fully connected layers with random weights."""

import math

import numpy as np
from support import quantization, values

from tflite_py import Quantization


def weighted(case, operator, x, shape, per_channel=False, bias=True, constant=True, gain=1.0, **options):
    """The output's scale is chosen so that most results fall inside its range, unless `gain` is large."""
    rng, dtype = case.rng, x.dtype.name
    axis = 3 if operator == "DEPTHWISE_CONV_2D" else 0
    channels, fan_in = shape[axis], math.prod(shape) // shape[axis]
    weights, biases = values(rng, shape, dtype), values(rng, channels, "float32" if dtype == "float32" else "int32")
    weight_scaling = bias_scaling = output_scaling = None
    if dtype == "float32":
        weights /= 2 * math.sqrt(fan_in)
    else:
        input_scale = float(x._value.quantization.scales[0])
        scales = 0.01 * rng.uniform(0.5, 2, channels if per_channel and dtype == "int8" else 1)
        zero_point = rng.choice([0, 128, 255, rng.integers(256)]) if dtype == "uint8" else 0
        weight_scaling = Quantization(scales, zero_point, axis)
        bias_scaling = Quantization(weight_scaling.scales * input_scale)
        output_scaling = quantization(rng, dtype, input_scale * 2 * math.sqrt(fan_in) / gain)
    declare = case.builder.constant if constant else case.given
    inputs = declare(weights, weight_scaling), declare(biases, bias_scaling) if bias else None
    return case.op(operator, x, *inputs, quantization=output_scaling, **options)


def window(stride=(1, 1), dilation=(1, 1), padding="SAME", activation="NONE"):
    return {
        "stride_h": stride[0],
        "stride_w": stride[1],
        "dilation_h_factor": dilation[0],
        "dilation_w_factor": dilation[1],
        "padding": padding,
        "fused_activation_function": activation,
    }


def conv(case, x, channels, size=1, **geometry):
    shape = (channels, size, size, x.shape[3])
    return weighted(case, "CONV_2D", x, shape, per_channel=True, **window(**geometry))


def depthwise(case, x, size=3, **geometry):
    shape = (1, size, size, x.shape[3])
    return weighted(case, "DEPTHWISE_CONV_2D", x, shape, per_channel=True, depth_multiplier=1, **window(**geometry))


def pad(case, x, margins):
    return case.op("PAD", x, np.array(margins, np.int32))
