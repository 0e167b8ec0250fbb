"""Runs a model on arrays, images or audio.

Give a file for each of the model's inputs, in order, or one .npz file with all of them. More files are
more jobs, and each starts from the same state. With none, the inputs are zeros.

Floats are quantized if the model needs it, and its outputs dequantized. A long input is a stream: the
model is called on each piece in turn, its variables carry over, and each output has a row for each call.
"""

from __future__ import annotations

import argparse
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import numpy as np

from tflite_py.cli.arguments import add_signature, model_command, positive, session_of
from tflite_py.cli.inputs import Reader, add_inputs, to_stored
from tflite_py.cli.report import complain, plain, print_json
from tflite_py.errors import Error, InvalidArgumentError, UnsupportedError
from tflite_py.interpreter import Interpreter
from tflite_py.metadata import parse_labels
from tflite_py.scanning import scan
from tflite_py.session import Session

if TYPE_CHECKING:
    from tflite_py.cli.arguments import Commands
    from tflite_py.cli.inputs import Array


def add_command(commands: Commands) -> None:
    parser = model_command(commands, "run", "run a model on arrays, images or audio", __doc__, _run)
    add_inputs(parser)
    add_signature(parser)
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="save the outputs by name in a new .npz file")
    parser.add_argument("--raw", action="store_true", help="leave quantized outputs as they are stored")
    parser.add_argument("--labels", type=Path, metavar="FILE", help="a label on each line (default: the model's own)")
    parser.add_argument("--top", type=positive, default=5, metavar="N", help="how many labels to show (default: 5)")
    parser.add_argument("--load-state", type=Path, metavar="FILE", help="start from saved variables")
    parser.add_argument("--save-state", type=Path, metavar="FILE", help="save the variables after the last job")
    parser.add_argument("--carry-state", action="store_true", help="start each job where the one before ended")
    parser.add_argument("--rounding", choices=("litert", "micro"), help="whose quantized results to give")
    parser.add_argument("--threads", type=positive, default=1, metavar="N")
    parser.add_argument("--timeout", type=float, metavar="SECONDS", help="stop a job that takes longer")


def _outputs(net: Interpreter, session: Session, reader: Reader, paths: list[Path], is_raw: bool) -> dict[str, Array]:
    rows, is_stream = reader.read(paths)
    results = scan(session, tuple(rows), True) if is_stream else session._exchange(tuple(x[0, ...] for x in rows), True)
    stored = net.model._graph.subgraphs[session._number]
    if is_raw:
        results = [to_stored(array, stored.tensors[i].type) for array, i in zip(results, stored.outputs, strict=True)]
    return dict(zip(session._output_names, results, strict=True))


def _top(array: Array, labels: list[str], count: int) -> list[dict[str, Any]]:
    """Of several rows, as a stream has, by their mean."""
    scores = array.reshape(-1, len(labels)).mean(axis=0, dtype=np.float64)
    return [
        {"label": labels[i], "index": i, "score": scores[i]}
        for i in np.argsort(-scores, kind="stable")[:count].tolist()
    ]


def _labelled(
    net: Interpreter, session: Session, outputs: dict[str, Array], given: list[str] | None, count: int
) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for position, (name, array) in enumerate(outputs.items()):
        described = None if given is not None or session._number else net.model.metadata.outputs[position]
        labels, values = (described.labels, described.value_labels) if described else (given, None)
        if array.dtype.kind not in "fiu" or not array.size:
            continue
        if labels and array.shape[-1:] == (len(labels),):
            found[name] = _top(array, labels, count)
        elif values:
            indices = np.nan_to_num(array, nan=-1).clip(-1, len(values)).astype(int).ravel()[:count].tolist()
            found[name] = [{"label": values[i] if 0 <= i < len(values) else "", "index": i} for i in indices]
    if given is not None and not found:
        sizes = [array.shape[-1] for array in outputs.values() if array.ndim]
        raise InvalidArgumentError(f"there are {len(given)} labels, but the outputs have {sizes} classes")
    return found


def _print(outputs: dict[str, Array], top: dict[str, Any], shows_values: bool) -> None:
    for name, array in outputs.items():
        print(f"{name!r}: {array.dtype}{list(array.shape)}")
        for entry in top.get(name, ()):
            score = f"{entry['score']:10.4f}" if "score" in entry else ""
            print(f"{score}  {plain(entry['label'])} ({entry['index']})")
        if shows_values and name not in top:
            print(array)


def _save(archive: zipfile.ZipFile, prefix: str, outputs: dict[str, Array]) -> None:
    """Names come from the model, so they are percent-encoded: none becomes a path when the archive is unpacked."""
    for name, array in outputs.items():
        with archive.open(f"{prefix}{quote(name, safe=':; ')}.npy", "w", force_zip64=True) as member:
            np.save(member, array.astype(bytes) if array.dtype == object else array)


def _run(options: argparse.Namespace) -> int:
    net = Interpreter(
        options.model, num_threads=options.threads, rounding=options.rounding, timeout=options.timeout, float_io=True
    )
    session = session_of(net, options.signature)
    reader = Reader(net.model, session._number, options)
    labels = parse_labels(options.labels.read_bytes(), str(options.labels)) if options.labels else None
    if options.output and options.output.exists():
        raise InvalidArgumentError(f"{options.output} exists already")
    if options.load_state:
        net.variables.load(options.load_state)
    jobs, start = reader.jobs(), net.variables.snapshot()
    results: list[dict[str, Any]] = []
    for number, paths in _with_progress(list(enumerate(jobs))):
        if not options.carry_state:
            net.variables.restore(start)
        result: dict[str, Any] = {"inputs": list(map(str, paths))}
        try:
            outputs = _outputs(net, session, reader, paths, options.raw)
            result |= {"outputs": outputs, "top": _labelled(net, session, outputs, labels, options.top)}
        except UnsupportedError:
            raise
        except (Error, OSError) as error:
            result["error"] = getattr(error, "strerror", None) or str(error)
            complain(": ".join([*result["inputs"], result["error"]]))
        if options.output and "top" in result:
            with zipfile.ZipFile(options.output, "a" if any("top" in each for each in results) else "x") as archive:
                _save(archive, f"{number}/" * (len(jobs) > 1), result["outputs"])
        if not options.json and "top" in result:
            print(plain(" ".join(result["inputs"])) + "\n" if len(jobs) > 1 else "", end="")
            _print(result.pop("outputs"), result["top"], not options.output)
        results.append(result)
    has_failed = any("error" in result for result in results)
    if options.save_state and not has_failed:
        net.variables.save(options.save_state)
    if options.json:
        print_json({"results": results})
    return int(has_failed)


def _with_progress(jobs: list[tuple[int, list[Path]]]) -> Any:
    if len(jobs) == 1:
        return jobs
    from tqdm import tqdm

    return tqdm(jobs, unit="file", disable=None, leave=False)
