"""Builds a small stateful model, runs it, and then reads, forks, sets and resets its state."""

import numpy as np

import tflite_py


def build() -> bytes:
    """A model that returns the mean of all that it has been given."""
    builder = tflite_py.Builder()
    total, count = builder.variable("total", [0.0, 0.0]), builder.variable("count", 0.0)
    total.assign(total.read() + builder.input("x", [2]))
    count.assign(count.read() + 1)
    builder.output("mean", total.read() / count.read())
    return builder.build()


def main() -> None:
    net = tflite_py.Interpreter(tflite_py.load(build()))
    print(f"running on {tflite_py.isa()}")
    for x in np.array([[1, 10], [2, 20], [6, 60]], np.float32):
        print(f"x = {x}, mean = {net(x)}")
    print("state:", {name: variable.numpy().tolist() for name, variable in net.variables.items()})

    twin = net.fork()
    twin.variables["total"].assign([100, 100])
    print("a fork with another total:", twin([0, 0]))
    print("the original, untouched:", net([3, 30]))

    net.variables.reset()
    print("after a reset:", net([5, 50]))


if __name__ == "__main__":
    main()
