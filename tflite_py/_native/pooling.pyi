from collections.abc import Mapping

def pool(
    *, window: Mapping[str, object], is_average: bool, is_float: bool, is_signed: bool, low: float, high: float
) -> bytes: ...
