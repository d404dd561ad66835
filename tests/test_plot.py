"""Each picture holds its result's numbers, and shows names as they are."""

import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxreg
from jaxreg import plot
from tests.helpers import problem

X, y = problem(0)
NAMES = ["<b>", "$x$", r"$\nonsense{$", "_hidden", "e", "f", "g"]
FRAME, Y = pd.DataFrame(X, columns=NAMES), np.column_stack([y, -2 * y])


@pytest.fixture
def ax():
    figure, ax = plt.subplots()
    yield ax
    figure.canvas.draw()  # which would fail on a name that is read as a formula
    plt.close("all")


def test_path(ax):
    found = jaxreg.ridge_path(FRAME, Y, [10, 0, 1000])
    assert plot.path(found, ax, scale=FRAME.std(ddof=0)[::-1], target=1) is ax
    assert ax.get_xscale() == "symlog"
    for text, line in zip(ax.get_legend().get_texts(), ax.lines[1:], strict=True):
        j = NAMES.index(text.get_text())
        assert not text.get_parse_math()
        assert_allclose(line.get_ydata(), found.coefs[[1, 0, 2], 1, j] * X[:, j].std())


def test_cv(ax):
    found = jaxreg.ridge_cv(FRAME, y)
    assert plot.cv(found, ax) is ax
    line, _, (bars,) = ax.containers[0]
    assert_allclose(line.get_ydata().astype(float), found.scores)
    assert_allclose(np.ptp(np.array(bars.get_segments())[..., 1], axis=1), 2 * found.score_se)
    assert [mark.get_xdata()[0] for mark in ax.lines[-2:]] == [found.lam, found.lam_1se]


def test_scores_leave_out_sizes_that_have_none(ax):
    found = jaxreg.forward_selection(FRAME, y, include=["e"])
    assert plot.scores(found, ax, criterion=True) is ax
    assert_allclose(ax.lines[0].get_xydata(), np.column_stack([found.sizes, found.criteria])[1:])
    assert ax.lines[1].get_xdata()[0] == found.size


def test_supports(ax):
    found = jaxreg.forward_selection(FRAME, y)
    assert plot.supports(found, ax) is ax
    labels = ax.get_yticklabels()
    assert [label.get_text() for label in labels] == [NAMES[j] for j in found.order]
    assert not any(label.get_parse_math() for label in labels)
    assert_array_equal(ax.collections[0].get_array() > 0, found.supports[:, found.order].T)


def test_tuning(ax):
    found = jaxreg.tune(jaxreg.ridge, FRAME, y, groups={NAMES[2]: [0, 1, 2], "_rest": [3, 4, 5, 6]})
    assert_allclose(plot.tuning(found).lines[0].get_ydata(), found.history.losses)
    assert plot.tuning(found, ax, lams=True) is ax
    assert tuple(text.get_text() for text in ax.get_legend().get_texts()) == found.groups
    assert_allclose(ax.lines[1].get_ydata(), found.history.lams[:, 1])


def test_an_empty_model_can_be_drawn(ax):
    assert not plot.supports(jaxreg.forward_selection(X, y, k=0), ax).collections
    assert plot.path(jaxreg.ridge_path(X, 0 * y)).get_legend() is None


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot.path(jaxreg.ridge(X, y, 1)), "is a Fit. Pass a jaxreg.Path"),
        (lambda: plot.path(jaxreg.ridge_path(X, Y, [10, 0, 1000])), "from 0 to 1"),
        (lambda: plot.path(jaxreg.lasso_path(X, y, [1, 9], relax=[0, 1]), target=0), "of relax"),
        (lambda: plot.scores(jaxreg.forward_selection(X, y), criterion="cp"), "to the search"),
        (lambda: plot.cv(jaxreg.ridge_cv(X, y), target=0), "Leave it out"),
        (lambda: plot.scores(jaxreg.forward_selection(X, y, cv=4), criterion=True), "held-out"),
        (lambda: plot.cv(jax.tree.map(lambda a: np.stack([a, a]), jaxreg.ridge_cv(X, y))), "batch"),
    ],
)
def test_refusals(draw, message):
    with pytest.raises((TypeError, ValueError), match=message):
        draw()
