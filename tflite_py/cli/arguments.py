"""The options that several commands share."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tflite_py.errors import InvalidArgumentError
from tflite_py.interpreter import Interpreter
from tflite_py.session import Session

if TYPE_CHECKING:
    Commands = argparse._SubParsersAction[argparse.ArgumentParser]


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, sizes = text.rpartition("=")
    return name, tuple(int(size) for size in sizes.replace("x", ",").split(",") if size)


def model_command(
    commands: Commands, name: str, summary: str, description: str | None, command: Callable[[argparse.Namespace], Any]
) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        name, help=summary, description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", metavar="MODEL", help="a .tflite file")
    parser.add_argument("--json", action="store_true", help="print one JSON document instead")
    parser.set_defaults(command=command)
    return parser


def add_shapes(parser: argparse.ArgumentParser) -> None:
    summary = "resize an input, as in ids=1,128; the name can be left out if there is just one"
    parser.add_argument("--shape", type=shape, action="append", default=[], metavar="NAME=SIZES", help=summary)


def add_signature(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--signature", metavar="KEY", help="the entry point (default: the first subgraph)")


def session_of(net: Interpreter, signature: str | None) -> Session:
    return net if signature is None else net.get_signature_runner(signature)._session


def resize(session: Session, shapes: list[tuple[str, tuple[int, ...]]]) -> None:
    names = session._input_names
    for name, sizes in shapes:
        if name not in names and (name or len(names) != 1):
            raise InvalidArgumentError(f"--shape must name one of the inputs, {list(names)}")
        session._resize(names.index(name) if name else 0, sizes, strict=False)
