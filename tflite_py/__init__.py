"""A fast, bit-exact interpreter for TensorFlow Lite (LiteRT) models, with state that scripts can reach."""

import pkgutil

# Python started in a checkout finds this folder first, and it has no compiled modules: borrow the installed ones.
__path__ = pkgutil.extend_path(__path__, __name__)

from tflite_py._native.runtime import AllocationType, ResourceVariable, Tensor
from tflite_py.cpu import available_isas, isa
from tflite_py.errors import Error, Status, UnsupportedError
from tflite_py.interpreter import Interpreter
from tflite_py.model import Model, load
from tflite_py.tensor_type import Quantization

__all__ = [
    "AllocationType",
    "Builder",
    "Error",
    "Interpreter",
    "Model",
    "Quantization",
    "ResourceVariable",
    "Status",
    "Tensor",
    "UnsupportedError",
    "available_isas",
    "isa",
    "load",
]
