"""Parses the command line, and turns errors into a line and an exit status."""

import argparse
import os
import sys
from collections.abc import Sequence

from tflite_py.cli import bench, compare, execute, inspect, run
from tflite_py.cli.report import complain
from tflite_py.errors import Error

_EXTRAS = {"PIL": "cli", "soundfile": "cli", "soxr": "cli", "matplotlib": "cli", "ai_edge_litert": "compare"}


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="tflite-py", description="Run and examine TensorFlow Lite (LiteRT) models.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (run, inspect, bench, compare, execute):
        module.add_command(commands)
    options = parser.parse_args(arguments)
    if options.command == execute.execute:  # the script's errors are its own
        return execute.execute(options)
    try:
        return int(options.command(options) or 0)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (Error, OSError, MemoryError) as error:
        complain(error)
    except ModuleNotFoundError as error:
        if error.name not in _EXTRAS:
            raise
        complain(f'this needs {error.name}: pip install "tflite-py[{_EXTRAS[error.name]}]"')
    except KeyboardInterrupt:
        return 130
    return 1
