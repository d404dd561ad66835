"""Ridge at many penalties, from one decomposition.

Take a shift lam₀, and a basis W in which ZᵀZ + lam₀ diag(l2) is the identity and the penalty's part
of it is diag(ρ). At lam = r lam₀ the matrix is then diag(1 − ρ + r ρ), so a fit is a division.
Unlike the eigenvectors of ZᵀZ, this allows any units and unpenalised columns. It loses digits as r
leaves 1, and so penalties that are far apart get further shifts.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from scipy.linalg import lapack

from jaxreg._core.backend.arrays import Array, column_squares, dot, has_jax, namespace, transposed
from jaxreg._core.backend.control import require, while_loop
from jaxreg._core.products import Design, Factored
from jaxreg._core.sweep import most_inflation
from jaxreg._penalized.model import Penalty
from jaxreg._penalized.systems.dual import Dual
from jaxreg._penalized.systems.linear import Primal, factorise


class Spectrum(NamedTuple):
    basis: Array  # for wide data, None until `with_basis`
    projection: Array  # takes Zᵀy, or for wide data y, to its coordinates at the shift
    rho: Array
    growth: Array  # of rounding error, in each direction
    ratios: Array  # r, by penalty
    system: Primal | Dual  # at the shift
    fitted: Array = None  # for wide data, each direction of y is this plus the next, by the basis
    residuals: Array = None

    @property
    def diagonals(self) -> Array:
        return 1 - self.rho + self.ratios[:, None] * self.rho

    def with_basis(self) -> "Spectrum":
        """For wide data it is most of the work, and leave-one-out does without."""
        if isinstance(system := self.system, Primal):
            return self
        basis, residuals = system.accurately(dot(system.rows.counted, self.projection))
        return self._replace(basis=basis, fitted=dot(system.rows.Z, basis), residuals=residuals)

    def coordinates(self, design: Design) -> Array:
        """Of the fits, by penalty. The design has one target, or one for each penalty."""
        first = dot(design.targets[0], self.projection) / self.diagonals
        if not isinstance(design, Factored):
            return first
        # Solving again for what is left restores the digits that the decomposition lost.
        left = design.y - dot(first, self.fitted.T)
        left -= self.ratios[:, None] * dot(first, self.residuals.T)
        return first + dot(left, self.projection) / self.diagonals


def factorise_ridge(design: Design, penalty: Penalty, lam: Array) -> tuple[Primal | Dual, Array]:
    """The system, and whether rounding error would decide its solution."""
    q = penalty.at(design, lam)
    system = factorise(q, q.kept & (design.squares > 0))
    # Least squares may give a dependent column 0. Ridge must share its weight out, or say so.
    needed = q.kept & (design.squares > 0) & (penalty.l2 > 0) & (lam > 0)
    return system, system.ruined | (needed & ~system.solved).any()


def _decompose(system: Primal | Dual, l2: Array, ratios: Array) -> Spectrum:
    if isinstance(system, Primal):
        inverse = _inverse(system.root) * system.solved
        rho, V = _eigh(dot(inverse * l2, inverse.T))
        basis = dot(transposed(inverse), V)
        return Spectrum(basis, basis, rho, column_squares(basis), ratios, system)
    # For wide data, ρ is also the share of each direction of y that stays in the residual.
    rho, Q = _eigh(system.unfitted())
    growth = rho * column_squares(system.K_root.T).mean()
    return Spectrum(None, Q, rho, growth, ratios, system)


def _inverse(root: Array) -> Array:
    if not has_jax(root):
        return lapack.dtrtri(root, lower=True)[0]
    return solve_triangular(root, jnp.eye(len(root), dtype=root.dtype), lower=True)


def _eigh(M: Array) -> tuple[Array, Array]:
    if has_jax(M):
        values, vectors = jnp.linalg.eigh(jnp.nan_to_num(M).T, symmetrize_input=False)
    else:
        require(np.isfinite(M).all())
        values, vectors, failure = lapack.dsyevd(M.T, lower=True)
        require(not failure)
    return values.clip(0, 1), vectors


def over_spectra(
    design: Design, penalty: Penalty, lams: Array, evaluate: Callable[[Spectrum], Any]
) -> tuple[Any, Array]:
    """What `evaluate` gives, along a leading axis of `lams`, and which of them are ruined."""
    xp = namespace(design, lams)
    reach, is_wide = xp.finfo(lams.dtype).eps ** -0.4, isinstance(design, Factored)

    def around(shift: Array) -> tuple[Any, Array, Array]:
        system, ruined = factorise_ridge(design, penalty, shift)
        is_own = lams == shift
        s = _decompose(system, penalty.at(design, shift).l2, xp.where(is_own, 1, lams / shift))
        sound = (1 + s.ratios < reach * s.diagonals.min(1)) & ((lams > 0) | (not is_wide))
        sound &= (s.growth / s.diagonals).sum(1) < most_inflation(lams)
        sound &= ~ruined & (shift > 0) & xp.isfinite(shift * penalty.l2).all()
        lost = ruined & (is_own | (lams > 0) & (lams < shift))
        return evaluate(s), sound | is_own | lost, lost

    def next_shift(state: tuple) -> tuple:
        results, left, ruined, shift = state
        new, settled, lost = around(shift)

        def merged(a: Array, b: Array) -> Array:
            return xp.where((left & settled).reshape(-1, *[1] * (a.ndim - 1)), a, b)

        results = new if results is None else jax.tree.map(merged, new, results)
        ruined = merged(lost, ruined)
        left &= ~settled
        return results, left, ruined, xp.where(left, lams, 0).max()

    shift = _first_shift(design, penalty, lams)
    empty = None if xp is np else jax.tree.map(jnp.zeros_like, jax.eval_shape(around, shift)[0])
    start = empty, lams >= 0, ~(lams >= 0), shift
    return while_loop(lambda state: state[1].any(), next_shift, start)[::2]


def halving_lams(design: Design, penalty: Penalty) -> tuple[Array, Array, Array]:
    """The least, largest and sum of the lams at which a column alone would shrink by half."""
    xp, counts = namespace(design, penalty), (penalty.l2 > 0) & (design.squares > 0)
    lams = xp.where(counts, 1 / xp.where(counts, penalty.l2, 1), 0)
    extremes = xp.stack([xp.where(counts, lams, xp.inf).min(), lams.max(), lams.sum()])
    least, most, total = xp.where(counts.any(), extremes, 1)
    return least, most, total


def _first_shift(design: Design, penalty: Penalty, lams: Array) -> Array:
    least, most, _ = halving_lams(design, penalty)
    xp = namespace(lams, least)
    roots, (rank, d) = xp.fmin(xp.fmax(lams, least), most) ** 0.5, design.matrix.shape
    return xp.fmin(roots.min() * roots.max() * (d / rank), xp.finfo(lams.dtype).max)
