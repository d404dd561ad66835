"""How a call is timed."""

import time
from typing import Any, NamedTuple

import jax
import numpy as np

BUDGET = 1.0  # seconds


class Run(NamedTuple):
    seconds: float
    answer: Any
    sampled: bool = False  # the time is scaled up from a sample of the candidates


def once(call):
    start = time.perf_counter()
    answer = jax.block_until_ready(call())
    return Run(time.perf_counter() - start, answer)


def warm(call, share=1.0):
    """The median of the calls that fit a share of `BUDGET`, and of 3 unless they take long."""
    runs, spent = [], 0
    while spent < share * BUDGET or (len(runs) < 3 and spent < 4 * BUDGET):
        runs.append(once(call))
        spent += runs[-1].seconds
    return Run(float(np.median([run.seconds for run in runs])), runs[-1].answer)


def readable(seconds):
    for unit, size in ("h", 3600), ("s", 1):
        if seconds >= size:
            return f"{seconds / size:.{3 if seconds / size < 1000 else 4}g} {unit}"
    return f"{seconds * 1000:.3g} ms"
