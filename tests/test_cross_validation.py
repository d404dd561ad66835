"""Choosing a penalty, against the plain loop and scikit-learn."""

import pickle
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model, model_selection

import jaxreg
from jaxreg import Status
from tests.helpers import HARD
from tests.plain_penalized import (
    TALL,
    WIDE,
    data,
    each_kind,
    each_route,
    each_shape,
    fold_errors,
    function,
    ridge_by_svd,
    weights,
)

LAMS = np.array([30, 0.5, 1e3, 5])


def plain_scores(kind, X, y, held_out, **options):
    def fit(lam, X, y, weight):
        found = function(kind)(X, y, lam, sample_weight=weight, **options)
        return found.coef, found.intercept

    return np.array([fold_errors(partial(fit, lam), X, y, **held_out) for lam in LAMS]).T


@each_route
def test_folds_equal_the_plain_loop(kind, shape):
    (X, y), weight = data(shape), weights(shape[0]) + 0.5
    splits = list(model_selection.TimeSeriesSplit(4).split(X))
    for cv, fit_intercept in (4, True), (4, False), (splits, True):
        options = {"standardize": True, "fit_intercept": fit_intercept}
        found = function(kind, "_cv")(X, y, LAMS, cv=cv, sample_weight=weight, **options)
        folds = plain_scores(kind, X, y, {"cv": cv, "weight": weight}, **options)
        scores, se = folds.mean(0), folds.std(0, ddof=1) / 2
        assert_allclose(found.fold_scores, folds, 1e-8)
        assert_allclose([found.scores, found.score_se], [scores, se], 1e-8)
        assert found.lam == LAMS[scores.argmin()]
        assert found.lam_1se == LAMS[scores <= scores.min() + se[scores.argmin()]].max()
        refit = function(kind)(X, y, found.lam, sample_weight=weight, **options)
        assert_allclose(found.predict(X), refit.predict(X))


@each_kind
@each_shape
def test_validation(kind, shape):
    (X, y), (X_val, y_val) = data(shape), data(shape, 1)
    found = function(kind, "_cv")(X, y, LAMS, validation=(X_val, y_val))
    errors = (function(kind, "_path")(X, y, LAMS).predict(X_val) - y_val[:, None]) ** 2
    assert_allclose(found.scores, errors.mean(0))
    assert_allclose(found.score_se, errors.std(0, ddof=1) / len(y) ** 0.5)
    assert_allclose(found.fit.coef, function(kind)(X, y, found.lam).coef, atol=1e-10)
    weighted = function(kind, "_cv")(X, y, LAMS, validation=(X_val, y_val, weights(len(y))))
    assert_allclose(weighted.scores, np.average(errors, 0, weights(len(y))))


def test_against_scikit_learn():
    X, y = data(TALL)
    theirs = linear_model.RidgeCV(LAMS, store_cv_results=True).fit(X, y)
    ours = jaxreg.ridge_cv(X, y, LAMS, cv="loo")
    assert_allclose(ours.fold_scores, theirs.cv_results_)
    assert_allclose(ours.fit.coef, theirs.coef_)
    theirs = linear_model.LassoCV(cv=4, tol=1e-14, max_iter=10**6).fit(X, y)
    ours = jaxreg.lasso_cv(X, y, 2 * 36 * theirs.alphas_, cv=4)  # each fold trains on 36 rows
    assert_allclose(ours.fold_scores.T, theirs.mse_path_)


@pytest.mark.parametrize("shape", [TALL, (24, 23), (24, 24), WIDE])
@pytest.mark.parametrize("weighted", [False, True])
def test_leave_one_out_equals_n_refits(shape, weighted):
    (X, y), lams = data(shape), np.array([1e-12, 1e-3, 10, 1e12])
    X[:, 0] = np.arange(len(y)) == 3  # a row of leverage 1
    weight = weights(len(y), 1) + (np.arange(len(y)) == 3) if weighted else np.ones(len(y))

    def error(i, lam):
        coef, intercept = ridge_by_svd(X, y, lam, weight * (np.arange(len(y)) != i))
        return (X[i] @ coef + intercept - y[i]) ** 2

    errors = np.array([[error(i, lam) for lam in lams] for i in np.flatnonzero(weight)])
    found = jaxreg.ridge_cv(X, y, lams, cv="loo", sample_weight=weight)
    assert_allclose(found.fold_scores[weight > 0], errors, 1e-6)
    assert_allclose(found.scores, errors.mean(0), 1e-8)
    assert_allclose(found.score_se, errors.std(0, ddof=1) / len(errors) ** 0.5, 1e-6)


@each_shape
@pytest.mark.parametrize("options", [{"standardize": True}, {"fit_intercept": False}])
def test_leave_one_out_equals_one_fold_per_row(shape, options):
    (X, y), factor = data(shape), np.array([0, np.inf, *np.linspace(1, 2, shape[1] - 2)])
    call = partial(jaxreg.ridge_cv, X, y, LAMS, penalty_factor=factor, **options)
    assert_allclose(call(cv="loo").fold_scores, call(cv=len(y)).fold_scores, 1e-7, 1e-12)


@pytest.mark.parametrize(
    ("array", "outlier", "rtol"), [(np.asarray, 1e8, 1e-6), (jnp.asarray, 1e4, 1e-2)]
)
def test_leave_one_out_with_a_row_of_leverage_near_1(array, outlier, rtol):
    for seed in range(10):
        X, y = data(TALL, seed)
        X[3, 0], y[3] = outlier, y[3] + outlier * (seed % 2)
        expected = plain_scores("ridge", X, y, {"cv": len(y)}).mean(0)
        scores = jaxreg.ridge_cv(array(X), array(y), LAMS, cv="loo").scores
        assert_allclose(scores, expected, rtol, rtol * expected.max() / 100)


