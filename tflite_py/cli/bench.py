"""Times a model on random inputs, beside LiteRT with XNNPACK if that is installed.

A call is set_tensor, invoke and get_tensor. Start-up is from the constructor to the end of the first
call, and memory the growth of the peak over that, both in a new process.
"""

from __future__ import annotations

import argparse
import importlib.util
from typing import TYPE_CHECKING, Any

import numpy as np

from tflite_py.cli.arguments import add_shapes, model_command, positive, resize
from tflite_py.cli.report import complain, print_json, print_table
from tflite_py.cpu import isa
from tflite_py.interpreter import Interpreter

if TYPE_CHECKING:
    from tflite_py.cli.arguments import Commands

_PERCENTILES = (50, 90, 99)


def add_command(commands: Commands) -> None:
    parser = model_command(commands, "bench", "measure latency, start-up, memory and each operator", __doc__, _bench)
    add_shapes(parser)
    parser.add_argument("--threads", type=positive, default=1, metavar="N")
    parser.add_argument("--seconds", type=float, default=2, help="how long to measure (default: 2)")
    parser.add_argument("--top", type=positive, default=15, metavar="N", help="how many nodes to list (default: 15)")
    parser.add_argument("--alone", action="store_true", help="leave LiteRT out")


def _measure(options: argparse.Namespace) -> dict[str, Any]:
    from tflite_py.cli import measuring

    probe = Interpreter(options.model)
    resize(probe, options.shape)
    subjects = {"tflite-py": measuring.Subject(measuring.OURS, options.model, probe._shapes, options.threads)}
    net, call = subjects["tflite-py"].start()
    calls, starts = [call], [measuring.start_up(subjects["tflite-py"])]
    if not options.alone and importlib.util.find_spec("ai_edge_litert"):
        peer = subjects["tflite-py"]._replace(engine=measuring.LITERT)
        try:
            starts.append(measuring.start_up(peer))  # first in another process, as some models make it abort
            subjects["LiteRT"] = peer
            calls.append(peer.start()[1])
        except (RuntimeError, ValueError) as error:
            complain(f"LiteRT cannot run this model: {error}")
    times = measuring.take_turns(calls, options.seconds)
    engines = {
        name: {f"p{n}_us": 1e6 * np.percentile(np.concatenate(turns), n) for n in _PERCENTILES}
        | {"start_up_ms": 1e3 * seconds, "memory_mb": size / 1e6}
        for name, turns, (seconds, size) in zip(subjects, times, starts, strict=True)
    }
    profile = net.profile(min(200, sum(map(len, times[0])) // 4 + 1))
    report = {"isa": isa(), "threads": options.threads, "engines": engines}
    report["profile"] = [{"node": node, "us": 1e6 * seconds} for node, seconds in profile.items()]
    return report | ({"speed_up": measuring.speed_up(*times)} if len(times) > 1 else {})


def _bench(options: argparse.Namespace) -> None:
    report = _measure(options)
    if options.json:
        print_json(report)
        return
    print(f"{report['isa']}, {report['threads']} thread{'s' * (report['threads'] > 1)}")
    headers = ["", *(f"p{n}, us" for n in _PERCENTILES), "start-up, ms", "memory, MB"]
    print_table(
        "Calls", headers, ([name, *(f"{x:,.1f}" for x in each.values())] for name, each in report["engines"].items())
    )
    if "speed_up" in report:
        print(f"speed-up: {report['speed_up']:.2f}x")
    total, slowest = sum(x["us"] for x in report["profile"]) or 1, sorted(report["profile"], key=lambda x: -x["us"])
    rows = ([x["node"], f"{x['us']:,.2f}", f"{x['us'] / total:.1%}"] for x in slowest[: options.top])
    print_table("The slowest nodes, each with those fused into it", ["node", "us", "share"], rows)
