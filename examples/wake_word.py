"""Finds wake words in an audio file, with the streaming models of the pymicro-wakeword package.

Install the project's "wake-word" extra first. Each model keeps its recent history in resource
variables, so it is fed 30 ms at a time.
"""

import argparse
import json
from collections import deque
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray
from pymicro_features import MicroFrontend

import tflite_py

SAMPLE_RATE = 16_000
FRAME_SAMPLES = 160  # the front end gives one row of features for each 10 ms
MARGIN_SAMPLES = SAMPLE_RATE // 2  # a model answers a little after the word, and a recording may end with it


def read_audio(path: Path) -> NDArray[np.int16]:
    with path.open("rb") as file:
        channels, rate = soundfile.read(file, dtype="float32", always_2d=True)
    samples: NDArray[np.float32] = np.pad(soxr.resample(channels.mean(axis=1), rate, SAMPLE_RATE), (0, MARGIN_SAMPLES))
    return np.clip(np.rint(samples * 32768), -32768, 32767).astype(np.int16)


def features(samples: NDArray[np.int16]) -> NDArray[np.float32]:
    frontend = MicroFrontend()
    starts = range(0, len(samples) - FRAME_SAMPLES + 1, FRAME_SAMPLES)
    rows = (frontend.process_samples(samples[start : start + FRAME_SAMPLES].tobytes()).features for start in starts)
    return np.array([row for row in rows if row], np.float32)


def detections(
    net: tflite_py.Interpreter, rows: NDArray[np.float32], tuning: dict[str, Any]
) -> Iterator[tuple[float, float]]:
    """The time in seconds and the probability of each detection."""
    (source,), (result,) = net.get_input_details(), net.get_output_details()
    scale, zero_point = source["quantization"]
    stored = np.clip(np.rint(rows / scale) + zero_point, -128, 127).astype(np.int8)
    scale, zero_point = result["quantization"]
    stride = source["shape"][1]
    recent: deque[float] = deque(maxlen=tuning["sliding_window_size"])
    for end in range(stride, len(stored) + 1, stride):
        recent.append((net(stored[np.newaxis, end - stride : end]).item() - zero_point) * scale)
        if len(recent) == recent.maxlen and fmean(recent) > tuning["probability_cutoff"]:
            yield end * FRAME_SAMPLES / SAMPLE_RATE, fmean(recent)
            # Forget the word, or it would be detected again on the next step.
            net.variables.reset()
            recent.clear()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audio", type=Path, help="a WAV file, at any rate and with any number of channels")
    audio = parser.parse_args().audio
    try:
        rows = features(read_audio(audio))
    except OSError as error:
        parser.exit(1, f"cannot open {audio}: {error.strerror}\n")
    except soundfile.LibsndfileError as error:
        parser.exit(1, f"cannot read {audio} as audio: {error.error_string}\n")

    found = []
    models = files("pymicro_wakeword") / "models"
    for manifest in (json.loads(entry.read_bytes()) for entry in models.iterdir() if entry.name.endswith(".json")):
        net = tflite_py.Interpreter((models / manifest["model"]).read_bytes())
        found += [(*detection, manifest["wake_word"].lower()) for detection in detections(net, rows, manifest["micro"])]
    for seconds, probability, word in sorted(found):
        print(f"{seconds:6.2f} s  {word}  ({probability:.2f})")
    if not found:
        print("no wake word")


if __name__ == "__main__":
    main()
