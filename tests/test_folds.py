"""Every form of `cv=` equals the plain loop over the same folds."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import model_selection

import jaxreg
from bench import numpy_baseline as baseline
from tests.helpers import problem

X, y = problem(0, d=3)
MASK, WEIGHT = [[True, False, True]], np.linspace(0.5, 2, len(y))
LABELS = np.random.default_rng(0).choice(["a", "b", "c"], len(y), p=[0.6, 0.3, 0.1])
BY_LABEL = [(np.flatnonzero(c != LABELS), np.flatnonzero(c == LABELS)) for c in "abc"]
SPLITTERS = [
    model_selection.KFold(6, shuffle=True, random_state=0),
    model_selection.TimeSeriesSplit(3),
    model_selection.ShuffleSplit(3, test_size=0.4, random_state=0),
    model_selection.LeaveOneOut(),
]
BOOTSTRAP = [(np.random.default_rng(0).integers(0, 40, 60), np.arange(30, 56))]
FORMS = [
    *((count, list(model_selection.KFold(count).split(X))) for count in (2, np.int64(3), 8)),
    *((splitter, list(splitter.split(X))) for splitter in SPLITTERS),
    (LABELS, BY_LABEL),
    (list(LABELS), BY_LABEL),
    (BY_LABEL, BY_LABEL),
    ([(c != LABELS, c == LABELS) for c in "abc"], BY_LABEL),
    (BOOTSTRAP, BOOTSTRAP),
]


def scores(X, y, cv):
    options = {"cv": cv, "sample_weight": WEIGHT}
    fits = jaxreg.fit_subsets(X, y, MASK, **options)
    return fits.scores[0], jaxreg.validation_loss(jaxreg.ridge, 0, X[:, ::2], y, **options)


@pytest.mark.parametrize(("cv", "pairs"), FORMS)
def test_forms(cv, pairs):
    expected = baseline.Loop(X, y, cv=pairs, sample_weight=WEIGHT).score([0, 2])
    coef, _ = baseline.least_squares(X, y, [0, 2], WEIGHT)
    assert_allclose(jaxreg.fit_subsets(X, y, MASK, cv=cv, sample_weight=WEIGHT).coefs[0], coef)
    assert_allclose(scores(X, y, cv), expected, rtol=1e-10)


@pytest.mark.parametrize("pairs", [BY_LABEL, list(SPLITTERS[1].split(X)), BOOTSTRAP])
def test_unequal_and_overlapping_folds_under_jit(pairs):
    expected = baseline.Loop(X, y, cv=pairs, sample_weight=WEIGHT).score([0, 2])
    assert_allclose(jax.jit(lambda X, y: scores(X, y, pairs))(X, y), expected, rtol=1e-4)


def test_a_generator_is_read_once():
    pairs = (pair for pair in BY_LABEL)
    found = jaxreg.fit_subsets(X, y, MASK, cv=pairs)
    assert_allclose(found.scores, baseline.Loop(X, y, cv=BY_LABEL).score([0, 2]))
    with pytest.raises(ValueError, match="only once"):
        jaxreg.fit_subsets(X, y, MASK, cv=pairs)


def test_an_outlier_in_one_fold_costs_no_digits():
    wild = X.copy()
    wild[0, 0] = 1e7
    found = jaxreg.fit_subsets(wild, y, MASK, cv=5)
    assert_allclose(found.scores, baseline.Loop(wild, y, cv=5).score([0, 2]), rtol=1e-10)
