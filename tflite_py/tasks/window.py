"""Sliding-window geometry, shared by convolutions and pools. The fields are those of window.pxd."""

from __future__ import annotations

from typing import NamedTuple

from tflite_py.errors import InvalidGraphError
from tflite_py.tensor_type import UNKNOWN


class Axis(NamedTuple):
    size: int
    outputs: int
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    padding: int = 0  # before the first input

    @staticmethod
    def sliding(size: int, taps: int, stride: int, dilation: int, padding: str) -> Axis:
        if min(taps, stride, dilation) < 1:
            raise InvalidGraphError(
                f"a window's size, stride and dilation must be positive: {taps}, {stride}, {dilation}"
            )
        if padding not in ("SAME", "VALID"):
            raise InvalidGraphError(f"padding must be SAME or VALID, not {padding!r}")
        if size == UNKNOWN:
            return Axis(size, UNKNOWN, taps, stride, dilation)
        span = (taps - 1) * dilation + 1
        outputs = -(-size // stride) if padding == "SAME" else (size - span + stride) // stride
        if outputs < 0:
            raise InvalidGraphError(f"a window of {span} does not fit in {size}")
        before = max(0, (outputs - 1) * stride + span - size) // 2
        # Steps that are never taken are 1, so that equal windows look equal.
        return Axis(size, outputs, taps, stride if outputs > 1 else 1, dilation if taps > 1 else 1, before)

    def origin(self, output: int) -> int:
        """The input under an output's first tap; negative in the padding."""
        return output * self.stride - self.padding

    def extent(self, outputs: int) -> int:
        """How many inputs, padding included, lie under so many neighbouring outputs."""
        return (outputs - 1) * self.stride + (self.taps - 1) * self.dilation + 1

    @property
    def padded_size(self) -> int:
        return max(self.padding + self.size, self.extent(self.outputs))

    @property
    def is_identity(self) -> bool:
        return self == Axis(self.size, self.size)


class Window(NamedTuple):
    y: Axis
    x: Axis
    channels: int

    @property
    def is_padded(self) -> bool:
        return (self.y.padded_size, self.x.padded_size) != (self.y.size, self.x.size)

    def fields(self) -> dict[str, object]:
        return {"y": self.y._asdict(), "x": self.x._asdict(), "channels": self.channels}
