def order(
    job: int,
    number: int,
    count: int,
    inner: int = 1,
    picks: int = 0,
    is_exclusive: int = False,
    is_reversed: int = False,
) -> bytes: ...
