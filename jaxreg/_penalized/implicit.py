"""One derivative rule for every penalised fit, from its optimality conditions."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.custom_derivatives import zero_from_primal

from jaxreg._core.arrays import Array, dot
from jaxreg._core.sweep import independent, solve_on


class Quadratic(NamedTuple):
    """Minimise wᵀGw − 2cᵀw + Σ l1_j |w_j|. A ridge penalty is part of G."""

    G: Array
    c: Array
    l1: Array

    def correlations(self, w: Array) -> Array:
        """Of each column with the residual."""
        return self.c - dot(self.G, w)


class Solution(NamedTuple):
    w: Array
    gap: Array
    n_iter: Array
    status: Array


def implicitly_differentiated(solver: Callable[..., Solution]) -> Callable[..., Solution]:
    """Give `solver(quadratic, *controls)` derivatives that never pass through its iterations."""
    solve = jax.custom_jvp(solver)

    # On the support A, the optimum has (G w)_A = c_A − l1_A sign(w_A) / 2. A small change keeps A
    # and the signs, so G_AA dw_A = (dc − dG w − dl1 sign(w) / 2)_A, and dw = 0 elsewhere.
    @solve.defjvp
    def rule(primals: Any, tangents: Any) -> tuple[Solution, Solution]:
        q, dq, solution = primals[0], tangents[0], solve(*primals)
        w = solution.w
        support, _ = independent(q.G, (w != 0) | (q.l1 == 0))
        dw = solve_on(q.G, support, dq.correlations(w) - dq.l1 * jnp.sign(w) / 2)
        return solution, zero_from_primal(solution)._replace(w=dw)

    return solve
