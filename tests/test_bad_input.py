"""Bad input raises an error that names it, or, where it is traced, gives NaN and a status."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.model_selection import GroupKFold

import jaxreg
from jaxreg import Status
from tests.helpers import SEARCHES, D, problem

X, y = problem(0)
n = len(y)
FITS = [partial(jaxreg.ridge, lam=1.0), partial(jaxreg.lasso, lam=1.0)]
SCORED = [*SEARCHES, partial(jaxreg.fit_subsets, masks=np.eye(D))]
LOSS = partial(jaxreg.validation_loss, jaxreg.ridge, 1.0)


def put(array, index, value):
    array = array.astype(object if value is None else float)
    array[index] = value
    return array


def refused(message):
    return pytest.raises((ValueError, TypeError), match=message)


BAD_DATA = [
    ({"X": put(X, (3, 2), np.nan)}, "X holds nan at row 3, column 2"),
    ({"X": put(X, (3, 2), None)}, "X must be numeric, but holds None at row 3, column 2"),
    ({"X": np.ma.masked_equal(X, X[4, 1])}, "X has a masked entry at row 4, column 1"),
    ({"X": pd.DataFrame(put(X, (3, 2), np.nan)).convert_dtypes()}, "nan at row 3, column 2"),
    ({"X": X * 1e200}, "too large to square"),
    ({"X": X * 1e-200}, "too small"),
    ({"X": X[:, 0]}, r"X must have shape \(rows, columns\).*reshape"),
    ({"X": X[:0], "y": y[:0]}, "at least one row"),
    ({"X": X[:, :0]}, "one column"),
    ({"X": X + 0j}, "X is complex"),
    ({"X": X.astype(str)}, "X must be numeric, but holds text"),
    ({"X": pd.DataFrame(X).assign(c=pd.Categorical([1, 2] * (n // 2)))}, "categorical.*dummy"),
    ({"X": pd.DataFrame(X).assign(c="a")}, "holds text in column 'c'"),
    ({"y": scipy.sparse.csr_array(y[:, None])}, "y is sparse"),
    ({"X": [[1, 2], [3]]}, "X has rows of different lengths"),
    ({"X": np.broadcast_to(1.0, (20_000, 20_000)), "y": np.ones(20_000)}, "20,000 columns"),
    ({"y": put(y, 5, np.inf)}, "y holds inf at row 5"),
    ({"y": y[1:]}, rf"y has shape \({n - 1},\), but there are {n} rows"),
    ({"y": X[..., None]}, "y has shape"),
    ({"y": None}, "y is None"),
    ({"sample_weight": put(y**2, 6, -1)}, "sample_weight is negative at row 6"),
    ({"sample_weight": put(y**2, 6, np.nan)}, "sample_weight holds nan at row 6"),
    ({"sample_weight": 0 * y}, "sample_weight is all zero"),
    ({"sample_weight": [1, 2]}, "sample_weight has shape"),
    ({"fit_intercept": "no"}, "fit_intercept is 'no'"),
]


@pytest.mark.parametrize(
    "call",
    [
        *FITS,
        *SCORED,
        partial(LOSS, cv=3),
        partial(jaxreg.lam_max, standardize=True),
        jaxreg.ridge_path,
        jaxreg.ridge_cv,
    ],
)
@pytest.mark.parametrize(("change", "message"), BAD_DATA)
def test_data(call, change, message):
    with refused(message):
        call(**{"X": X, "y": y} | change)


BAD_HELD_OUT = [
    ({"cv": 3, "validation": (X, y)}, "validation and cv are both given"),
    ({"validation": X}, "validation must be a tuple"),
    ({"validation": (X[:, 1:], y)}, "validation X has 6 columns"),
    ({"validation": (X, put(y, 2, np.nan))}, "validation y holds nan at row 2"),
    ({"validation": (X, y, -(y**2))}, "validation weights is negative"),
    ({"validation": (put(X, (3, 1), 1e160), y)}, "too large to square"),
    ({"validation": (X, put(y, 3, 1e160))}, "too large to square"),
    ({"cv": GroupKFold(3)}, r"cv could not split.*splitter.split\(X, y, groups\)"),
    ({"cv": 1}, "cv is 1"),
    ({"cv": n + 1}, f"cv is {n + 1}, with {n} rows"),
    ({"cv": 2.5}, "cv must be a whole number"),
    ({"cv": "loo"}, "cv is .loo."),
    ({"cv": [0, 1, 0]}, "cv has shape"),
    ({"cv": np.zeros(n)}, "the same label"),
    ({"cv": put(np.arange(n) % 3, 0, np.nan)}, "missing labels"),
    ({"cv": [(np.arange(n), [])]}, "no test rows"),
    ({"cv": [([0, 1], [n])]}, "indices from 0"),
    ({"cv": 2, "sample_weight": np.arange(n) < n // 2}, "sample_weight is zero on all"),
]


WITHOUT_LEAVE_ONE_OUT = [
    *SCORED,
    partial(jaxreg.validation_loss, jaxreg.lasso, 1.0),
    partial(jaxreg.lasso_cv, lams=[1.0]),
    partial(jaxreg.tune, jaxreg.lasso, lams=[1.0]),
]


@pytest.mark.parametrize("call", WITHOUT_LEAVE_ONE_OUT)
@pytest.mark.parametrize(("options", "message"), BAD_HELD_OUT)
def test_held_out_data(call, options, message):
    with refused(message):
        call(X, y, **options)


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": D + 1}, "k is 8, but X has 7 columns"),
        ({"k": -1}, "k is -1"),
        ({"k": 2.0}, "k must be a whole number"),
        ({"k": True}, "k must be a whole number"),
        ({"max_k": -1}, "max_k is -1"),
        ({"k": 1, "max_k": 2}, "k and max_k are both given"),
        ({"k": 5, "sample_weight": np.arange(n) < 5}, "5 training rows"),
    ],
)
def test_sizes(search, options, message):
    with refused(message):
        search(X, y, **options)


WIDE = np.random.default_rng(0).standard_normal((120, 100))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jaxreg.ridge(X, y, -1), "lam is -1"),
        (lambda: jaxreg.lasso(X, y, np.nan), "lam is nan"),
        (lambda: jaxreg.lasso(X, y, [1, 2]), r"lam has shape \(2,\).*lasso_path"),
        (lambda: jaxreg.lasso(X, y, put(np.ones(D), 2, -1)), r"lam holds -1.0 at \[2\]"),
        (lambda: jaxreg.ridge(X, X, np.ones(D)), "lam has shape.*several targets"),
        (lambda: jaxreg.ridge(X, y, 1, standardize="yes"), "standardize is 'yes'"),
        (lambda: jaxreg.elastic_net(X, y, 1, 1.5), "l1_ratio is 1.5"),
        (lambda: jaxreg.lasso(X, y, 1, init=[1, 2]), "init has shape"),
        (lambda: jaxreg.lasso_path(X, y, 1.0), "lams has shape"),
        (lambda: jaxreg.lasso_path(X, y, [1, np.nan]), "lams holds nan"),
        (lambda: jaxreg.lasso_path(X, y, [1], lam_min_ratio=0.1), "both given"),
        (lambda: jaxreg.lasso_path(X, y, lam_min_ratio=0), "lam_min_ratio is 0"),
        (lambda: jaxreg.lasso_path(X, y, n_lams=0), "n_lams is 0"),
        (lambda: jaxreg.lasso_path(X, y, n_lams=10**9), "past the limit"),
        (lambda: jaxreg.lasso_path(X, y, relax=2), "relax is 2"),
        (lambda: jaxreg.lasso_path(X, y, max_features=-1), "max_features is -1"),
        (lambda: jaxreg.ridge_path(X, y, penalty_factor=[1]), "penalty_factor has shape"),
        (lambda: jaxreg.ridge_cv(X, X, validation=(X, y)), "Pass the same targets"),
        (lambda: jaxreg.ridge_cv(X[:1], y[:1], cv="loo"), "at least 2 rows"),
        (lambda: jaxreg.ridge_cv(np.broadcast_to(1.0, (n, 10**6)), y, cv=9), "copies of X"),
        (lambda: jaxreg.forward_selection(X, X), "y has shape.*vmap"),
        (lambda: jaxreg.lasso(X, y, 1, solver="cd"), "solver is 'cd'.*'fista', 'ista'"),
        (lambda: jaxreg.lasso(X, y, 1, tol=-1), "tol is -1"),
        (lambda: jaxreg.lasso(X, y, 1, max_iter=0.5), "max_iter must be a whole number"),
        (lambda: jaxreg.soft_threshold(y, -1), "t is negative"),
        (lambda: jaxreg.soft_threshold(y, [1, 2]), "t has shape"),
        (
            lambda: jaxreg.best_subset(WIDE, WIDE[:, 0], cv=7),
            r"1\.3e\+30 subsets.*forward_selection",
        ),
        (
            lambda: jaxreg.best_subset(WIDE, WIDE[:, 0], k=10, solver="exhaustive"),
            r"1\.7e\+13 subsets",
        ),
        (lambda: jaxreg.backward_selection(WIDE.T, WIDE[0]), "Use forward_selection"),
        (lambda: jaxreg.fit_subsets(X, y, np.ones(D)), "masks has shape"),
        (lambda: jaxreg.fit_subsets(X, y, [np.arange(D)]), "not column indices"),
        (lambda: jaxreg.validation_loss(print, 1, X, y, cv=2), "Pass jaxreg.ridge or"),
        (lambda: LOSS(X, y), "validation and cv are both missing"),
        (lambda: LOSS(X, y, cv=2, tol=1), "ridge has no option 'tol'"),
        (lambda: jaxreg.ridge(X, y, 1).predict(X[:, 1:]), "X has 6 columns"),
        (lambda: jax.jit(jaxreg.best_subset)(X, y, 2), "k is traced"),
        (lambda: jax.jit(jaxreg.best_subset)(X, y, cv=2), "cv is traced"),
        (lambda: jax.jit(jaxreg.ridge)(X, y[1:], 1), "y has shape"),
    ],
)
def test_other_arguments(call, message):
    with refused(message):
        call()


@pytest.mark.parametrize("call", [*FITS, *(partial(call, cv=3) for call in SCORED)])
def test_traced_values_ruin_only_their_own_problem(call):
    ones = np.ones(n)
    cases = [
        (X, y, ones, Status.OK),
        (put(X, (3, 2), np.nan), y, ones, Status.BAD_DATA),
        (X, put(y, 0, np.inf), ones, Status.BAD_DATA),
        (X * 1e-25, y, ones, Status.BAD_DATA),
        (X, y, put(ones, 9, -1), Status.BAD_WEIGHTS),
        (X, y, 0 * ones, Status.BAD_WEIGHTS),
    ]
    *data, statuses = map(np.stack, zip(*cases, strict=True))
    batch = jax.vmap(lambda X, y, weight: call(X, y, sample_weight=weight))(*data)
    coefs = batch.coefs if hasattr(batch, "coefs") else batch.coef
    assert list(batch.status) == list(statuses)
    assert np.isfinite(coefs[0]).all()
    assert np.isnan(coefs[1:]).all()


@pytest.mark.parametrize("fit", [jaxreg.ridge, jaxreg.lasso])
def test_traced_lam(fit):
    batch = jax.vmap(partial(fit, X, y))(jnp.array([1, -1, np.nan, -np.inf]))
    assert list(batch.status) == [Status.OK, *[Status.BAD_LAM] * 3]
    assert np.isnan(batch.intercept[1:]).all()


def test_traced_validation_and_masks():
    bad = jnp.asarray(put(X, (0, 0), np.nan)), y
    assert jaxreg.forward_selection(X, y, validation=bad).status == Status.BAD_DATA
    assert np.isnan(LOSS(X, y, validation=bad))
    assert jaxreg.fit_subsets(X, y, 2 * jnp.eye(D)).status == Status.BAD_MASKS
