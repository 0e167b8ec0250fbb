"""What a model says of itself: labels, normalisation and attached files."""

from __future__ import annotations

import codecs
import io
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from tflite_py._native.walker import walk
from tflite_py.errors import InvalidArgumentError, InvalidModelError
from tflite_py.format.source import BytesSource, Source, read_bytes
from tflite_py.graph.graph import Graph

if TYPE_CHECKING:
    from typing_extensions import Buffer

_LARGEST_ATTACHMENT = 1 << 28
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, OSError, RuntimeError, ValueError)


class _Reader(io.RawIOBase):
    """A model's bytes as a file."""

    def __init__(self, source: Source) -> None:
        self._source, self._position = source, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        position = offset + (0, self._position, self._source.size)[whence]
        if position < 0:
            raise OSError("a position before the start of the file")
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        left = max(0, self._source.size - self._position)
        content = read_bytes(self._source, self._position, left if size < 0 else min(size, left))
        self._position += len(content)
        return content


class Attachments(Mapping[str, bytes]):
    """The members of the zip archive that follows the model. Each is read when it is asked for."""

    def __init__(self, source: Source) -> None:
        self._source = source
        try:
            self._members = {member.filename: member for member in zipfile.ZipFile(_Reader(source)).infolist()}
        except _DAMAGE:
            self._members = {}

    def __getitem__(self, name: str) -> bytes:
        if self._members[name].file_size > _LARGEST_ATTACHMENT:
            raise InvalidModelError(f"the attached file {name!r} is larger than {_LARGEST_ATTACHMENT:,} bytes")
        try:
            with zipfile.ZipFile(_Reader(self._source)).open(name) as member:
                return member.read(_LARGEST_ATTACHMENT)
        except _DAMAGE as error:
            raise InvalidModelError(f"the attached file {name!r} cannot be read: {error}") from None

    def __contains__(self, name: object) -> bool:
        return name in self._members

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)


def with_attachments(content: bytes, files: Mapping[str, bytes]) -> bytes:
    if not files:
        return content
    model = io.BytesIO(content)
    with zipfile.ZipFile(model, "a") as archive:
        for name, attached in files.items():
            archive.writestr(zipfile.ZipInfo(name), attached)
    return model.getvalue()


def parse_labels(content: Buffer, origin: str) -> list[str]:
    """One label a line. If every line starts with a number, and those rise, they say which class it is for."""
    is_wide = bytes(content)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    try:
        text = io.TextIOWrapper(io.BytesIO(content), "utf-16" if is_wide else "utf-8-sig").read()
    except UnicodeError as error:
        raise InvalidArgumentError(f"{origin} is not UTF-8 text, so its labels are ambiguous: {error}") from None
    lines = [line.strip() for line in text.rstrip().split("\n")] if text.strip() else []
    pairs = [line.split(None, 1) for line in lines if line]
    numbers = [int(n) for pair in pairs if len(pair) == 2 and (n := pair[0].rstrip(":")).isdecimal() and len(n) < 7]
    if len(numbers) < len(pairs) or numbers[:1] != [0] or numbers != sorted(set(numbers)):
        return lines
    named = {number: label for number, (_, label) in zip(numbers, pairs, strict=True)}
    return [named.get(number, "") for number in range(numbers[-1] + 1)]


class Normalization(NamedTuple):
    """The model takes (x - mean) / std, with x from 0 to 255 in an image. There is one of each, or one a channel."""

    mean: tuple[float, ...]
    std: tuple[float, ...]


class TensorMetadata:
    """Of one input or output. What the model does not say is empty or None."""

    def __init__(self, table: dict[str, Any], files: Attachments) -> None:
        self._files = files
        self._associated = table.get("associated_files") or []
        self.name: str = table.get("name") or ""
        self.description: str = table.get("description") or ""
        content: Any = (table.get("content") or {}).get("content_properties")
        self.sample_rate: int | None = (content[1].get("sample_rate") or None) if content else None
        self.normalization: Normalization | None = None
        for kind, options in (unit["options"] for unit in table.get("process_units") or () if unit["options"]):
            if kind == "NormalizationOptions" and options["mean"] is not None and options["std"] is not None:
                self.normalization = Normalization(tuple(options["mean"].tolist()), tuple(options["std"].tolist()))

    def _labels(self, kind: str) -> list[str] | None:
        names = [each["name"] for each in self._associated if each["type"] == kind and each["name"] in self._files]
        return parse_labels(self._files[names[0]], f"the attached file {names[0]!r}") if names else None

    @property
    def labels(self) -> list[str] | None:
        """One for each position along the last axis, as a classifier has."""
        return self._labels("TENSOR_AXIS_LABELS")

    @property
    def value_labels(self) -> list[str] | None:
        """One for each value that the tensor may hold, as a detector's classes have."""
        return self._labels("TENSOR_VALUE_LABELS")


class Metadata:
    """`inputs` and `outputs` have an entry for each of the first subgraph's, in order."""

    def __init__(self, graph: Graph, source: Source) -> None:
        self.entries = {name: bytes(content.read()) for name, content in graph.metadata}
        self.files = Attachments(source)
        content = self.entries.get("TFLITE_METADATA")
        try:
            table = walk(BytesSource(content), "ModelMetadata") if content else {}
        except InvalidModelError as error:
            raise InvalidModelError(f"its metadata cannot be read: {error}") from None
        self.name, self.description, self.version, self.author, self.license = (
            str(table.get(field) or "") for field in ("name", "description", "version", "author", "license")
        )
        first = (table.get("subgraph_metadata") or [{}])[0]
        self.inputs, self.outputs = (
            [
                TensorMetadata(each or {}, self.files)
                for each in [*(first.get(field) or ()), *[None] * len(side)][: len(side)]
            ]
            for field, side in zip(
                ("input_tensor_metadata", "output_tensor_metadata"), graph.subgraphs[0][3:], strict=True
            )
        )
