"""The plain loop's answers, and data that is hard on a search."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import jaxreg
from bench import numpy_baseline as baseline
from bench.problems import make

SEARCHES = [jaxreg.best_subset, jaxreg.forward_selection, jaxreg.backward_selection]
SCORES = ["training", "validation", "cv"]
N, D, FOLDS = 42, 7, 4  # shared, so that tests reuse compiled code; the folds are unequal


def problem(seed, d=D, rho=0.6):
    """Rows for training, then a third as many for validation."""
    X, y = make(N + N // 3, d, min(d, 3), rho=rho, seed=seed)
    return X * np.linspace(0.5, 4, d) + 3, y + 5


def arguments(score, X, y):
    options = {"training": {}, "validation": {"validation": (X[N:], y[N:])}, "cv": {"cv": FOLDS}}
    return (X[:N], y[:N]), options[score]


def plain_loop(search, X, y, sizes, **options):
    loop = baseline.Loop(X, y, **options)
    if search is jaxreg.best_subset:
        return baseline.best_subset(loop, sizes)
    if search is jaxreg.forward_selection:
        return baseline.forward_selection(loop, sizes[-1])
    return baseline.backward_selection(loop, sizes[0])[: len(sizes)]


def assert_equals_plain_loop(selection, search, X, y, tolerance=1e-9, **options):
    models = plain_loop(search, X, y, np.asarray(selection.sizes), **options)
    assert_array_equal(selection.supports, [np.isin(range(X.shape[1]), m.columns) for m in models])
    scores = np.array([model.score for model in models])
    assert_allclose(selection.scores, scores, tolerance, tolerance * np.var(y) / 100)
    assert_allclose(selection.coefs, [m.coef for m in models], tolerance, tolerance)
    assert_allclose(selection.intercepts, [m.intercept for m in models], tolerance, 20 * tolerance)
    return models


def _replace_column(j, column):
    def change(X, y):
        X[:, j] = column(X)
        return X, y

    return change


def _all_dummies(X, y):
    X[:, [0, 2, 5]] = np.eye(3)[np.arange(len(X)) % 3]
    return X, y + 3 * X[:, 5] - 2 * X[:, 0]


def _dummies_complete_in_one_fold(X, y):
    """The level without a column appears only in the first fold's test rows."""
    level = np.arange(len(X)) % 3
    level[:4] = 3
    X[:, [1, 3, 4]] = np.eye(4)[level, :3]
    return X, y + 2 * X[:, 3]


def _start_end_duration(X, y):
    X[:, 0], X[:, 3] = (1000 * X[:, 0]).round(), (10 * X[:, 3]).round()
    X[:, 1] = X[:, 0] + X[:, 3]
    return X, y + X[:, 3] / 10


def _in_first_fold_only(X, elsewhere):
    return np.where(np.arange(len(X)) < 5, X[:, 4], elsewhere)


HARD = {
    "constant column": _replace_column(1, lambda X: 0.1),
    "zero column": _replace_column(0, lambda X: 0),
    "constant in one fold": _replace_column(4, lambda X: _in_first_fold_only(X, 0.1)),
    "duplicate": _replace_column(5, lambda X: X[:, 2]),
    "duplicate in other units": _replace_column(0, lambda X: 1.8 * X[:, 6] + 32),
    "duplicate in one fold": _replace_column(4, lambda X: _in_first_fold_only(X, X[:, 2])),
    "all dummies": _all_dummies,
    "all dummies in one fold": _dummies_complete_in_one_fold,
    "start, end and duration": _start_end_duration,
    "noiseless": lambda X, y: (X, 2 * X[:, 2] - X[:, 5]),
}
