"""What is to be fitted: the kind of penalty with its options, and its form at unit diagonal."""

import dataclasses
from typing import Literal, NamedTuple, TypeAlias

import jax

from jaxreg._core.backend.arrays import Array, namespace, safe_sqrt
from jaxreg._core.problem import Problem
from jaxreg._core.products import Design
from jaxreg._core.status import Status, flag, worst
from jaxreg._penalized.quadratic import LEFT_OUT, Quadratic

Solver: TypeAlias = Literal["auto", "fista", "ista"]
_STATIC = {"static": True}


class Penalty(NamedTuple):
    """By column, for each unit of lam."""

    l1: Array  # None for ridge
    l2: Array  # None for the LASSO
    left_out: Array

    def at(self, design: Design, lam: Array) -> Quadratic:
        """`lam` may be a column of values, which gives the penalties a leading axis."""
        xp = namespace(self, lam)
        parts = [part for part in (self.l1, self.l2) if part is not None]
        is_inf = lam == xp.inf
        lam = xp.where(is_inf, 0, lam)
        out = self.left_out | is_inf & (sum(parts) > 0) | (lam * sum(parts) == xp.inf)
        l1 = xp.zeros_like(lam) if self.l1 is None else xp.minimum(lam * self.l1, LEFT_OUT)
        l2 = None if self.l2 is None else xp.where(out, 0, lam * self.l2)
        return Quadratic(design, xp.where(out, LEFT_OUT, l1), l2)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Model:
    """The penalty is lam Σ factor_j (l1_ratio |coef_j| + (1 − l1_ratio) coef_j²)."""

    kind: Literal["ridge", "lasso", "elastic_net"] = dataclasses.field(metadata=_STATIC)
    standardize: bool = dataclasses.field(metadata=_STATIC)
    factor: Array | None = None
    l1_ratio: Array = None
    solver: Solver = dataclasses.field(default="auto", metadata=_STATIC)
    tol: Array | None = None
    max_iter: Array | None = None
    # Whether lam is per unit of weight, and so grows with a fold, as scikit-learn's alpha does.
    per_weight: bool = dataclasses.field(default=False, metadata=_STATIC)

    def penalty(self, problem: Problem) -> Penalty:
        """For one target."""
        xp = namespace(problem.x_scale)
        factor = xp.ones_like(problem.x_scale) if self.factor is None else self.factor
        left_out = factor == xp.inf
        factor = xp.where(left_out, 0, factor * problem.weight if self.per_weight else factor)
        unit = (
            safe_sqrt(problem.spread / problem.weight) if self.standardize else 1 / problem.x_scale
        )
        l1, l2 = factor * unit / problem.y_scale, factor * unit**2
        if self.l1_ratio is not None:
            l1, l2 = self.l1_ratio * l1, (1 - self.l1_ratio) * l2
        return Penalty(
            None if self.kind == "ridge" else l1, None if self.kind == "lasso" else l2, left_out
        )

    def status(self, lam: Array) -> Array:
        values = [lam] if self.factor is None else [lam, self.factor]
        if self.l1_ratio is not None:
            values += [self.l1_ratio, 1 - self.l1_ratio]
        return worst(*(flag(Status.BAD_LAM, ~(a >= 0)) for a in values))
