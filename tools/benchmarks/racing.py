"""One row of a table."""

from collections.abc import Callable

import numpy as np

from tflite_py.cli.measuring import speed_up, take_turns


def race(ours: Callable[[], object], theirs: Callable[[], object], seconds: float) -> tuple[float, float, float]:
    """Our microseconds, LiteRT's, and the speed-up."""
    first, second = take_turns([ours, theirs], seconds)
    return 1e6 * np.median(np.concatenate(first)), 1e6 * np.median(np.concatenate(second)), speed_up(first, second)


def print_header(*titles: str) -> None:
    print(f"| {' | '.join(titles)} |\n|---|{'--:|' * (len(titles) - 1)}")


def print_row(title: str, *results: tuple[float, float, float]) -> None:
    cells = (f"{ours:,.1f} | {theirs:,.1f} | {ratio:.2f}x" for ours, theirs, ratio in results)
    print(f"| {title} | {' | '.join(cells)} |", flush=True)
