"""Ridge from NumPy input on ill-conditioned designs, against exact arithmetic and NIST's values."""

import json
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxreg
from tests.conftest import DATA


def exact_ridge(X, y, lam, weight, fit_intercept):
    """The normal equations, in fractions."""
    exactly = np.vectorize(Fraction, otypes=[object])
    X, y, weight, lam = (exactly(np.asarray(a, float)) for a in (X, y, weight, lam))
    if fit_intercept:
        X, y = X - weight @ X / weight.sum(), y - weight @ y / weight.sum()
    M = np.column_stack([(X.T * weight) @ X + np.diag(lam), (X.T * weight) @ y])
    for j in range(len(M)):
        row = M[j] / M[j, j]
        M -= np.outer(M[:, j], row)
        M[j] = row
    return M[:, -1].astype(float)


@pytest.mark.parametrize("digits", range(1, 11))
@pytest.mark.parametrize("seed", range(4))
def test_error_grows_with_the_condition_number_and_not_its_square(digits, seed):
    rng, condition = np.random.default_rng([seed, digits]), 10.0**digits
    U, V = (np.linalg.qr(rng.standard_normal((n, 5)))[0] for n in (30, 5))
    X = U * np.geomspace(1, 1 / condition, 5) @ V
    y, units = X @ rng.standard_normal(5), 10.0 ** rng.integers(-9, 9, 5)
    X, y = X * units, y + rng.standard_normal(30) / condition
    lam, weight = (seed % 2) * (units / condition) ** 2, rng.integers(0, 4, 30)
    expected = exact_ridge(X, y, lam, weight, seed < 2) * units
    fit = jaxreg.ridge(X, y, lam, sample_weight=weight, fit_intercept=seed < 2)
    assert_allclose(
        fit.coef * units, expected, atol=(1e-12 + 1e-14 * condition) * abs(expected).max()
    )


def test_targets_and_left_out_columns_on_the_route_through_the_rows():
    x = np.linspace(5, 9, 40)
    X, y = x[:, None] ** np.arange(1, 11), np.column_stack([np.sin(3 * x), np.ones(40), x**2])
    lam, kept = np.r_[np.zeros(3), np.inf, np.zeros(6)], np.arange(10) != 3
    fit = jaxreg.ridge(X, y, lam[None])
    assert not fit.coef[:, 3].any() and not fit.coef[1].any()
    assert_allclose(
        fit.coef[0, kept], exact_ridge(X[:, kept], y[:, 0], lam[kept], x * 0 + 1, True), 1e-5
    )
    assert_allclose(fit.predict(X)[:, 1:], y[:, 1:], rtol=1e-9)


def test_a_column_that_only_rounding_keeps_apart_is_dependent():
    rng = np.random.default_rng(0)
    start, duration = 1.7e9 + rng.uniform(0, 1e3, 50), rng.uniform(0, 10, 50)
    X, y = np.column_stack([start, start + duration, duration]), rng.standard_normal(50)
    fit = jaxreg.ridge(X, y, 0)
    assert fit.coef[2] == 0
    assert_allclose(fit.coef[:2], jaxreg.ridge(X[:, :2], y, 0).coef)


@pytest.mark.parametrize("n", [30, 500, 4000, 300_000])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_sorted_dummies_are_dependent_at_any_length(n, fit_intercept):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        level = np.sort(np.r_[range(4), rng.choice(4, n, p=[0.05, 0.15, 0.3, 0.5])])
        X = np.column_stack([np.eye(4)[level], np.ones(n + 4)])
        y, weight = rng.standard_normal(n + 4), np.full(n + 4, 0.1) if seed % 2 else None
        fit = jaxreg.ridge(X, y, 0, fit_intercept=fit_intercept, sample_weight=weight)
        assert not fit.coef[4 - fit_intercept :].any()
        assert_allclose(fit.predict(X[-1:]), y[level == 3].mean(), atol=1e-12)


def test_duplicates_share_their_weight_or_are_refused():
    X, y = np.random.default_rng(0).standard_normal((2, 40))
    X, half = np.column_stack([X, X]), np.polyfit(X, y, 1)[0] / 2
    for lam in 1e-9, 1e-14, 1e-20:
        assert_allclose(jaxreg.ridge(X, y, lam).coef, half, rtol=1e-9)
    for lam in 1e-26, 1e-40:
        with pytest.raises(ValueError, match="nearly dependent"):
            jaxreg.ridge(X, y, lam)


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-17, reason="no extended precision here")
@pytest.mark.parametrize(
    ("name", "digits"),
    {
        **dict.fromkeys(["norris", "pontius", "noint1", "noint2"], 12),
        **{"longley": 13, "filip": 7, "wampler1": 10, "wampler2": 9, "wampler3": 9},
        **{"wampler4": 7, "wampler5": 6.5},
    }.items(),
)
def test_nist(dataset, name, digits):
    X, y, _ = dataset(f"nist_{name}")
    certified = json.loads((DATA / "nist_certified.json").read_text())[f"nist_{name}"]
    fit = jaxreg.ridge(X, y, 0, fit_intercept=certified["has_intercept"])
    assert_allclose(fit.coef, certified["coefficients"], rtol=10.0**-digits)
    assert_allclose(fit.intercept, certified["intercept"] or 0, rtol=10.0**-digits)
