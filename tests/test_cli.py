import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
from layers import conv, weighted
from PIL import Image
from support import Case

from tflite_py import Builder, Quantization
from tflite_py.cli.main import main
from tflite_py.format.encoder import encode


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
    np.save("long.npy", np.ones((5, 5), np.int32))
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
    assert "exists already" in capsys.readouterr().err
    with np.load("out.npz") as saved:
        assert {name: array.tolist() for name, array in saved.items()} == {"..%2Fsum%1B": [[2, 3], [3, 4], [4, 5]]}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.tflite"], "No such file"),
        (["one.npy"], "not a TensorFlow Lite model"),
        (["model.tflite", "absent.npy"], "No such file"),
        (["model.tflite", "model.tflite"], "not an image"),
        (["model.tflite", "pickled.npy"], "not a readable .npy"),
        (["model.tflite", "floats.npy"], "is int32, but the values are float64"),
        (["model.tflite", "long.npy"], "has the shape [2], not [5, 5]"),
        (["model.tflite", "one.npy", "--load-state", "one.npy"], "holds no saved variables"),
    ],
)
def test_errors_are_one_line(arguments, cause, capsys):
    assert main(["run", *arguments]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


def json_of(capsys, *arguments):
    assert main([*map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def outputs_of(capsys, *arguments):
    return [next(iter(each["outputs"].values())) for each in json_of(capsys, "run", *arguments)["results"]]


def save_echo(shape, dtype="float32", scaling=None, inputs=(), outputs=(), files=()):
    builder = Builder()
    builder.output("y", builder.input("x", shape, dtype, scaling))
    described = {"input_tensor_metadata": inputs, "output_tensor_metadata": outputs}
    builder.metadata["TFLITE_METADATA"] = encode("ModelMetadata", {"subgraph_metadata": [described]}, b"M001")
    builder.files.update(files)
    builder.save("echo.tflite")


def test_jobs_start_afresh_unless_they_carry_state_and_a_failure_stops_no_other(capsys):
    assert outputs_of(capsys, "model.tflite", "one.npy", "one.npy") == [[11, 22]] * 2
    assert outputs_of(capsys, "model.tflite", "one.npy", "one.npy", "--carry-state", "--save-state", "s")[1] == [21, 42]
    assert outputs_of(capsys, "model.tflite", "--load-state", "s") == [[21, 42]]
    assert main(["run", "model.tflite", "absent.npy", "one.npy"]) == 1
    assert "[11 22]" in capsys.readouterr().out


def test_floats_are_quantized_and_a_long_recording_is_cut_into_calls(capsys):
    save_echo([1, 2, 3], "int8", Quantization(0.5, -3))
    np.savez("features.npz", np.arange(15.0).reshape(5, 3))
    assert outputs_of(capsys, "echo.tflite", "features.npz") == [np.arange(12.0).reshape(2, 1, 2, 3).tolist()]
    assert outputs_of(capsys, "echo.tflite", "features.npz", "--raw")[0][0][0][0] == [-3, -1, 1]


def test_images_as_people_save_them(capsys):
    normalization = {"options": ("NormalizationOptions", {"mean": [100], "std": [50]})}
    save_echo([1, 2, 3, 3], inputs=[{"process_units": [normalization]}])
    grey = np.array([[0, 50, 100], [150, 200, 250]], np.uint8)
    image, exif = Image.fromarray(grey), Image.Exif()
    exif[274] = 6
    for mode in ("L", "RGB", "RGBA", "P"):
        image.convert(mode).save(f"{mode}.png")
    image.rotate(90, expand=True).save("turned.png", exif=exif)
    Image.fromarray(grey.astype(np.uint16) * 257).save("deep.png")
    expected = np.repeat((grey[None, :, :, None] - 100.0) / 50, 3, 3).tolist()
    assert outputs_of(capsys, "echo.tflite", *Path().glob("*.png")) == [expected] * 6
    save_echo([1, 2, 3, 3])
    assert main(["run", "echo.tflite", "L.png"]) == 1
    assert "--range" in capsys.readouterr().err
    assert outputs_of(capsys, "echo.tflite", "L.png", "--range", 0, 255)[0][0][1][2] == [250] * 3


def test_audio_as_people_save_it(capsys):
    save_echo([1, 4])
    samples = np.array([0, 0.5, -0.25, 0.125, 0.75])
    for subtype, channels in {"PCM_16": 1, "PCM_24": 2, "FLOAT": 2}.items():
        soundfile.write(f"{subtype}.wav", np.tile(samples[:, None], channels), 8000, subtype)
    assert (
        outputs_of(capsys, "echo.tflite", *Path().glob("*.wav")) == [[[[0, 0.5, -0.25, 0.125]], [[0.75, 0, 0, 0]]]] * 3
    )
    main(["run", "echo.tflite", "FLOAT.wav"])
    assert "does not say its sample rate" in capsys.readouterr().err
    save_echo([None], inputs=[{"content": {"content_properties": ("AudioProperties", {"sample_rate": 16000})}}])
    assert len(outputs_of(capsys, "echo.tflite", "FLOAT.wav")[0]) == 10


@pytest.mark.parametrize(
    "content",
    [b"cat\ndog\n", b"\xef\xbb\xbfcat\r\ndog \r\n\r\n", "cat\ndog".encode("utf-16"), b"0 cat\n1  dog\n", b"cat\rdog"],
)
def test_labels(content, capsys):
    Path("labels.txt").write_bytes(content)
    attached = {"associated_files": [{"name": "own", "type": "TENSOR_AXIS_LABELS"}]}
    save_echo([2], "int32", outputs=[attached], files={"own": content})
    for extra in ([], ["--labels", "labels.txt"]):
        (result,) = json_of(capsys, "run", "echo.tflite", "one.npy", *extra)["results"]
        assert [(each["label"], each["score"]) for each in result["top"]["y"]] == [("dog", 20), ("cat", 10)]


def test_inspect(capsys):
    case = Case()
    case.builder.output("$y\x1b$", conv(case, conv(case, case.input((1, 4, 4, 3)), 8, 3), 2))
    case.builder.save("$net\x1b$.tflite")
    report = json_of(capsys, "inspect", "$net\x1b$.tflite", "--picture", "arena.svg")
    assert (report["operators"], report["macs"]) == ({"CONV_2D": 2}, 16 * (8 * 27 + 2 * 8))
    assert max(report["live_bytes"]) <= report["arena_bytes"]
    assert "$net\\x1b$.tflite" in Path("arena.svg").read_text()
    assert main(["inspect", "$net\x1b$.tflite", "--tensors"]) == 0
    assert "\x1b" not in capsys.readouterr().out


def test_bench(capsys):
    report = json_of(capsys, "bench", "model.tflite", "--seconds", 0)
    assert list(report["engines"]) == ["tflite-py", "LiteRT"]
    assert any("ADD" in each["node"] for each in report["profile"])


def test_compare_finds_the_first_layer_that_rounds_differently(capsys):
    case = Case()
    x = case.op("RELU", case.input((400, 8), "int8"), quantization=Quantization(0.03))
    Path("dense.tflite").write_bytes(case.build(weighted(case, "FULLY_CONNECTED", x, (50, 8))))
    assert json_of(capsys, "compare", "dense.tflite")["first_difference"] is None
    found = json_of(capsys, "compare", "dense.tflite", "--against", "micro")["first_difference"]
    assert (found["node"], found["largest"]) == (1, 1)
