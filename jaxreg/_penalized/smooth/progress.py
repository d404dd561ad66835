"""When iterates have settled, for a loss that offers no duality gap.

One short step shows little: slow progress is made of them. So each entry is watched over a stretch
of steps, a quarter as many as went before. A large intercept then hides no moving slope.
"""

from typing import NamedTuple

import jax.numpy as jnp

from jaxreg._core.backend.arrays import Array, either
from jaxreg._penalized.proximal import STEPS_PER_CHECK

_NOISE = 16  # units of rounding error


class Progress(NamedTuple):
    mark: Array  # w at the start of the stretch
    path: Array  # how far each entry has gone since, back and forth
    count: Array
    end: Array  # of the stretch
    is_settled: Array

    @classmethod
    def start(cls, w: Array) -> "Progress":
        return cls(w, jnp.zeros_like(w), jnp.int32(0), jnp.int32(STEPS_PER_CHECK), jnp.bool_(False))

    def after(self, before: Array, w: Array, tol: Array, reach: Array) -> "Progress":
        """`reach` is √(step length × loss), by which a gradient's rounding error moves w."""
        going_on = self._replace(path=self.path + abs(w - before), count=self.count + 1)
        net, eps, norm = abs(w - self.mark), jnp.finfo(w.dtype).eps, jnp.linalg.norm
        is_still = net <= tol * (abs(w) + tol * norm(w))
        is_noise = norm(w - before) <= _NOISE * eps * (norm(w) + reach)
        wanders = is_noise & (net <= going_on.path / 4 + eps * (abs(w) + _NOISE * reach))
        end = self.end + STEPS_PER_CHECK * (1 + self.end // (4 * STEPS_PER_CHECK))
        anew = Progress(w, 0 * w, going_on.count, end, (is_still | wanders).all())
        going_on = going_on._replace(is_settled=jnp.bool_(False))
        return either(going_on.count == self.end, anew, going_on)
