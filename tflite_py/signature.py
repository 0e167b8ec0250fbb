"""Calling one of a model's named entry points."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tflite_py._native.runtime import as_in_litert
from tflite_py.details import Details, tensor_details
from tflite_py.errors import InvalidArgumentError
from tflite_py.graph.graph import Signature
from tflite_py.session import Session

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tflite_py.jobs import Job


class SignatureRunner:
    """Takes its inputs by name, resizes and allocates as they need, and returns a dict of copies."""

    def __init__(self, session: Session, signature: Signature) -> None:
        self._session, self._signature = session, signature
        names = {index: name for name, index in signature.inputs.items()}
        self._input_order = [names[index] for index in session._subgraph.inputs]
        self._output_positions = [(name, session._subgraph.outputs.index(i)) for name, i in signature.outputs.items()]

    def __call__(self, /, **inputs: object) -> dict[str, NDArray[Any]]:
        outputs = self._session._exchange(self._in_order(inputs), False)
        return {name: as_in_litert(outputs[position]) for name, position in self._output_positions}

    def scan(self, /, **inputs: object) -> dict[str, NDArray[Any]]:
        """One call for each row of the inputs. Each output has a row for each call."""
        from tflite_py.scanning import scan

        outputs = scan(self._session, self._in_order(inputs), False)
        return {name: outputs[position] for name, position in self._output_positions}

    def start(self, /, **inputs: object) -> Job:
        """Begins a call in the background, on a copy of the inputs."""
        return self._session._start(self, (), inputs)

    def _in_order(self, inputs: dict[str, object]) -> tuple[object, ...]:
        if inputs.keys() != self._signature.inputs.keys():
            raise InvalidArgumentError(f"the signature takes {list(self._signature.inputs)}, but got {list(inputs)}")
        return tuple(map(inputs.__getitem__, self._input_order))

    def get_input_details(self) -> dict[str, Details]:
        return {name: tensor_details(self._session, index) for name, index in self._signature.inputs.items()}

    def get_output_details(self) -> dict[str, Details]:
        return {name: tensor_details(self._session, index) for name, index in self._signature.outputs.items()}
