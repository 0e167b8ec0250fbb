"""Whatever is done with the state, what follows is what an unbroken run gives."""

import asyncio
import concurrent.futures
import copy
import multiprocessing
import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from stateful import MAKERS, feed, looped, model_named, sliding
from support import assert_matches, reference

import tflite_py
from tflite_py import Builder, Interpreter, Streams

every_model = pytest.mark.parametrize("model", MAKERS, indirect=True)


@pytest.fixture
def model(request):
    return model_named(getattr(request, "param", "sliding"))


def through_a_snapshot(net, _):
    other = Interpreter(net.model)
    other.variables.restore(pickle.loads(pickle.dumps(net.variables.snapshot())))
    return other


def through_a_file(net, folder):
    net.variables.save(folder / "state")
    other = Interpreter(pickle.loads(pickle.dumps(net.model)))
    other.variables.load(folder / "state")
    return other


COPIES = [
    through_a_snapshot,
    through_a_file,
    lambda net, _: net.fork(),
    lambda net, _: copy.deepcopy(net),
    lambda net, _: pickle.loads(pickle.dumps(net)),
]


@every_model
@pytest.mark.parametrize("copied", COPIES)
def test_a_copy_goes_on_as_the_original_does(model, copied, tmp_path):
    xs, net = feed(model, 12), Interpreter(model)
    head, twin = looped(net, xs[:5]), copied(net, tmp_path)
    assert_array_equal(looped(twin, xs[5:]), looped(net, xs[5:]))
    twin.reset_all_variables()
    assert_array_equal(looped(twin, xs[:5]), head)


@pytest.mark.parametrize("model", ["sliding", "looping", "growing", "remembering"], indirect=True)
def test_an_export_starts_from_the_present_state(model, tmp_path):
    xs, net = feed(model, 8), Interpreter(model)
    looped(net, xs[:4])
    net.export(tmp_path / "warm.tflite")
    assert_array_equal(looped(Interpreter(tmp_path / "warm.tflite"), xs[4:]), looped(net, xs[4:]))


def test_litert_runs_an_export(model, tmp_path):
    xs, net = feed(model, 8), Interpreter(model)
    net.scan(xs)
    net.export(tmp_path / "warm.tflite")
    assert_array_equal(
        reference((tmp_path / "warm.tflite").read_bytes()).get_signature_runner()(x=xs[0])["y"], net(xs[0])
    )


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_other_processes(method):
    model = model_named("remembering")
    xs, net = feed(model, 9), Interpreter(model)
    net.scan(xs)
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert_array_equal(pool.apply(net.scan, (xs,)), net.scan(xs))


def test_a_bad_file_is_refused_and_nothing_changes(model, tmp_path):
    net, path = Interpreter(model), tmp_path / "state.npz"
    net.variables.save(path)
    net.scan(feed(model, 4))
    content, expected = path.read_bytes(), net.fork().scan(feed(model, 4))
    middle = content.index(Interpreter(model).variables["second"].numpy().tobytes())
    for damaged in (b"", content[:-30], content[:middle] + b"??" + content[middle + 2 :]):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="is damaged"):
            net.variables.load(path)
    for other, cause in ((tflite_py.load(sliding(seed=1).build()), "SHA-256"), (model_named("looping"), "'first'")):
        Interpreter(other).variables.save(path)
        with pytest.raises(ValueError, match=f"different model.*{cause}"):
            net.variables.load(path)
    with pytest.raises(FileNotFoundError):
        net.variables.load(tmp_path / "absent")
    assert_array_equal(net.scan(feed(model, 4)), expected)


def test_a_failed_save_leaves_the_old_file_and_a_good_one_its_permissions(model, tmp_path, monkeypatch):
    net, path = Interpreter(model), tmp_path / "state.npz"
    path.write_bytes(b"old")
    path.chmod(0o600)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", lambda _: os.close(-1))
        with pytest.raises(OSError, match="Bad file"):
            net.variables.save(path)
    assert [(each.name, each.read_bytes()) for each in tmp_path.iterdir()] == [("state.npz", b"old")]
    net.variables.save(path)
    assert (zipfile.is_zipfile(path), path.stat().st_mode & 0o777) == (True, 0o600)


