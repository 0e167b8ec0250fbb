import numpy as np
import pytest

from tflite_py import Builder
from tflite_py.cli.main import main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    builder = Builder()
    total = builder.variable("total", [1, 2])
    total.assign(builder.op("ADD", total.read(), builder.input("x", [2], "int32")))
    builder.output("../sum\x1b", total.read())
    builder.save("model.tflite")
    np.save("one.npy", np.array([10, 20], np.int32))
    np.save("stream.npy", np.ones((3, 2), np.int32))
    np.save("floats.npy", np.ones(2))
    np.save("long.npy", np.ones(5, np.int32))
    np.save("pickled.npy", np.array([{}]))


def test_one_call_and_names_as_plain_text(capsys):
    assert main(["run", "model.tflite", "one.npy"]) == 0
    assert capsys.readouterr().out == "'../sum\\x1b': int32[2]\n[11 22]\n"


def test_no_input_means_zeros_and_says_so(capsys):
    assert main(["run", "model.tflite"]) == 0
    printed = capsys.readouterr()
    assert "[1 2]" in printed.out
    assert "zeros" in printed.err


def test_a_stream_carries_its_state_and_is_saved_without_overwriting(capsys):
    command = ["run", "model.tflite", "stream.npy", "-o", "out.npz"]
    assert (main(command), main(command)) == (0, 1)
    assert "File exists" in capsys.readouterr().err
    with np.load("out.npz") as saved:
        assert {name: array.tolist() for name, array in saved.items()} == {"..%2Fsum%1B": [[2, 3], [3, 4], [4, 5]]}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.tflite"], "No such file"),
        (["one.npy"], "not a TensorFlow Lite model"),
        (["model.tflite", "absent.npy"], "No such file"),
        (["model.tflite", "model.tflite"], "not a readable .npy"),
        (["model.tflite", "pickled.npy"], "not a readable .npy"),
        (["model.tflite", "floats.npy"], "must be int32, but the value is float64"),
        (["model.tflite", "long.npy"], "has the shape [2], not [5]"),
        (["model.tflite", "one.npy", "one.npy"], "got 2 values"),
    ],
)
def test_errors_are_one_line(arguments, cause, capsys):
    assert main(["run", *arguments]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
