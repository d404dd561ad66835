"""Ridge and the LASSO against closed forms, NumPy, scikit-learn and the optimality conditions."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model

import jaxreg
from bench import numpy_baseline as baseline
from bench.problems import make
from tests.helpers import HARD, problem

each_fit = pytest.mark.parametrize("fit", [jaxreg.ridge, jaxreg.lasso])
each_solver = pytest.mark.parametrize("solver", ["auto", "fista", "ista"])
HAND = np.array([[-1], [1], [-1], [1]]), np.array([-2, 2, -2, 2])


def lam_max(X, y):
    return 2 * np.abs(X.T @ (y - y.mean())).max()


@pytest.mark.parametrize("lam", [0, 1, 8, 16, 100, np.inf])
def test_by_hand(lam):
    assert_allclose(jaxreg.ridge(*HAND, lam).coef, [8 / (4 + lam)])
    assert_allclose(jaxreg.lasso(*HAND, lam).coef, [max(0, 2 - lam / 8)])


def test_soft_threshold():
    v, t = np.array([[-3, -1, 0, 0.5, 2]]), np.array([[0], [1], [np.inf]])
    expected = baseline.soft_threshold(v, t)
    assert_array_equal(jaxreg.soft_threshold(v, t), expected)
    assert_array_equal(jax.jit(jax.vmap(jaxreg.soft_threshold, (None, 0)))(v[0], t), expected)
    assert jax.grad(jaxreg.soft_threshold, (0, 1))(-3.0, 1.0) == (1, 1)
    assert np.isnan(jaxreg.soft_threshold(1, jnp.array(-1)))


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
@pytest.mark.parametrize("shape", [(60, 12), (8, 12)])
def test_against_scikit_learn(shape, weighted, fit_intercept):
    X, y = make(*shape, 4, seed=1)
    X, y, lam = X + 1, y + 2, 1.5
    weight = np.random.default_rng(0).uniform(0, 2, len(y)) if weighted else None
    alpha = lam / (2 * (weight.sum() if weighted else len(y)))
    for fit, theirs in [
        (jaxreg.ridge, linear_model.Ridge(lam)),
        (jaxreg.lasso, linear_model.Lasso(alpha, tol=1e-14, max_iter=10**6)),
    ]:
        theirs.set_params(fit_intercept=fit_intercept).fit(X, y, weight)
        ours = fit(X, y, lam, sample_weight=weight, fit_intercept=fit_intercept)
        assert ours.converged
        assert_allclose(ours.coef, theirs.coef_, atol=1e-9)
        assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-9)


@each_solver
def test_solvers_reach_the_gap_that_they_report(solver):
    X, y = problem(0, rho=0.9)
    fit = jaxreg.lasso(X, y, 5.0, solver=solver, tol=1e-8)
    assert fit.converged
    assert fit.gap <= 1e-8
    assert_allclose(fit.gap, baseline.lasso_gap(X, y, 5.0, fit.coef), atol=1e-12)
    assert_allclose(fit.coef, baseline.lasso(X, y, 5.0, accelerate=False)[0], atol=1e-5)


def test_acceleration_saves_steps():
    X, y = problem(0, rho=0.95)
    ista, fista = (jaxreg.lasso(X, y, 1.0, solver=s).n_iter for s in ("ista", "fista"))
    assert fista < ista / 3


@each_solver
def test_max_iter_is_reported(solver):
    X, y = problem(0, rho=0.9)
    with pytest.warns(jaxreg.ConvergenceWarning, match="max_iter") as caught:
        fit = jaxreg.lasso(X, y, 1.0, solver=solver, max_iter=3)
    assert caught[0].filename == __file__
    assert (fit.converged, fit.n_iter, fit.status) == (False, 3, jaxreg.Status.NOT_CONVERGED)
    assert_allclose(fit.gap, baseline.lasso_gap(X, y, 1.0, fit.coef))
    traced = jaxreg.lasso(X, y, jnp.array(1.0), solver=solver, max_iter=3)
    assert not traced.converged
    assert_allclose(traced.coef, fit.coef, atol=1e-5)


@pytest.mark.parametrize("rows", [10, 80])
@pytest.mark.parametrize("seed", range(12))
def test_lasso_meets_the_optimality_conditions(seed, rows):
    rng = np.random.default_rng(seed)
    X, y = make(rows, 30, 5, rho=rng.choice([0, 0.9, 0.999]), seed=seed)
    if seed % 2:  # tied correlations, and dependent columns
        X, y = np.sign(X), y.round()
        X[:, 7], X[:, 8] = X[:, 0], (X[:, 1] + X[:, 2]) / 2
    top = lam_max(X, y)
    for lam in top * np.logspace(0, -9, 10):
        fit = jaxreg.lasso(X, y, lam)
        slopes, used = 2 * X.T @ (y - fit.predict(X)), fit.coef != 0
        assert_allclose(slopes[used], lam * np.sign(fit.coef[used]), rtol=0, atol=1e-11 * top)
        assert (np.abs(slopes) <= lam + 1e-11 * top).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_eigenvalue_that_power_iteration_misses(dtype, x64):
    rng = np.random.default_rng(1)
    start = np.random.default_rng(0).standard_normal(32)  # the solver's own
    signs = min(rng.choice([-1, 1], (10**4, 32)), key=lambda s: abs(s @ start))
    Q, _ = np.linalg.qr(rng.standard_normal((80, 32)))
    for top in 1.2, 1.4, 1.7:
        G = np.eye(32) + (top - 1) / 32 * np.outer(signs, signs)
        X, y = Q @ np.linalg.cholesky(G).T, rng.standard_normal(80)
        fit = jaxreg.lasso(jnp.asarray(X, dtype), jnp.asarray(y, dtype), 0, fit_intercept=False)
        assert fit.converged
        assert_allclose(fit.coef, np.linalg.lstsq(X, y)[0], atol=1e-4)


@each_solver
def test_lam_max_gives_exact_zeros(solver):
    for seed in range(10):
        X, y = problem(seed)
        assert not jaxreg.lasso(X, y, lam_max(X, y), solver=solver).coef.any()
        assert jaxreg.lasso(X, y, 0.999 * lam_max(X, y), solver=solver).coef.any()


@each_fit
@pytest.mark.parametrize("case", HARD)
def test_lam_0_is_least_squares(fit, case):
    X, y = HARD[case](*problem(1))
    coef, intercept = baseline.least_squares(X, y, range(X.shape[1]))
    found = fit(X, y, 0)
    assert_allclose(found.predict(X), X @ coef + intercept, atol=1e-7)
    if fit is jaxreg.ridge:  # the LASSO may share weight between dependent columns
        assert_allclose(found.coef, coef, atol=1e-7)


@each_fit
def test_constant_column_and_constant_target(fit):
    X, y = HARD["constant column"](*problem(2))
    assert fit(X, y, 1e-30).coef[1] == 0
    flat = fit(X, np.full_like(y, 0.1), 1.0)
    assert (flat.converged, flat.intercept, flat.coef.any()) == (True, 0.1, False)
    assert fit([[1, 2]], [3], 1.0).predict([[5, 5]]) == 3


def test_ridge_shares_weight_between_duplicates_or_says_that_it_cannot():
    X, y = HARD["duplicate"](*problem(3))
    for lam in 0.1, 1e-15:
        assert_allclose(*jaxreg.ridge(X, y, lam).coef[[2, 5]])
    with pytest.raises(ValueError, match=r"nearly dependent.*raise lam"):
        jaxreg.ridge(X, y, 1e-30)
    assert np.isnan(jaxreg.ridge(X, y, jnp.array(1e-9)).coef).all()


@each_fit
def test_whole_weights_are_repeated_rows(fit):
    X, y = problem(4)
    weight = np.random.default_rng(0).integers(0, 4, len(y))
    X[weight == 0] = 1e12
    repeated = fit(X.repeat(weight, 0), y.repeat(weight), 3.0)
    assert_allclose(
        fit(X, y, 3.0, sample_weight=weight).predict(X[weight > 0]), repeated.predict(X[weight > 0])
    )


@pytest.mark.parametrize("unit", [1e-9, 1e9])
@pytest.mark.parametrize(("array", "rtol"), [(np.asarray, 1e-9), (jnp.asarray, 1e-3)])
def test_units(unit, array, rtol):
    X, y = problem(5)
    for fit in jaxreg.ridge, jaxreg.lasso:
        scaled = fit(array(X * unit), array(y * unit), 9 * unit**2)
        assert_allclose(scaled.coef, fit(X, y, 9).coef, rtol=rtol)


@each_fit
@each_solver
def test_jit_and_vmap(fit, solver):
    options = {"solver": solver} if fit is jaxreg.lasso else {}
    Xs, ys = map(np.stack, zip(*(problem(seed) for seed in range(4)), strict=True))
    lams = np.array([0, 1, 30, np.inf])
    batch = jax.jit(jax.vmap(lambda *args: fit(*args, **options)))(Xs, ys, lams)
    assert batch.coef.dtype == jnp.float32
    assert batch.converged.all()
    expected = [fit(*args).coef for args in zip(Xs, ys, lams, strict=True)]
    assert_allclose(batch.coef, expected, atol=1e-4)


@each_fit
def test_vmap_over_one_argument(fit, x64):
    X, y = make(150, 120, 5)  # wide enough that the batch is split
    ys, lams = y + np.eye(9, 150), np.arange(1.0, 10)
    by_target = jax.vmap(fit, (None, 0, None))(X, ys, 2.0)
    assert_allclose(by_target.coef, [fit(X, y, 2.0).coef for y in ys], atol=1e-9)
    by_lam = jax.vmap(fit, (None, None, 0))(X, y, lams)
    assert_allclose(by_lam.coef, [fit(X, y, lam).coef for lam in lams], atol=1e-9)


def test_batched_baselines_equal_the_loops():
    Xs, ys = map(np.stack, zip(*(problem(seed) for seed in range(3)), strict=True))
    lams = np.array([1.0, 5, 20])
    for batched, fit in (
        (baseline.batched_ridge, jaxreg.ridge),
        (baseline.batched_lasso, jaxreg.lasso),
    ):
        expected = [fit(*args).coef for args in zip(Xs, ys, lams, strict=True)]
        assert_allclose(batched(Xs, ys, lams), expected, atol=1e-7)
