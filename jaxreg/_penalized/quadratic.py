"""The problem that every penalised solver is given, and how near a point is to its optimum."""

from typing import NamedTuple

import numpy as np

from jaxreg._core.backend.arrays import Array, has_jax, namespace
from jaxreg._core.products import Design, Products
from jaxreg._core.status import Status
from jaxreg._penalized.proximal import shrink

LEFT_OUT = 1e9  # an l1 that no correlation reaches, and that cannot turn a derivative into NaN


def capacity(n: int) -> int:
    """The most columns whose cross-products are formed. The LASSO never needs more than n."""
    return max(2 * n, 256)


class Quadratic(NamedTuple):
    """Minimise ‖y − Zw‖² + Σ l1_j |w_j| + Σ l2_j w_j², where y and Z's columns have norm 1."""

    design: Design
    l1: Array
    l2: Array | None

    @property
    def kept(self) -> Array:
        return self.l1 < LEFT_OUT

    def weak(self, least: float) -> Array:
        """The columns whose l2 does not keep the eigenvalues above `least`."""
        counts = self.kept & (self.design.squares > 0)
        return counts if self.l2 is None else counts & (self.l2 < least)

    def correlations(self, w: Array) -> Array:
        """Minus half the gradient of the smooth part."""
        correlations = self.design.correlations(w)
        return correlations if self.l2 is None else correlations - self.l2 * w

    def prox(self, v: Array, length: Array) -> Array:
        """What the penalties make of a step of this length along the correlations."""
        w = shrink(v, length * self.l1 / 2)
        return w if self.l2 is None else w / (1 + length * self.l2)

    def at(self, points: Array) -> "Quadratic":
        """Some rows of penalties that have a leading axis."""
        return Quadratic(self.design, self.l1[points], None if self.l2 is None else self.l2[points])

    def on(self, columns: Array) -> "Quadratic":
        assert not isinstance(self.design, Products)
        l2 = None if self.l2 is None else self.l2[..., columns]
        return Quadratic(self.design.on(columns), self.l1[..., columns], l2)

    def excess(self, w: Array, correlations: Array) -> Array:
        """Positive where an optimality condition fails by more than rounding error.

        A column in the model has correlation sign(w) l1 / 2, and no other has a larger one.
        """
        bounds = self.l1 / 2
        return abs(correlations - namespace(w).sign(w) * bounds) - bounds * (w == 0) - slack(w)

    def may_use(self, w: Array, correlations: Array, margin: int = 64) -> Array:
        """The columns in the model, and those within `margin` rounding errors of their bound."""
        return (w != 0) | (abs(correlations) >= self.l1 / 2 - margin * slack(w))

    def gap(self, w: Array, correlations: Array, excess: Array = None) -> Array:
        """The duality gap at the residual, shrunk until it is dual feasible.

        Each correlation is first moved toward its optimal value by up to its rounding error. The l2
        penalty counts as extra rows, unless the bound that its curvature gives is the lower.
        """
        xp, bounds = namespace(w), self.l1 / 2
        rss = xp.maximum(1 - ((self.design.xy + correlations) * w).sum(-1), 0)
        ideal = xp.sign(w) * bounds
        moved = ideal + shrink(correlations - ideal, slack(w))
        size = abs(moved)
        share = xp.where(size <= bounds, 1, bounds / size).min(-1, keepdims=True, initial=1)
        gap = (1 - share[..., 0]) ** 2 * rss + 2 * (w * (ideal - share * moved)).sum(-1)
        if self.l2 is None:
            return gap
        excess = self.excess(w, correlations) if excess is None else excess
        return xp.minimum(gap, xp.where(excess <= 0, 0, excess**2 / self.l2).sum(-1))

    def certify(self, w: Array, correlations: Array, tol: Array) -> tuple[Array, Array]:
        """The gap, and whether w is optimal, with room for the rounding error of many sweeps."""
        excess = self.excess(w, correlations)
        if not has_jax(excess) and excess.max(initial=0) <= 0:
            return np.zeros(w.shape[:-1]), np.ones(w.shape[:-1], bool)
        gap = self.gap(w, correlations, excess)
        return gap, (gap <= tol) & (excess <= 64 * slack(w)).all(-1)


def slack(w: Array) -> Array:
    """The rounding error of a correlation at w."""
    return 8 * np.finfo(w.dtype).eps * (1 + abs(w).sum(-1, keepdims=True))


class Solution(NamedTuple):
    w: Array
    gap: Array
    n_iter: Array
    status: Array
    doubtful: Array  # whether cross-products may have lacked the digits for it

    @property
    def ruined(self) -> Array:
        return self.status > Status.NOT_CONVERGED

    @classmethod
    def exact(cls, w: Array, status: Array, doubtful: Array) -> "Solution":
        xp = namespace(w)
        return cls(w, xp.zeros(status.shape, w.dtype), xp.zeros_like(status), status, doubtful)
