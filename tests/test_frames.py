"""Frames of pandas and polars, and names in arguments, results and their displays."""

import datetime
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxreg
from tests.helpers import problem

X, y = problem(0)
X[:, 1], X[:, 2] = X[:, 1].round(), X[:, 2] > 3
NAMES = ["<b>bold</b>", "$x$", "_flag", "a & b", "^.*$", "f", "g"]
COLUMNS = dict(zip(NAMES, [X[:, 0], X[:, 1].astype(int), X[:, 2] > 0, *X.T[3:]], strict=True))
each_library = pytest.mark.parametrize("library", [pd, pl])


@each_library
def test_names_in_arguments_and_results(library):
    frame = library.DataFrame(COLUMNS)
    shuffled = library.DataFrame({"unused": ["text"] * len(y)} | dict(reversed(COLUMNS.items())))
    by_name = {"include": "$x$", "exclude": ["_flag"], "groups": {"ends": ["g", NAMES[0]]}}
    by_place = {"include": 1, "exclude": [2], "groups": [0, 1, 2, 3, 4, 5, 0]}
    found = jaxreg.forward_selection(
        frame, library.Series(y), 3, validation=(shuffled, y), **by_name
    )
    expected = jaxreg.forward_selection(X, y, 3, validation=(X, y), **by_place)
    assert found.names == tuple(np.array(NAMES)[expected.support])
    assert_allclose(found.coefs, expected.coefs)
    assert_allclose(found.predict(shuffled), expected.predict(X))
    assert jaxreg.moments(frame, y).columns == tuple(NAMES)
    with pytest.raises(ValueError, match=r"lacks the training columns \['g'\]"):
        found.predict(library.DataFrame({name: COLUMNS[name] for name in NAMES[:-1]}))


@each_library
@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("a", "text in column 'odd'"),
        (datetime.datetime(2020, 1, 1), "dates or times in column 'odd'"),
        (None, "row 0, column 1"),
    ],
)
def test_columns_that_are_not_numbers(library, value, message):
    frame = library.DataFrame({"fine": [1.0, 2.0], "odd": [value, 1.0 if value is None else value]})
    with pytest.raises((TypeError, ValueError), match=message):
        jaxreg.ridge(frame, [1, 2], 1)


def test_polars_categories_and_lazy_frames_are_refused():
    with pytest.raises(TypeError, match="categorical values"):
        jaxreg.ridge(X[:2], pl.Series(["1", "2"], dtype=pl.Categorical), 1)
    with pytest.raises(TypeError, match="collect"):
        jaxreg.ridge(pl.DataFrame(COLUMNS).lazy(), y, 1)


def test_names_may_repeat_in_pandas():
    assert_array_equal(
        jaxreg.ridge(pd.DataFrame(X, columns=list("aabbccd")), y, 1).coef,
        jaxreg.ridge(X, y, 1).coef,
    )


def test_penalties_in_a_series_go_by_name():
    frame, lam = pd.DataFrame(COLUMNS), np.arange(7.0) * 9
    series, expected = pd.Series(lam, NAMES)[::-1], jaxreg.ridge(X, y, lam).coef
    assert_allclose(jaxreg.ridge(frame, y, series).coef, expected)
    assert_allclose(jaxreg.ridge_path(frame, y, [1], penalty_factor=series).coefs[0], expected)


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ({"a": ["f", "h"]}, "holds 'h', which is no column"),
        ({0: "f", "b": ["f"]}, "shares a column"),
    ],
)
def test_bad_groups(groups, message):
    with pytest.raises(ValueError, match=message):
        jaxreg.forward_selection(pd.DataFrame(COLUMNS), y, groups=groups)


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(markup)

    def handle_starttag(self, tag, _):
        self.tags.append(tag)

    def handle_data(self, text):
        self.texts.append(text)


@pytest.mark.parametrize(
    "call",
    [
        lambda X, y: jaxreg.ridge(X, y, 1),
        jaxreg.ridge_path,
        jaxreg.ridge_cv,
        jaxreg.forward_selection,
        lambda X, y: jaxreg.fit_subsets(X, y, np.eye(7)),
        lambda X, y: jaxreg.tune(jaxreg.ridge, X, y, groups={"<b>": [0]}, rtol=1),
    ],
)
def test_html_says_what_the_text_says_and_names_stay_text(call):
    result = call(pd.DataFrame(COLUMNS), y)
    page = Page(result._repr_html_())
    assert "".join("".join(page.texts).split()) == "".join(repr(result).split())
    assert "<b>bold</b>" in "".join(page.texts)
    assert set(page.tags) <= {"div", "strong", "table", "tr", "th", "td", "span"}
    assert "table" in page.tags
    assert all(text.count("$") < 2 for text in page.texts)


def test_a_series_with_one_wrong_label_is_refused():
    with pytest.raises(ValueError, match=r"but for \['G'\]"):
        jaxreg.ridge(pd.DataFrame(COLUMNS), y, pd.Series(1.0, [*NAMES[:-1], "G"]))


def test_a_mask_in_groups_goes_by_name():
    groups = {"pair": pd.Series(np.arange(7) < 2, NAMES)[::-1]}
    found = jaxreg.forward_selection(pd.DataFrame(COLUMNS), y, 1, groups=groups, include="$x$")
    assert found.names == tuple(NAMES[:2])
