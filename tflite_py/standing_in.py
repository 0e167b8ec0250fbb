"""Makes other runtimes' import names resolve to tflite-py, for code that cannot be edited."""

from __future__ import annotations

import importlib
import importlib.machinery
import importlib.util
import sys
import warnings
from types import ModuleType

from tflite_py import interpreter


def _register(name: str, module: ModuleType) -> ModuleType:
    parent, _, child = name.rpartition(".")
    sys.modules[name] = module
    if parent:
        setattr(sys.modules[parent], child, module)
    return module


def _package(name: str, **members: object) -> None:
    package = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(name, None, is_package=True))
    vars(_register(name, package)).update(members)


def install_as_litert(tensorflow: bool = False) -> None:
    """From now on, `tflite_runtime.interpreter` and `ai_edge_litert.interpreter` are `tflite_py.interpreter`.

    With `tensorflow`, so are `tf.lite`'s names for them, in a `tensorflow` that has nothing else. That is not the
    default, since some programs choose another back end if they can import it.
    """
    for name in ("tflite_runtime", "ai_edge_litert"):
        if name in sys.modules or importlib.util.find_spec(name):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # they are about a runtime that will not run
                importlib.import_module(name)  # its other modules stay usable
        else:
            _package(name)
        _register(f"{name}.interpreter", interpreter)
    if tensorflow:
        _package("tensorflow")
        _package("tensorflow.lite", Interpreter=interpreter.Interpreter)
        members = {"load_delegate": interpreter.load_delegate, "OpResolverType": interpreter.OpResolverType}
        _package("tensorflow.lite.experimental", **members)
        _package("tensorflow.lite.python")
        _register("tensorflow.lite.python.interpreter", interpreter)
