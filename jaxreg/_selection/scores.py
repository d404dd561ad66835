"""One way to score candidates on training rows, on a validation set, or by folds.

With G the training cross-products of [X y], a subset's RSS is the least vᵀGv over v = (w, −1).
Its derivative along the held-out cross-products H is therefore vᵀHv, the held-out error. So a
search is written for the RSS alone, and `Scored` carries that derivative through it, fold by fold.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxreg._core.arrays import Array, rounding
from jaxreg._core.data import Problems
from jaxreg._core.problem import Problem
from jaxreg._core.status import worst


class Scored(NamedTuple):
    """A value computed from G. With held-out data, one for each fold, beside its derivative."""

    value: Any
    along_held_out: Any = None

    @property
    def held_out(self) -> bool:
        return self.along_held_out is not None

    @property
    def copies(self) -> int:
        """How many arrays stand for each array of the value."""
        return 2 * len(jax.tree.leaves(self.value)[0]) if self.held_out else 1

    def map(self, f: Callable[[Any], Any]) -> "Scored":
        if not self.held_out:
            return Scored(f(self.value))
        return Scored(*jax.vmap(lambda value, along: jax.jvp(f, (value,), (along,)))(*self))

    def score(self, rss: Callable[[Any], Array]) -> Array:
        """The scores of the candidates whose RSS is `rss(value)`."""
        if not self.held_out:
            return rss(self.value)

        def error(fold: Scored) -> Array:
            return jax.jvp(rss, (fold.value,), (fold.along_held_out,))[1]

        # On a CPU this is several times faster than summing a `vmap`, and it needs less memory.
        like = jax.eval_shape(error, jax.tree.map(lambda a: a[0], self))
        return jax.lax.scan(lambda sum_, f: (sum_ + error(f), None), jnp.zeros_like(like), self)[0]


def augmented(problem: Problem) -> Array:
    """The cross-products of [X y]."""
    xx, xy, yy = problem.products
    return jnp.block([[xx, xy[..., :, None]], [xy[..., None, :], yy[..., None, None]]])


def score_unit(problem: Problem) -> Array:
    """The mean squared error that a score of 1 stands for."""
    return problem.y_scale**2 / problem.weight


def cross_products(problems: Problems) -> Scored:
    whole, train, test = problems
    if train is None or test is None:
        return Scored(augmented(whole))
    share = (train.y_scale / whole.y_scale) ** 2 * whole.weight / test.weight / len(test.weight)
    return Scored(augmented(train), augmented(test) * share[:, None, None])


def data_status(problems: Problems) -> Array:
    return worst(*(problem.status() for problem in problems if problem is not None))


def tie_margin(G: Scored, columns: Array, w: Scored) -> Array:
    """How far rounding error may move the score of a model with coefficients w on `columns`."""
    margin = 2 * rounding(w.value)
    if not G.held_out:
        return margin * (1 + (w.value**2).sum(-1))
    H = jnp.diagonal(G.along_held_out, axis1=1, axis2=2)
    size = H[:, -1] + (H[:, columns] * w.value**2).sum(-1)
    return margin * (size + 2 * abs(w.value * w.along_held_out).sum(-1)).sum()
