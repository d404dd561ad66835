"""The scores of a prefix of columns followed by each pair of later ones, a prefix to a lane."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxreg._core.backend.arrays import Array, computed_once, diagonal_of
from jaxreg._core.sweep import inverse
from jaxreg._selection.scores import Scored


class _Eliminated(NamedTuple):
    """G with each lane's prefix eliminated, which is G − Σᵢ rows[i] scaled[i]ᵀ."""

    G: Array
    rows: Array  # (prefix, columns, lanes)
    scaled: Array  # the rows over their pivots
    diagonal: Array  # (columns, lanes), as are the next two
    with_y: Array
    scale: Array  # the inverse of the diagonal


def least_over_pairs(G: Scored, prefix: Array, size: Array, tile: int) -> Array:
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
    diagonal = diagonal_of(G)[:, None] - _sum_of_products(rows, scaled)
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


def all_pairs(G: Scored, prefix: Array, size: Array) -> Array:
    """For one lane, the (d, d) table of scores."""
    S = G.map(lambda G: _eliminate(G, prefix))
    return _pair_scores(S, prefix, size, 0, 0, G.value.shape[-1] - 1)[..., 0]