def test_files_of_format_version_1():
    folder = Path(__file__).parent / "saved"
    net = Interpreter(folder / "version_1.tflite")
    net.variables.load(folder / "version_1.npz")
    found = {name: each.numpy().tolist() if each.is_initialized else None for name, each in net.variables.items()}
    assert found == {"bytes": [[-3, 4]], "half": [1.5], "text": [b"caf\xc3\xa9", b"\0"], "unset": None}
    assert net.variables["bytes"].quantization == tflite_py.Quantization(0.25, 7)


@every_model
@pytest.mark.parametrize("rows", [1, 7, 150])
def test_scan_is_a_loop(model, rows):
    xs, net, twin = feed(model, rows), Interpreter(model), Interpreter(model)
    for _ in range(2 - (rows > 100 and "history" in net.variables)):
        assert_array_equal(net.scan(xs), looped(twin, xs))
    assert_array_equal(net.get_signature_runner().scan(x=xs[::-1][:3])["y"], looped(twin, xs[::-1][:3]))
    assert net.scan(xs[:0]).shape[0] == 0


def test_sliding_windows_are_batched_over_time_and_recurrences_are_not():
    for name, is_batched in {"sliding": True, "recurrent": False}.items():
        net = Interpreter(model := model_named(name))
        net.scan(feed(model, 200))
        assert any(entry.settings.steps for entry in model._plans._sized) is is_batched


@every_model
@pytest.mark.parametrize("count", [1, 70])
def test_each_stream_is_a_lone_interpreter(model, count):
    streams, nets = Streams(model, count), [Interpreter(model) for _ in range(count)]

    def step(seed, chosen=None):
        numbers = range(count) if chosen is None else chosen
        xs = feed(model, len(numbers), seed=seed)
        assert_matches(streams(xs, streams=chosen), np.stack([nets[n](xs[row, ...]) for row, n in enumerate(numbers)]))

    step(0)
    step(1, list(range(count))[::-3])
    streams.reset(count - 1)
    nets[-1].variables.reset()
    step(2)
    streams.restore(0, nets[count // 2].variables.snapshot())
    nets[0].variables.restore(streams.snapshot(0))
    step(3)
    assert bool(streams._batch_size) is ("first" in nets[0].variables or "hidden" in nets[0].variables)


def test_mistakes_with_streams(model):
    streams, xs = Streams(model, 3), feed(model, 2)
    for mistake, message in [
        (lambda: streams(xs), "3 streams need 3 rows"),
        (lambda: streams(xs, streams=[1, 1]), "twice"),
        (lambda: streams(xs, streams=[0, 3]), "no stream 3"),
        (lambda: streams(xs, streams=np.array([True, False, True])), "not a mask"),
        (lambda: streams(xs[..., 1:], streams=[0, 1]), "has the shape"),
        (lambda: streams.restore(0, Interpreter(model_named("noisy")).variables.snapshot()), "different model"),
        (lambda: Streams(model, 0), "at least 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            mistake()


@pytest.mark.parametrize("synchronous", [False, True])
def test_jobs(model, synchronous):
    xs, net = feed(model, 20), Interpreter(model, synchronous=synchronous)
    expected, buffer, jobs = looped(net.fork(), xs), np.empty_like(xs[0]), []
    for x in xs:
        buffer[...] = x
        jobs.append(net.start(buffer))
    failed = net.start(np.zeros(3))
    assert failed.done() or not synchronous
    assert not concurrent.futures.wait(jobs).not_done
    assert_array_equal([job.finish() for job in jobs], expected)
    with pytest.raises(ValueError, match="must be int8"):
        failed.finish()


@pytest.mark.parametrize("synchronous", [False, True])
def test_a_named_entry_point_can_be_awaited(synchronous):
    builder = Builder()
    with builder.signature("main"):
        builder.output("y", builder.op("TANH", builder.input("x", [])))
    runner = Interpreter(builder.build(), synchronous=synchronous).get_signature_runner("main")

    async def call():
        return await runner.start(x=1.2)

    assert asyncio.run(call())["y"] == pytest.approx(0.833655, abs=1e-6)
