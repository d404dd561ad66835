"""One derivative rule for every penalised fit, from its optimality conditions."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxreg._core.backend.arrays import Array, dot
from jaxreg._core.backend.batches import map_batched, only_if, rare, vmap_in_batches
from jaxreg._core.problem import Problem
from jaxreg._core.products import Design, Products
from jaxreg._penalized.l2.ridge import solve_ridge
from jaxreg._penalized.l2.spectrum import factorise_ridge
from jaxreg._penalized.model import Penalty
from jaxreg._penalized.polish import solve_by_rows
from jaxreg._penalized.quadratic import Quadratic
from jaxreg._penalized.systems.dual import Dual
from jaxreg._penalized.systems.linear import Primal, factorise


@functools.partial(jax.custom_jvp, nondiff_argnums=(5,))
def optimum_of(
    design: Design,
    penalty: Penalty,
    lam: Array,
    w: Array,
    polished: tuple[Problem, Array] | None,
    one_of_many: bool,
) -> Array:
    """w, which is the minimum, with the derivatives that this gives it. Solvers need have none.

    `polished` has the problem, and whether w came from its rows, as its derivative then does.
    Reverse mode keeps a factorisation for its way back, unless the fit is `one_of_many`.
    """
    return w


# On the support A the correlations equal l1 sign(w) / 2. A small change keeps A and the signs, so
# H_AA dw_A, with H = ZᵀZ + diag(l2), is the change in the difference of the two at a fixed w.
@optimum_of.defjvp
def _rule(one_of_many: bool, primals: Any, tangents: Any) -> tuple[Array, Array]:
    design, penalty, lam, w, polished = primals
    no_target = design.with_targets(
        jax.tree.map(lambda a: jnp.zeros(a.shape, a.dtype), design.targets)
    )
    is_ridge = penalty.l1 is None  # whose matrix does not depend on w, so that targets share it
    fixed = jax.lax.stop_gradient((penalty, lam, None if is_ridge else w))
    if one_of_many:
        solve = functools.partial(_solve_afresh, jax.lax.stop_gradient(no_target), *fixed)
    else:
        system = _system(jax.lax.stop_gradient(design), *fixed)
        solve = functools.partial(_solve, system)
        if is_ridge and not polished:
            w = system.fit()  # which leaves the fit's own factorisation unused
    if polished:
        parts = jax.lax.stop_gradient((polished, penalty, lam, w))
        solve = functools.partial(_solve_if_polished, solve, *parts)
    w = optimum_of(design, penalty, lam, w, polished, one_of_many)

    def imbalance(design: Design, penalty: Penalty, lam: Array) -> Array:
        q = penalty.at(design, lam)
        return all_correlations(q, w) - q.l1 * jnp.sign(w) / 2

    q = penalty.at(no_target, lam)
    on_empty = jax.lax.stop_gradient(_inverse_on_empty_columns(q))
    return (
        w,
        jax.lax.custom_linear_solve(
            lambda v: -all_correlations(q, v),  # H v, for higher derivatives
            jax.jvp(imbalance, primals[:3], tangents[:3])[1],
            lambda _, b: solve(b) + on_empty * b,
            symmetric=True,
        ),
    )


def all_correlations(q: Quadratic, w: Array) -> Array:
    """With what the rows of weight 0 add, which is nothing but a derivative."""
    if isinstance(q.design, Products) or q.design.weightless is None:
        return q.correlations(w)
    Z, y, weight = q.design.weightless
    return q.correlations(w) + dot(weight * (y - dot(Z, w)), Z)


def _inverse_on_empty_columns(q: Quadratic) -> Array:
    """Solvers pass over a column of zeros, but ridge would use it after any change."""
    if q.l2 is None:
        return jnp.zeros_like(q.l1)
    return jnp.where((q.design.squares == 0) & (q.l1 == 0) & (q.l2 > 0), 1 / q.l2, 0)


def _system(design: Design, penalty: Penalty, lam: Array, w: Array | None) -> Primal | Dual:
    if w is None:
        return factorise_ridge(design, penalty, lam)[0]
    q = penalty.at(design, lam)
    return factorise(q, ((w != 0) | (q.l1 == 0)) & (design.squares > 0))


def _solve(system: Primal | Dual, b: Array) -> Array:
    if isinstance(system, Primal):
        return system.solve(b)
    return jnp.where(system.has_no_derivative & (b != 0).any(), jnp.nan, system.solve(b))


def _solve_if_polished(
    otherwise: Callable[[Array], Array],
    polished: tuple[Problem, Array],
    penalty: Penalty,
    lam: Array,
    w: Array,
    b: Array,
) -> Array:
    problem, is_polished = polished
    by_rows = vmap_in_batches(solve_by_rows, rare(problem.products.matrix.size))
    return only_if(is_polished, lambda _: by_rows(problem, penalty, lam, w, b), otherwise(b))


def _solve_afresh(design: Design, penalty: Penalty, lam: Array, w: Array | None, b: Array) -> Array:
    if w is None and isinstance(design, Products):
        return solve_ridge(design._replace(xy=b), penalty, lam).w
    return _solve_in_batches((design, penalty, lam, w), b)


def _factorise_and_solve(parts: Any, b: Array) -> Array:
    return _solve(_system(*parts), b)


_solve_in_batches = jax.custom_batching.custom_vmap(_factorise_and_solve)


@_solve_in_batches.def_vmap
def _share_the_matrix(count: int, batched: Any, parts: Any, b: Array) -> tuple[Array, bool]:
    size = None if any(jax.tree.leaves(batched[0])) else count
    return map_batched(_factorise_and_solve, batched, (parts, b), size, parts[0].matrix.size), True
