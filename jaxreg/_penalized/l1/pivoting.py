"""Exact steps that move many columns at once, in NumPy or in JAX.

With the signs fixed the objective is quadratic. If its minimum has those signs, all the columns
that break their bounds join. Otherwise those of the wrong sign leave. Should that ever fail to
lower the objective, steps from then on stop at the first zero, which cannot fail.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxreg._core.backend.arrays import Array, dot, has_jax, namespace
from jaxreg._core.backend.control import cond, scan, while_loop
from jaxreg._penalized.l1.active_set import up_to_a_zero
from jaxreg._penalized.quadratic import Quadratic, slack
from jaxreg._penalized.systems import host_systems
from jaxreg._penalized.systems.linear import factorise

MOST_STEPS = 400  # for one point, which usually takes under ten
_MOST_ROUNDS = 8


class Point(NamedTuple):
    w: Array
    correlations: Array
    n_iter: Array

    @property
    def pulls(self) -> Array:
        """At a solution, they pass l1 / 2 exactly for the columns that are used."""
        return self.w + self.correlations


# From a problem, a point near its solution and a guess at the solution's pulls.
Method = Callable[[Quadratic, Array, Array], Point]


class _State(NamedTuple):
    w: Array
    correlations: Array
    signs: Array
    gain: Array  # how far the objective was below the empty model's, when the signs last held
    failures: Array  # to raise that, and 2 once there is nothing left to do
    n_iter: Array


def pivot(q: Quadratic, w: Array, pulls: Array, rank: int | None = None) -> Point:
    """The caller must check the result. Given the `rank` of Z, the model nears it by halves."""
    xp, bounds, xy = namespace(w), q.l1 / 2, q.design.xy
    free = (q.l1 == 0) & (q.design.squares > 0)
    entry = xp.where(q.l1 == 0, xp.inf, bounds)

    def with_joiners(signs: Array, w: Array, pulls: Array) -> tuple[Array, Array]:
        excess = (abs(pulls) - entry) - slack(w)
        joins = (excess > 0) & (signs == 0)
        if rank and (room := max(1, (rank - int((signs != 0).sum())) // 2)) < joins.sum():
            urgency = np.where(joins, excess / entry, 0)
            joins = urgency >= np.partition(urgency, -room)[-room]
        return xp.where(joins, xp.sign(pulls), signs), joins.any()

    def step(s: _State) -> _State:
        pull = s.signs * bounds
        target = _minimum(q, (s.signs != 0) | free, pull, xy)
        is_wrong = target * s.signs < 0

        def arrive() -> _State:
            correlations, gain = q.correlations(target), dot(target, xy - pull)
            signs, has_joiners = with_joiners(s.signs, target, correlations)
            failures = s.failures + (gain <= s.gain) + np.int32(2) * ~has_joiners
            return _State(target, correlations, signs, gain, failures, s.n_iter + 1)

        def stop_short() -> _State:
            w, leaves = cond(
                s.failures > 0,
                lambda: up_to_a_zero(s.w, target - s.w, s.signs, 1),
                lambda: (s.w, is_wrong),
            )
            return _State(w, s.correlations, s.signs * ~leaves, s.gain, s.failures, s.n_iter + 1)

        return cond(is_wrong.any(), stop_short, arrive)

    signs, _ = with_joiners(xp.sign(w) * (pulls * xp.sign(w) > entry), w, pulls)
    start = _State(w, xp.nan * w, signs, w.dtype.type(-np.inf), np.int32(0), np.int32(0))
    end = while_loop(lambda s: (s.failures < 2) & (s.n_iter < MOST_STEPS), step, start)
    correlations = xp.where(end.failures < 2, xp.nan, end.correlations)
    return Point(_without_dust(q, end.w), correlations, end.n_iter)


def _without_dust(q: Quadratic, w: Array) -> Array:
    size = abs(w) if q.l2 is None else abs(w) * (1 + q.l2)
    return namespace(w).where((size <= 4 * np.finfo(w.dtype).eps) & (q.l1 > 0), 0, w)


def _minimum(q: Quadratic, mask: Array, pull: Array, xy: Array) -> Array:
    """Of the smooth part + 2 ⟨pull, w⟩, on the columns in `mask`."""
    if has_jax(pull):
        return factorise(q, mask, is_definite=True).solve(xy - pull)
    return host_systems.minimum(q, mask, pull, xy)


def along(q: Quadratic, lams: Array, method: Method = pivot) -> Point:
    """For a q with a row for each of the descending `lams`. Two points predict the next."""
    xp = namespace(lams)
    falls = xp.diff(lams, prepend=lams[:1])
    ratios = falls / xp.where(falls < 0, falls, -1).take(xp.arange(len(lams)) - 1)
    ratios = xp.nan_to_num(ratios * (xp.arange(len(lams)) > 1)).clip(0, 2)

    def next_point(state: tuple[Array, Array, Array], item: tuple) -> tuple[tuple, Point]:
        (w, last, before), (ratio, l1, l2) = state, item
        found = method(Quadratic(q.design, l1, l2), w, last + ratio * (last - before))
        return (found.w, found.pulls, last), found

    xy = q.design.xy
    return scan(next_point, (xp.zeros_like(xy), xy, xy), (ratios, q.l1, q.l2))


def all_at_once(q: Quadratic, w: Array) -> Point:
    """As `along` in fewer Python steps, for NumPy, definite matrices and a rough w.

    Columns join and leave in the same round. That may cycle, so `pivot` takes what is left.
    """
    signs, correlations, left = np.sign(w) * (q.l1 > 0), np.empty_like(w), np.arange(len(w))
    for _ in range(_MOST_ROUNDS):
        part, old = q.at(left), signs[left]
        used = (old != 0) | (part.l1 == 0) & (q.design.squares > 0)
        w[left] = new = host_systems.minima(part, used, old * part.l1 / 2)
        correlations[left] = pulls = part.correlations(new)
        leaves, joins = new * old < 0, ~used & (abs(pulls) - part.l1 / 2 > slack(new))
        signs[left] = np.where(joins, np.sign(pulls), old * ~leaves)
        if not len(left := left[(leaves | joins).any(1)]):
            break
    for i in left:
        near = w[i - 1] * q.kept[i] * (i > 0)
        w[i], correlations[i], _ = pivot(q.at(i), near, near + q.at(i).correlations(near))
    return Point(_without_dust(q, w), correlations, np.zeros(len(w), np.int32))
