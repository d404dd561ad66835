"""The matrix of a node in the search tree, where each unit is kept, dropped or still free.

It describes the model of the kept and free columns: the inverse of its cross-products, bordered by
its coefficients, with minus its RSS in the corner. Only the rows of free columns and of y mean
anything. Keeping a column changes nothing in it, and dropping one eliminates that column.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._core.backend.arrays import Array, computed_once, diagonal_of, outer, rounding
from jaxreg._core.sweep import Swept, inverse, most_inflation
from jaxreg._selection.units import Units

_BLOCK = 6


class Inverted(NamedTuple):
    matrix: Array
    slack: Array  # the most that rounding error can add to a bound from it, or from its children's
    troubled: Array  # the units that are dependent, or nearly so


def _eliminated(M: Array, source: Array, columns: Array, wanted: Array) -> Array:
    """The matrices `M[source]`, each with its own one of `columns` eliminated."""
    row = M[source, columns]
    scale = inverse(row[jnp.arange(len(row)), columns]) * wanted
    return M[source] - outer(*computed_once((row * scale[:, None], row)))


def after_dropping(stored: Array, parent: Array, units: Units, unit: Array) -> Array:
    """For a batch of nodes, from their parents in `stored`. The unit of y stands for none."""
    first, width = jnp.asarray(np.stack([units.starts, [*units.widths[:-1], 0]]))[:, unit]

    def next_column(place: Array, M: Array) -> Array:
        return _eliminated(M, jnp.arange(len(M)), first + place % width.clip(1), place < width)

    M = _eliminated(stored, parent, first, width > 0)
    return jax.lax.fori_loop(1, width.max(), next_column, M) if units.grouped else M


def after_keeping(G: Array, kept: Array) -> Array:
    """For a batch of masks, the products of the residuals on those columns, from a `lowered` G."""
    place, lanes = kept.cumsum(1), jnp.arange(len(kept))[:, None]

    def next_block(block: Array, S: Array) -> Array:
        """Each pass over the matrices eliminates several columns, as it is bound by memory."""
        ranks = block * _BLOCK + jnp.arange(_BLOCK)
        columns = (place[:, None, :-1] <= ranks[:, None]).sum(2)

        def among_rows(i: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            rows, scaled = state
            crossing = jnp.take_along_axis(rows[:, i], columns, 1)
            scale = inverse(crossing[:, i, None]) * (ranks[i] < place[:, -1:])
            row, later = computed_once((rows[:, i] * scale, crossing * (jnp.arange(_BLOCK) > i)))
            return rows - outer(later, row), scaled.at[:, i].set(row)

        rows = S[lanes, columns]
        rows, scaled = jax.lax.fori_loop(0, _BLOCK, among_rows, (rows, jnp.zeros_like(rows)))
        return S - sum(outer(scaled[:, i], rows[:, i]) for i in range(_BLOCK))

    start = jnp.broadcast_to(G, (len(kept), *G.shape))
    return jax.lax.fori_loop(0, -(-place.max() // _BLOCK), next_block, start)


def invert(S: Array, units: Units, free: Array) -> Inverted:
    """One node's matrix, afresh from the S that `after_keeping` gives.

    While a node has troubled units its children must be inverted afresh too, since dropping one of
    those may let another take its place.
    """
    free, delta = units.spread(free), rounding(S)

    def pivots(swept: Swept) -> Array:
        return jnp.where(free & (swept.inside == 0), swept.diagonal, 0)

    swept = jax.lax.while_loop(
        lambda s: pivots(s).max() > delta,
        lambda s: s.sweep(pivots(s).argmax(), True),
        Swept.empty(S),
    )
    inside, is_y = swept.inside == 1, jnp.arange(units.d) == units.d - 1
    inflation = jnp.where(inside, -swept.diagonal * diagonal_of(S) - 1, 0)

    # A column that was left out as dependent may have a coefficient in some subset, of a size that
    # the guard on conditioning limits. Its products with another column then change what that one
    # costs to drop. So either they are small and count as slack, or that column costs nothing.
    waiting = free & ~inside & (diagonal_of(S) > delta)
    elsewhere = units.of_column[:, None] != units.of_column
    products = jnp.where(waiting[:, None] & elsewhere & (inside | is_y), swept.off_diagonal, 0)
    leaks = 2 * most_inflation(S) ** 0.5 * abs(products)
    by_column, tolerance, rss = leaks.sum(0), delta ** (1 / 3) / 4, abs(S[-1, -1])
    involved = inside & (by_column > tolerance)
    counted = inside & ~involved
    slack = rss * (delta * (1 + inflation.sum()) + (by_column * counted).sum())
    slack += jnp.sqrt(rss) * by_column[-1]

    sign = jnp.where(is_y, -1, counted).astype(S.dtype)
    whole = jnp.where(jnp.eye(units.d, dtype=bool), swept.diagonal, swept.off_diagonal)
    troubled = involved | (delta * inflation > tolerance) | (leaks[:, -1] > tolerance)
    return Inverted(-whole * outer(sign, sign), slack, units.any(troubled))
