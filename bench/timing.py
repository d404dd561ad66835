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
    """The median of repeated calls: at least 3, and as many as fit in `budget` seconds."""
    runs = []
    while len(runs) < 3 or sum(run.seconds for run in runs) < budget:
        runs.append(once(call))
    return Run(float(np.median([run.seconds for run in runs])), runs[-1].answer)


def readable(seconds):
    for unit, size in ("h", 3600), ("s", 1):
        if seconds >= size:
            return f"{seconds / size:.{3 if seconds / size < 1000 else 4}g} {unit}"
    return f"{seconds * 1000:.3g} ms"
