"""Trains a small classifier on the device, resumes in a new process, and exports the learned weights.

The model has the signatures that TensorFlow's on-device training recipe exports, with the same Flex
operators. It is built here only so that the example needs no TensorFlow. The samples are synthetic.
"""

import argparse
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tflite_py

FEATURES, HIDDEN, CLASSES, BATCH, RATE = 8, 16, 3, 64, 0.1


def build(path: Path) -> None:
    random, builder = np.random.default_rng(0), tflite_py.Builder()
    shapes = {"w1": (FEATURES, HIDDEN), "b1": (HIDDEN,), "w2": (HIDDEN, CLASSES), "b2": (CLASSES,)}
    weights = {name: builder.variable(name, random.normal(0, 0.3, size).astype("f4")) for name, size in shapes.items()}
    w1, b1, w2, b2 = weights.values()

    with builder.signature("infer"):
        hidden = builder.op("RELU", builder.input("x", [None, FEATURES]) @ w1 + b1)
        builder.output("logits", hidden @ w2 + b2)
    with builder.signature("train"):
        x, labels = builder.input("x", [BATCH, FEATURES]), builder.input("y", [BATCH], "int32")
        hidden = builder.op("RELU", x @ w1 + b1)
        losses, late = builder.multi_op("FlexSparseSoftmaxCrossEntropyWithLogits", hidden @ w2 + b2, labels)
        early = builder.op("FlexReluGrad", builder.op("BATCH_MATMUL", late, w2, adj_y=True), hidden)
        for matrix, bias, source, gradient in ((w1, b1, x, early), (w2, b2, hidden, late)):
            matrix.assign(matrix.read() - RATE / BATCH * builder.op("BATCH_MATMUL", source, gradient, adj_x=True))
            bias.assign(bias.read() - RATE / BATCH * builder.op("FlexBiasAddGrad", gradient))
        builder.output("loss", builder.op("MEAN", losses, [0]))
    with builder.signature("save"):
        file = builder.input("path", [], str)
        builder.multi_op("FlexSave", file, list(weights), *weights.values())
        builder.output("path", file)
    with builder.signature("restore"):
        file = builder.input("path", [], str)
        for name, variable in weights.items():
            variable.assign(builder.op("FlexRestore", file, name, dt=np.float32, output_shape=shapes[name]))
        builder.output("path", file)
    builder.save(path)


def samples(seed: int, *shape: int) -> tuple[NDArray[Any], NDArray[Any]]:
    centres, random = np.random.default_rng(1).normal(0, 1, (CLASSES, FEATURES)), np.random.default_rng(seed)
    labels = random.integers(0, CLASSES, shape, np.int32)
    return (centres[labels] + random.normal(0, 0.5, (*shape, FEATURES))).astype(np.float32), labels


def train(net: tflite_py.Interpreter, rounds: range) -> None:
    for number in rounds:
        x, y = samples(number + 2, 4 * 2**number, BATCH)
        print(f"round {number}: loss {net.get_signature_runner('train').scan(x=x, y=y)['loss'].mean():.3f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the models and the checkpoint are written")
    parser.add_argument("--resume", action="store_true")
    options = parser.parse_args()
    blank, learned, checkpoint = (options.folder / name for name in ("blank.tflite", "learned.tflite", "weights.npz"))
    if not options.resume:
        options.folder.mkdir(parents=True, exist_ok=True)
        build(blank)
        net = tflite_py.Interpreter(blank)
        train(net, range(3))
        net.get_signature_runner("save")(path=str(checkpoint))
        subprocess.run([sys.executable, __file__, options.folder, "--resume"], check=True)
        return
    net = tflite_py.Interpreter(blank)
    net.get_signature_runner("restore")(path=str(checkpoint))
    print("resumed in a new process")
    train(net, range(3, 6))
    net.export(learned)
    x, y = samples(99, 500)
    logits = tflite_py.Interpreter(learned).get_signature_runner("infer")(x=x)["logits"]
    print(f"the exported model's accuracy: {np.mean(logits.argmax(1) == y):.3f}")


if __name__ == "__main__":
    main()
