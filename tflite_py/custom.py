"""Operators written in Python."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from tflite_py._native.runtime import Tensor, tensor_of
from tflite_py.errors import Error, InvalidArgumentError, InvalidGraphError
from tflite_py.format.options import read_map, read_node_def
from tflite_py.ops.registry import ANY_NUMBER, Caller, Later, Lowering, Operand, Operator
from tflite_py.ops.site import Site
from tflite_py.tasks.general import InPython
from tflite_py.tensor_type import STRING, UNKNOWN, TensorType

if TYPE_CHECKING:
    from numpy.typing import NDArray


@contextmanager
def _naming(label: str) -> Iterator[None]:
    """The script's own exception goes on, with the node's name in it."""
    try:
        yield
    except Exception as error:
        if label and not isinstance(error, Error):
            if not isinstance(error, KeyError) and [type(each) for each in error.args] in ([], [str]):
                error.args = (": ".join((label, *error.args)),)
            if label not in str(error):
                error.__notes__ = [*getattr(error, "__notes__", ()), f"in {label}"]
        raise


class CustomOp:
    """A function that `custom_op` has made an operator. Calling it calls the function."""

    def __init__(self, name: str, function: Callable[..., Any], rule: Callable[..., Any] | None, is_raw: bool) -> None:
        functools.update_wrapper(self, function)
        self.name, self._function, self._rule, self._is_raw = name, function, rule, is_raw
        decode = read_node_def if name.startswith("Flex") else read_map
        self._operator = Operator(self._infer, None, (0, ANY_NUMBER[1]), "", _raw if is_raw else decode)

    def __call__(self, *arrays: Any, **options: Any) -> Any:
        return self._function(*arrays, **options)

    def __repr__(self) -> str:
        return f"<CustomOp {self.name!r}>"

    def __reduce__(self) -> str | tuple[object, ...]:
        name = getattr(self, "__qualname__", "")
        if getattr(sys.modules.get(self.__module__), name, None) is self:
            return name
        return CustomOp, (self.name, self._function, self._rule, self._is_raw)

    def _output_types(self, op: Site) -> list[TensorType]:
        if self._rule is None:
            return op.declared_outputs()
        with _naming(op.label):
            answer = self._rule(*(value and value.type for value in op.inputs), **op.options)
        return [TensorType.coerce(each) for each in (answer if isinstance(answer, list) else [answer])]

    def _infer(self, op: Site) -> Lowering:
        given = [op.input(position) for position, value in enumerate(op.inputs) if value]
        types = self._output_types(op)
        outputs = [op.output(each.shape, each.element) for each in types]
        for output, each in zip(outputs, types, strict=True):
            output.quantization = output.quantization or each.quantization

        def call(tensors: Sequence[Tensor], label: str) -> list[NDArray[Any]]:
            arrays = (tensor.numpy() for tensor in tensors)
            with _naming(op.label):
                results = self._function(*(value and next(arrays) for value in op.inputs), **op.options)
            return _checked(results, types, label)

        def later(caller: Caller, operands: list[Operand]) -> list[Operand]:
            results = call([caller.tensor(operand) for operand in operands], "")
            return [tensor_of(array, output.quantization) for array, output in zip(results, outputs, strict=True)]

        def action(tensors: list[Tensor], _: object) -> None:
            for output, array in zip(tensors[len(given) :], call(tensors[: len(given)], f"{op.label}: "), strict=True):
                output._write_array(array)

        if any(UNKNOWN in each.shape or each.element is STRING or 0 in each.shape for each in types):
            return Later(later)
        return lambda work: work.add(InPython(action, given, outputs))


def _raw(content: bytes) -> dict[str, Any]:
    return {"options": content}


def _checked(results: Any, types: list[TensorType], label: str) -> list[NDArray[Any]]:
    listed = () if results is None else results if isinstance(results, (tuple, list)) else [results]
    if len(listed) != len(types):
        raise InvalidGraphError(f"{label}its function returned {len(listed)} values, for {len(types)} outputs")
    arrays = []
    for position, (result, expected) in enumerate(zip(listed, types, strict=True)):
        array = np.asarray(result)
        is_typed = array.dtype.kind in "OSUT" if expected.element is STRING else array.dtype == expected.dtype
        if not is_typed or not expected.admits(expected._replace(shape=array.shape)):
            found = f"{array.dtype}{list(array.shape)}"
            raise InvalidGraphError(f"{label}its function returned {found} for output {position}, not {expected}")
        arrays.append(array.astype(expected.dtype, copy=False))
    return arrays


def custom_op(
    name: str, *, shape: Callable[..., Any] | None = None, raw_options: bool = False
) -> Callable[[Callable[..., Any]], CustomOp]:
    """Makes a numpy function the custom operator `name`, for the models that list it in `custom_ops=`.

    The function takes the inputs as arrays and the node's options as keywords, and returns an array or a tuple.
    `shape` takes the inputs' TensorTypes and the same keywords, and returns a TensorType or (dtype, shape), or a list
    of them. A dimension of -1 is decided by the data. With no `shape`, the outputs are as the file declares them.
    With `raw_options`, the one keyword is `options`, the node's bytes.
    """
    if not isinstance(name, str):
        raise InvalidArgumentError('custom_op takes the name that the model uses: write @custom_op("Name")')
    return lambda function: CustomOp(name, function, shape, raw_options)
