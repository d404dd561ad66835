"""What a search is asked for, and what it hands back."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Protocol

import jax
import jax.numpy as jnp

from jaxreg._core.backend.arrays import Array
from jaxreg._selection.scores import Scored, widest_margin
from jaxreg._selection.units import Units

UNLIMITED = 2**31 - 1  # steps


@dataclasses.dataclass(frozen=True)
class Job:
    units: Units
    sizes: range  # in units, so without the fixed columns
    top: int
    on_rows: bool = False  # so that G is a `Projected`

    @property
    def closes_pairs(self) -> bool:
        return not (self.units.grouped or self.on_rows)

    @property
    def width(self) -> int:
        """The most columns in any model."""
        return self.units.most_columns(self.sizes[-1])


class Steps(NamedTuple):
    """As a `range`, of traced numbers."""

    first: Array
    stop: Array
    stride: Array

    def loop(self, step: Callable[[Array, Any], Any], state: Any) -> Any:
        count = (self.stop - self.first + self.stride - 1) // self.stride
        return jax.lax.fori_loop(
            0, count, lambda i, s: step(self.first + i * self.stride, s), state
        )


class Path(NamedTuple):
    """The course of a stepwise search."""

    order: Array  # the unit moved at each step
    joins_at: Array  # by unit, the size of the smallest model that holds it
    inflation: Array = None  # of the full model, whose error a backward search inherits
    # By size, the score where a fold has dependent columns of its own, and NaN elsewhere. That fold
    # leaves out the highest of them, which a refit in another order may not.
    deficient_scores: Array = None


class Found(NamedTuple):
    """The best candidates of each size, best first."""

    masks: Array  # (sizes, top, units)
    scores: Array  # (sizes, top), give or take a constant for each size; inf where there is none
    optimal: Array = None
    path: Path | None = None

    @classmethod
    def only_model(cls, job: Job, dtype: Any, stepwise: bool) -> "Found":
        """Where `include` and `exclude` leave nothing to choose."""
        masks, none = jnp.zeros((1, job.top, 0), bool), jnp.zeros(0, int)
        scores = jnp.full((1, job.top), jnp.inf, dtype).at[0, 0].set(0)
        return cls(masks, scores, None if stepwise else jnp.ones(1, bool), Path(none, none))


class Report(NamedTuple):
    found: Found
    margins: Array  # by size; scores this close are tied
    finished: Array
    share: Array  # of the work that is done, roughly

    @property
    def doubtful(self) -> Array:
        """By size: are the leader's coefficients so large that rounding may have made it lead?"""
        return self.margins >= 0.99 * widest_margin(self.found.scores[:, 0])


class Solver(Protocol):
    """A search that can pause, so that the host can watch the clock. It is static under `jit`."""

    label: ClassVar[str]  # for the progress bar

    @property
    def job(self) -> Job: ...

    def start(self, G: Scored, seeds: Found | None) -> Any:
        """The state before the first step."""

    def advance(self, G: Scored, state: Any, steps: Array) -> Any: ...

    def report(self, G: Scored, state: Any) -> Report: ...

    def step_cost(self, G: Scored) -> float:
        """Rough nanoseconds on one CPU core."""
