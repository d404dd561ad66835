"""When a search or its fits go back to the rows, and the rows in the form that they take."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxreg._core.backend.arrays import Array, column_squares, diagonal_of, largest, rounding
from jaxreg._core.backend.batches import only_if, rare, vmap_in_batches
from jaxreg._core.guard.gaps import augmented, damped_inverse, has_gap
from jaxreg._core.problem import Problem, Problems
from jaxreg._core.rows.limits import limits
from jaxreg._core.rows.projection import Projected
from jaxreg._core.rows.triangle import Triangle, thresholds
from jaxreg._core.status import Status
from jaxreg._core.sweep import restricted
from jaxreg._selection.scores import (
    CrossValidation,
    Scored,
    Training,
    Validation,
    data_status,
    held_out_share,
)


def projections(problems: Problems) -> tuple[Scored, Projected]:
    """What stands in for `cross_products`, and for those of all rows. All have one height."""
    whole, train, test, _ = problems
    fitted = whole.rows().compressed()
    if train is None or test is None:
        G = Projected.of(fitted, jnp.ones_like(fitted.y))
        return Training(G), G

    def with_held_out(train: Problem, test: Problem) -> tuple[Triangle, Triangle]:
        test = test._replace(source=test.source or train.source)  # wide rows need only its noise
        return train.rows().compressed(), test.rows().compressed()

    share = held_out_share(problems)
    parts = problems.map_folds(with_held_out) if share.ndim else with_held_out(train, test)
    height = max(len(fitted.y), parts[0].y.shape[-1])
    is_fitted = jnp.arange(height + parts[1].y.shape[-1]) < height
    weight = is_fitted.astype(share.dtype)

    def stacked(train: Triangle, test: Triangle, share: Array) -> tuple[Projected, Projected]:
        gap = (0, height - len(train.y))
        Z = jnp.vstack([jnp.pad(train.Z, [gap, (0, 0)]), test.Z])
        G = Projected.of(train._replace(Z=Z, y=jnp.append(jnp.pad(train.y, gap), test.y)), weight)
        return G, jax.tree.map(jnp.zeros_like, G)._replace(weight=share * ~is_fitted)

    train_rows, test_rows = parts
    if not share.ndim:
        scored = Validation(*stacked(train_rows, test_rows, share))
        return scored, scored.value
    no_rows = jax.tree.map(lambda a: 0 * a[0], test_rows)
    folds = CrossValidation(*jax.vmap(stacked)(train_rows, test_rows, share))
    return folds, stacked(fitted, no_rows, 0 * share[0])[0]


def again_if(
    wanted: Array, f: Callable[..., Any], first: Any, problems: Problems, *args: Any
) -> Any:
    """`f(problems, *args)` in place of `first`, if `wanted` and the data is sound."""
    wanted &= data_status(problems) == Status.OK
    first, problems, args = jax.lax.stop_gradient((first, problems, args))

    def run(wanted: Array, first: Any, *args: Any) -> Any:
        return only_if(wanted, lambda _: f(*args), first)

    entries = 8 * (problems.train or problems.whole).products.xx.size
    in_batches = vmap_in_batches(run, rare(entries))
    return only_if(wanted, lambda first: in_batches(wanted, first, problems, *args), first)


def can_rank(problems: Problems, allowed: Array, winners: Array | None, pairs: bool) -> Array:
    """Can cross-products rank the subsets of the `allowed` columns, of which y is the last?

    With more columns than rows some subsets are always singular, and the others cannot all be
    looked at. That leaves the columns of the `winners` with any other one, and perhaps all `pairs`.
    """
    problems = jax.lax.stop_gradient(problems)

    def in_part(part: Problem, _: Problem | None = None) -> Array:
        G = augmented(part)
        if winners is None:
            return has_gap(G, allowed, limits(G).scores, part.operator)
        size = min(len(G), part.source.y.shape[-1])  # type: ignore[union-attr]
        is_sound = _around(G, part, allowed, winners, size)
        return is_sound & _pairs_are_sound(G[:-1, :-1], part, allowed[:-1]) if pairs else is_sound

    if problems.train is None or not problems.train.weight.ndim:
        return in_part(problems.whole)
    return in_part(problems.whole) & problems.map_folds(in_part).all()


def _around(G: Array, part: Problem, allowed: Array, winners: Array, size: int) -> Array:
    least, own = limits(G).scores, largest(winners, size - 1)
    solve = damped_inverse(restricted(G[own[:, None], own], winners[own]), rounding(G))
    coefs = solve(G[own] * winners[own, None])
    pivots = diagonal_of(G) - (coefs * G[own]).sum(0)
    is_near = allowed & (diagonal_of(G) > 0) & ~(pivots > least * (1 + column_squares(coefs)))
    is_near = is_near.at[:-1].max(winners)
    columns = largest(is_near[:-1], size - 1)
    with_y = jnp.append(columns, len(G) - 1)
    near = G[with_y[:, None], with_y]
    fits = is_near.sum() < jnp.minimum(size, part.count - 1)
    return fits & has_gap(near, is_near[with_y], least, lambda: part.rows().on(columns).operator())


def _pairs_are_sound(xx: Array, part: Problem, allowed: Array) -> Array:
    is_twin = (abs(xx) > 1 - limits(xx).scores) & allowed & allowed[:, None]
    first = is_twin.argmax(1)
    has_twin = is_twin.any(1) & (first != jnp.arange(len(xx)))

    def are_exact(_: Array) -> Array:
        rows = part.rows()
        threshold, signs = thresholds(rows.noise), jnp.sign(xx[jnp.arange(len(xx)), first])
        apart = column_squares(rows.Z - signs * rows.Z[:, first])
        return (~has_twin | (apart <= threshold**2 + threshold[first] ** 2)).all()

    return only_if(has_twin.any(), are_exact, ~has_twin.any())
