from collections.abc import Mapping, Sequence

ADD_HEADROOM_BITS: int

def floats(function: str, loops: Sequence[tuple[int, int, int]], *, low: float, high: float) -> bytes: ...
def integers(function: str, loops: Sequence[tuple[int, int, int]], *, low: int, high: int) -> bytes: ...
def quantized(
    function: str,
    loops: Sequence[tuple[int, int, int]],
    *,
    left: Mapping[str, object],
    right: Mapping[str, object],
    left_scale: Mapping[str, object],
    right_scale: Mapping[str, object],
    scale: Mapping[str, object],
    output: Mapping[str, object],
) -> bytes: ...
