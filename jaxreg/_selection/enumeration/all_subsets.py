"""Exhaustive search over all subsets, at a constant cost for each.

Deciding a unit, in or out, shrinks the matrix, so subsets share the work on a common prefix. A set
of decisions is a code whose highest bit is the first unit. In order, the units are decided by:

    lane    the last axis of every array
    head    the search's steps, each of which eliminates its columns afresh
    path    nested loops of two steps, one loop per unit
    fan     on a GPU, one more axis of the tail's kernel, which so has enough threads
    tail    one unrolled kernel
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._core.backend.arrays import Array, computed_once, take
from jaxreg._core.backend.platforms import platform
from jaxreg._core.sweep import inverse
from jaxreg._selection.enumeration.partial_subsets import (
    Partial,
    Residuals,
    after,
    at_least,
    eliminate,
    in_lanes,
    lane_count,
    least,
    places,
    rss,
)
from jaxreg._selection.job import Job, Steps
from jaxreg._selection.ranking import Ranked, Shortlist
from jaxreg._selection.scores import CrossValidation, Scored, Training, Validation

Widths = tuple[int, ...]
_Entries = dict[tuple[int, int], Array]  # of the upper triangle


class _Levels(NamedTuple):
    lane: Widths
    head: Widths
    path: Widths
    fan: Widths
    tail: Widths


def _levels(G: Scored, job: Job) -> _Levels:
    widths, count = job.units.widths, job.units.count
    most = platform().training_tree if isinstance(G, Training) else platform().held_out_tree
    columns = np.cumsum(widths[::-1])
    tail = min(max(1, count // 4), int((columns <= most.unrolled).sum())) * (not job.on_rows)
    below = min(int((columns <= most.unrolled + most.fan).sum()), count // 3)
    below = max(tail, below) if most.fan and tail else tail
    lane = min(count - below, lane_count(G, max(512, sum(widths) ** 2 // 32)).bit_length() - 1)
    lane = min(lane, count // 2)  # as lanes share no work
    lane = max(lane, count - below - 31)  # codes are int32
    ends = 0, lane, max(lane, count - below - most.path), count - below, count - tail, count
    return _Levels(*(widths[a:b] for a, b in itertools.pairwise(ends)))


def cost(job: Job) -> float:
    """Rough nanoseconds on one CPU core, for the training score."""
    units, last = job.units, job.units.widths[:-9:-1]
    if units.count > 40:
        return math.inf
    in_paths = sum((w - 1) * sum(last[: i + 1]) ** 2 / 2**i for i, w in enumerate(last)) / 2
    for_groups = units.grouped * (in_paths + sum(units.widths) ** 3 / 2**16)
    on_rows = 6 * units.d if job.on_rows else 1
    return (2.75 + job.top / 4 + for_groups) * on_rows * 2**units.count


def ends(G: Scored, job: Job) -> np.ndarray:
    """For each size, the number of steps after which it is complete."""
    return np.full(len(job.sizes), 2 ** len(_levels(G, job).head))


def start(G: Scored, job: Job) -> Ranked:
    """Entry [place, t, lane] is for taking t of the units after the lane's. Codes omit the tail."""
    lane = len(_levels(G, job).lane)
    return Ranked.empty((places(job), job.units.count - lane + 1, 2**lane), G.value.dtype)


def advance(G: Scored, job: Job, bounds: Array, best: Ranked, steps: Steps) -> Ranked:
    """Take the steps, counting the scores under each size's bound as equal."""
    lane, head, path, fan, tail = _levels(G, job)
    lanes, paths = _codes(len(lane)), _codes(len(path))
    size_of_row = np.arange(best.scores.shape[1])[:, None] + _count(lanes)
    bounds = bounds[(size_of_row - job.sizes[0]).clip(0, len(job.sizes) - 1)]
    S = G.map(lambda G: eliminate(in_lanes(G, job.units.fixed), _bits(lanes, lane)))

    def with_head(code: Array, best: Ranked) -> Ranked:
        taken = jax.lax.population_count(code)
        table = _least_scores(S, _bits(code[None], head), path, fan, tail)
        scores = _by_total(table)
        scores = at_least(jax.lax.dynamic_slice_in_dim(bounds, taken, scores.shape[1]), scores)
        found = Ranked(scores, code << len(path) | paths[:, None, None]).best(places(job))
        place = functools.partial(jax.lax.dynamic_update_slice_in_dim, start_index=taken, axis=1)
        return best.against(jax.tree.map(place, start(G, job), found))

    return steps.loop(with_head, best)


