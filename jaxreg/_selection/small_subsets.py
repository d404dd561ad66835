"""Exhaustive search for few columns out of many.

A subset of size k is a prefix of k − 2 columns and a pair of later ones. Each lane eliminates one
prefix, and a formula then scores its pairs, a square tile of them at a time.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._core.arrays import Array
from jaxreg._core.batches import batch_size
from jaxreg._selection.partial_subsets import Leader, Winners, at_least, inverse, least
from jaxreg._selection.scores import Scored

_MOST_PREFIXES = 2**31 - 2**24  # they are numbered in int32
_TILE = 8


def _prefixes(d: int, size: int) -> int:
    return math.comb(max(d - 2, 0), max(size - 2, 0))


def cost(d: int, sizes: range) -> float:
    """Rough nanoseconds on one CPU core, for the training score."""
    if any(_prefixes(d, size) > _MOST_PREFIXES for size in sizes):
        return math.inf
    p = max(sizes[-1] - 2, 0)
    per_prefix, per_pair = d * (2 * p + p * p / 4 + 4), 1.5 + p / 4
    return sum(
        _prefixes(d, size) * (per_prefix + _TILE**2 * per_pair) + math.comb(d, size) * per_pair
        for size in sizes
    )


class _Eliminated(NamedTuple):
    """G less each lane's prefix, which is G − Σᵢ rows[i] scaled[i]ᵀ."""

    G: Array
    rows: list[Array]
    scaled: list[Array]
    diagonal: Array
    with_y: Array


