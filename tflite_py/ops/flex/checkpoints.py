"""Save and Restore, in the file format of `Variables.save`. The path is always one that the caller passed."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import partial

from tflite_py._native.runtime import Tensor
from tflite_py.errors import InvalidArgumentError, InvalidGraphError, UnsupportedError
from tflite_py.format.checkpoint import Checkpoint, read_checkpoint, write_checkpoint
from tflite_py.ops.flex.attributes import attribute, element_named, flex
from tflite_py.ops.registry import ANY_NUMBER, Caller, Later, Lowering, Operand
from tflite_py.ops.site import Site
from tflite_py.tensor_type import STRING


def _check_path(op: Site) -> None:
    op.scalar(0, STRING)
    op.input(1, STRING)
    if op.origin:
        number, node = op.origin
        if node.inputs[0] not in op.scope.graph.subgraphs[number].inputs or number in op.scope.graph.called:
            raise UnsupportedError("a path that is not one of the signature's own inputs")


def _texts(caller: Caller, operand: Operand) -> list[bytes]:
    return list(caller.tensor(operand).numpy().ravel())


def _path(caller: Caller, operand: Operand) -> str:
    (path,) = _texts(caller, operand)
    if not path or b"\0" in path:
        raise InvalidArgumentError(f"{path!r} is not a path")
    return os.fsdecode(path)


def _names(caller: Caller, operands: list[Operand], count: int, has_slices: bool) -> list[str]:
    """TensorFlow's name for a variable is ours, followed by ":0"."""
    names = [name.decode(errors="backslashreplace").removesuffix(":0") for name in _texts(caller, operands[1])]
    if len(set(names)) != len(names) or len(names) != count:
        raise InvalidGraphError(f"it needs {count} different names, not {names}")
    if has_slices and any(_texts(caller, operands[2])):
        raise UnsupportedError("slices of a saved tensor are not supported")
    return names


def _save(op: Site, has_slices: bool) -> Lowering:
    _check_path(op)
    first = 3 if has_slices else 2
    for position in range(2, len(op.inputs)):
        op.input(position, *((STRING,) if position < first else ()))

    def save(caller: Caller, operands: list[Operand]) -> list[Operand]:
        tensors = [caller.tensor(operand) for operand in operands[first:]]
        names = _names(caller, operands, len(tensors), has_slices)
        write_checkpoint(_path(caller, operands[0]), Checkpoint("", dict(zip(names, tensors, strict=True))))
        caller.memo.clear()
        return []

    return Later(save)


def _read(caller: Caller, path: str) -> Mapping[str, Tensor | None]:
    """The whole file is checked at once, before the model has assigned any of it."""
    if path not in caller.memo:
        tensors = read_checkpoint(path).tensors
        for variable in caller.state.values():
            saved = tensors.get(variable.name)
            if saved and variable.is_initialized:
                try:
                    variable._check(saved)
                except InvalidArgumentError as error:
                    raise InvalidArgumentError(f"{path!r} was saved from a different model: {error}") from None
        caller.memo[path] = tensors
    found: Mapping[str, Tensor | None] = caller.memo[path]
    return found


def _restore(op: Site, has_slices: bool) -> Lowering:
    _check_path(op)
    op.input(2 if has_slices else 1, STRING)
    elements = [element_named(name) for name in (attribute(op, "dtypes", []) if has_slices else [op.options.get("dt")])]
    for element in elements:
        declared = op.next_declared()
        op.output(declared.shape or (), element, declared=declared)

    def restore(caller: Caller, operands: list[Operand]) -> list[Operand]:
        path, results = _path(caller, operands[0]), []
        for name, element in zip(_names(caller, operands, len(elements), has_slices), elements, strict=True):
            tensor = _read(caller, path).get(name)
            if tensor is None or tensor.type.element is not element:
                raise InvalidArgumentError(f"{path!r} holds no {element} tensor named {name!r}")
            results.append(tensor)
        return list(results)

    return Later(restore)


flex("Save", (2, ANY_NUMBER[1]), "any")(partial(_save, has_slices=False))
flex("SaveV2", (3, ANY_NUMBER[1]), "any")(partial(_save, has_slices=True))
flex("Restore", 2, "any")(partial(_restore, has_slices=False))
flex("RestoreV2", 3, "any")(partial(_restore, has_slices=True))
