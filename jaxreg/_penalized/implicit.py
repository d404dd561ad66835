"""One derivative rule for every penalised fit, from its optimality conditions."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxreg._core.arrays import Array
from jaxreg._core.status import nan_if
from jaxreg._core.sweep import most_inflation
from jaxreg._penalized.dual import Dual
from jaxreg._penalized.linear import factorise
from jaxreg._penalized.quadratic import Quadratic


@jax.custom_jvp
def optimum_of(q: Quadratic, w: Array) -> Array:
    """w, which minimises q, with the derivatives that this gives it. Solvers need have none."""
    return w


# On the support A the correlations equal l1 sign(w) / 2. A small change keeps A and the signs, so
# (ZᵀZ + diag(l2))_AA dw_A is the change in the difference of the two at a fixed w.
@optimum_of.defjvp
def _rule(primals: Any, tangents: Any) -> tuple[Array, Array]:
    q, w = primals[0], optimum_of(*primals)
    _, change = jax.jvp(lambda q: q.correlations(w) - q.l1 * jnp.sign(w) / 2, (q,), tangents[:1])
    system = factorise(q, (w != 0) | (q.l1 == 0))
    dw = system.solve(change)
    if isinstance(system, Dual):  # whose fit survives a tiny l2, but not this solve
        dw = nan_if((system.inverse_l2 * q.design.squares).max() > most_inflation(w), dw)
    return w, dw
