"""Peak memory of long searches, each in a process of its own: `python -m bench.memory`."""

import multiprocessing
import resource
import sys

import jaxreg
from bench.problems import make
from bench.timing import once, readable

EXHAUSTIVE = {"solver": "exhaustive"}
JOBS = {
    "all 2^22 subsets": (22, EXHAUSTIVE),
    "all 2^32 subsets": (32, EXHAUSTIVE),
    "all 2^28 subsets, 5-fold CV": (28, {"cv": 5}),
    "best 5 of 200, enumerated": (200, {"k": 5, **EXHAUSTIVE}),
    "100 columns, 20 s of bounds": (100, {"time_limit": 20}),
    "300 columns, 20 s of bounds": (300, {"time_limit": 20}),
    "10 of 1,500, 20 s of bounds": (1500, {"k": 10, "time_limit": 20}),
}


def peak_mib():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**20


def measure(name):
    d, options = JOBS[name]
    X, y = make(max(1000, 2 * d), d, 6)
    run = once(lambda: jaxreg.best_subset(X, y, progress=False, **options))
    return f"{name:28}{readable(run.seconds):>8} with compilation{peak_mib():6.0f} MiB"


if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for line in pool.imap(measure, JOBS):
            print(line, flush=True)