def winners(G: Scored, job: Job, bounds: Array, best: Ranked) -> tuple[Shortlist, Array]:
    """The shortlist of each size, and the least score outside the winner's tails."""
    lane, head, path, fan, tail = _levels(G, job)
    tail = fan + tail
    lanes, tails, sizes = _codes(len(lane)), _codes(len(tail)), np.array(job.sizes)
    count, rows = places(job), sizes - _count(lanes)[:, None]
    scores = _pick(best.scores.T, lanes[:, None], rows).transpose(0, 2, 1)
    codes = count * lanes[:, None] + np.arange(count, dtype=np.int32)[::-1]
    leaders = Ranked(scores.reshape(-1, len(sizes)), codes.reshape(-1, 1)).best(count)

    # The steps kept only the least score over the tails, so score the leaders' tails again.
    def with_tails(lists: Shortlist, leader: Ranked) -> tuple[Shortlist, None]:
        own, place = leader.codes // count, count - 1 - leader.codes % count
        code = best.codes[place, sizes - jax.lax.population_count(own), own]
        takes = jnp.concatenate([_bits(own, lane), _bits(code, head + path)])
        S = G.map(lambda G: eliminate(in_lanes(G, job.units.fixed), takes))
        scores = S.score(lambda S: rss(eliminate(in_lanes(S), _bits(tails, tail)[:, None])))
        prefix = takes[np.cumsum([0, *lane, *head, *path])[:-1]].T
        right_size = (sizes - prefix.sum(1))[:, None] == _count(tails)
        exists = right_size & (leader.scores < jnp.inf)[:, None]
        scores = jnp.where(exists, at_least(bounds[:, None], scores), jnp.inf)
        return jax.vmap(offer)(lists, prefix, scores), None

    def offer(shortlist: Shortlist, prefix: Array, scores: Array) -> Shortlist:
        endings = jnp.asarray(_bits(tails[::-1], (1,) * len(tail)).T)
        return shortlist.offer(scores[::-1], lambda i: jnp.append(prefix, endings[i]), 0)

    empty = jax.vmap(lambda _: Shortlist.empty(count, job.units.count, scores.dtype))(sizes)
    lists, _ = jax.lax.scan(with_tails, empty, jax.tree.map(lambda a: a[:-1], leaders))
    return lists, leaders.scores[1]


def _codes(columns: int) -> np.ndarray:
    return np.arange(2**columns, dtype=np.int32)


def _count(codes: np.ndarray) -> np.ndarray:
    return np.bitwise_count(codes).astype(int)


def _bits(codes: Array, widths: Widths) -> Array:
    """Row j says which of the codes take column j."""
    shifts = np.arange(len(widths), dtype=np.int32)[::-1].repeat(np.array(widths, int))
    return codes >> shifts[:, None] & 1 == 1


def _pick(table: Array, first: np.ndarray, second: np.ndarray) -> Array:
    """`table[first, second]`, or inf where `second` is out of range."""
    inside = second.clip(0, table.shape[1] - 1)
    exists = np.expand_dims(inside == second, tuple(range(2, table.ndim)))
    return jnp.where(exists, table[first, inside], jnp.inf)


def _by_total(table: Array) -> Array:
    """Entry [code, t] moves to [code, t + the units that the code takes]."""
    codes = np.arange(len(table))[:, None]
    return _pick(table, codes, np.arange(table.shape[1] + _count(codes).max()) - _count(codes))


