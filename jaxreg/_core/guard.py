"""Whether cross-products can decide a problem, or it must go back to its rows.

They can if every eigenvalue is either large, or zero on the rows too. Only the rows can tell a full
set of dummies, or a noiseless y, from columns that are nearly dependent.
"""

import functools
from collections.abc import Callable
from typing import Literal

import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_solve
from scipy.linalg import lapack

from jaxreg._core.arrays import Array, has_jax, namespace, outer, rounding
from jaxreg._core.batches import in_turn_on_a_cpu, only_if
from jaxreg._core.limits import limits
from jaxreg._core.problem import Problem, Problems
from jaxreg._core.products import Products
from jaxreg._core.sweep import cholesky
from jaxreg._core.triangle import Operator, Triangle, thresholds

Purpose = Literal["fits", "scores", "subsets"]  # of the products; scores are those of fits


def exceeds(G: Array, mask: Array, least: float) -> Array:
    """On the columns in `mask` that are not zero, are all eigenvalues of G above `least`?"""
    if has_jax(G, mask):
        mask &= jnp.diag(G) > 0
        shifted = jnp.where(outer(mask, mask), G, 0) + jnp.diag(jnp.where(mask, -least, 1))
        return in_turn_on_a_cpu(lambda M: jnp.isfinite(cholesky(M)[-1, -1]))(
            shifted.astype(G.dtype)
        )
    shifted = (G if mask.all() else G[mask][:, mask]).T.copy("F")
    diagonal = np.einsum("ii->i", shifted)
    diagonal += np.where(diagonal > 0, -least, 1)
    return np.bool_(lapack.dpotrf(shifted, lower=True, clean=False, overwrite_a=True)[1] == 0)


def has_gap(G: Array, mask: Array, least: float, rows: Callable[[], Operator]) -> Array:
    """Is each eigenvalue above `least` or truly zero, in every subset of `mask`?

    G may have y as a last column. `rows` is called only if some eigenvalue is small.
    """

    def by_the_rows(_: Array) -> Array:
        xp, found, used = namespace(G, mask), rows(), mask & (G.diagonal() > 0)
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
        return (apply(u)[0] <= zero) & ~is_slight.any()

    is_definite = exceeds(G, mask, least)
    if has_jax(is_definite):
        return only_if(~is_definite, by_the_rows, is_definite)
    return is_definite or by_the_rows(is_definite)


def damped_inverse(G: Array, damping: Array) -> Callable[[Array], Array]:
    damped = G + damping * namespace(G).eye(len(G), dtype=G.dtype)
    if has_jax(damped):
        solve = in_turn_on_a_cpu(lambda root, b: cho_solve((root, True), b))
        return functools.partial(solve, in_turn_on_a_cpu(cholesky)(damped))
    root = lapack.dpotrf(damped.T, lower=True, clean=False, overwrite_a=True)[0]
    return lambda b: lapack.dpotrs(root, b, lower=True)[0]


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


@np.errstate(all="ignore")
def with_triangles_if_needed(
    problems: Problems, dtype: np.dtype, purpose: Purpose
) -> Problems | None:
    """From NumPy data. Sound problems then need no sources, and the others see few rows."""
    whole, train, test, folds = problems
    if not all(np.isfinite(p.x_scale).all() and p.weight.all() for p in problems[:3] if p):
        return None
    is_enough = functools.partial(_is_enough, dtype=dtype, purpose=purpose)
    if is_enough(whole) and (not folds or problems.map_folds(lambda p, _: is_enough(p)).all()):
        return None

    def compressed(problem: Problem) -> Problem:
        return problem._replace(source=problem.source and _of_fixed_height(problem.rows()))

    whole = compressed(whole)
    if folds:
        return Problems(whole, *problems.map_folds(lambda *parts: tuple(map(compressed, parts))))
    return Problems(whole, train and whole, test and compressed(test))


def _is_enough(problem: Problem, dtype: np.dtype, purpose: Purpose) -> Array:
    least = limits(np.empty(0, dtype)).fits
    with_y = purpose != "fits" and not problem.y_scale.ndim
    G = augmented(problem) if with_y else problem.products.xx
    every = np.ones(len(G), bool)
    if exceeds(G, every, least):
        return purpose == "fits" or with_y or not fits_closely(problem.products, least)
    if dtype == np.float32:  # in which ridge needs the rows even for exact dependence
        return False
    if purpose == "subsets":
        return problem.count > len(G) and has_gap(G, every, least, problem.operator)
    has_digits = columns_have_gap(problem, least)
    return has_digits and (purpose == "fits" or not fits_closely(problem.products, least))


def _of_fixed_height(rows: Triangle) -> Triangle:
    """Padded to a power of 2 or to d + 1 rows, so that a new number of them seldom compiles."""
    rows = rows.compressed()
    height, d = rows.Z.shape
    spare = (0, min(2 ** (height - 1).bit_length(), d + 1) - height)
    y = np.pad(rows.y, [(0, 0)] * (rows.y.ndim - 1) + [spare])
    return rows._replace(Z=np.pad(rows.Z, [spare, (0, 0)]), y=y)
