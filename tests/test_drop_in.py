import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from layers import conv
from stateful import feed, model_named
from support import Case, reference

import tflite_py
from tflite_py import Builder, Interpreter, Quantization, interpreter

SCRIPT = """
import importlib.util, sys
import ai_edge_litert.interpreter as new, ai_edge_litert.schema_py_generated
from tflite_runtime.interpreter import Interpreter
print(Interpreter.__module__, new.__name__, sys.argv[1:], __name__)
if importlib.util.find_spec("tensorflow"):
    from tensorflow.lite.python.interpreter import load_delegate
    from tensorflow import lite
    print(lite.Interpreter is Interpreter)
"""


@pytest.mark.parametrize("flags", [[], ["--tensorflow"]])
def test_a_script_that_cannot_be_edited(flags, tmp_path):
    (tmp_path / "client.py").write_text(SCRIPT)
    command = [sys.executable, "-m", "tflite_py", "exec", *flags, tmp_path / "client.py", "--own", "flag"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[1], check=True)
    assert done.stdout == "tflite_py.interpreter tflite_py.interpreter ['--own', 'flag'] __main__\n" + "True\n" * len(
        flags
    )
    assert not done.stderr


@pytest.mark.parametrize("caught", [ValueError, OSError])
def test_a_delegate_raises_what_clients_catch(caught):
    with pytest.raises(caught, match="libedgetpu"):
        interpreter.load_delegate("libedgetpu.so.1")


def test_intermediates_of_a_model_without_state_are_those_of_the_last_call():
    case = Case()
    hidden = conv(case, case.input((1, 3, 3, 2)), 4)
    content, index = case.build(case.op("RELU", hidden)), case.builder._draft.index(hidden)
    net, plain = Interpreter(content), Interpreter(content, experimental_preserve_all_tensors=True)
    for x in case.feeds["x0"], -case.feeds["x0"]:
        y = net(x)
        plain(x)
        net.tensor(0)()[...] = 0
        np.testing.assert_array_equal(net.get_tensor(index), plain.get_tensor(index))
        np.testing.assert_array_equal(net.get_tensor(net.get_output_details()[0]["index"]), y)
    net.set_tensor(0, x)
    with pytest.raises(ValueError, match=r"call invoke\(\) first"):
        net.get_tensor(index)


def test_an_intermediate_of_a_model_with_state_needs_the_option():
    net = Interpreter(model := model_named("recurrent"))
    net(feed(model))
    index = next(node["outputs"][0] for node in net._get_ops_details() if node["op_name"] == "TANH")
    with pytest.raises(ValueError, match="experimental_preserve_all_tensors=True"):
        net.get_tensor(index)


def test_float_io():
    builder = Builder()
    x = builder.input("x", [3], "int8", Quantization(0.5, -3))
    builder.output("y", builder.op("RELU", x, quantization=Quantization(0.25, -128)))
    model = tflite_py.load(builder.build())
    net = Interpreter(model, float_io=True)
    assert [(each["index"], each["dtype"]) for each in net.get_input_details()] == [(0, np.float32)]
    assert net.fork()([-1, 1.1, 1000]).tolist() == [0, 1, 63.75]
    assert net.model is model


def test_a_scalar_comes_as_it_does_from_litert():
    case = Case()
    content = case.build(case.input((2,))[0])
    ours, theirs = (
        each.get_signature_runner()(**case.feeds)["y0"] for each in (Interpreter(content), reference(content))
    )
    assert (type(ours), ours) == (type(theirs), theirs)
