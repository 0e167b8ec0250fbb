import numpy as np
import pytest
from stateful import feed, model_named

from tflite_py import Interpreter
from tflite_py.ray import Stage, score


def recordings(model):
    return [feed(model, length, seed=length) for length in (3, 9, 1, 140, 9)]


def test_each_recording_starts_afresh():
    model = model_named("sliding")
    batch = Stage(model, recordings=True, columns={"x": "audio"})({"audio": np.array(recordings(model), object)})
    for audio, found in zip(batch["audio"], batch["y"], strict=True):
        np.testing.assert_array_equal(found, Interpreter(model).scan(audio))


@pytest.mark.filterwarnings("ignore")
def test_on_a_local_cluster(monkeypatch):
    ray = pytest.importorskip("ray", reason="tools/slow_checks.py runs this")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # whatever its name, this keeps Ray on loopback
    model = model_named("sliding")
    ray.init(address="local", num_cpus=3, include_dashboard=False, _node_ip_address="127.0.0.1")
    try:
        rows = [{"id": number, "x": each} for number, each in enumerate(recordings(model))]
        scored = score(ray.data.from_items(rows), model, workers=2, batch_size=2, recordings=True).take_all()
    finally:
        ray.shutdown()
    assert len(scored) == len(rows)
    for row in scored:
        np.testing.assert_array_equal(row["y"], Interpreter(model).scan(rows[row["id"]]["x"]))
