"""Writing a file so that a crash or a full disk leaves the old one whole."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable
from typing import BinaryIO


def write_atomically(path: str | os.PathLike[str], write: Callable[[BinaryIO], object]) -> None:
    """The new file is written beside its place, with the old one's permissions, and then renamed."""
    target = os.path.realpath(path)
    folder = os.path.dirname(target)
    draft = os.path.join(folder, f".{os.urandom(8).hex()}.partial")
    old = os.stat(target).st_mode if os.path.exists(target) else None
    if old is not None and not stat.S_ISREG(old):
        raise (IsADirectoryError if stat.S_ISDIR(old) else FileExistsError)(f"{target!r} is not a regular file")
    try:
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666 if old is None else 0o600)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None
    try:
        with open(descriptor, "wb") as file:
            write(file)
            file.flush()
            os.fsync(descriptor)
        if old is not None:
            os.chmod(draft, stat.S_IMODE(old))
        os.replace(draft, target)
    except BaseException:
        os.unlink(draft)
        raise
