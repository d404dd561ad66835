"""The linear system of a penalised problem on some of its columns."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxreg._core.backend.arrays import Array, namespace
from jaxreg._core.backend.batches import only_if
from jaxreg._core.backend.control import require
from jaxreg._core.guard.gaps import exceeds
from jaxreg._core.products import Factored, Products
from jaxreg._core.rows.limits import limits
from jaxreg._core.sweep import cho_solve, cholesky, independent, most_inflation, restricted
from jaxreg._penalized.quadratic import Quadratic
from jaxreg._penalized.systems.dual import Dual, factorise_wide


class Primal(NamedTuple):
    products: Products
    root: Array  # the Cholesky factor
    solved: Array  # the columns solved for; the others get 0
    ruined: Array

    def solve(self, b: Array) -> Array:
        return cho_solve(self.root, jnp.where(self.solved, b, 0))

    def fit(self) -> Array:
        return self.solve(self.products.xy)


def is_doubtful(system: Primal | Dual, q: Quadratic) -> Array:
    """For ridge, at each of q's penalties. Wide fits are refined, but may have dropped a column."""
    is_weak = q.weak(limits(q.l1).fits)
    return (is_weak if isinstance(system, Primal) else is_weak & ~system.solved).any(-1)


def factorise(q: Quadratic, mask: Array, is_definite: bool = False) -> Primal | Dual:
    """ZᵀZ + diag(l2) on the columns in `mask` that depend on no earlier ones."""
    if isinstance(q.design, Factored):
        return factorise_wide(q.design, q.l2, mask)
    xp = namespace(q)
    H = q.design.xx if q.l2 is None else q.design.xx + xp.diag(q.l2)
    solved, ruined = mask, xp.bool_(False)
    if xp is np:
        require(exceeds(H, mask, 2 / most_inflation(H)))
    elif not is_definite:
        is_clear = q.l2 is not None and ((q.l2 > 2 / most_inflation(H)) | ~mask).all()
        solved, ruined = only_if(
            jnp.logical_not(is_clear), lambda s: independent(H, s[0]), (solved, ruined)
        )
    return Primal(q.design, cholesky(restricted(H, solved)), solved, ruined)
