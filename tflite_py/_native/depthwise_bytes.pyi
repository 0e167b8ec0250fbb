CHANNEL_MULTIPLE: int
VECTORS_PER_BLOCK: int

def convolve(**fields: object) -> bytes: ...
