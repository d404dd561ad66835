"""Peak memory of long searches, each in a process of its own: `python -m bench.memory`."""

import multiprocessing
import resource
import sys

import jaxreg
from bench.problems import make
from bench.timing import once, readable

JOBS = {
    "all 2^22 subsets": (22, {}),
    "all 2^32 subsets": (32, {}),
    "all 2^28 subsets, 5-fold CV": (28, {"cv": 5}),
    "best 5 of 200": (200, {"k": 5}),
}


def measure(name):
    d, options = JOBS[name]
    X, y = make(1000, d, 6)
    run = once(lambda: jaxreg.best_subset(X, y, **options))
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    return f"{name:28}{readable(run.seconds):>8} with compilation{peak / 2**20:6.0f} MiB"


if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for line in pool.imap(measure, JOBS):
            print(line, flush=True)
