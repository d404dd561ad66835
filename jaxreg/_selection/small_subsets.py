"""Exhaustive search for few columns out of many.

A subset of size k is a prefix of k − 2 columns and a pair of later ones. Each lane eliminates one
prefix, and a formula then scores its pairs, a square tile of them at a time.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._core.arrays import Array, computed_once
from jaxreg._core.sweep import inverse
from jaxreg._selection.partial_subsets import Leader, Winners, at_least, lane_count, least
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
    """G with each lane's prefix eliminated, which is G − Σᵢ rows[i] scaled[i]ᵀ."""

    G: Array
    rows: Array  # (prefix, columns, lanes)
    scaled: Array  # the rows over their pivots
    diagonal: Array  # (columns, lanes), as are the next two
    with_y: Array
    scale: Array  # the inverse of the diagonal


def search(G: Scored, sizes: range, bounds: Array) -> Winners:
    """For each size, the subset of least score, counting scores under its bound as equal."""
    d, depth = G.value.shape[-1] - 1, max(sizes[-1] - 2, 0)
    counts = np.array([_prefixes(d, size) for size in sizes], np.int32)
    lanes = min(int(counts.max()), lane_count(G, max(256, depth * d // 32)))
    tile = min(d, _TILE * math.isqrt(lane_count(G, 256) // lanes))
    binomials = [[min(math.comb(c, i + 1), _MOST_PREFIXES) for c in range(d)] for i in range(depth)]
    choose = np.array(binomials, np.int32).reshape(depth, d)

    def best_of_size(item: tuple[Array, Array, Array]) -> Winners:
        size, count, bound = item
        length = jnp.maximum(size - 2, 0)

        def with_batch(batch: Array, best: Leader) -> Leader:
            rank = batch * lanes + jnp.arange(lanes, dtype=jnp.int32)
            prefix = _unrank(choose, jnp.minimum(rank, count - 1), length)
            score = at_least(bound, _least_over_pairs(G, prefix, size, tile))
            code = _rank(choose, _mirrored(prefix, length, d))
            real = rank < count
            return best.against(
                Leader.alone(jnp.where(real, score, jnp.inf), jnp.where(real, code, -1))
            )

        nothing = Leader.alone(jnp.full(lanes, jnp.inf, bounds.dtype), -1)
        leader = jax.lax.fori_loop(0, -(-count // lanes), with_batch, nothing).reduce(0)

        # The loop kept only the least score over the pairs, so find which of them gave it.
        prefix = _mirrored(_unrank(choose, leader.code[None], length), length, d)
        S = G.map(lambda G: _eliminate(G, prefix))
        scores = at_least(bound, _pair_scores(S, prefix, size, 0, 0, d).ravel())
        best = Leader.alone(scores, d * d - 1 - jnp.arange(d * d)).reduce(0)
        chosen = jnp.append(prefix, jnp.stack(jnp.divmod(d * d - 1 - best.code, d)))
        mask = (jnp.arange(d) == chosen[:, None]).any(0) & (size > 0)
        return Winners(
            mask, best.score, jnp.where(size > 0, least(leader.rival, best.rival), jnp.inf)
        )

    return jax.lax.map(best_of_size, (np.array(sizes, np.int32), counts, bounds))


def _least_over_pairs(G: Scored, prefix: Array, size: Array, tile: int) -> Array:
    """For each lane. The first lane's prefix must be the one that ends first."""
    d, S = G.value.shape[-1] - 1, G.map(lambda G: _eliminate(G, prefix))
    first, end = (prefix[:, 0].max(initial=-1) + 1) // tile, -(-d // tile)

    def with_row(i: Array, lowest: Array) -> Array:
        def with_tile(j: Array, lowest: Array) -> Array:
            a, b = (jnp.minimum(t * tile, d - tile) for t in (i, j))
            return jnp.minimum(lowest, _pair_scores(S, prefix, size, a, b, tile))

        return jax.lax.fori_loop(i, end, with_tile, lowest)

    nothing = jnp.full((tile, tile, prefix.shape[1]), jnp.inf, G.value.dtype)
    return jax.lax.fori_loop(first, end, with_row, nothing).min((0, 1))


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

    def step(i: Array, rows: Array) -> Array:
        later = (jnp.arange(len(prefix)) > i)[:, None] * rows[i, prefix, lanes]
        row, ratios = computed_once((rows[i], later * inverse(rows[i, prefix[i], lanes])))
        return rows - ratios[:, None] * row

    rows = jnp.moveaxis(G[prefix], 1, 2)
    if len(prefix) > 1:
        rows = jax.lax.fori_loop(0, len(prefix) - 1, step, rows)
    pivots = jnp.take_along_axis(rows, prefix[:, None], 1)
    scaled = rows * (inverse(pivots) * (prefix[:, None] >= 0))
    diagonal = jnp.diag(G)[:, None] - _sum_of_products(rows, scaled)
    with_y = G[-1][:, None] - _sum_of_products(rows, scaled[:, -1:])
    return _Eliminated(G, rows, scaled, diagonal, with_y, inverse(diagonal))


def _sum_of_products(a: Array, b: Array) -> Array:
    """Over the first axis. Written out, a short sum joins the kernel that uses it."""
    return sum(x * y for x, y in zip(a, b, strict=True)) if len(a) <= 16 else (a * b).sum(0)


def _pair_scores(S: Scored, prefix: Array, size: Array, a: Array, b: Array, tile: int) -> Array:
    """Scores of adding a column from a on and one from b on, or inf where that is no subset.

    Size 1 pairs each column with itself, which then counts as dependent and adds nothing.
    """

    def rss(S: _Eliminated) -> Array:
        def part(start: Array, *arrays: Array) -> list[Array]:
            return [jax.lax.dynamic_slice_in_dim(x, start, tile, x.ndim - 2) for x in arrays]

        cross = jax.lax.dynamic_slice(S.G, (a, b), (tile, tile))[..., None]
        cross, (rows, with_y_a, scale), (scaled, with_y_b, diagonal) = computed_once(
            (cross, part(a, S.rows, S.with_y, S.scale), part(b, S.scaled, S.with_y, S.diagonal))
        )
        cross -= _sum_of_products(rows[:, :, None], scaled[:, None])
        ratio = cross * scale[:, None]
        with_y = with_y_b - ratio * with_y_a[:, None]
        gain_a, gain_b = with_y_a**2 * scale, with_y**2 * inverse(diagonal - ratio * cross)
        return S.with_y[-1] - gain_a[:, None] - gain_b

    first, second = a + jnp.arange(tile)[:, None, None], b + jnp.arange(tile)[:, None]
    in_order = jnp.where(size > 1, first < second, first == second)
    return jnp.where(in_order & (first > prefix.max(0, initial=-1)), S.score(rss), jnp.inf)
