"""`proximal_gradient`, as users call it."""

import dataclasses
from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from jaxreg._core.backend.arrays import Array
from jaxreg._core.backend.derivatives import nan_if
from jaxreg._core.backend.meshes import on_any_mesh
from jaxreg._core.backend.traced import Traced, stand_in_for_closures, trace
from jaxreg._core.inputs import checks
from jaxreg._core.modes import Mode
from jaxreg._core.status import Converging, Status, flag, worst
from jaxreg._penalized.arguments import MAX_ITER, TOL, read_limits
from jaxreg._penalized.smooth.backtracking import minimise
from jaxreg._penalized.smooth.fixed_point import fixed_point


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Minimum(Converging):
    """Where `proximal_gradient` ended.

    Attributes:
        w: The weights, shaped as `w0`.
        n_iter: The steps taken.
        step: The length of the last.
        status: A `Status`.
    """

    w: Any
    n_iter: Array
    step: Array
    status: Any


@on_any_mesh
def proximal_gradient(
    loss: Callable[[Any, Any], Array],
    prox: Callable[[Any, Array, Any], Any],
    w0: Any,
    args: Any = None,
    *,
    solver: Literal["fista", "ista"] = "fista",
    tol: float = TOL,
    max_iter: int = MAX_ITER,
) -> Minimum:
    """Minimise loss(w, args) + R(w), for a smooth loss and a regulariser R given by its prox.

    The step length is found by backtracking. `w` is differentiable with respect to `args`, and to
    whatever the two functions close over, by the equation of its fixed point.

    Args:
        loss: `loss(w, args)`, a JAX function that returns one number.
        prox: `prox(v, step, args)`, the w that minimises ½ ‖w − v‖² + step R(w).
        w0: Where to start: an array, or a pytree of them. A list counts as a pytree.
        args: A pytree of arrays, for the two functions.
        solver: "fista" has momentum, with adaptive restart, and "ista" has none.
        tol: Stop once the last fifth of the steps has moved no entry of w by more than this share
            of it, or only to and fro by rounding error.
        max_iter: The most steps to take. Reaching it makes `converged` false.

    Examples:
        >>> from jaxreg import soft_threshold
        >>> def loss(w, lam):
        ...     return ((w - jnp.array([3.0, 0.5])) ** 2).sum()
        >>> def prox(v, step, lam):
        ...     return soft_threshold(v, step * lam)
        >>> print(proximal_gradient(loss, prox, np.zeros(2), 2.0).w.round(9))
        [2. 0.]
    """
    accelerate = checks.one_of("solver", solver, ("fista", "ista")) == "fista"
    w0 = jax.tree.map(lambda a: checks.finite("w0", checks.real_array("w0", a)), w0)
    if not sum(a.size for a in jax.tree.leaves(w0)):
        raise ValueError("w0 holds no numbers. Pass an array, or a pytree of them.")
    args = jax.tree.map(_read_argument, args)
    mode = Mode.of(tuple(jax.tree.leaves((w0, args))), stand_in_for_closures())
    w0, limits = mode.cast((w0, read_limits(tol, max_iter)))
    args = jax.tree.map(
        lambda a: mode.cast(a) if jnp.issubdtype(a.dtype, jnp.floating) else a, args
    )
    with mode.scope():
        functions = trace("loss", loss, w0, args), trace("prox", prox, w0, limits[0], args)
    value, w, start = (
        jax.tree.map(np.shape, a) for a in (*(f.program.results for f in functions), w0)
    )
    if value != ():
        raise TypeError(f"loss must return one number, not shape {value}. Sum over its rows.")
    if w != start:
        raise TypeError(f"prox returns shapes {w}, but w0 has {start}. Return the same.")
    found = mode.call(_kernel, w0, *limits, args=args, functions=functions, accelerate=accelerate)
    return mode.checked(found)


def _read_argument(value: Any) -> Array:
    """Labels, indices and keys keep their types."""
    if isinstance(value, jax.Array):
        return value
    if isinstance(value, str) or callable(value):
        raise TypeError(f"args holds {value!r}. Pass only arrays, and close over anything else.")
    floats = checks.real_array("args", value)
    return np.asarray(value).view() if np.asarray(value).dtype.kind in "biu" else floats


@jax.jit(static_argnames="accelerate")
def _kernel(
    w0: Any,
    tol: Array,
    max_iter: Array,
    *,
    args: Any,
    functions: tuple[Traced, Traced],
    accelerate: bool,
) -> Minimum:
    (flat, unflatten), (loss, prox) = ravel_pytree(w0), functions

    def flat_loss(w: Array) -> Array:
        return loss(unflatten(w), args).astype(w.dtype)

    def flat_prox(v: Array, length: Array) -> Array:
        return ravel_pytree(prox(unflatten(v), length, args))[0].astype(v.dtype)

    def step(w: Array, length: Array) -> Array:
        return flat_prox(w - length * jax.grad(flat_loss)(w), length)

    def solve(w0: Array) -> tuple[Array, Array, Array]:
        last, n_iter, converged = minimise(
            flat_loss, flat_prox, w0, tol, jnp.int32(max_iter), accelerate
        )
        status = worst(flag(Status.NOT_CONVERGED, ~converged), flag(Status.BAD_LOSS, last.failed))
        return last.end.w, last.length, jnp.array([n_iter, status], w0.dtype)

    w, length, (n_iter, status) = fixed_point(step, solve, flat)
    w = unflatten(nan_if(status == Status.BAD_LOSS, w))
    return Minimum(w, jnp.int32(n_iter), length, jnp.int32(status))
