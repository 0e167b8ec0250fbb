CHANNEL_MULTIPLE: int
PIXELS_PER_BLOCK: int

def convolve(is_column: bool, **fields: object) -> bytes: ...
