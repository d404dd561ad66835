"""How a call is timed."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

BUDGET = 0.2  # seconds, as are the next three
SPELL, _REST, _ALL_TURNS = 0.05, 0.06, 3.0
_TURNS = 7


class Run(NamedTuple):
    seconds: float
    answer: Any
    sampled: bool = False  # the time is scaled up from a sample of the candidates
    again: Callable | None = None  # gives the seconds of one more short spell


def once(call):
    start = time.perf_counter()
    answer = jax.block_until_ready(call())
    return Run(time.perf_counter() - start, answer)


def warm(call, budget=BUDGET):
    """The median of the calls that fit the budget, and of 3 unless they take long."""
    runs, spent = [], 0
    while spent < budget or (len(runs) < 3 and spent < 10 * budget):
        runs.append(once(call))
        spent += runs[-1].seconds
    seconds = float(np.median([run.seconds for run in runs]))
    return Run(seconds, runs[-1].answer, again=lambda: warm(call, SPELL).seconds)


def ratio(ours, theirs):
    """Their time over ours: the median of turns, as the machine's load changes within seconds."""
    is_slow = ours.seconds + theirs.seconds * (not theirs.sampled) > _ALL_TURNS
    if theirs.again is None or is_slow:
        return theirs.seconds / ours.seconds

    def rested(run):
        time.sleep(_REST)  # until the other side's idle threads stop spinning
        return run.again()

    ratios, end = [], time.perf_counter() + _ALL_TURNS
    while len(ratios) < _TURNS and time.perf_counter() < end:
        ratios.append(rested(theirs) / rested(ours))
    return float(np.median(ratios))


def readable(seconds):
    for unit, size in ("h", 3600), ("s", 1):
        if seconds >= size:
            return f"{seconds / size:.{3 if seconds / size < 1000 else 4}g} {unit}"
    return f"{seconds * 1000:.3g} ms"
