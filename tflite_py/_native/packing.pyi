LANES: int
CHANNELS_PER_PANEL: int
PACKS_PAIRS: int
CAN_ROUND_DOWN: int
DOT_GROUP: int
STAGED_SHIFT: int

def float_panels(**fields: object) -> tuple[bytes, int]: ...
def byte_matrix(**fields: object) -> tuple[bytes, int, bool]: ...
def byte_windows(**fields: object) -> tuple[bytes, int, int]: ...
