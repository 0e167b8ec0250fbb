from collections.abc import Mapping

def convolve(
    *,
    window: Mapping[str, object],
    tap_groups: int,
    band_rows: int,
    staged_width: int,
    entry_columns: int,
    pixel_entries: int,
    first_interior: int,
    last_interior: int,
    input: Mapping[str, object],
    output: Mapping[str, object],
    rounding: int,
) -> bytes: ...
