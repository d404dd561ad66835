"""Wide data: solve on the likeliest columns, check all the others, and repeat."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxreg._core.backend.arrays import Array, dot, largest, put
from jaxreg._core.products import Factored
from jaxreg._core.status import Status
from jaxreg._penalized.l1.descent import descend
from jaxreg._penalized.l1.homotopy import follow, has_ties
from jaxreg._penalized.model import Penalty
from jaxreg._penalized.quadratic import Quadratic, Solution, capacity, slack

_MOST_ROUNDS = 100
_EXTRA_POINTS, _WINDOW, _MOST_STALLS = 24, 16, 4


def _sizes(n: int, d: int) -> list[int]:
    """Shapes are static, so the set grows by moving on to the loop for the next size."""
    most = min(capacity(n), d)
    return [size for size in (most // 16, most // 4) if size >= 200] + [most]


def _urgency(q: Quadratic, w: Array, correlations: Array) -> Array:
    """Positive for a column that ought to enter, and near 0 for one that soon may."""
    beyond = abs(correlations) - q.l1 / 2 - 2 * slack(w)
    return (beyond / (q.l1 + slack(w))).clip(-1, 1e30)


def descend_wide(q: Quadratic, w: Array, tol: Array, max_iter: Array) -> Solution:
    rows = q.design
    assert isinstance(rows, Factored)
    n, d = rows.Z.shape
    sizes = _sizes(n, d)
    if q.l2 is not None and sizes[-1] < d:  # the elastic net may use every column
        sizes += [8 * sizes[-1], d] if 16 * sizes[-1] < d else [d]

    def next_round(
        size: int, state: tuple[Solution, Array, Array]
    ) -> tuple[Solution, Array, Array]:
        (w, _, n_iter, *_), urgency, rounds = state
        columns = jnp.sort(largest(jnp.where(w != 0, jnp.inf, urgency), size))
        part = q.on(columns)
        if size <= capacity(n):
            part = part._replace(design=rows.on(columns).multiplied_out())
        found = descend(part, w[columns], tol, max_iter - n_iter, "auto")
        w = jnp.zeros_like(w).at[columns].set(found.w)
        correlations = q.correlations(w)
        urgency = _urgency(q, w, correlations).at[columns].min(0)
        is_whole = (urgency <= 0).all()
        gap = jnp.where(is_whole, found.gap, q.gap(w, correlations))
        status = jnp.where(is_whole, found.status, jnp.int32(Status.NOT_CONVERGED))
        rounds = jnp.where(is_whole | jnp.isnan(gap), _MOST_ROUNDS, rounds + 1)
        return Solution(w, gap, n_iter + found.n_iter, status, found.doubtful), urgency, rounds

    def goes_on(size: int, state: tuple[Solution, Array, Array]) -> Array:
        solution, _, rounds = state
        has_room = ((solution.w != 0).sum() <= size * 3 // 4) | (size == sizes[-1])
        return has_room & (rounds < _MOST_ROUNDS) & ((solution.n_iter < max_iter) | (rounds == 0))

    start = Solution.exact(w, jnp.int32(Status.NOT_CONVERGED), jnp.bool_(False))
    state = start, _urgency(q, w, q.correlations(w)), jnp.int32(0)
    for size in sizes:
        state = jax.lax.while_loop(
            functools.partial(goes_on, size), functools.partial(next_round, size), state
        )
    return state[0]


class _Progress(NamedTuple):
    w: Array  # by point, as are the next three
    gap: Array
    used: Array  # columns
    doubtful: Array
    done: Array  # the points before this one are optimal
    urgency: Array
    stalls: Array  # rounds in a row that added no point


def follow_wide(
    rows: Factored, penalty: Penalty, bounds: Array, lams: Array, tol: Array, max_features: Array
) -> tuple[Array, Array, Array, Array]:
    """The LASSO at descending `lams`: the points, their gaps, which are optimal, which doubtful.

    A round follows the homotopy of one working set through a window of points, and keeps those at
    which no other column should have entered. The rest show which columns to take next.
    """
    n, d = rows.Z.shape
    entry = jnp.where(bounds > 0, abs(rows.xy) / bounds, 0)
    fall = (lams[-1] / entry.max()).clip(1e-4, 1)
    extra = entry.max() * fall ** (jnp.arange(1, _EXTRA_POINTS + 1) / (_EXTRA_POINTS + 1))
    points = jnp.concatenate([lams, jnp.fmax(extra, lams[-1]).astype(lams.dtype)])
    order = jnp.argsort(-points)
    count, place = len(points), jnp.argsort(order)[: len(lams)]
    points = jnp.pad(points[order], (0, _WINDOW), mode="edge")
    is_asked = jnp.pad(order < len(lams), (0, _WINDOW))

    def last(s: _Progress) -> Array:
        return s.w[(s.done - 1).clip(0)] * (s.done > 0)

    def next_round(size: int, s: _Progress) -> _Progress:
        window, start = jax.lax.dynamic_slice_in_dim(points, s.done, _WINDOW), jnp.sign(last(s))
        urgency = jnp.where((start != 0) | (bounds == 0), jnp.inf, s.urgency)
        part = rows.on(columns := jnp.sort(largest(urgency, size)))
        products, most = part.multiplied_out(), size * 3 // 4
        found, sound, doubtful = follow(products, bounds[columns], window, start[columns], most)

        q = penalty.at(rows, window[:, None])
        w = jnp.zeros((_WINDOW, d), found.dtype).at[:, columns].set(found)
        correlations = dot(part.y - part.fitted(found), rows.Z)
        gap, is_optimal = q.certify(w, correlations, tol)
        kept = (sound & is_optimal).cumprod().sum(dtype=jnp.int32)
        ahead = (jnp.arange(_WINDOW) >= kept - 1) & (jnp.arange(_WINDOW) <= kept + 1) & sound
        urgency = jnp.where(ahead[:, None], _urgency(q, w, correlations), -1).max(0)
        used, doubtful = (found != 0).sum(1, jnp.int32), doubtful | has_ties(q, w, correlations)
        by_point = put(s[:4], (w, gap, used, doubtful), s.done)
        urgency = jnp.where(kept > 0, urgency, jnp.maximum(urgency, s.urgency))
        return _Progress._make([*by_point, s.done + kept, urgency, (s.stalls + 1) * (kept == 0)])

    def goes_on(size: int, s: _Progress) -> Array:
        used = (last(s) != 0).sum()
        has_room = (used <= size // 2) & (s.stalls == 0) | (size == _sizes(n, d)[-1])
        is_known = is_asked & (jnp.arange(len(points)) < s.done)
        is_small = (is_known * s.used).max() <= max_features
        return (s.done < count) & (s.stalls < _MOST_STALLS) & has_room & is_small

    w, used = jnp.zeros((len(points), d), lams.dtype), jnp.zeros(len(points), jnp.int32)
    urgency = entry / entry.max() - 1
    s = _Progress(w, jnp.zeros_like(points), used, used > 0, used[0], urgency, used[0])
    for size in _sizes(n, d):
        s = jax.lax.while_loop(
            functools.partial(goes_on, size), functools.partial(next_round, size), s
        )
    return s.w[place], s.gap[place], place < s.done, s.doubtful[place]
