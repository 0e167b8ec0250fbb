"""Shows what a model takes, holds and needs, and how its arena is used over time."""

from __future__ import annotations

import argparse
from collections import Counter
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tflite_py.cli.arguments import add_shapes, add_signature, model_command, resize, session_of
from tflite_py.cli.report import plain, print_json, print_table
from tflite_py.errors import Error, InvalidArgumentError
from tflite_py.graph.graph import Declaration
from tflite_py.interpreter import Interpreter
from tflite_py.passes.planning import Plan
from tflite_py.passes.survey import lacks

if TYPE_CHECKING:
    from tflite_py.cli.arguments import Commands

_COLUMNS, _ROWS = 72, 8


def add_command(commands: Commands) -> None:
    parser = model_command(
        commands, "inspect", "show a model's signatures, state, operators and memory", __doc__, _inspect
    )
    add_signature(parser)
    add_shapes(parser)
    parser.add_argument("--tensors", action="store_true", help="list every tensor too")
    parser.add_argument("--picture", type=Path, metavar="FILE", help="draw the arena in a .png, .svg or .pdf file")


def _tensor(name: str, index: int, tensor: Declaration) -> dict[str, Any]:
    scaling = tensor.type.quantization
    described = scaling and {"scales": scaling.scales, "zero_points": scaling.zero_points}
    element, shape, _ = tensor.pattern
    return {"name": name, "index": index, "dtype": element.name, "shape": shape, "quantization": described}


def _row(tensor: dict[str, Any]) -> list[str]:
    scales, zero_points = (tensor["quantization"] or {"scales": (), "zero_points": ()}).values()
    scaling = (
        f"scale {scales[0]:.6g}, zero {zero_points[0]}"
        if len(scales) == 1
        else f"per channel ({len(scales)})" * bool(len(scales))
    )
    return [tensor["name"], f"{tensor['dtype']}{list(tensor['shape'])}", scaling]


def _live_bytes(plan: Plan) -> list[int]:
    changes = [0] * (plan.program.step_count + 1)
    for block in plan.blocks:
        changes[block.first] += block.size
        changes[block.last + 1] -= block.size
    return list(accumulate(changes[:-1]))


def _describe(net: Interpreter, options: argparse.Namespace) -> tuple[dict[str, Any], Plan | None]:
    model, graph, session = net.model, net.model._graph, session_of(net, options.signature)
    entries = {key: each.subgraph for key, each in graph.signatures.items()}
    signatures = {}
    for key, number in ({} if 0 in entries.values() else {"": 0}).items() | entries.items():
        subgraph, sides = graph.subgraphs[number], zip(("inputs", "outputs"), model._names(number), strict=True)
        signatures[key] = {
            side: [
                _tensor(name, i, subgraph.tensors[i]) for name, i in zip(names, getattr(subgraph, side), strict=True)
            ]
            for side, names in sides
        }
    report: dict[str, Any] = {
        "file_bytes": model._file.size,
        "signatures": dict(sorted(signatures.items())),
        "variables": {name: str(x.tensor.type) if x.is_initialized else None for name, x in net.variables.items()},
        "operators": dict(Counter(node.operator for each in graph.subgraphs for node in each.nodes).most_common()),
        "unsupported": lacks(model._source, range(len(graph.subgraphs))),
        "tensors": [_tensor(each.name, index, each) for index, each in enumerate(session._subgraph.tensors)],
        "attached_files": list(model.metadata.files),
    }
    resize(session, options.shape)
    try:
        plan = session._plan_for_shapes()
    except Error as error:
        return report | ({} if report["unsupported"] else {"problem": str(error)}), None
    memory = {"arena_bytes": plan.arena_bytes, "memory_bytes": plan.memory_bytes, "live_bytes": _live_bytes(plan)}
    return report | {"macs": plan.products, "is_dynamic": bool(plan.stop), **memory}, plan


def _print_arena(live: list[int]) -> None:
    width = min(_COLUMNS, len(live))
    peaks = [max(live[len(live) * i // width : len(live) * (i + 1) // width]) for i in range(width)]
    print(f"\nLive bytes in the arena over {len(live)} steps, up to {max(live):,}")
    for row in reversed(range(_ROWS)):
        print("|" + "".join("#" if peak * _ROWS > row * max(live) else " " for peak in peaks).rstrip())


def _print(report: dict[str, Any], lists_tensors: bool) -> None:
    nodes = sum(report["operators"].values())
    print(f"{report['file_bytes']:,} bytes, {nodes:,} nodes, {len(report['tensors']):,} tensors")
    for key, sides in report["signatures"].items():
        rows = [[side[:-1], *_row(tensor)] for side, tensors in sides.items() for tensor in tensors]
        print_table(f"Signature {key!r}" if key else "First subgraph", ["", "name", "type", "quantization"], rows)
    print_table(
        "Variables", ["name", "type"], ((name, x or "uninitialised") for name, x in report["variables"].items())
    )
    print_table("Operators", ["operator", "nodes"], report["operators"].items())
    print_table("Unsupported", ["what", "where"], ((what, ", ".join(x)) for what, x in report["unsupported"].items()))
    print_table("Attached files", ["name"], ([name] for name in report["attached_files"]))
    if lists_tensors:
        print_table(
            "Tensors", ["", "name", "type", "quantization"], ([x["index"], *_row(x)] for x in report["tensors"])
        )
    if "problem" in report:
        print(f"\nIt cannot run at these shapes (see --shape): {plain(report['problem'])}")
    if "macs" in report:
        scope = "Up to the first shape that depends on data" if report["is_dynamic"] else "One call"
        names = {
            "macs": "multiply-adds (a loop's once)",
            "arena_bytes": "arena bytes",
            "memory_bytes": "with inputs, outputs and state",
        }
        print_table(scope, ["", ""], ((title, report[key]) for key, title in names.items()))
        if any(report["live_bytes"]):
            _print_arena(report["live_bytes"])


def _draw(plan: Plan, title: str, path: Path) -> None:
    from matplotlib import colormaps
    from matplotlib.figure import Figure

    figure = Figure((10, 5), layout="constrained")
    axes = figure.add_subplot(xlabel="step", ylabel="offset, KB")
    axes.set_title(f"{plain(title)}: an arena of {plan.arena_bytes:,} bytes", parse_math=False)
    for number, (first, last, offset, size) in enumerate(plan.blocks):
        axes.broken_barh([(first, last + 1 - first)], (offset / 1e3, size / 1e3), color=colormaps["tab20"](number % 20))
    try:
        figure.savefig(path, format=path.suffix[1:])
    except ValueError as error:
        raise InvalidArgumentError(f"cannot draw {path}: {error}") from None


def _inspect(options: argparse.Namespace) -> None:
    report, plan = _describe(Interpreter(options.model, timeout=60), options)
    if options.json:
        print_json(report)
    else:
        _print(report, options.tensors)
    if options.picture:
        if plan is None:
            raise InvalidArgumentError("there is no arena to draw, since the model cannot run")
        _draw(plan, Path(options.model).name, options.picture)
