from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tflite_py.graph.value import Value
from tflite_py.memory.arena import lay_out


@given(st.lists(st.tuples(st.integers(0, 5000), st.integers(0, 79), st.integers(0, 79)), max_size=40))
def test_buffers_that_live_together_never_overlap(rows):
    lifetimes = {Value.scratch(size): sorted(ends) for size, *ends in rows}
    blocks, size = lay_out([[value for value, ends in lifetimes.items() if step in ends] for step in range(80)])
    offsets = {value: block.offset for value, block in blocks.items()}
    assert all(offset % 64 == 0 and offset + value.nbytes <= size for value, offset in offsets.items())
    for a, b in combinations(lifetimes, 2):
        if a.nbytes and b.nbytes and lifetimes[a][0] <= lifetimes[b][1] and lifetimes[b][0] <= lifetimes[a][1]:
            assert offsets[a] + a.nbytes <= offsets[b] or offsets[b] + b.nbytes <= offsets[a]


@pytest.mark.parametrize(("sizes", "largest"), [((3, 8, 2, 6, 1), 11), ((5, 5, 3, 4), 10)])
def test_a_pipeline_needs_only_its_largest_pair(sizes, largest):
    values = [Value.scratch(64 * size) for size in sizes]
    assert lay_out([values[step : step + 2] for step in range(len(sizes) - 1)])[1] == 64 * largest