def _least_scores(S: Scored, takes: Array, path: Widths, fan: Widths, tail: Widths) -> Array:
    """After `takes`, entry [p, t, lane] is the least score of path p with t of the later units."""

    by_folds = isinstance(S, CrossValidation)

    @jax.jit  # traced once, for both its shape and its values
    def close(S: Scored) -> Any:
        scores = S.score(lambda S: _rss_of_tails(S, fan, tail))
        return _in_stacks(scores) if by_folds else _least_by_size(scores)

    def store(code: Array, table: Array, new: Array) -> Array:
        if by_folds:
            new += jax.lax.dynamic_index_in_dim(table, code, keepdims=False)
        return jax.lax.dynamic_update_index_in_dim(table, new, code, 0)

    def descend(table: Any, S: Scored) -> tuple[Any, None]:
        def at_end(S: Scored, code: Array, table: Any) -> Any:
            return jax.tree.map(functools.partial(store, code), table, close(S))

        return _each_path(S.map(lambda S: eliminate(S, takes)), path, at_end, table), None

    one = take(Validation(*S), 0) if by_folds else S
    like = jax.eval_shape(close, one.map(lambda S: after(S, len(takes) + sum(path))))
    table = jax.tree.map(lambda a: jnp.zeros((2 ** len(path), *a.shape), a.dtype), like)
    if not by_folds:
        return descend(table, S)[0]
    # The folds must be summed before any minimum is taken.
    stacks, _ = jax.lax.scan(descend, table, Validation(*S))
    return jax.vmap(_least_by_size)([t for stack in stacks for t in jnp.unstack(stack, axis=1)])


def _each_path(S: Scored, path: Widths, at_end: Callable[..., Any], table: Any) -> Any:
    """Update the table by `at_end(S, code, table)`, for each way to decide the units of `path`."""

    def visit(S: Scored, left: Widths, code: Array, table: Any) -> Any:
        if not left:
            return at_end(S, code, table)

        def branch(take: Array, table: Any) -> Any:
            def rest(S: Partial) -> Partial:
                if left[0] > 1 or isinstance(S, Residuals):
                    group = functools.partial(eliminate, takes=np.ones(left[0], bool))
                    return jax.lax.cond(take == 1, group, lambda S: after(S, left[0]), S)
                column = S[1:, 0]
                return S[1:, 1:] - column[:, None] * (column * (inverse(S[0, 0]) * (take == 1)))

            return visit(S.map(rest), left[1:], 2 * code + take, table)

        return jax.lax.fori_loop(0, 2, branch, table)

    return visit(S, path, 0, table)


def _rss_of_tails(matrix: Array, fan: Widths, tail: Widths) -> list[Array]:
    """The RSS of every subset of the tail, in the order of their codes, by fan and lane."""
    if not tail:
        return [rss(matrix)]
    y = len(matrix) - 1

    def taking(S: _Entries, j: int, wanted: Array = None) -> _Entries:
        scale = inverse(S[j, j]) if wanted is None else inverse(S[j, j]) * wanted
        return {(a, b): value - S[j, a] * scale * S[j, b] for (a, b), value in S.items() if a > j}

    def decide(S: _Entries, j: int, left: Widths) -> list[Array]:
        if not left:
            return [S[y, y]]
        taken = functools.reduce(taking, range(j, j + left[0]), S)
        return decide(S, j + left[0], left[1:]) + decide(taken, j + left[0], left[1:])

    if fan:
        matrix = jnp.broadcast_to(
            matrix[:, :, None], (y + 1, y + 1, 2 ** len(fan), matrix.shape[2])
        )
    S = {(a, b): matrix[a, b] for a in range(y + 1) for b in range(a, y + 1)}
    for j, wanted in enumerate(_bits(_codes(len(fan)), fan)):
        S = taking(S, j, wanted[:, None])
    return decide(S, sum(fan), tail)


def _least_by_size(scores: list[Array]) -> Array:
    sizes = range(len(scores).bit_length())
    groups = [[s for code, s in enumerate(scores) if code.bit_count() == t] for t in sizes]
    lowest = [functools.reduce(least, group) for group in groups]
    if scores[0].ndim == 1:
        return jnp.stack(lowest)
    # Kept apart from the stack, they are one kernel.
    return _by_total(jnp.stack(computed_once(lowest), axis=1)).min(0)


def _in_stacks(scores: list[Array]) -> list[Array]:
    """XLA computes a stack of up to 8 arrays in one kernel, and a larger one in a kernel each."""
    return [jnp.stack(scores[i : i + 8]) for i in range(0, len(scores), 8)]
