"""The core of a server that listens for a wake word on many audio streams, and resumes from saved state.

Install the project's "wake-word" extra first. Each WAV file stands for one client.
"""

import argparse
import json
import tempfile
from importlib.resources import files
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from wake_word import features, read_audio

import tflite_py

FRAMES_PER_STEP = 3  # of 10 ms each
MODELS = files("pymicro_wakeword") / "models"


class Server:
    def __init__(self, clients: int) -> None:
        self.model = tflite_py.load((MODELS / "okay_nabu.tflite").read_bytes())
        self.streams = tflite_py.Streams(self.model, clients, float_io=True)

    def step(self, frames: dict[int, NDArray[np.float32]]) -> dict[int, float]:
        """The word's probability, for each client that has sent new frames."""
        scores = self.streams(np.stack(list(frames.values()))[:, np.newaxis], streams=frames)
        return dict(zip(frames, scores.ravel().tolist(), strict=True))

    def save(self, folder: Path) -> None:
        net = tflite_py.Interpreter(self.model)
        for client in range(len(self.streams)):
            net.variables.restore(self.streams.snapshot(client))
            net.variables.save(folder / f"client_{client}.npz")

    def load(self, folder: Path) -> None:
        net = tflite_py.Interpreter(self.model)
        for client in range(len(self.streams)):
            net.variables.load(folder / f"client_{client}.npz")
            self.streams.restore(client, net.variables.snapshot())


def serve(recordings: list[NDArray[np.float32]], restart_at: int | None) -> list[dict[int, float]]:
    server, scores = Server(len(recordings)), []
    for step in range(max(map(len, recordings)) // FRAMES_PER_STEP):
        if step == restart_at:
            with tempfile.TemporaryDirectory() as folder:
                server.save(Path(folder))
                server = Server(len(recordings))
                server.load(Path(folder))
        frames = (rows[step * FRAMES_PER_STEP :][:FRAMES_PER_STEP] for rows in recordings)
        scores.append(server.step({i: rows for i, rows in enumerate(frames) if len(rows) == FRAMES_PER_STEP}))
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audio", type=Path, nargs="*", help="with none, 50 clients send noise")
    noise = np.random.default_rng(0).integers(-3000, 3000, 48_000, np.int16)
    audio = [read_audio(path) for path in parser.parse_args().audio] or [noise[400 * n :] for n in range(50)]
    recordings = [features(samples) for samples in audio]
    scores = serve(recordings, restart_at=20)
    cutoff = json.loads((MODELS / "okay_nabu.json").read_bytes())["micro"]["probability_cutoff"]
    heard = sorted({client for step in scores for client, score in step.items() if score > cutoff})
    print(f'{len(recordings)} clients, of which these said "okay nabu": {heard}')
    print("with a restart on the way, the same as an unbroken run:", scores == serve(recordings, None))


if __name__ == "__main__":
    main()
