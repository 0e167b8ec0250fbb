"""An operator's options, from a script's keywords."""

from __future__ import annotations

from typing import Any

import numpy as np

from tflite_py.errors import InvalidArgumentError
from tflite_py.format.schema import ENUMS, TABLES

_BITS = {"byte": 8, "int": 32, "uint": 32, "long": 64}
# The format's defaults for these are zero, which no one means.
_USUAL = {"stride_d": 1, "stride_h": 1, "stride_w": 1, "beta": 1.0}


def _checked(name: str, type_name: str, value: Any) -> Any:
    if type_name == "[ubyte]":
        return bytes(value)
    if type_name.startswith("["):
        return tuple(_checked(name, type_name[1:-1], item) for item in value)
    if type_name in ENUMS and value not in ENUMS[type_name][1]:
        raise InvalidArgumentError(f"{name} is one of {ENUMS[type_name][1]}, not {value!r}")
    if type_name in _BITS:
        span = 1 << _BITS[type_name]
        least = 0 if type_name == "uint" else -span // 2
        if not (isinstance(value, (int, np.integer)) and least <= int(value) < least + span):
            raise InvalidArgumentError(f"{name} must be a {_BITS[type_name]}-bit integer, not {value!r}")
        return int(value)
    return float(np.float32(value)) if type_name == "float" else bool(value) if type_name == "bool" else str(value)


def complete_options(table: str | None, given: dict[str, Any]) -> dict[str, Any]:
    """Every option, as the file will give it back."""
    fields = TABLES[table] if table else ()
    types = {name: type_name for name, _, type_name, _ in fields}
    options = {name: _USUAL.get(name, default) for name, _, _, default in fields}
    for name, value in given.items():
        if name not in types:
            raise InvalidArgumentError(f"it has no option {name!r}: it has {list(types)}")
        try:
            options[name] = _checked(name, types[name], value)
        except TypeError:
            raise InvalidArgumentError(f"{name} is of type {types[name]}, and cannot be {value!r}") from None
    return options
