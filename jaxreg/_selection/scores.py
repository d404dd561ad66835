"""One way to score candidates on training rows, on a validation set, or by folds.

With G the training cross-products of [X y], a subset's RSS is the least vᵀGv over v = (w, −1).
Its derivative along the held-out cross-products H is therefore vᵀHv, the held-out error. So a
search is written for the RSS alone, and `map` and `score` carry that derivative through it.
Where cross-products lack the digits, G is the rows as a `Projected`, and H their weights.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp

from jaxreg._core.backend.arrays import Array, diagonal_of, rounding, take
from jaxreg._core.guard.gaps import augmented
from jaxreg._core.problem import Problem, Problems
from jaxreg._core.rows.projection import Projected
from jaxreg._core.status import worst


class Training(NamedTuple):
    """A value computed from G."""

    value: Any

    def map(self, f: Callable[[Any], Any]) -> "Training":
        return Training(f(self.value))

    def score(self, rss: Callable[[Any], Any]) -> Any:
        """The scores of the candidates whose RSS is `rss(value)`."""
        return rss(self.value)


class Validation(NamedTuple):
    """A value computed from G, and its derivative along H."""

    value: Any
    along_held_out: Any

    def map(self, f: Callable[[Any], Any]) -> "Validation":
        return Validation(*jax.jvp(f, (self.value,), (self.along_held_out,)))

    def score(self, rss: Callable[[Any], Any]) -> Any:
        return self.map(rss).along_held_out


class CrossValidation(NamedTuple):
    """One `Validation` for each fold, stacked."""

    value: Any
    along_held_out: Any

    def map(self, f: Callable[[Any], Any]) -> "CrossValidation":
        return CrossValidation(*jax.vmap(lambda fold: fold.map(f))(Validation(*self)))

    def score(self, rss: Callable[[Any], Any]) -> Any:
        return self.sum(lambda fold: fold.score(rss))

    def sum(self, f: Callable[[Validation], Any]) -> Any:
        """One fold at a time, which on a CPU is several times faster than summing a `vmap`."""
        folds = Validation(*self)
        f = jax.jit(f)  # traced once, for both its shape and its values

        def add(total: Any, fold: Validation) -> tuple[Any, None]:
            return jax.tree.map(jnp.add, total, f(fold)), None

        like = jax.eval_shape(f, take(folds, 0))
        return jax.lax.scan(add, jax.tree.map(jnp.zeros_like, like), folds)[0]


Scored: TypeAlias = Training | Validation | CrossValidation


def copies(G: Scored) -> int:
    """How many arrays are carried for each one that a search computes."""
    return sum(a.size for a in G) // G.value.shape[-1] ** 2


def score_unit(problem: Problem) -> Array:
    """The mean squared error that a score of 1 stands for."""
    return problem.y_scale**2 / problem.weight


def held_out_share(problems: Problems) -> Array:
    """By fold, what turns its held-out sum of squares into its part of a score."""
    whole, train, test, _ = problems
    assert train is not None and test is not None
    return (train.y_scale / whole.y_scale) ** 2 * whole.weight / test.weight / test.weight.size


def cross_products(problems: Problems) -> Scored:
    whole, train, test, _ = problems
    if train is None or test is None:
        return Training(augmented(whole))
    share = held_out_share(problems)
    kind = CrossValidation if share.ndim else Validation
    return kind(augmented(train), augmented(test) * share[..., None, None])


def is_on_rows(G: Scored) -> bool:
    return isinstance(G.value, Projected)


def scored_by(problems: Problems) -> str:
    if problems.test is None:
        return "training"
    return "cross-validation" if problems.test.weight.ndim else "validation"


def data_status(problems: Problems) -> Array:
    return worst(*(problem.status() for problem in problems[:3] if problem is not None))


def held_out_diagonal(G: Scored) -> Array:
    """Training rows stand in for held-out ones with their own unit diagonal."""
    if isinstance(G, Training):
        return jnp.ones(G.value.shape[-1], G.value.dtype)
    if is_on_rows(G):
        return G.value._replace(weight=G.along_held_out.weight).diagonal
    return diagonal_of(G.along_held_out)


def widest_margin(score: Array) -> Array:
    """The most that a tie may cost: about 1e-6 of the score in float64, and 2e-3 in float32."""
    return rounding(score) ** 0.45 * score.clip(0) + rounding(score) ** 0.8


def tie_margin(G: Scored, columns: Array, w: Scored, score: Array) -> Array:
    """How far rounding error may move the score of a model with coefficients w on `columns`.

    Huge coefficients would tie a model with far worse ones, though models that share them share
    most of the error too. Hence the cap.
    """
    H = held_out_diagonal(G)
    if is_on_rows(G):  # whose rounding error is in the residual, and not in its square
        noise = H * (G.value.noise + 16 * jnp.finfo(H.dtype).eps) ** 2
        floor = noise[..., -1].sum() + (noise[..., columns] * w.value**2).sum()
        score = score.clip(0)
        return floor + jnp.minimum(2 * (floor * score) ** 0.5, rounding(H) ** 0.45 / 2 * score)
    terms = H[..., columns] * w.value**2
    if not isinstance(w, Training):
        terms += 2 * abs(w.value * w.along_held_out)
    return jnp.minimum(2 * rounding(H) * (H[..., -1].sum() + terms.sum()), widest_margin(score))
