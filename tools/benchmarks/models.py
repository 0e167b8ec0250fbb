"""Whole models."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import tflite_py
from benchmarks.racing import print_header, print_row, race
from tflite_py.cli.measuring import LITERT, OURS, Subject


def listed(paths: list[Path]) -> Iterator[tuple[str, Path, dict[str, Any]]]:
    """Each model's class, its path, and what the index says of its inputs, by position."""
    for path in paths:
        if path.is_dir():
            entries = json.loads((path / "index.json").read_text()).items()
            yield from sorted(
                (x["suite"], path / f"{name}.tflite", x.get("inputs", {})) for name, x in entries if "suite" in x
            )
        else:
            yield "other", path, {}


def draw(classes: dict[str, dict[str, float]], title: str, path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure((8, 1 + 0.2 * sum(map(len, classes.values()))), layout="constrained")
    axes = figure.add_subplot(title=title, xlabel="times as fast as LiteRT with XNNPACK", xscale="log")
    for kind, ratios in classes.items():
        axes.bar_label(axes.barh(list(ratios), list(ratios.values()), label=kind), fmt=" %.1f", fontsize=8)
    axes.axvline(1, color="black")
    axes.set_xticks([0.5, 1, 2, 4, 8, 16], ["0.5", "1", "2", "4", "8", "16"])
    axes.tick_params(labelsize=8)
    axes.margins(0.08, 0.01)
    axes.invert_yaxis()
    axes.legend()
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Creator": None, "Date": None} if path.suffix == ".svg" else None)


def run(options: argparse.Namespace) -> None:
    classes: dict[str, dict[str, float]] = {}
    print_header("Model", "tflite-py, µs", "LiteRT, µs", "Speed-up")
    for kind, path, hints in listed(options.paths):
        details = tflite_py.Interpreter(path).get_input_details()
        shapes = [hints.get(str(position), {}).get("shape", each["shape"]) for position, each in enumerate(details)]
        ours, theirs = (Subject(engine, str(path), shapes, options.threads).start()[1] for engine in (OURS, LITERT))
        result = race(ours, theirs, options.seconds)
        classes.setdefault(kind, {})[path.stem] = result[2]
        print_row(path.stem, result)
    for kind, ratios in (classes | {"all": {name: x for each in classes.values() for name, x in each.items()}}).items():
        print(f"| **{kind}** ({len(ratios)}) | | | **{geometric_mean(ratios.values()):.2f}x** |")
    if options.chart:
        draw(classes, f"tflite-py on {tflite_py.isa()}, {options.threads} thread", options.chart)
