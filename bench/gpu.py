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
from bench.problems import make
from bench.timing import Run

_SAMPLE = 500  # of a batch's problems, for the rivals that run on the host


def _normals(seed, *shapes):
    """Drawn on the device, as the host would take longer than the job."""
    return map(jax.random.normal, jax.random.split(jax.random.key(seed), len(shapes)), shapes)


def _lasso_batch(count, seed):
    """Problems like `make(200, 50, 5)`, each at a hundredth of its `lam_max`."""
    Z, coefs, noise = _normals(seed, (count, 200, 50), (count, 1, 5), (count, 200))
    Xs = Z @ np.linalg.cholesky(0.5 ** abs(np.arange(50)[:, None] - np.arange(50))).T
    signal = (Xs[..., ::10] * jnp.sign(coefs)).sum(-1)
    ys = signal + (5 / 3) ** 0.5 * noise
    arrays = Xs, ys, jax.jit(jax.vmap(jaxreg.lam_max))(Xs, ys) / 100
    job = penalized.lasso_batch(*(np.asarray(a[:_SAMPLE]) for a in arrays))
    fit = jax.jit(jax.vmap(jaxreg.lasso))

    def scaled_up(rival, answer):
        run = rival(answer)
        return Run(run.seconds * count / _SAMPLE, run.answer, sampled=True)

    def difference(fits, theirs):
        return job.difference(fits.coef[:_SAMPLE], theirs) if fits.converged.all() else np.inf

    return job._replace(
        name=f"lasso, {count:,} problems of 200 x 50 under vmap",
        ours=partial(fit, *arrays),
        rivals={name: partial(scaled_up, rival) for name, rival in job.rivals.items()},
        difference=difference,
        gap=lambda answer: job.gap(getattr(answer, "coef", answer)[:_SAMPLE]),
        target=None,
    )


def _ridge_per_target(n, d, targets, seed):
    X, lams = jnp.float32(make(n, d, 0, seed=seed)[0]), jnp.geomspace(1e5, 1, 20)
    coefs, noise = _normals(seed, (d, targets), (n, targets))
    Y = X @ coefs + (d / 3) ** 0.5 * noise
    on_gpu = jax.default_backend() != "cpu"

    def peer(_):
        data = map(np.array, (X, Y, lams))
        return peers.ridge_per_target_in("torch" if on_gpu else "numpy", *data, 5, on_gpu)

    def difference(found, scores):
        return abs(np.asarray(found.scores) / scores - 1).max()

    name = f"ridge_cv, {targets:,} targets with a penalty each, {n:,} x {d:,}"
    ours = partial(jaxreg.ridge_cv, X, Y, lams, per_target=True)
    rivals = {"PyTorch" if on_gpu else "NumPy": peer}
    return workloads.Workload(name, ours, rivals, difference, ("PyTorch", 2), tolerance=1e-3)


def jobs(is_small, seed):
    """Each with its dtype, the number of items, what they are, and the rate to aim for."""
    plain, by_folds, problems = (24, 20, _SAMPLE) if is_small else (38, 32, 100_000)
    yield workloads.all_subsets(plain, seed), "float64", 2**plain, "subsets", 1e11
    yield workloads.all_subsets(by_folds, seed, cv=5), "float64", 2**by_folds, "subsets", 5e9
    yield _lasso_batch(problems, seed), "float32", problems, "problems", 1e6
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
