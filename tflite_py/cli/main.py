"""Parses the command line, and turns errors into a message and an exit status."""

import argparse
import sys
from collections.abc import Sequence

from tflite_py.cli import run
from tflite_py.errors import Error


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="tflite-py", description="Run TensorFlow Lite (LiteRT) models.")
    run.add_command(parser.add_subparsers(required=True, metavar="COMMAND"))
    options = parser.parse_args(arguments)
    try:
        options.command(options)
    except (Error, OSError) as error:
        print(f"tflite-py: {error}", file=sys.stderr)
        return 1
    return 0
