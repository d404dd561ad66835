"""What a penalised fit must satisfy, worked out from the rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxreg
from bench import numpy_baseline as baseline
from bench.problems import make

RATIOS = {"ridge": 0, "lasso": 1, "elastic_net": 0.5}
TALL, WIDE = (48, 9), (24, 300)  # shared, so that tests reuse compiled code
each_kind = pytest.mark.parametrize("kind", RATIOS)
each_shape = pytest.mark.parametrize("shape", [TALL, WIDE])
# The wide elastic net is slow to compile, so only some tests take it.
each_route = pytest.mark.parametrize(
    ("kind", "shape"), [*((kind, TALL) for kind in RATIOS), ("ridge", WIDE), ("lasso", WIDE)]
)


def function(kind, suffix=""):
    return getattr(jaxreg, kind + suffix)


def data(shape, seed=0, rho=0.7, targets=None):
    X, y = make(*shape, 4, rho=rho, seed=seed)
    rng = np.random.default_rng(seed)
    if targets:
        y = (y[:, None] * rng.standard_normal(targets) + X[:, :targets]) * 3.0 ** np.arange(targets)
    return X * np.geomspace(0.5, 4, shape[1]) + 3, y + 5


def tied(shape, seed):
    """Signs and whole numbers, with dependent columns, so that many correlations are equal."""
    X, y = make(*shape, 4, rho=0.5, seed=seed)
    X = np.sign(X)
    X[:, 7], X[:, 8], X[:, 6] = X[:, 0], (X[:, 1] + X[:, 2]) / 2, -X[:, 3]
    return X, y.round()


def weights(n, seed=0):
    return np.random.default_rng(seed).integers(0, 4, n).astype(float)


def deviations(X, weight=None):
    return np.sqrt(np.average((X - np.average(X, 0, weight)) ** 2, 0, weight))


def assert_optimal(
    coef,
    intercept,
    X,
    y,
    lam,
    l1_ratio,
    sample_weight=None,
    fit_intercept=True,
    standardize=False,
    tolerance=1e-10,
):
    """The optimality conditions, to a share of the largest slope that a column could have."""
    s = np.ones(len(y)) if sample_weight is None else sample_weight
    unit = deviations(X, s) if standardize else np.ones(X.shape[1])
    lam, coef = np.broadcast_to(lam, X.shape[1]), np.asarray(coef, float)
    assert not coef[lam == np.inf].any()
    kept = lam < np.inf
    X, coef, lam, unit = X[:, kept], coef[kept], lam[kept], unit[kept]
    Z, z = (a - fit_intercept * np.average(a, 0, s) for a in (X, y))
    expected = fit_intercept * np.average(y - X @ coef, 0, s)
    assert_allclose(
        intercept, expected, atol=100 * tolerance * (abs(y).max() + abs(X) @ abs(coef)).max()
    )
    slopes = 2 * Z.T @ (s * (z - Z @ coef)) - 2 * lam * (1 - l1_ratio) * unit**2 * coef
    l1 = lam * l1_ratio * unit
    excess = np.where(coef != 0, abs(slopes - l1 * np.sign(coef)), abs(slopes) - l1)
    assert (excess <= tolerance * 2 * np.sqrt((s @ Z**2 + 1e-9) * (s @ z**2))).all()


def assert_path_optimal(path, X, y, l1_ratio, penalty_factor=None, **options):
    assert np.all(path.converged)
    factor = np.ones(X.shape[1]) if penalty_factor is None else np.asarray(penalty_factor)
    for lam, coef, intercept in zip(path.lams, path.coefs, path.intercepts, strict=True):
        lams = [f if f in (0, np.inf) else lam * f for f in factor]
        assert_optimal(coef, intercept, X, y, lams, l1_ratio, **options)


def ridge_by_svd(X, y, lam, weight=None):
    """Accurate at any positive `lam`, and for any shape."""
    s = np.ones(len(y)) if weight is None else weight
    x_mean, y_mean = np.average(X, 0, s), np.average(y, 0, s)
    U, values, Vt = np.linalg.svd(np.sqrt(s)[:, None] * (X - x_mean), full_matrices=False)
    gains = np.where(values > 1e-12 * values[0], values / (values**2 + lam), 0)
    coef = Vt.T @ (gains * (U.T @ (np.sqrt(s) * (y - y_mean))))
    return coef, y_mean - x_mean @ coef


def fold_errors(fit, X, y, **held_out):
    """By the plain loop, where `fit(X, y, weight)` gives a coef and an intercept."""
    return np.array(
        [baseline.mean_error(fit, [part]) for part in baseline.held_out_parts(X, y, **held_out)]
    )
