import contextlib
import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from layers import conv, depthwise
from support import Case, edited

import tflite_py
from tflite_py import Interpreter

WEIGHTS = np.arange(1000, dtype=np.float32)


def scaler():
    case = Case()
    case.builder.output("y", case.op("MUL", case.builder.input("x", [None, 1]), WEIGHTS))
    return case.builder


@pytest.fixture
def path(tmp_path):
    """An old file, whose weights are therefore read on demand."""
    path = tmp_path / "modèle 1.tflite"
    scaler().save(path)
    os.utime(path, (1e9, 1e9))
    return path


@pytest.fixture(scope="module")
def content():
    case = Case()
    history = case.builder.variable("history", np.zeros((1, 1, 1, 2), np.float32))
    y = case.op("DEQUANTIZE", depthwise(case, conv(case, case.input((1, 3, 3, 2), "int8"), 2, 2)))
    history.assign(case.op("ADD", history.read(), case.op("MEAN", y, [1, 2], keep_dims=True)))
    return case.build(case.op("SOFTMAX", history.read(), beta=1.0))


def test_any_path_or_bytes_like(path):
    content = path.read_bytes()
    unaligned = memoryview(b"\0" + content)[1:]
    for source in (path, str(path), content, bytearray(content), unaligned, np.frombuffer(content, np.uint8)):
        np.testing.assert_array_equal(Interpreter(tflite_py.load(source))([[1]])[0], WEIGHTS)


def test_a_missing_file_and_a_folder(tmp_path):
    with pytest.raises(ValueError, match=r"absent\.tflite': No such file") as caught:
        tflite_py.load(tmp_path / "absent.tflite")
    assert caught.value.code == tflite_py.Status.NOT_FOUND
    with pytest.raises(ValueError, match="Is a directory"):
        tflite_py.load(tmp_path)


@pytest.mark.parametrize(
    ("source", "cause"),
    [(b"", "it is empty"), (b"<!DOCTYPE html>", "starts with b'<!DOCTYP'"), (5, "a path or a bytes-like object")],
)
def test_what_is_no_model(source, cause):
    with pytest.raises(ValueError, match=cause):
        tflite_py.load(source)


def test_every_truncation_is_named(content):
    for size in range(8, len(content.rstrip(b"\0"))):
        with pytest.raises(ValueError, match="truncated"):
            tflite_py.load(content[:size])


@pytest.mark.parametrize(
    ("table", "field", "value", "cause"),
    [
        (("operators", 0), "inputs", [0, 99], "tensor 99"),
        (("operators", 0), "inputs", [0, 2], "read before it is written"),
        (("operators", 0), "inputs", [0], "cannot take 1 inputs"),
        (("operators", 0), "outputs", [1], "already has a value"),
        (("operators", 0), "opcode_index", 7, "operator code 7"),
        (("tensors", 1), "buffer", 7, "buffer 7"),
        (("tensors", 1), "shape", [1001], "but 4,000 bytes"),
        (("tensors", 1), "shape", [-5], "its shape is"),
    ],
)
def test_damage_is_named(table, field, value, cause):
    content = edited(scaler(), lambda model: model["subgraphs"][0][table[0]][table[1]].update({field: value}))
    with pytest.raises(ValueError, match=cause):
        Interpreter(content).allocate_tensors()


@given(st.randoms(use_true_random=True))
def test_changed_bytes_raise_our_error_or_run(content, random):
    for _ in range(20):
        damaged = bytearray(content)
        damaged[random.randrange(len(damaged))] = random.choice([0, 1, 2, 3, 4, 8, 255])
        with contextlib.suppress(tflite_py.Error):
            net = Interpreter(damaged)
            net.allocate_tensors()
            if net._plan.arena_bytes < 2**20:
                net.invoke()
                for detail in net.get_output_details():
                    assert net.get_tensor(detail["index"]).shape == tuple(detail["shape"])


def test_buffers_after_the_flatbuffer():
    def move(model):
        model["buffers"][1] = {"offset": 5001, "size": WEIGHTS.nbytes}

    content = edited(scaler(), move).ljust(5001) + WEIGHTS.tobytes()
    np.testing.assert_array_equal(Interpreter(content)([[1]])[0], WEIGHTS)


def test_a_file_that_changes_after_loading(path):
    running, waiting = Interpreter(path), Interpreter(path)
    running([[1]])
    path.write_bytes(b"gone")
    np.testing.assert_array_equal(running([[1], [2]])[1], 2 * WEIGHTS)
    with pytest.raises(tflite_py.Error, match="has changed since it was loaded"):
        waiting.allocate_tensors()


def test_a_file_that_is_replaced_or_was_just_written(path):
    old = Interpreter(path)
    scaler().save(path)
    young = Interpreter(path)
    path.write_bytes(bytes(path.stat().st_size))
    for net in (old, young):
        np.testing.assert_array_equal(net([[1]])[0], WEIGHTS)
