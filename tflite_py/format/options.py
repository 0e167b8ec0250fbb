"""The options of custom operators."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from tflite_py.errors import InvalidArgumentError, InvalidGraphError

_WORK_PER_BYTE = 8  # vectors may share their parts, so a few bytes can describe a huge tree


def read_flexbuffer(content: bytes) -> Any:
    """As dicts, lists, numbers, str and bytes."""
    from flatbuffers import flexbuffers

    work_left = _WORK_PER_BYTE * len(content)

    def value(reference: Any) -> Any:
        nonlocal work_left
        work_left -= 1
        if work_left < 0:
            raise ValueError("they describe far more than they hold")
        if reference.IsMap:
            entries = reference.AsMap
            return {
                entries.Keys[i].AsKey: value(flexbuffers.Vector.__getitem__(entries, i)) for i in range(len(entries))
            }
        if reference.IsString:
            text = bytes(reference.AsStringBytes)
            work_left -= len(text)
            return text.decode(errors="surrogateescape")
        for kind in ("Vector", "TypedVector", "FixedTypedVector"):
            if getattr(reference, f"Is{kind}"):
                return list(map(value, getattr(reference, f"As{kind}")))
        return bytes(reference.AsBlob) if reference.IsBlob else reference.Value

    try:
        return value(flexbuffers.GetRoot(content))
    except Exception as error:  # the library has no verifier, and fails in many ways
        raise InvalidGraphError(f"its options are damaged: {error}") from None


@lru_cache(64)
def read_map(content: bytes) -> dict[str, Any]:
    options = read_flexbuffer(content) if content else {}
    if not isinstance(options, dict):
        raise InvalidGraphError("its options are not a flexbuffer map")
    return options


def number(options: dict[str, Any], name: str, default: float | None = None) -> float:
    value = options.get(name, default)
    if not isinstance(value, (int, float)) or not abs(value) < 2**31:
        raise InvalidGraphError(f"its option {name!r} must be a number, not {value!r:.40}")
    return value


@lru_cache(64)
def read_node_def(content: bytes) -> dict[str, Any]:
    """A Flex operator's attributes."""
    from tflite_py.format.node_def import decode_attributes

    parts = read_flexbuffer(content)
    if not isinstance(parts, list) or len(parts) != 2 or not isinstance(parts[1], str):
        raise InvalidGraphError("its options are not a name and a NodeDef")
    return decode_attributes(parts[1].encode(errors="surrogateescape"))


def write_options(operator: str, options: dict[str, Any]) -> bytes:
    from flatbuffers import flexbuffers

    try:
        if not operator.startswith("Flex"):
            return bytes(flexbuffers.Dumps(options)) if options else b""
        from tflite_py.format.node_def import encode_node

        name = operator.removeprefix("Flex")
        return bytes(flexbuffers.Dumps([name, _RawString(encode_node(name, options))]))
    except (TypeError, ValueError) as error:
        raise InvalidArgumentError(f"its options cannot be stored: {error}") from None


class _RawString(str):
    """The format keeps a protobuf in a flexbuffer's string, and the library writes only what `encode` gives."""

    def __new__(cls, content: bytes) -> _RawString:
        return super().__new__(cls, content.decode("latin-1"))

    def encode(self, encoding: str = "", errors: str = "") -> bytes:
        return super().encode("latin-1")
