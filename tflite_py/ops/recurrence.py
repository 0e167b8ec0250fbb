"""What the recurrent layers share: the walk along time, their stacked weights and their activations."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tflite_py.errors import UnsupportedError
from tflite_py.graph.shapes import agree, element_count
from tflite_py.graph.value import Value
from tflite_py.ops.site import ACTIVATIONS, Site, check_channels
from tflite_py.tasks import control
from tflite_py.tasks.linear import Arithmetic, Weights
from tflite_py.tasks.quantized import zero_of
from tflite_py.tasks.strided import View
from tflite_py.tasks.term import Term
from tflite_py.tasks.work import Work
from tflite_py.tensor_type import FLOAT32, INT8, INT32, SUB_BYTES, UINT8, UNKNOWN, ElementType, Shape

WEIGHTS = (FLOAT32, INT8, UINT8, SUB_BYTES[0])

# From one step's projected inputs and the states, to the new states. The first is the step's output.
Advance = Callable[[Work, Value, list[Value]], list[Value]]


class Timing(NamedTuple):
    """How an input is laid out. One of two dimensions is a single step."""

    shape: Shape
    is_time_major: bool

    @staticmethod
    def of(op: Site, source: Value, rank: int) -> Timing:
        op.require(len(source.shape) == rank or (rank == 3 and len(source.shape) == 2), f"{source} has the wrong rank")
        return Timing(source.shape, len(source.shape) == 2 or op.options["time_major"])

    @property
    def batch(self) -> int:
        return self.shape[-2] if self.is_time_major else self.shape[0]

    def by_time(self, work: Work, source: Value) -> Value:
        """As [time, batch, depth]."""
        view = View.of(source, (1, *source.shape)[-3:])
        return work.copy(view if self.is_time_major else view.transpose((1, 0, 2)))

    def store(self, work: Work, histories: Sequence[Value], output: Value) -> None:
        work.join(
            [View.of(each).transpose((0, 1, 2) if self.is_time_major else (1, 0, 2)) for each in histories], 2, output
        )


def activation(op: Site) -> Callable[[Term], Term]:
    name = op.options["fused_activation_function"]
    if name == "TANH":
        return lambda x: x.apply("tanh")
    if name == "SIGN_BIT":
        return lambda x: (x.alias(INT32) < 0).cast(FLOAT32)
    if name not in ACTIVATIONS:
        raise UnsupportedError(f"the fused activation {name}")
    return lambda x: x.clamp(*ACTIVATIONS[name])


def hybrid(op: Site) -> Arithmetic:
    return Arithmetic(is_symmetric=not op.options["asymmetric_quantize_inputs"])


def shaped(op: Site, position: int, shape: Shape, *elements: ElementType) -> Value:
    value = op.input(position, *elements, rank=len(shape))
    op.require(
        all(map(agree, value.shape, shape)) and 0 not in value.shape, f"input {position} is {value}, not {list(shape)}"
    )
    if value.element.size == 1 and check_channels(value, 0).block_size:
        raise UnsupportedError("blockwise weights")
    return value


def state(op: Site, position: int, width: int, *elements: ElementType) -> Value:
    value = op.input(position, *elements)
    size = element_count(value.shape)
    op.require(UNKNOWN in (size, width) or size % width == 0, f"its state {value} does not have rows of {width}")
    return value


def started(work: Work, stored: Value, batch: int, width: int) -> Value:
    """A state is for one size of batch. For another, it starts from zero."""
    if stored.size == batch * width:
        return work.reshape(stored, (batch, width))
    return work.fill(zero_of(stored), stored.like((batch, width)))


def remember(work: Work, op: Site, position: int, final: Value) -> None:
    stored = op.input(position)
    op.updates[position] = work.reshape(final, stored.like(stored.shape if stored.size == final.size else final.shape))


def stacked(work: Work, matrices: Sequence[Value], bias: Value | None = None) -> Weights:
    """Several gates' weights as one layer."""
    if any(each.element is not matrices[0].element for each in matrices):
        raise UnsupportedError("gates whose weights differ in type")
    parts = [Weights.of(each) for each in matrices]
    values = work.join(matrices, 0) if len(matrices) > 1 else matrices[0]
    if parts[0].scales is None:
        return Weights(values, bias, None)
    values = work.reshape(values, Value(INT8, values.shape))
    return Weights(values, bias, np.concatenate([part.channel_scales(part.values.shape[0]) for part in parts]))


def sweep(
    work: Work, projected: Value, states: list[Value], advance: Advance, is_reversed: bool = False
) -> tuple[Value, list[Value]]:
    """Over [time, batch, width] inputs. Returns the first state at every step, and the last of each."""
    steps, batch, width = projected.shape
    if steps == 1:
        states = advance(work, work.reshape(projected, (batch, width)), states)
        return work.reshape(states[0], (1, *states[0].shape)), states
    return control.sweep(work, projected, states, advance, is_reversed)
