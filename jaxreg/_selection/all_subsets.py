"""Exhaustive search over all 2ᵈ subsets, at a constant cost for each.

Each column is taken in or left out, which shrinks the matrix by one, so subsets share the work on
their common prefix. The first columns are spread over lanes, each middle column is a loop of two
steps, and the last few are unrolled into one kernel.
"""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._core.arrays import Array
from jaxreg._core.batches import batch_size
from jaxreg._selection.partial_subsets import Leader, Winners, at_least, inverse, least
from jaxreg._selection.scores import Scored


def cost(d: int, sizes: range) -> float:
    """Rough nanoseconds on one CPU core, for the training score."""
    return 2.0 * 2 ** min(d, 100)


def search(G: Scored, sizes: range, bounds: Array) -> Winners:
    """For each size, the subset of least score, counting scores under its bound as equal."""
    d = G.value.shape[-1] - 1
    last = min(max(1, d // 4), 4 if G.held_out else 6)
    first = min(d - last, batch_size(512).bit_length() - 1)
    middle = d - first - last
    lanes = np.arange(2**first)
    taken_first = np.bitwise_count(lanes).astype(int)
    bound_of_size = jnp.full(d + 1, -jnp.inf, bounds.dtype).at[np.array(sizes)].set(bounds)

    def descend(S: Scored, left: int, bounds: Array) -> Leader:
        """Row t of `bounds` and of the result is for taking t of the `left` columns."""
        if left == last:
            return Leader.alone(at_least(bounds, _least_by_size(S, last)))

        def branch(take: Array, best: Leader) -> Leader:
            rest = S.map(lambda S: _eliminate_first(S, take))
            found = descend(rest, left - 1, jax.lax.dynamic_slice_in_dim(bounds, take, left))
            found = found._replace(code=found.code + jnp.int32(take << (left - last - 1)))
            place = functools.partial(jax.lax.dynamic_update_slice_in_dim, start_index=take, axis=0)
            return best.against(jax.tree.map(place, nothing, found))

        nothing = Leader.alone(jnp.full_like(bounds, jnp.inf))
        return jax.lax.fori_loop(0, 2, branch, nothing)

    rest = np.arange(d - first + 1)[:, None]
    S = G.map(lambda G: _eliminate(G[..., None], _bits(lanes, first)))
    found = descend(S, d - first, bound_of_size[rest + taken_first])
    rows = np.array(sizes)[:, None] - taken_first
    found = jax.tree.map(lambda a: a[rows.clip(0, d - first), lanes], found)
    possible = (rows >= 0) & (rows <= d - first)
    found = found._replace(score=jnp.where(possible, found.score, jnp.inf))
    prefix, lane = found.across_lanes(lanes)

    # The kernel kept only the least score over the last columns, so find which of them gave it.
    heads = jnp.concatenate([_bits(lane, first), _bits(prefix.code, middle)])
    tails = np.arange(2**last)
    S = G.map(lambda G: _eliminate(G[..., None], heads))
    scores = S.score(lambda S: _eliminate(S[..., None], _bits(tails, last)[:, None])[0, 0])
    fits = heads.sum(0)[:, None] + np.bitwise_count(tails) == np.array(sizes)[:, None]
    scores = jnp.where(fits, at_least(bounds[:, None], scores), jnp.inf)
    best, tail = Leader.alone(scores).across_lanes(tails)
    masks = jnp.concatenate([heads, _bits(tail, last)]).T
    return Winners(masks, best.score, least(prefix.rival, best.rival))


def _bits(codes: Array, count: int) -> Array:
    """Row j says which codes take column j. The first column is the highest bit."""
    return (jnp.asarray(codes) >> np.arange(count)[::-1, None]) % 2 == 1


def _eliminate_first(S: Array, take: Array) -> Array:
    column = S[1:, 0]
    return S[1:, 1:] - column[:, None] * (column * (inverse(S[0, 0]) * (take == 1)))


def _eliminate(S: Array, takes: Array) -> Array:
    """Decide the first `len(takes)` columns, in each lane its own way."""

    def step(j: Array, S: Array) -> Array:
        return S - S[j][:, None] * (S[j] * (inverse(S[j, j]) * takes[j]))

    count = len(takes)
    S = jnp.broadcast_to(S, jnp.broadcast_shapes(S.shape, takes.shape[1:]))
    return jax.lax.fori_loop(0, count, step, S)[count:, count:] if count else S


def _least_by_size(S: Scored, count: int) -> Array:
    """For t = 0..count, the least score of taking t of the last `count` columns."""

    def every_rss(S: Array) -> list[Array]:
        triangle = itertools.combinations_with_replacement(range(count + 1), 2)
        return _unrolled({ij: S[ij] for ij in triangle}, 0, count)

    scores = S.score(lambda S: jnp.stack(every_rss(S))) if S.held_out else every_rss(S.value)
    groups = [[i for i in range(2**count) if i.bit_count() == t] for t in range(count + 1)]
    return jnp.stack([functools.reduce(least, [scores[i] for i in group]) for group in groups])


def _unrolled(S: dict[tuple[int, ...], Array], j: int, y: int) -> list[Array]:
    """The RSS of every subset of the columns from j on, given the upper triangle of S."""
    if j == y:
        return [S[y, y]]
    left_out, scale = {ab: value for ab, value in S.items() if ab[0] > j}, inverse(S[j, j])
    taken = {(a, b): value - S[j, a] * scale * S[j, b] for (a, b), value in left_out.items()}
    return _unrolled(left_out, j + 1, y) + _unrolled(taken, j + 1, y)
