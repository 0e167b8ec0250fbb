"""Whole processes: the examples, the code in the docs, and the choice of instruction set."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

import tflite_py

ROOT = Path(__file__).resolve().parent.parent


def python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=ROOT, env=os.environ | environment, check=False)


def test_running_mean():
    lines = python("examples/running_mean.py").stdout.splitlines()
    assert lines[-4:] == [
        "state: {'total': [9.0, 90.0], 'count': 3.0}",
        "a fork with another total: [25. 25.]",
        "the original, untouched: [ 3. 30.]",
        "after a reset: [ 5. 50.]",
    ]


@pytest.mark.parametrize(("seconds", "rate", "channels"), [(2, 44_100, 2), (0, 16_000, 1)])
def test_wake_word_hears_nothing_in_noise(tmp_path, seconds, rate, channels):
    soundfile.write(tmp_path / "noise.wav", np.random.default_rng(0).normal(0, 0.05, (seconds * rate, channels)), rate)
    assert python("examples/wake_word.py", tmp_path / "noise.wav").stdout == "no wake word\n"


def test_the_wake_word_server_resumes_as_if_it_had_never_stopped():
    assert python("examples/wake_word_server.py").stdout.endswith("the same as an unbroken run: True\n")


def test_the_decoder_forks_its_cache():
    lines = python("examples/forking_decoder.py").stdout.splitlines()
    assert len(lines) == 4
    assert all(line.endswith("as from scratch: True") for line in lines[1:])


def test_personalising_learns_resumes_and_exports(tmp_path):
    run = python("examples/personalise.py", tmp_path)
    losses = [float(x) for x in re.findall(r"loss ([\d.]+)", run.stdout)]
    assert losses == sorted(losses, reverse=True)
    assert losses[-1] < losses[0] / 5
    assert "resumed" in run.stdout
    assert float(re.findall(r"exported model's accuracy: ([\d.]+)", run.stdout)[0]) > 0.9


def test_wake_word_refuses_what_is_not_audio():
    result = python("examples/wake_word.py", "README.md")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "cannot read README.md as audio" in result.stderr


@pytest.mark.parametrize(
    "page", ["README.md", *(f"docs/{name}.md" for name in ("building-models", "custom-operators", "variables"))]
)
def test_the_code_in_the_docs_gives_the_output_shown(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    code = "".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))
    exec(code, {"__name__": "page"})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*\)  # (.*)", code)


@pytest.mark.parametrize("isa", tflite_py.available_isas())
def test_the_instruction_set_can_be_lowered(isa):
    assert python("-c", "import tflite_py; print(tflite_py.isa())", TFLITE_PY_ISA=isa).stdout == f"{isa}\n"


def test_an_instruction_set_that_the_cpu_lacks_is_an_error():
    foreign = "avx2" if "neon" in tflite_py.available_isas() else "neon"
    result = python("-c", "import tflite_py", TFLITE_PY_ISA=foreign)
    assert f"TFLITE_PY_ISA is '{foreign}', but this CPU runs only" in result.stderr
