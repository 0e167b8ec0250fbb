"""Writes what is derived from schemas/ and from the operator registry. With --check, only compares."""

import argparse
import re
import sys
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
DECLARATION = re.compile(r"\b(enum|union|table) (\w+)(?: : (\w+))? \{([^}]*)\}")
FIELD = re.compile(r"(\w+): ([\w\[\]]+)(?: = ([\w.-]+))?( \(.*?\))?;")
INTEGERS = {"byte", "ubyte", "short", "ushort", "int", "uint", "long", "ulong"}

Enums = dict[str, tuple[str, tuple[str, ...]]]
Field = tuple[str, int, str, object]


def _default(type_name: str, written: str, enums: Enums) -> object:
    if type_name in enums:
        return written or enums[type_name][1][0]
    if type_name in INTEGERS:
        return int(written or 0)
    if type_name == "float":
        return float(written or 0)
    return written == "true" if type_name == "bool" else None


def _fields(body: str, enums: Enums, unions: Iterable[str]) -> Iterator[Field]:
    slot = 0
    for name, type_name, default, attributes in FIELD.findall(body):
        slot += type_name in unions  # a union's tag takes the slot before it
        if "deprecated" not in attributes:
            yield name, slot, type_name, _default(type_name, default, enums)
        slot += 1


def _assignment(target: str, entries: Iterable[tuple[str, object]]) -> str:
    rows = (
        textwrap.fill(f"{name!r}: {value!r},", 118, initial_indent="    ", subsequent_indent="        ")
        for name, value in sorted(entries)
    )
    return f"{target} = {{\n" + "\n".join(rows).replace("'", '"') + "\n}\n"


def schema_module() -> str:
    text = re.sub(r"//.*", "", "".join(path.read_text() for path in sorted((ROOT / "schemas").glob("*.fbs"))))
    found = DECLARATION.findall(text)
    enums = {name: (base, tuple(re.findall(r"\w+", body))) for kind, name, base, body in found if kind == "enum"}
    unions = {name: ("NONE", *re.findall(r"\w+", body)) for kind, name, _, body in found if kind == "union"}
    tables = {name: tuple(_fields(body, enums, unions)) for kind, name, _, body in found if kind == "table"}
    return "\n".join(
        [
            '"""The file format as data. Generated from schemas/ by tools/generate.py: do not edit."""\n\n# fmt: off',
            "# The stored type, and the names in order of value.",
            _assignment("ENUMS: dict[str, tuple[str, tuple[str, ...]]]", enums.items()),
            "# The tables in order of tag.",
            _assignment("UNIONS: dict[str, tuple[str, ...]]", unions.items()),
            "# The name, slot, type and default of each field.",
            _assignment("TABLES: dict[str, tuple[tuple[str, int, str, object], ...]]", tables.items()),
        ]
    )


def operators_page() -> str:
    sys.path.insert(0, str(ROOT))
    from tflite_py.ops.registry import builtin, custom

    def table(names: Iterable[str], dialect: Mapping[str, Any]) -> str:
        return "| Operator | Types |\n|---|---|\n" + "".join(f"| `{x}` | {dialect[x].types} |\n" for x in sorted(names))

    flex = [name for name in custom if name.startswith("Flex")]
    return f"""# Operators

<!-- Generated from the registry by tools/generate.py: do not edit. -->

A model that needs anything else gets one `UnsupportedError` that lists all of it, node by node. A missing custom or
Flex operator can be [written in Python](custom-operators.md). The few options that are refused are in
[Switching from LiteRT](switching.md#what-is-not-supported).

| In the tables | Means |
|---|---|
| any | every type that has values, strings included |
| real | the integers and floats of 8 to 64 bits |
| 8-bit, quantized | int8 and uint8 with a scale; those and int16 |
| dynamic range | float inputs with integer weights |

## Builtin

{table(filter(str.isupper, builtin), builtin)}
## Custom

{table(set(custom) - set(flex), custom)}
## Flex (Select TF)

{table(flex, custom)}"""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    check = parser.parse_args().check
    for name, generate in {"tflite_py/format/schema.py": schema_module, "docs/operators.md": operators_page}.items():
        if not check:
            (ROOT / name).write_text(generate())
        elif (ROOT / name).read_text() != generate():
            print(f"{name} is stale: run tools/generate.py", file=sys.stderr)
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
