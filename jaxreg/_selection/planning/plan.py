"""The solvers of one search in turn, and a second pass where rounding leaves a winner in doubt."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._core.backend.arrays import Array, either, namespace, rounding
from jaxreg._core.backend.batches import vmap_in_batches
from jaxreg._selection.job import UNLIMITED, Found, Job, Report, Solver
from jaxreg._selection.scores import Scored, copies
from jaxreg._selection.swap import Swap


@dataclasses.dataclass(frozen=True)
class Stage:
    """A solver, which starts from what earlier stages found and may cover fewer sizes."""

    solver: Solver
    seconds: float = math.inf  # after which the next stage is the better bet


@dataclasses.dataclass(frozen=True)
class Plan:
    stages: tuple[Stage, ...]
    is_short: bool  # enough for one device call, which nothing can interrupt

    def __call__(self, G: Scored, whole: Array, job: Job) -> Found:
        """In one device call. With no clock there, a stage that has `seconds` runs to its end."""
        if not self.stages:
            return Found.only_model(job, whole.dtype, stepwise=False)

        def once(G: Scored) -> Report:
            report = None
            for stage in self.stages:
                state = stage.solver.start(G, report and report.found)
                report = stage.solver.report(G, stage.solver.advance(G, state, UNLIMITED))
                if stage.seconds < math.inf:
                    break
            assert report is not None
            return report

        def search(G: Scored) -> Found:
            def next_pass(state: tuple[Found, Array, int]) -> tuple[Found, Array, int]:
                earlier, wanted, passes = state
                report = once(either(passes, cautious(G), G))
                doubtful = jnp.where(passes, wanted, report.doubtful)
                return revised(earlier, report.found, wanted, doubtful), doubtful, passes + 1

            def goes_on(state: tuple[Found, Array, int]) -> Array:
                return state[1].any() & (state[2] < 2)

            shape = len(job.sizes), job.top
            masks, every = jnp.zeros((*shape, job.units.count), bool), jnp.ones(shape[0], bool)
            start = Found(masks, jnp.zeros(shape, G.value.dtype), every), every, 0
            return jax.lax.while_loop(goes_on, next_pass, start)[0]

        lanes = 4 if isinstance(self.stages[-1].solver, Swap) else min(2**job.units.count, 2**14)
        return vmap_in_batches(search, copies(G) * (job.units.d + 1) ** 2 * lanes)(G)


def cautious(G: Scored) -> Scored:
    """G for a second pass, in which large coefficients count against a subset.

    Solvers lower the diagonal, which flatters such subsets. So a leader with small coefficients is
    proven the best, and one with huge ones may have beaten a better subset.
    """
    M = G[-1]  # the held-out products, if there are any
    raised = 1 + rounding(M) + 8 * float(jnp.finfo(M.dtype).eps)
    is_column = np.diag(np.arange(M.shape[-1]) < M.shape[-1] - 1)
    return type(G)(*[*G[:-1], namespace(M).where(is_column, M * raised, M)])


def revised(old: Found, new: Found, where: Array, doubtful: Array) -> Found:
    """`old` with the sizes in `where` taken from `new`, and no proof for the `doubtful` ones."""
    xp = namespace(old, new)
    masks = xp.where(where[:, None, None], new.masks, old.masks)
    optimal = xp.where(where, new.optimal, old.optimal) & ~doubtful
    return Found(masks, xp.where(where[:, None], new.scores, old.scores), optimal)