@each_shape
def test_leave_one_out_refuses_a_row_that_nothing_predicts(shape):
    for seed in range(10):
        (X, y), factor = data(shape, seed), np.arange(shape[1]) > 0
        X[:, 0] = np.arange(len(y)) == 3
        with pytest.raises(ValueError, match="use folds"):
            jaxreg.ridge_cv(X, y, LAMS, cv="loo", penalty_factor=factor, fit_intercept=False)


@pytest.mark.parametrize("standardize", [False, True])
def test_leave_one_out_passes_over_rows_without_weight(standardize):
    (X, y), call = (
        data(TALL),
        partial(jaxreg.ridge_cv, lams=LAMS, cv="loo", standardize=standardize),
    )
    found = call(X, y, sample_weight=np.arange(len(y)) > 2)
    assert_allclose(found.scores, call(X[3:], y[3:]).scores)
    assert_allclose(np.nanmean(found.fold_scores, 0), found.scores)


@each_kind
def test_hard_columns(kind):
    for hard in HARD.values():
        X, y = hard(*data(TALL))
        found = function(kind, "_cv")(X, y, LAMS, cv=4)
        assert_allclose(found.fold_scores, plain_scores(kind, X, y, {"cv": 4}), 1e-8, 1e-12)
    flat = function(kind, "_cv")(X, np.ones(len(y)), LAMS, cv=4)
    assert (flat.lam, flat.scores.any(), flat.fit.intercept) == (LAMS.max(), False, 1)


def test_a_ruined_penalty_never_wins():
    X, y = HARD["duplicate"](*data(TALL))
    found = jaxreg.ridge_cv(X, y, [1e-30, 1, 2, 3], cv=4)
    assert found.scores[0] == np.inf
    assert found.lam >= 1
    with pytest.raises(ValueError, match="nearly dependent"):
        jaxreg.ridge_cv(X, y, [1e-30] * 4, cv=4)


@pytest.mark.parametrize(
    ("kind", "shape", "cv"),
    [
        ("ridge", TALL, 4),
        ("ridge", TALL, "loo"),
        ("ridge", WIDE, "loo"),
        ("lasso", TALL, 4),
        ("elastic_net", TALL, 4),
    ],
)
def test_many_targets(kind, shape, cv):
    (X, Y), call = data(shape, targets=3), partial(function(kind, "_cv"), lams=LAMS, cv=cv)
    alone = [call(X, y) for y in Y.T]
    own = call(X, Y, per_target=True)
    assert_array_equal(own.lam, [[found.lam] for found in alone])
    assert_array_equal(own.lam_1se, [[found.lam_1se] for found in alone])
    assert_allclose(own.scores.T, [found.scores for found in alone])
    assert_allclose(own.score_se.T, [found.score_se for found in alone])
    assert_allclose(own.fit.coef, [found.fit.coef for found in alone], atol=1e-9)
    shared = call(X, Y)
    assert_allclose(shared.fold_scores, np.mean([found.fold_scores for found in alone], 0))
    assert shared.lam == LAMS[own.scores.mean(1).argmin()]
    assert "3 targets" in repr(own)


@pytest.mark.parametrize("per_target", [False, True])
def test_a_bad_target_ruins_only_itself(per_target):
    X, Y = data(TALL, targets=3)
    call = partial(jaxreg.lasso_cv, n_lams=8, per_target=per_target)
    expected = call(X, Y[:, ::2])
    Y[5, 1] = np.nan
    found = jax.jit(call)(X, Y)
    assert_array_equal(found.status, [Status.OK, Status.BAD_DATA, Status.OK])
    assert_allclose(found.fit.coef[::2], expected.fit.coef, atol=1e-3)
    assert np.isnan(found.fit.coef[1]).all()


@each_kind
def test_jit_and_vmap(kind):
    call = function(kind, "_cv")
    Xs, ys = map(np.stack, zip(*(data(TALL, seed) for seed in range(3)), strict=True))
    batch = jax.jit(jax.vmap(call))(Xs, ys)
    assert batch.scores.dtype == jnp.float32
    assert_allclose(batch.scores, [found.scores for found in map(call, Xs, ys)], 1e-4)
    assert batch.predict(Xs[0]).shape == (TALL[0], 3)


def test_memory_never_holds_penalties_by_targets_by_columns():
    X, Y = (jax.ShapeDtypeStruct((300, size), np.float32) for size in (100, 5000))
    for call in jaxreg.ridge_cv, partial(jaxreg.ridge_cv, cv="loo"), jaxreg.lasso_cv:
        compiled = jax.jit(partial(call, n_lams=400, per_target=True)).lower(X, Y).compile()
        assert compiled.memory_analysis().temp_size_in_bytes < 400 * 5000 * 100 * 4 / 4


def test_frames_and_pickles():
    X, y = data(TALL)
    frame = pd.DataFrame(X, columns=list("abcdefghi"))
    found = pickle.loads(pickle.dumps(jaxreg.lasso_cv(frame, y, LAMS, cv=4)))
    assert_allclose(found.predict(frame.iloc[:, ::-1]), found.predict(X))
    assert found.fit.status is found.status is Status.OK
    assert f"Of 4 tried, lam {found.lam:g}" in repr(found)
