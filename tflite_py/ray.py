"""A model as a stage of a Ray Data pipeline. It needs the "ray" extra."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from tflite_py.errors import InvalidArgumentError
from tflite_py.interpreter import Interpreter
from tflite_py.model import Model, load
from tflite_py.scanning import scan

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from ray.data import Dataset

    Batch = dict[str, NDArray[Any]]


class Stage:
    """For `Dataset.map_batches`, which makes one in each worker. It adds a column for each output.

    With `recordings`, a row holds all the calls of one recording, which run in order from a fresh state. Without,
    a row is one call. `columns` says which column feeds an input, if not the one of its name. The other keywords
    are the Interpreter's.
    """

    def __init__(
        self,
        model: Model | str | os.PathLike[str],
        *,
        recordings: bool = False,
        columns: Mapping[str, str] | None = None,
        signature: str | None = None,
        **keywords: Any,
    ) -> None:
        self._net, self._recordings = Interpreter(model, **keywords), recordings
        self._session = self._net if signature is None else self._net.get_signature_runner(signature)._session
        if unknown := set(columns or ()) - set(self._session._input_names):
            raise InvalidArgumentError(f"the inputs are {list(self._session._input_names)}, and not {sorted(unknown)}")
        self._columns = [(columns or {}).get(name, name) for name in self._session._input_names]

    def __call__(self, batch: Batch) -> Batch:
        names = self._session._output_names
        if missing := [column for column in self._columns if column not in batch]:
            raise InvalidArgumentError(f"the columns are {list(batch)}, and the model needs {missing}")
        if taken := [name for name in names if name in batch]:
            raise InvalidArgumentError(f"the model's outputs would overwrite the columns {taken}")
        rows = [self._row(values) for values in zip(*(batch[column] for column in self._columns), strict=True)]
        return batch | {
            name: _column([row[position] for row in rows], self._recordings) for position, name in enumerate(names)
        }

    def _row(self, values: tuple[object, ...]) -> list[NDArray[Any]]:
        """A result never depends on which rows its worker happened to see before."""
        self._net.variables.reset()
        return scan(self._session, values, False) if self._recordings else self._session._exchange(values, False)


def _column(arrays: list[NDArray[Any]], is_ragged: bool) -> NDArray[Any]:
    if not is_ragged and len({array.shape for array in arrays}) == 1:
        return np.stack(arrays)
    column = np.empty(len(arrays), object)
    for position, array in enumerate(arrays):
        column[position] = array
    return column


def score(
    dataset: Dataset, model: Model | str | os.PathLike[str], *, workers: int = 1, batch_size: int = 64, **keywords: Any
) -> Dataset:
    """Adds a Stage, with these keywords, to a dataset. The model is read here, so workers need not have its file."""
    from ray.data import ActorPoolStrategy

    loaded = model if isinstance(model, Model) else load(model)
    Stage(loaded, **keywords)  # a mistake is raised here, and not in a worker
    return dataset.map_batches(
        Stage,
        fn_constructor_args=(loaded,),
        fn_constructor_kwargs=keywords,
        batch_size=batch_size,
        compute=ActorPoolStrategy(size=workers),
        num_cpus=keywords.get("num_threads") or 1,
    )
