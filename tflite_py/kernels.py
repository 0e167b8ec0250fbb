"""The kernel modules, as compiled for the chosen instruction set. Each is loaded when first used."""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from tflite_py.cpu import isa

if TYPE_CHECKING:
    from tflite_py._native import blockwise as blockwise
    from tflite_py._native import convolution as convolution
    from tflite_py._native import copying as copying
    from tflite_py._native import depthwise_bytes as depthwise_bytes
    from tflite_py._native import depthwise_floats as depthwise_floats
    from tflite_py._native import formula as formula
    from tflite_py._native import fourier as fourier
    from tflite_py._native import indexing as indexing
    from tflite_py._native import instructions as instructions
    from tflite_py._native import matrix_vector as matrix_vector
    from tflite_py._native import ordering as ordering
    from tflite_py._native import packing as packing
    from tflite_py._native import pooling as pooling
    from tflite_py._native import randomness as randomness
    from tflite_py._native import reduction as reduction
    from tflite_py._native import resizing as resizing
    from tflite_py._native import scaling as scaling
    from tflite_py._native import softmax as softmax
    from tflite_py._native import suppression as suppression
    from tflite_py._native import wide_instructions as wide_instructions
else:

    def __getattr__(name: str) -> ModuleType:
        if name.startswith("_"):
            raise AttributeError(name)
        globals()[name] = module = import_module(f"tflite_py._native.{name}_{isa()}")
        return module
