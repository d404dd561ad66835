"""Ridge regression: by a linear solve, or by a decomposition that many penalties share."""

from typing import Any

import jax
import numpy as np

from jaxreg._core.backend.arrays import Array, dot, has_jax
from jaxreg._core.backend.batches import map_batched
from jaxreg._core.products import Design, Factored
from jaxreg._core.status import Status, flag
from jaxreg._penalized.l2.spectrum import Spectrum, factorise_ridge, over_spectra
from jaxreg._penalized.model import Penalty
from jaxreg._penalized.quadratic import Solution
from jaxreg._penalized.systems.linear import is_doubtful

_SOLVES_PER_DECOMPOSITION = 12


def solve_directly(design: Design, penalty: Penalty, lam: Array) -> Solution:
    system, ruined = factorise_ridge(design, penalty, lam)
    doubtful = ruined | is_doubtful(system, penalty.at(design, lam))
    return Solution.exact(system.fit(), flag(Status.ILL_CONDITIONED, ruined), doubtful)


def solve_ridge_path(design: Design, penalty: Penalty, lams: Array) -> Solution:
    """The design has one target, or one for each of `lams`."""

    def fits(s: Spectrum) -> tuple[Array, Array]:
        s = s.with_basis()
        w = dot(s.coordinates(design), s.basis.T)
        if isinstance(design, Factored) and not has_jax(w):  # where no column is dropped
            return w, lams < 0
        q = penalty.at(design, lams[:, None])
        if isinstance(design, Factored):
            return w, is_doubtful(s.system, q)
        # Solving again for what is left restores the digits of heavily penalised columns.
        left = dot(q.correlations(w), s.basis)
        return w + dot(left / s.diagonals, s.basis.T), is_doubtful(s.system, q)

    (w, doubtful), ruined = over_spectra(design, penalty, lams, fits)
    return Solution.exact(w, ruined * np.int32(Status.ILL_CONDITIONED), ruined | doubtful)


solve_ridge = jax.custom_batching.custom_vmap(solve_directly)


@solve_ridge.def_vmap
def _share_the_matrix(count: int, batched: Any, *args: Any) -> tuple[Solution, Any]:
    design, penalty, lam = batched
    is_shared = not any(jax.tree.leaves((design.with_targets((False, False)), penalty)))
    if is_shared and lam and count >= _SOLVES_PER_DECOMPOSITION:
        solution = solve_ridge_path(*args)
    else:
        size = count if is_shared and not lam else None
        solution = map_batched(solve_directly, batched, args, size, entries=args[0].matrix.size)
    return solution, jax.tree.map(lambda _: True, solution)
