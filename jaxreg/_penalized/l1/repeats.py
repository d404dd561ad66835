"""The LASSO gives a repeated column no weight. Left in, it would tie at every point of a path."""

from typing import Any

import numpy as np

from jaxreg._core.backend.arrays import (
    Array,
    dot,
    fixed,
    has_jax,
    largest,
    namespace,
    rounding,
    with_entries,
)
from jaxreg._core.problem import Problem
from jaxreg._core.products import Products
from jaxreg._penalized.model import Model, Penalty

_PROJECTIONS = 4
_TWINS = 1 - 1e-9  # a correlation that copies pass


def penalty_without_repeats(model: Model, problem: Problem, start: Array = None) -> Penalty:
    """It leaves out copies of earlier columns, up to sign, with the same penalty and no start.

    Random projections of the rows tell columns apart. A copy that they miss costs only time, as
    does one in tall data, where that is little.
    """
    penalty, d = model.penalty(problem), len(problem.x_scale)
    source: Any = problem.source
    has_products = isinstance(problem.products, Products)
    lacks_rows = has_products and (source is None or source.y.shape[-1] > 2 * d)
    if model.kind != "lasso" or model.solver != "auto" or lacks_rows:
        return penalty
    if has_products and not has_jax(problem) and (abs(problem.products.xx) > _TWINS).sum() <= d:
        return penalty
    (problem, l1), xp = fixed((problem, penalty.l1)), namespace(penalty.l1)
    Z = problem.rows().Z if has_products else problem.products.matrix
    directions = np.random.default_rng(0).standard_normal((_PROJECTIONS, len(Z))).astype(l1.dtype)
    marks = dot(directions, Z) if has_products else problem.products._replace(y=directions).xy
    l1 = xp.where(penalty.left_out, 0, l1)
    order = largest(abs(marks[0] * (l1 / l1.max())).astype(np.float32), d)
    marks, l1 = (marks * xp.sign(marks[0]))[:, order], l1[order]
    is_copy = (abs(xp.diff(marks)) <= rounding(l1)).all(0) & (xp.diff(order) > 0)
    is_copy &= abs(xp.diff(l1)) < rounding(l1) * l1[1:]
    repeats = with_entries(xp.zeros(d, bool), order[1:], is_copy)
    repeats = repeats if start is None else repeats & (start == 0)
    return penalty._replace(left_out=penalty.left_out | repeats)
