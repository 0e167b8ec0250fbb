"""Runs a Python script whose imports of tflite_runtime.interpreter and ai_edge_litert.interpreter get tflite-py."""

from __future__ import annotations

import argparse
import os
import runpy
import sys
from typing import TYPE_CHECKING

from tflite_py.cli.report import complain
from tflite_py.standing_in import install_as_litert

if TYPE_CHECKING:
    from tflite_py.cli.arguments import Commands


def add_command(commands: Commands) -> None:
    parser = commands.add_parser("exec", help="run a script that was written for LiteRT", description=__doc__)
    parser.add_argument("--tensorflow", action="store_true", help="stand in for tf.lite too")
    parser.add_argument("script", metavar="SCRIPT")
    parser.add_argument("arguments", metavar="ARGUMENT", nargs=argparse.REMAINDER, help="passed on to the script")
    parser.set_defaults(command=execute)


def execute(options: argparse.Namespace) -> int:
    if not os.path.exists(options.script):
        complain(f"there is no script {options.script!r}")
        return 1
    install_as_litert(options.tensorflow)
    sys.argv = [options.script, *options.arguments]
    sys.path.insert(0, os.path.dirname(os.path.realpath(options.script)))
    runpy.run_path(options.script, run_name="__main__")
    return 0
