"""Best subset, forward selection, the LASSO and the relaxed LASSO, over signal-to-noise ratios.

Each is tuned on a validation set, and judged by its test error over that of the true model.
"""

import argparse
import functools
import itertools
import sys

import jax
import jax.numpy as jnp
import numpy as np
from sklearn.linear_model import lasso_path
from threadpoolctl import threadpool_limits

import jaxreg
from bench import numpy_baseline as baseline
from bench.timing import once, readable, warm

METHODS = "best subset", "forward", "LASSO", "relaxed LASSO"
RATIOS = np.geomspace(0.05, 6, 10)
RELAX = np.linspace(1, 0, 10)  # the LASSO's share, so that the first is the LASSO itself
SHARES = np.geomspace(1, 1e-3, 50)  # of lam_max
TRUE_COLUMNS, CORRELATION = 5, 0.35


def truth(d):
    """The covariance of the columns, the coefficients, and the variance of the signal."""
    covariance = CORRELATION ** abs(np.arange(d) - np.arange(d)[:, None])
    coef = (np.arange(d) < TRUE_COLUMNS) * 1.0
    return covariance, coef, coef @ covariance @ coef


def draw(rng, replicates, n, d, ratio):
    """X, y, and as many rows for validation."""
    covariance, coef, signal = truth(d)
    X = rng.standard_normal((2, replicates, n, d)) @ np.linalg.cholesky(covariance).T
    y = X @ coef + (signal / ratio) ** 0.5 * rng.standard_normal(X.shape[:-1])
    return X[0], y[0], X[1], y[1]


def by_jaxreg(X, y, X_val, y_val):
    """For one replicate, each method's coefficients and intercept."""
    options = {"validation": (X_val, y_val), "rank_by": "training"}
    searches = jaxreg.best_subset, jaxreg.forward_selection
    chosen = [search(X, y, **options) for search in searches]
    models = [jnp.append(found.coef, found.intercept) for found in chosen]
    path = jaxreg.lasso_path(X, y, n_lams=len(SHARES), lam_min_ratio=SHARES[-1], relax=RELAX)
    candidates = jnp.concatenate([path.coefs, path.intercepts[..., None]], -1)
    return jnp.stack([*models, *_lassos(candidates, X_val, y_val, jnp)])


def _lassos(candidates, X_val, y_val, xp):
    """Of candidates by share and penalty, the best LASSO and the best of all."""
    A, flat = (
        xp.column_stack([X_val, xp.ones(len(y_val)), y_val]),
        candidates.reshape(-1, X_val.shape[1] + 1),
    )
    v = xp.column_stack([flat, -xp.ones(len(flat))])
    errors = (v @ (A.T @ A) * v).sum(1)
    return flat[errors[: len(SHARES)].argmin()], flat[errors.argmin()]


@functools.cache
def _subsets(d):
    return [np.array(list(itertools.combinations(range(d), k)), np.int8) for k in range(d + 1)]


def by_the_loop(X, y, X_val, y_val):
    """As `by_jaxreg`, from batched NumPy and scikit-learn, which share their cross-products."""
    (n, d), x_mean, y_mean = X.shape, X.mean(0), y.mean()
    Z = X - x_mean
    G, b = Z.T @ Z, (y - y_mean) @ Z

    def least_squares(columns):
        coef, columns = np.zeros(d), list(columns)
        coef[columns] = np.linalg.solve(G[np.ix_(columns, columns)], b[columns])
        return coef

    def with_intercepts(coefs):
        return np.concatenate([coefs, (y_mean - coefs @ x_mean)[..., None]], -1)

    scorer, added, models = baseline.Batched(X, y), [], []
    best = [subsets[scorer.scores(subsets).argmin()] for subsets in _subsets(d)]
    while len(added) < d:
        candidates = [[*added, j] for j in range(d) if j not in added]
        added = candidates[scorer.scores(candidates).argmin()]
    for found in best, [added[:size] for size in range(d + 1)]:
        sizes = with_intercepts(np.array([least_squares(columns) for columns in found]))
        errors = ((X_val @ sizes[:, :-1].T + sizes[:, -1] - y_val[:, None]) ** 2).sum(0)
        models.append(sizes[errors.argmin()])
    options = {"precompute": G, "Xy": b, "tol": 1e-8, "check_input": False, "max_iter": 100_000}
    coefs = lasso_path(Z, y - y_mean, alphas=abs(b).max() / n * SHARES, **options)[1].T
    coefs[0] = 0  # which rounding may not have left exactly so
    supports, place = np.unique(coefs != 0, axis=0, return_inverse=True)
    free = np.array([least_squares(np.flatnonzero(support)) for support in supports])[place]
    blends = RELAX[:, None, None] * coefs + (1 - RELAX[:, None, None]) * free
    return np.stack([*models, *_lassos(with_intercepts(blends), X_val, y_val, np)])


def relative_errors(models, ratio):
    covariance, coef, signal = truth(models.shape[-1] - 1)
    miss = models[..., :-1] - coef
    return 1 + ((miss @ covariance * miss).sum(-1) + models[..., -1] ** 2) * ratio / signal


def run(replicates, n, d, sampled, ratios=RATIOS, seed=0):
    """Print the table, and return the largest difference from the loop's test errors."""
    rng, batch = np.random.default_rng(seed), jax.jit(jax.vmap(by_jaxreg))
    first, ours, theirs, difference = None, 0.0, 0.0, 0.0
    _subsets(d)
    print(f"{replicates:,} replicates of {n} x {d}, in float64 on {jax.devices()[0].device_kind}")
    print("Test error over that of the true model, and in brackets the columns used")
    print(f"{'SNR':>5}" + "".join(f"{name:>16}" for name in METHODS))
    for ratio in ratios:
        data = draw(rng, replicates, n, d, ratio)
        with jax.enable_x64(True):
            first = first or once(lambda data=data: batch(*data)).seconds
            seconds, models, *_ = warm(lambda data=data: np.asarray(batch(*data)), 0.1)
        with threadpool_limits(1):
            loop = once(
                lambda data=data: [by_the_loop(*(a[i] for a in data)) for i in range(sampled)]
            )
        ours, theirs = ours + seconds, theirs + loop.seconds * replicates / sampled
        errors, used = relative_errors(models, ratio), (models[..., :-1] != 0).sum(-1)
        gap = abs(errors[:sampled] - relative_errors(np.array(loop.answer), ratio)).max()
        difference = np.maximum(difference, gap)
        cells = (f"{e:.3f} ({k:4.1f})" for e, k in zip(errors.mean(0), used.mean(0), strict=True))
        print(f"{ratio:5.2f}" + "".join(f"{cell:>16}" for cell in cells), flush=True)
    print(
        f"jaxreg {readable(ours)} (first call {readable(first)}). The loop, scaled up from "
        f"{sampled} replicates of each ratio, {readable(theirs)}: {theirs / ours:.1f} times as "
        f"long. Test errors agree to {difference:.0e}."
    )
    return difference


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.experiment", description=__doc__)
    parser.add_argument("--full", action="store_true", help="500 x 22, in place of 100 x 10")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    size = (500, 22, 1) if arguments.full else (100, 10, 100)
    sys.exit(not run(1000, *size, seed=arguments.seed) < 1e-4)


if __name__ == "__main__":
    main()
