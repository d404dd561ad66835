"""The guard for data that came as moments, which has no rows to go back to and can only refuse.

Fits report their own ruin. This is for scores, where a wrong winner would look like any other.
"""

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._core.backend.arrays import Array, has_jax, namespace, numpy_or_jit, rounding
from jaxreg._core.backend.batches import in_turn_on_a_cpu, only_if
from jaxreg._core.guard.gaps import augmented, exceeds, fits_closely
from jaxreg._core.guard.on_host import Purpose
from jaxreg._core.problem import Problem, Problems
from jaxreg._core.products import Factored
from jaxreg._core.rows.limits import limits


def without_rows(problems: Problems, purpose: Purpose, dtype: np.dtype) -> Problems:
    test = problems.test
    scores_by_rows = test is not None and isinstance(test.products, Factored)
    if purpose == "fits" or (purpose == "scores" and (scores_by_rows or dtype == np.float64)):
        return problems
    is_lost = _is_lost(problems, purpose=purpose, dtype=dtype)
    if test is None:
        return problems._replace(whole=problems.whole._replace(misses_rows=is_lost))
    return problems._replace(test=test._replace(misses_rows=is_lost | (test.weight < 0)))


@numpy_or_jit
def _is_lost(problems: Problems, *, purpose: Purpose, dtype: np.dtype) -> Array:
    like = np.empty(0, dtype)
    least, zero = limits(like).moments, rounding(like)

    def has_small_eigenvalue(G: Array) -> Array:
        """One within rounding error of 0 counts as an exact dependence."""
        if has_jax(G):
            values = in_turn_on_a_cpu(lambda G: jnp.linalg.eigvalsh(G))(G)
        else:
            values = np.linalg.eigvalsh(np.nan_to_num(G))
        return ((values > zero * values[-1].clip(8) / 8) & (values < least)).any()

    def is_lost(part: Problem, _: Problem | None = None) -> Array:
        if purpose == "scores":
            return (part.count > len(part.x_scale) + 1) & fits_closely(part.products, least)
        G = augmented(part)
        is_small = ~exceeds(G, namespace(G).ones(len(G), bool), least)
        if has_jax(G):
            return only_if(is_small, lambda _: has_small_eigenvalue(G), is_small)
        return is_small and has_small_eigenvalue(G)

    problems = jax.lax.stop_gradient(problems) if has_jax(problems) else problems
    if problems.train is None or not problems.train.weight.ndim:
        return is_lost(problems.whole)
    return is_lost(problems.whole) | problems.map_folds(is_lost).any()
