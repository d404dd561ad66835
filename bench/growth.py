"""Time and peak memory as a job grows tenfold, each in a new process: `python -m bench.growth`."""

import multiprocessing
from functools import partial

import jaxreg
from bench.memory import peak_mib
from bench.problems import many_targets
from bench.timing import once, readable

JOBS = {  # a call, its (rows, columns, targets), and which of those grow
    "lasso_cv": (jaxreg.lasso_cv, (20_000, 100, 1), [0, 1]),
    "ridge_cv": (jaxreg.ridge_cv, (20_000, 100, 1), [0, 1]),
    "ridge_cv, per target": (partial(jaxreg.ridge_cv, per_target=True), (1000, 200, 5000), [2]),
    "lasso": (partial(jaxreg.lasso, lam=100), (1000, 200, 5000), [2]),
    "ridge_cv, leave-one-out": (partial(jaxreg.ridge_cv, cv="loo"), (200, 10_000, 1), [1]),
    "lasso_path": (jaxreg.lasso_path, (200, 10_000, 1), [1]),
}


def measure(name, axis):
    call, shape, _ = JOBS[name]
    shape = [size * (10 if i == axis else 1) for i, size in enumerate(shape)]
    X, Y = many_targets(*shape)
    run = partial(call, X, Y.squeeze())
    first, peak = once(run).seconds, peak_mib()
    seconds = first if first > 30 else min(once(run).seconds for _ in range(2))
    size = " x ".join(f"{size:,}" for size in shape)
    return f"{name:24}{size:>22}{readable(seconds):>9}{peak:6.0f} MiB"


if __name__ == "__main__":
    print("Rows x columns x targets. A time over 30 s includes compilation.")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name, (_, _, axes) in JOBS.items():
            for axis in None, *axes:
                print(pool.apply(measure, (name, axis)), flush=True)
