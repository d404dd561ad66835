"""How a call is timed."""

import time
from typing import Any, NamedTuple

import jax
import numpy as np


class Run(NamedTuple):
    seconds: float
    answer: Any
    sampled: bool = False  # the time is scaled up from a sample of the candidates


def once(call):
    start = time.perf_counter()
    answer = jax.block_until_ready(call())
    return Run(time.perf_counter() - start, answer)


def warm(call, budget=1.0):
    """The median of as many calls as fit in `budget` seconds, and 3 unless those take over 4 s."""
    runs = []
    while (spent := sum(run.seconds for run in runs)) < budget or (len(runs) < 3 and spent < 4):
        runs.append(once(call))
    return Run(float(np.median([run.seconds for run in runs])), runs[-1].answer)


def readable(seconds):
    for unit, size in ("h", 3600), ("s", 1):
        if seconds >= size:
            return f"{seconds / size:.{3 if seconds / size < 1000 else 4}g} {unit}"
    return f"{seconds * 1000:.3g} ms"
