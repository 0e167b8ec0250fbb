"""What the commands print. Text from a model or a file never reaches the terminal as anything but text."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np


def plain(text: object) -> str:
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in str(text))


def complain(message: object) -> None:
    print(
        f"tflite-py: {plain('; '.join(map(str.strip, str(message).splitlines())).replace(':;', ':'))}", file=sys.stderr
    )


def print_table(title: str, headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from tabulate import tabulate

    cells = [list(row) for row in rows]
    if cells:
        sides = ["left" if isinstance(cell, str) and not cell[:1].isdigit() else "right" for cell in cells[0]]
        texts = [[f"{cell:,}" if isinstance(cell, int) else plain(cell) for cell in row] for row in cells]
        print(f"\n{title}\n{tabulate(texts, headers, disable_numparse=True, colalign=['left', *sides[1:]])}")


def _for_json(value: Any) -> Any:
    if isinstance(value, (np.ndarray, np.generic)):
        return _for_json(value.tolist())
    if isinstance(value, dict):
        return {key: _for_json(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_for_json(item) for item in value]
    if isinstance(value, complex):
        return _for_json([value.real, value.imag])
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)  # JSON has no such numbers
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else value


def print_json(document: dict[str, Any]) -> None:
    print(json.dumps(_for_json(document)))
