"""A fast, bit-exact interpreter for TensorFlow Lite (LiteRT) models, with state that scripts can reach."""

import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

# Python started in a checkout finds this folder first, and it has no compiled modules: borrow the installed ones.
__path__ += [
    path for entry in sys.path if os.path.isdir(path := os.path.join(entry, __name__)) and path not in __path__
]

from tflite_py._native.runtime import AllocationType, ResourceVariable, Tensor
from tflite_py.cpu import available_isas, isa
from tflite_py.errors import Error, Status, UnsupportedError
from tflite_py.interpreter import Interpreter
from tflite_py.model import Model, load
from tflite_py.tensor_type import Quantization, TensorType

if TYPE_CHECKING:
    from tflite_py import inference
    from tflite_py.building.builder import Builder
    from tflite_py.custom import custom_op
    from tflite_py.standing_in import install_as_litert
    from tflite_py.streams import Streams
    from tflite_py.tensors import tensor
else:
    # What just running a model does not need is imported on first use.
    _HOMES = {
        "Builder": "building.builder",
        "Streams": "streams",
        "custom_op": "custom",
        "install_as_litert": "standing_in",
        "tensor": "tensors",
    }

    def __getattr__(name: str) -> Any:
        if name == "inference":
            return import_module("tflite_py.inference")
        if name not in _HOMES:
            raise AttributeError(f"module 'tflite_py' has no attribute {name!r}")
        globals()[name] = member = getattr(import_module(f"tflite_py.{_HOMES[name]}"), name)
        return member

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "AllocationType",
    "Builder",
    "Error",
    "Interpreter",
    "Model",
    "Quantization",
    "ResourceVariable",
    "Status",
    "Streams",
    "Tensor",
    "TensorType",
    "UnsupportedError",
    "available_isas",
    "custom_op",
    "inference",
    "install_as_litert",
    "isa",
    "load",
    "tensor",
]
