"""Strings as numbers, so that kernels move and compare them like any other element.

Equal strings have the same number for as long as anything holds them, and a number is never used
again. Zero is the empty string, and so is a number that nothing holds: stale memory is harmless.
"""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import numpy as np

from tflite_py.errors import InvalidArgumentError

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Text:
    __slots__ = ("__weakref__", "content", "number")

    def __init__(self, content: bytes, number: int) -> None:
        self.content, self.number = content, number


_EMPTY = Text(b"", 0)
_numbers = itertools.count(1)
_by_content: WeakValueDictionary[bytes, Text] = WeakValueDictionary({b"": _EMPTY})
_by_number: WeakValueDictionary[int, Text] = WeakValueDictionary()
_claims: dict[bytes, Text] = {}  # where threads that meet the same new string agree on one, with no lock


def as_bytes(item: object) -> bytes:
    if isinstance(item, bytes):
        return bytes(item)
    if not isinstance(item, str):
        raise InvalidArgumentError(f"a tensor of strings holds str or bytes, not {type(item).__name__}")
    try:
        return item.encode()
    except UnicodeEncodeError as error:
        raise InvalidArgumentError(f"a string cannot be stored as UTF-8: {error}") from None


def _text(content: bytes) -> Text:
    text = _by_content.get(content)
    if text is None:
        claim = _claims.setdefault(content, Text(content, next(_numbers)))
        text = _by_content.get(content, claim)
        _by_number[text.number] = _by_content[content] = text
        _claims.pop(content, None)
    return text


def number(array: NDArray[Any]) -> tuple[NDArray[np.int64], list[Text]]:
    """The numbers, and the objects that must be kept for them to stay good."""
    texts = [_text(as_bytes(item)) for item in array.ravel().tolist()]
    return np.array([text.number for text in texts], np.int64).reshape(array.shape), texts


def holders(numbers: NDArray[np.int64]) -> list[Text]:
    return [_by_number.get(each, _EMPTY) for each in numbers.ravel().tolist()]


def contents(numbers: NDArray[np.int64]) -> NDArray[np.object_]:
    return np.array([text.content for text in holders(numbers)], object).reshape(numbers.shape)
