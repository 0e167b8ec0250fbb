"""The old text operators, which run in Python."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from tflite_py.errors import ResourceExhaustedError
from tflite_py.graph.shapes import agree, element_count
from tflite_py.ops.fingerprint import fingerprint
from tflite_py.ops.registry import Later, Lowering, builtin
from tflite_py.ops.site import Site
from tflite_py.tensor_type import FLOAT32, INT32, STRING, UNKNOWN

if TYPE_CHECKING:
    from numpy.typing import NDArray

_LONGEST_GRAM = 64
_MOST_ITEMS = 1 << 20  # n-grams tried, or words hashed


def _paths(path: tuple[int, ...], words: int, options: dict[str, Any]) -> Iterator[tuple[int, ...]]:
    """Each n-gram's positions, after those of the longer ones that start with it."""
    if len(path) < options["ngram_size"]:
        following = range(path[-1] + 1, min(words, path[-1] + 2 + options["max_skip_size"])) if path else range(words)
        for position in following:
            yield from _paths((*path, position), words, options)
    yield path


def _skip_grams(options: dict[str, Any], sentence: NDArray[np.object_]) -> list[NDArray[Any]]:
    words, size = sentence.ravel()[0].split(), options["ngram_size"]
    paths = list(islice(_paths((), len(words), options), _MOST_ITEMS + 1)) if len(words) >= size else []
    if len(paths) > _MOST_ITEMS:
        raise ResourceExhaustedError(f"the sentence has more than {_MOST_ITEMS:,} n-grams")
    kept = (path for path in paths if len(path) == size or (path and options["include_all_ngrams"]))
    return [np.array([b" ".join(words[position] for position in path) for path in kept], object)]


@builtin("SKIP_GRAM", "SkipGramOptions", types="string")
def skip_gram(op: Site) -> Lowering:
    op.require(op.input(0, STRING).size, "its input is empty")
    op.require(0 < op.options["ngram_size"] <= _LONGEST_GRAM, f"ngram_size cannot be {op.options['ngram_size']}")
    op.output((UNKNOWN,), STRING)
    return Later.on_arrays(op, partial(_skip_grams, op.options))


def _project(
    is_dense: bool, seeds: NDArray[np.float32], items: NDArray[Any], *weights: NDArray[Any]
) -> list[NDArray[Any]]:
    """Each bit is the sign of the weighted sum of the items' hashes, with one seed."""
    hashes = [[fingerprint(seed.tobytes() + item.tobytes()) for item in items] for seed in seeds.ravel()]
    signed = np.array(hashes, np.uint64).view(np.int64).reshape(*seeds.shape, len(items)).astype(np.float64)
    bits = (signed * (weights[0] if weights else 1)).sum(axis=2) > 0
    count, width = seeds.shape
    return [bits.ravel() if is_dense else bits @ (1 << np.arange(width))[::-1] + (np.arange(count) << width)]


@builtin("LSH_PROJECTION", "LSHProjectionOptions", inputs=(2, 3), types="numbers")
def lsh_projection(op: Site) -> Lowering:
    seeds, items, kind = op.input(0, FLOAT32, rank=2), op.input(1), op.options["type"]
    fits = kind in ("DENSE", "SPARSE") and seeds.shape[1] <= 32 and items.shape and items.element is not STRING
    fits = fits and (not op.optional(2) or agree(op.input(2, FLOAT32, rank=1).size, items.shape[0]))
    op.require(
        fits and max(seeds.size, 1) * max(items.size, 1) <= _MOST_ITEMS, f"it cannot project {items} with {seeds}"
    )
    op.output((element_count(seeds.shape),) if kind == "DENSE" else seeds.shape[:1], INT32)
    return Later.on_arrays(op, partial(_project, kind == "DENSE"))
