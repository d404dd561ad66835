"""The linear systems of a penalised problem in NumPy, on only the columns that are used."""

import numpy as np
from scipy.linalg import lapack

from jaxreg._core.backend.arrays import Array, outer, rounding
from jaxreg._core.backend.control import require
from jaxreg._core.products import Products
from jaxreg._core.row_sums import sum_over_rows
from jaxreg._core.unscaled import Unscaled
from jaxreg._penalized.quadratic import Quadratic, capacity

# Limits on the condition number of the dual matrix.
_EXACT, _REFINABLE = 1e4, 1e9
MOST_STACKED = 32  # columns, past which leaving out the unused ones beats one stacked call


def matrix_on(q: Quadratic, columns: Array) -> Array:
    """ZᵀZ + diag(l2), as a copy."""
    if isinstance(q.design, Products):
        H = q.design.xx.take(columns, 0).take(columns, 1)
    else:
        H = q.design.on(columns).multiplied_out().xx
    if q.l2 is not None:
        H.ravel()[:: len(H) + 1] += q.l2[columns]
    return H


def minimum(q: Quadratic, mask: Array, pull: Array, xy: Array) -> Array:
    """Of ‖y − Zw‖² + Σ l2_j w_j² + 2 ⟨pull, w⟩ on the columns in `mask`, or NaN."""
    columns, w = mask.nonzero()[0], np.zeros(len(mask))
    if not len(columns):
        return w
    is_wide = len(columns) > len(q.design.matrix)
    if is_wide and q.l2 is not None and q.l2[columns].all():
        assert not isinstance(q.design, Products)
        rows = Unscaled.of(q.design.on(columns))
        w[columns] = by_the_dual(rows, 1 / q.l2[columns], pull[columns])
        return w
    require(len(columns) <= 4 * capacity(len(q.design.matrix)))  # as tied columns all join
    b = (xy - pull)[columns]
    _, found, failure = lapack.dposv(matrix_on(q, columns).T, b, lower=True, overwrite_a=True)
    if failure:  # with damping, a step along a dependence is so long that some sign breaks
        H = matrix_on(q, columns) + rounding(w) * len(b) * np.eye(len(b))
        _, found, failure = lapack.dposv(H, b)
    w[columns] = np.nan if failure else found
    return w


def minima(q: Quadratic, masks: Array, pulls: Array) -> Array:
    """As `minimum`, for penalties with a leading axis, whose matrices are definite."""
    xy, d = q.design.xy, masks.shape[1]
    if d > MOST_STACKED or masks.size > 2**16:
        return np.array([minimum(q.at(i), masks[i], pulls[i], xy) for i in range(len(masks))])
    H = q.design.matrix * outer(masks, masks)
    H.reshape(len(H), -1)[:, :: d + 1] += ~masks if q.l2 is None else ~masks + q.l2
    return np.linalg.solve(H, ((xy - pulls) * masks)[..., None])[..., 0]


def by_the_dual(rows: Unscaled, inverse_l2: Array, pull: Array = None) -> Array:
    """As in `dual`, for any number of targets. NaN where refining would not restore the digits."""
    weights = inverse_l2 * rows.inverse_scale**2
    top = weights.max()
    # A penalty that is the same for all columns, in their own units, needs no copy of them.
    is_even = (abs(weights - top) <= 8 * np.finfo(float).eps * top)[rows.squares > 0].all()
    A = (rows.X if is_even and rows.squares.all() else rows.X * (weights / top) ** 0.5).T
    K = sum_over_rows(A, A) * top
    size = K.diagonal().sum() + 1
    K = rows.centred(rows.centred(K).T)
    K += K.diagonal().mean() * outer(rows.constant, rows.constant) + np.eye(len(K))
    root, failure = lapack.dpotrf(K.T, lower=True, clean=False, overwrite_a=True)
    if size > _EXACT and not failure:  # as K is at least I, that bounds its condition number
        size = 1 / np.float64(lapack.dpocon(root, size, "L")[0])
    if failure or not size < _REFINABLE:
        return np.full((*rows.y.shape[:-1], len(weights)), np.nan)

    w = 0 if pull is None else -pull * inverse_l2
    left, residual = rows.y if pull is None else rows.y - rows.fitted(w), 0
    for remaining in range(2 * (size > _EXACT) + (pull is not None), -1, -1):
        change = lapack.dpotrs(root, left.T, lower=True)[0].T
        w, residual = w + rows.with_columns(change) * inverse_l2, residual + change
        left = rows.y - rows.fitted(w) - residual if remaining else None
    return w
