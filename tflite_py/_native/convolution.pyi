from collections.abc import Mapping

PIXELS_PER_BLOCK: int

def floats(*, geometry: Mapping[str, object], low: float, high: float, has_residual: bool) -> bytes: ...
def quantized(
    *,
    geometry: Mapping[str, object],
    input: Mapping[str, object],
    output: Mapping[str, object],
    rounding: int,
    has_weight_offset: bool,
) -> bytes: ...
