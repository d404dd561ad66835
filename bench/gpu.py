"""The jobs that a GPU is for, on JAX's default device, beside this machine's baselines."""

import argparse
import os
import sys
from functools import partial

# PyTorch shares the card, of which JAX would otherwise claim three quarters.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax
import jax.numpy as jnp
import numpy as np

import jaxreg
from bench import peers, penalized, workloads
from bench.__main__ import report
from bench.problems import many_targets


def _ridge_per_target(n, d, targets, seed):
    X, Y = map(np.float32, many_targets(n, d, targets, seed))
    lams = np.geomspace(1e5, 1, 20, dtype=np.float32)
    on_gpu = jax.default_backend() != "cpu"
    peer = partial(peers.ridge_per_target_in, X=X, Y=Y, lams=lams, folds=5)
    rivals = {
        "PyTorch": lambda _: peer("torch", on_gpu=on_gpu),
        "NumPy": lambda _: peer("numpy", on_gpu=False),
    }
    ours = partial(jaxreg.ridge_cv, *map(jnp.asarray, (X, Y, lams)), per_target=True)
    name = f"ridge_cv, {targets:,} targets with a penalty each, {n:,} x {d:,}"

    def difference(found, scores):
        return abs(np.asarray(found.scores) / scores - 1).max()

    return workloads.Workload(name, ours, rivals, difference, ("PyTorch", 2), tolerance=1e-3)


def jobs(is_small, seed):
    """Each with its dtype, the number of items, what they are, and the rate to aim for."""
    plain, by_folds, problems = (24, 20, 500) if is_small else (36, 32, 100_000)
    yield workloads.all_subsets(plain, seed), "float64", 2**plain, "subsets", 1e11
    yield workloads.all_subsets(by_folds, seed, cv=5), "float64", 2**by_folds, "subsets", 5e9
    yield next(penalized.batches(seed, problems)), "float32", problems, "problems", 1e6
    size = (500, 100, 1000) if is_small else (5000, 1000, 100_000)
    yield _ridge_per_target(*size, seed), "float32", size[-1], "targets", None


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.gpu", description=__doc__)
    parser.add_argument("--small", action="store_true", help="sizes that a CPU can run")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if jax.default_backend() == "cpu" and not arguments.small:
        parser.error('JAX sees no GPU. Install "jaxreg[gpu]", or pass --small.')
    print(
        f"JAX {jax.__version__} on {jax.devices()[0].device_kind}, with {os.cpu_count()} CPU cores"
        "\nRatios are the rival's time over ours. ~ marks a time scaled up from a sample."
    )
    agreed = True
    for job, dtype, count, items, aim in jobs(arguments.small, arguments.seed):
        seconds, agrees = report(job._replace(name=f"{job.name}, {dtype}"))
        goal = f" (aim on an H100: {aim:.0e})" if aim else ""
        print(f"  {count / seconds:.2g} {items} a second{goal}", flush=True)
        agreed &= agrees
    sys.exit(not agreed)


if __name__ == "__main__":
    main()