def search(G: Scored, sizes: range, bounds: Array) -> Winners:
    """For each size, the subset of least score, counting scores under its bound as equal."""
    d, depth = G.value.shape[-1] - 1, max(sizes[-1] - 2, 0)
    counts = np.array([_prefixes(d, size) for size in sizes], np.int32)
    lanes = min(int(counts.max()), batch_size(256))
    tile = min(d, _TILE * math.isqrt(batch_size(256) // lanes))
    n_tiles = -(-d // tile)
    binomials = [[min(math.comb(c, i + 1), _MOST_PREFIXES) for c in range(d)] for i in range(depth)]
    choose = np.array(binomials, np.int32).reshape(depth, d)

    def best_prefix(item: tuple[Array, Array, Array]) -> tuple[Leader, Array]:
        size, count, bound = item
        length = jnp.maximum(size - 2, 0)

        def batch(b: Array, best: Leader) -> Leader:
            rank = b * lanes + jnp.arange(lanes, dtype=jnp.int32)
            prefix = _unrank(choose, jnp.minimum(rank, count - 1), length)
            S, after = G.map(lambda G: _eliminate(G, prefix)), prefix.max(0, initial=-1)

            def tiles_of_row(i: Array, lowest: Array) -> Array:
                def one(j: Array, lowest: Array) -> Array:
                    a, b = (jnp.minimum(t * tile, d - tile) for t in (i, j))
                    return least(lowest, _pair_scores(S, size, after, a, b, tile))

                return jax.lax.fori_loop(i, n_tiles, one, lowest)

            nothing = jnp.full((tile, tile, lanes), jnp.inf, bounds.dtype)
            lowest = jax.lax.fori_loop((after[0] + 1) // tile, n_tiles, tiles_of_row, nothing)
            score = jnp.where(rank < count, at_least(bound, lowest.min((0, 1))), jnp.inf)
            return best.against(Leader.alone(score, _rank(choose, _mirrored(prefix, length, d))))

        nothing = Leader.alone(jnp.full(lanes, jnp.inf, bounds.dtype))
        found = jax.lax.fori_loop(0, -(-count // lanes), batch, nothing)
        best, _ = found.across_lanes(found.code)
        return best, _mirrored(_unrank(choose, best.code[None], length), length, d)[:, 0]

    def with_best_pair(item: tuple[Array, Array, Array]) -> Winners:
        size, _, bound = item
        leader, prefix = best_prefix(item)
        S = G.map(lambda G: _eliminate(G, prefix[:, None]))
        scores = _pair_scores(S, size, prefix.max(initial=-1), 0, 0, d).ravel()
        best, pair = Leader.alone(at_least(bound, scores)).across_lanes(jnp.arange(d * d)[::-1])
        chosen = jnp.append(prefix, jnp.stack(jnp.divmod(pair, d)))
        mask = (jnp.arange(d) == chosen[:, None]).any(0) & (size > 0)
        return Winners(
            mask, best.score, jnp.where(size > 0, least(leader.rival, best.rival), jnp.inf)
        )

    return jax.lax.map(with_best_pair, (np.array(sizes, np.int32), counts, bounds))


def _unrank(choose: Array, rank: Array, length: Array) -> Array:
    """The prefixes numbered Σᵢ C(cᵢ, i + 1) = rank, as rows c₀ < c₁ < ..., padded with −1.

    In this order a batch of prefixes ends at nearly the same column, and so shares its tiles.
    """

    def step(rank: Array, item: tuple[Array, Array]) -> tuple[Array, Array]:
        i, binomials = item
        c = (binomials[:, None] <= rank).sum(0, dtype=jnp.int32) - 1
        return jnp.where(i < length, rank - binomials[c], rank), jnp.where(i < length, c, -1)

    return jax.lax.scan(step, rank, (jnp.arange(len(choose)), choose), reverse=True)[1]


def _rank(choose: Array, prefix: Array) -> Array:
    terms = jnp.take_along_axis(choose, prefix, axis=1)
    return jnp.where(prefix >= 0, terms, 0).sum(0, dtype=jnp.int32)


def _mirrored(prefix: Array, length: Array, d: int) -> Array:
    """With columns counted from the other end, so that lower columns give a higher rank."""
    i = jnp.arange(len(prefix))
    return jnp.where(i[:, None] < length, d - 3 - prefix[length - 1 - i], -1) if i.size else prefix


def _eliminate(G: Array, prefix: Array) -> _Eliminated:
    lanes = jnp.arange(prefix.shape[1])

    def step(rows: Array, i: Array) -> tuple[Array, tuple[Array, Array]]:
        row = rows[i]
        scaled = row * (inverse(row[prefix[i], lanes]) * (prefix[i] >= 0))
        return rows - scaled[prefix, lanes][:, None] * row, (row, scaled)

    rows = scaled = jnp.moveaxis(G[prefix], 1, 2)
    if len(prefix):
        rows, scaled = jax.lax.scan(step, rows, jnp.arange(len(prefix)))[1]
    diagonal, with_y = jnp.diag(G)[:, None], G[-1][:, None]
    for row, scale in zip(rows, scaled, strict=True):
        diagonal, with_y = diagonal - row * scale, with_y - row * scale[-1]
    return _Eliminated(G, list(rows), list(scaled), diagonal, with_y)


def _pair_scores(S: Scored, size: Array, after: Array, a: Array, b: Array, tile: int) -> Array:
    """Scores of adding a column from a on and one from b on, or inf where that is no subset."""

    def rss(S: _Eliminated) -> Array:
        def at_a(values: Array) -> Array:
            return jax.lax.dynamic_slice_in_dim(values, a, tile)[:, None]

        def at_b(values: Array) -> Array:
            return jax.lax.dynamic_slice_in_dim(values, b, tile)

        cross = jax.lax.dynamic_slice(S.G, (a, b), (tile, tile))[..., None]
        cross -= sum(at_a(row) * at_b(scale) for row, scale in zip(S.rows, S.scaled, strict=True))
        scale_a = inverse(at_a(S.diagonal)) * (size > 0)
        ratio = cross * scale_a
        with_y = at_b(S.with_y) - ratio * at_a(S.with_y)
        gain_b = with_y**2 * inverse(at_b(S.diagonal) - ratio * cross) * (size > 1)
        return S.with_y[-1] - at_a(S.with_y) ** 2 * scale_a - gain_b

    first, second = a + jnp.arange(tile)[:, None, None], b + jnp.arange(tile)[:, None]
    is_subset = (first > after) & jnp.where(size > 1, first < second, first == second)
    return jnp.where(is_subset, S.score(rss), jnp.inf)
