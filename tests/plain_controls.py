"""The searches as plain loops over lists of columns, with include, exclude, groups and top."""

import itertools

import numpy as np
from numpy.testing import assert_allclose

import jaxreg
from bench import numpy_baseline as baseline


def _in_order(loop, candidates, top):
    """The best few (columns, score) pairs. Of tied ones the earlier comes first."""
    left, best = [(columns, loop.score(columns)) for columns in candidates], []
    while left and len(best) < top:
        least = min(score for _, score in left) + 1e-11 * np.var(loop.y)
        best.append(left.pop(next(i for i, (_, score) in enumerate(left) if score <= least)))
    return best


def shortlists(search, loop, sizes, include=(), exclude=(), groups=None, top=1):
    """For each of `sizes` that can be reached, the best few (columns, score) pairs."""
    groups = list(range(loop.X.shape[1]) if groups is None else groups)
    included, excluded = ({groups[j] for j in named} for named in (include, exclude))
    fixed = [j for j, group in enumerate(groups) if group in included]
    free = [group for group in dict.fromkeys(groups) if group not in included | excluded]

    def best(choices):
        columns = [
            fixed + [j for group in choice for j, label in enumerate(groups) if label == group]
            for choice in choices
        ]
        ranked = _in_order(loop, columns, top)
        return ranked, list(choices[columns.index(ranked[0][0])])

    if search is jaxreg.best_subset:
        return {
            size: best(list(itertools.combinations(free, size - len(included))))[0]
            for size in sizes
            if size >= len(included)
        }
    found, choices = {}, [[] if search is jaxreg.forward_selection else free]
    while choices:
        ranked, chosen = best(choices)
        found[len(included) + len(chosen)] = ranked
        if search is jaxreg.forward_selection:
            choices = [[*chosen, group] for group in free if group not in chosen]
        else:
            choices = [[group for group in chosen if group != drop] for drop in chosen[::-1]]
    return {size: found[size] for size in sizes if size in found}


def assert_equals_plain_controls(selection, search, X, y, options, controls, tolerance=1e-8):
    loop = baseline.Loop(X, y, **options)
    expected = shortlists(search, loop, np.asarray(selection.sizes).tolist(), **controls)
    for i, size in enumerate(selection.sizes.tolist()):
        ranked = expected.get(size, [])
        scores = [score for _, score in ranked] + [np.inf] * (controls.get("top", 1) - len(ranked))
        assert_allclose(selection.top_scores[i], scores, tolerance, tolerance * np.var(y) / 100)
        assert [set(np.flatnonzero(mask)) for mask in selection.top_supports[i]] == [
            *(set(columns) for columns, _ in ranked),
            *[set()] * (len(scores) - len(ranked)),
        ]
        assert (selection.supports[i] == selection.top_supports[i, 0]).all()
        assert_allclose(selection.scores[i], selection.top_scores[i, 0])
        if ranked:
            coef, _ = baseline.least_squares(X, y, ranked[0][0], options.get("sample_weight"))
            assert_allclose(selection.coefs[i], coef, 100 * tolerance, 100 * tolerance)
