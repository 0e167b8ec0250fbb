from collections.abc import Mapping

LANES: int
DOT_GROUP: int

def float_panels(*, channels: int, run_count: int, run_length: int) -> tuple[bytes, int]: ...
def byte_panels(
    *, shape: Mapping[str, object], input: Mapping[str, object], weights: Mapping[str, object]
) -> tuple[bytes, int, bool]: ...
def byte_windows(
    *, shape: Mapping[str, object], input: Mapping[str, object], weights: Mapping[str, object]
) -> tuple[bytes, int, int]: ...
