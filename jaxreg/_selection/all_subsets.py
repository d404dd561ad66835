"""Exhaustive search over all 2ᵈ subsets, at a constant cost for each.

Deciding a column, in or out, shrinks the matrix by one, so subsets share the work on a common
prefix. A set of decisions is a code whose highest bit is the first column. In order, the columns
are decided by:

    lane    the last axis of every array
    head    one loop, each step of which eliminates its columns afresh
    path    nested loops of two steps, one loop per column
    tail    one unrolled kernel
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._core.arrays import Array, computed_once
from jaxreg._core.sweep import inverse
from jaxreg._selection.partial_subsets import Leader, Winners, at_least, lane_count, least
from jaxreg._selection.scores import CrossValidation, Scored, Training


def cost(d: int, sizes: range) -> float:
    """Rough nanoseconds on one CPU core, for the training score."""
    return 3.0 * 2 ** min(d, 100)


def search(G: Scored, sizes: range, bounds: Array) -> Winners:
    """For each size, the subset of least score, counting scores under its bound as equal."""
    d, wanted = G.value.shape[-1] - 1, np.array(sizes)
    tail = min(max(1, d // 4), 6 if isinstance(G, Training) else 4)  # longer tails compile slowly
    lane = min(d - tail, lane_count(G, 512).bit_length() - 1)
    path = min(d - tail - lane, 8)
    head = d - tail - lane - path
    lanes, tails = _codes(lane), _codes(tail)

    size_of_row = np.arange(d - lane + 1)[:, None] + _count(lanes)
    row_bounds = bounds[(size_of_row - sizes[0]).clip(0, len(sizes) - 1)]
    S = G.map(lambda G: _eliminate(G[..., None], _bits(lanes, lane)))
    found = _leaders_in_lanes(S, row_bounds, head, path, tail)

    row_of_size = wanted[:, None] - _count(lanes)
    score, rival = (_pick(a.T, lanes, row_of_size) for a in (found.score, found.rival))
    leader = Leader(score, lanes, rival).reduce(1)
    code = found.code[wanted - jax.lax.population_count(leader.code), leader.code]
    takes = jnp.concatenate([_bits(leader.code, lane), _bits(code, head + path)])

    # The kernel kept only the least score over the tails, so find which of them gave it.
    S = G.map(lambda G: _eliminate(G[..., None], takes))
    scores = S.score(lambda S: _eliminate(S[..., None], _bits(tails, tail)[:, None])[0, 0])
    right_size = (wanted - takes.sum(0))[:, None] == _count(tails)
    scores = jnp.where(right_size, at_least(bounds[:, None], scores), jnp.inf)
    best = Leader.alone(scores, tails).reduce(1)
    masks = jnp.concatenate([takes, _bits(best.code, tail)]).T
    return Winners(masks, best.score, least(leader.rival, best.rival))


def _leaders_in_lanes(S: Scored, bounds: Array, head: int, path: int, tail: int) -> Leader:
    """Row t, here and in `bounds`, is for taking t of the columns left. Codes omit the tail."""
    paths, rows = _codes(path), np.arange(path + tail + 1)[:, None]
    nothing = Leader.alone(jnp.full_like(bounds, jnp.inf), 0)

    def with_head(code: Array, best: Leader) -> Leader:
        taken = jax.lax.population_count(code)
        table = _least_scores(S, _bits(code[None], head), path)
        scores = _pick(table, paths, rows - _count(paths))
        bound = jax.lax.dynamic_slice_in_dim(bounds, taken, len(rows))
        found = Leader.alone(at_least(bound[:, None], scores), code << path | paths[:, None])
        place = functools.partial(jax.lax.dynamic_update_slice_in_dim, start_index=taken, axis=0)
        return best.against(jax.tree.map(place, nothing, found.reduce(1)))

    return jax.lax.fori_loop(jnp.int32(0), jnp.int32(2**head), with_head, nothing)


def _codes(columns: int) -> np.ndarray:
    return np.arange(2**columns, dtype=np.int32)


def _count(codes: np.ndarray) -> np.ndarray:
    return np.bitwise_count(codes).astype(int)


def _bits(codes: Array, columns: int) -> Array:
    """Row j says which of the codes take column j."""
    return codes >> np.arange(columns, dtype=np.int32)[::-1, None] & 1 == 1


def _pick(table: Array, first: np.ndarray, second: np.ndarray) -> Array:
    """`table[first, second]`, or inf where `second` is out of range."""
    inside = second.clip(0, table.shape[1] - 1)
    exists = np.expand_dims(inside == second, tuple(range(2, table.ndim)))
    return jnp.where(exists, table[first, inside], jnp.inf)


def _eliminate(S: Array, takes: Array) -> Array:
    """Decide the first `len(takes)` columns, each lane in its own way."""
    count, takes = len(takes), jnp.asarray(takes)

    def step(j: Array, S: Array) -> Array:
        row, scaled = computed_once((S[j], S[j] * (inverse(S[j, j]) * takes[j])))
        return S - row[:, None] * scaled

    S = jnp.broadcast_to(S, jnp.broadcast_shapes(S.shape, takes.shape[1:]))
    return jax.lax.fori_loop(0, count, step, S)[count:, count:] if count else S


def _least_scores(S: Scored, takes: Array, path: int) -> Array:
    """After `takes`, entry [p, t, lane] is the least score of path p with t columns of the tail."""

    def descend(S: Scored, keep: Callable[[list[Array]], Any]) -> Any:
        return _descend(S.map(lambda S: _eliminate(S, takes)), path, keep)

    if not isinstance(S, CrossValidation):
        return descend(S, _least_by_size)
    # The folds must be summed before any minimum is taken.
    stacks = S.sum(lambda fold: descend(fold, _in_stacks))
    return _least_by_size([tail for stack in stacks for tail in jnp.unstack(stack, axis=1)])


def _descend(S: Scored, path: int, keep: Callable[[list[Array]], Any]) -> Any:
    """For each way to decide the next `path` columns, `keep` of the scores of all its tails."""

    @jax.jit  # traced once, for both its shape and its values
    def close(S: Scored) -> Any:
        return keep(S.score(_rss_of_tails))

    def visit(S: Scored, left: int, code: Array, table: Any) -> Any:
        if not left:
            store = functools.partial(jax.lax.dynamic_update_index_in_dim, index=code, axis=0)
            return jax.tree.map(store, table, close(S))

        def branch(take: Array, table: Any) -> Any:
            def rest(S: Array) -> Array:
                column = S[1:, 0]
                return S[1:, 1:] - column[:, None] * (column * (inverse(S[0, 0]) * (take == 1)))

            return visit(S.map(rest), left - 1, 2 * code + take, table)

        return jax.lax.fori_loop(0, 2, branch, table)

    like = jax.eval_shape(close, S.map(lambda S: S[path:, path:]))
    return visit(S, path, 0, jax.tree.map(lambda a: jnp.zeros((2**path, *a.shape), a.dtype), like))


def _rss_of_tails(matrix: Array) -> list[Array]:
    """The RSS of every subset of the columns that are left, in the order of their codes."""
    y = len(matrix) - 1

    def decide(S: dict[tuple[int, int], Array], j: int) -> list[Array]:
        if j == y:
            return [S[y, y]]
        left_out, scale = {ab: value for ab, value in S.items() if ab[0] > j}, inverse(S[j, j])
        taken = {(a, b): value - S[j, a] * scale * S[j, b] for (a, b), value in left_out.items()}
        return decide(left_out, j + 1) + decide(taken, j + 1)

    return decide({(a, b): matrix[a, b] for a in range(y + 1) for b in range(a, y + 1)}, 0)


def _least_by_size(scores: list[Array]) -> Array:
    sizes = range(len(scores).bit_length())
    groups = [[s for code, s in enumerate(scores) if code.bit_count() == t] for t in sizes]
    return jnp.stack([functools.reduce(least, group) for group in groups], axis=-2)


def _in_stacks(scores: list[Array]) -> list[Array]:
    """XLA computes a stack of up to 8 arrays in one kernel, and a larger one in a kernel each."""
    return [jnp.stack(scores[i : i + 8]) for i in range(0, len(scores), 8)]
