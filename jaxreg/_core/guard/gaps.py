"""Whether cross-products can decide a problem, or it must go back to its rows.

They can if every eigenvalue is either large, or zero on the rows too. Only the rows can tell a full
set of dummies, or a noiseless y, from columns that are nearly dependent.
"""

import functools
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from scipy.linalg import lapack

from jaxreg._core.backend.arrays import Array, diagonal_of, dot, has_jax, namespace, outer, rounding
from jaxreg._core.backend.batches import in_turn_on_a_cpu, only_if
from jaxreg._core.problem import Problem
from jaxreg._core.products import Products
from jaxreg._core.rows.triangle import Operator, thresholds
from jaxreg._core.sweep import cho_solve, cholesky


def exceeds(G: Array, mask: Array, least: float) -> Array:
    """On the columns in `mask` that are not zero, are all eigenvalues of G above `least`?"""
    if has_jax(G, mask):
        mask &= diagonal_of(G) > 0
        shifted = jnp.where(outer(mask, mask), G, 0) + jnp.diag(jnp.where(mask, -least, 1))
        return in_turn_on_a_cpu(lambda M: jnp.isfinite(cholesky(M)[-1, -1]))(
            shifted.astype(G.dtype)
        )
    shifted = (G if mask.all() else G[mask][:, mask]).T.copy("F")
    diagonal = np.einsum("ii->i", shifted)
    diagonal += np.where(diagonal > 0, -least, 1)
    return np.bool_(lapack.dpotrf(shifted, lower=True, clean=False, overwrite_a=True)[1] == 0)


def has_gap(G: Array, mask: Array, least: float, rows: Callable[[], Operator]) -> Array:
    """Is each eigenvalue above `least` or zero in both G and the rows?

    That then holds in subsets too, unless a column is slight in one dependence and not in another.
    G may have y as a last column. `rows` is called only if some eigenvalue is small.
    """

    def by_the_rows(_: Array) -> Array:
        xp, found, used = namespace(G, mask), rows(), mask & (diagonal_of(G) > 0)
        threshold = thresholds(found.noise)[: len(G)] * used

        def apply(u: Array) -> tuple[Array, Array]:
            norm, correlations = found.apply(xp.pad(u, (0, len(found.noise) - len(u))))
            return norm, correlations[: len(u)] * used

        # Two steps of inverse iteration. With this damping they leave, of a random vector, next to
        # nothing along eigenvalues above `least`. The rows show whether the rest is null.
        damping = threshold.max() ** 0.5 * least**0.75
        solve = damped_inverse(G * outer(used, used), damping)
        start = np.random.default_rng(0).standard_normal(len(G)).astype(G.dtype)
        u = damping * solve(start * used)
        u -= solve(apply(u)[1])
        zero = xp.linalg.norm(threshold * u)
        # Without a column that plays a tiny part in a dependence, the others are nearly dependent.
        is_slight = (abs(u) > zero) & (abs(u) < least**0.5 / 2 * abs(u).max())
        is_seen = xp.linalg.norm(dot(G, u) * used) <= rounding(G) / 2 * xp.linalg.norm(u)
        return (apply(u)[0] <= zero) & is_seen & ~is_slight.any()

    is_definite = exceeds(G, mask, least)
    if has_jax(is_definite):
        return only_if(~is_definite, by_the_rows, is_definite)
    return is_definite or by_the_rows(is_definite)


def damped_inverse(G: Array, damping: Array) -> Callable[[Array], Array]:
    damped = G + damping * namespace(G).eye(len(G), dtype=G.dtype)
    solve, factorise = cho_solve, cholesky
    if has_jax(damped):
        solve, factorise = in_turn_on_a_cpu(solve), in_turn_on_a_cpu(factorise)
    return functools.partial(solve, factorise(damped))


def columns_have_gap(problem: Problem, least: float) -> Array:
    """With no rows to spare the null space is too large to look through, so they have not."""
    xx = problem.products.xx
    has_rows = problem.count > len(xx)
    return has_rows & has_gap(xx, has_rows | np.zeros(len(xx), bool), least, problem.operator)


def is_close(w: Array, squared_error: Array, least: float) -> Array:
    """Is the fit so close that cross-products lose its error, by cancellation?"""
    return 4 * squared_error < least * (1 + (w * w).sum(-1))


def fits_closely(products: Products, least: float) -> Array:
    """For any target, by least squares."""
    xx, xy, yy = products
    w = damped_inverse(xx, max(least**2, rounding(xx)))(xy.T).T
    return (is_close(w, yy - (w * xy).sum(-1), least) & (yy > 0)).any()


def augmented(problem: Problem) -> Array:
    """The cross-products of [X y]."""
    (xx, xy, yy), xp = problem.products, namespace(problem.products)
    last = xp.concatenate([xy, yy[..., None]], -1)[..., None, :]
    return xp.concatenate([xp.concatenate([xx, xy[..., None]], -1), last], -2)
