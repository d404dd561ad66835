"""Exhaustive search: the choice of route, the limit on its length, and the settling of ties."""

import decimal
import math
from types import ModuleType

import jax
import jax.numpy as jnp

from jaxreg._core.arrays import Array
from jaxreg._core.batches import vmap_in_batches
from jaxreg._core.sweep import lowered
from jaxreg._selection import all_subsets, small_subsets
from jaxreg._selection.masked import fit_masks
from jaxreg._selection.scores import Scored, copies

_HOUR = 3600e9  # in the nanoseconds of `cost`
_COST_PER_FOLD = 4


def fastest_route(d: int, sizes: range) -> ModuleType:
    return min(all_subsets, small_subsets, key=lambda route: route.cost(d, sizes))


def refuse_if_too_long(d: int, sizes: range, folds: int) -> None:
    if fastest_route(d, sizes).cost(d, sizes) * max(1, _COST_PER_FOLD * folds) > _HOUR:
        count = 2**d if len(sizes) > d else sum(math.comb(d, size) for size in sizes[:200])
        raise ValueError(
            f"best_subset would score {'over ' * (200 < len(sizes) <= d)}"
            f"{decimal.Decimal(count):.2g} subsets of the {d} columns of X, "
            "which is too long a search. Lower k or max_k, or use forward_selection."
        )


def best_masks(G: Scored, whole: Array, sizes: range) -> Array:
    """The best subset of each size. Of tied ones, the first in the order of column indices.

    What counts as a tie depends on the leader's coefficients. So a first round finds the leaders,
    and only if one has a close rival does a second count all scores near the leader's as equal.
    """
    d = len(whole) - 1
    route = fastest_route(d, sizes)

    def search(G: Scored, whole: Array) -> Array:
        lowered_G = G.map(lambda G: lowered(G, d))

        def round_(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            _, bounds, rounds_left = state
            masks, scores, rivals = route.search(lowered_G, sizes, bounds)
            bounds = scores + fit_masks(G, whole, masks, sizes[-1]).margins
            return masks, bounds, jnp.where((rivals <= bounds).any(), rounds_left - 1, 0)

        start = jnp.zeros((len(sizes), d), bool), jnp.full(len(sizes), -jnp.inf, whole.dtype), 2
        return jax.lax.while_loop(lambda state: state[2] > 0, round_, start)[0]

    return vmap_in_batches(search, copies(G) * (d + 1) ** 2 * min(2**d, 2**14))(G, whole)
