"""A user's function as JAX operations, with the arrays that it closes over as arguments.

`jit` would go by the function's identity, and so miss a change to a global that it reads. It would
also keep JAX's float64 conversion of a closed-over array alive, which breaks float32 code that
uses the same array.
"""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, get_opaque_trace_state, jaxpr_as_fun

from jaxreg._core.backend.arrays import Array, has_jax


@dataclasses.dataclass(frozen=True)
class _Program:
    """Equal programs share their compiled code."""

    function_id: int
    text: str
    inner_constants: tuple[int, ...]  # hashes, as the text leaves them out
    jaxpr: Any = dataclasses.field(compare=False)
    results: Any = dataclasses.field(compare=False)  # their shapes
    function: Any = dataclasses.field(compare=False)  # kept, so that its id is not used again


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Traced:
    constants: list[Array]
    program: _Program = dataclasses.field(metadata={"static": True})

    def __call__(self, *args: Any) -> Any:
        f = jaxpr_as_fun(ClosedJaxpr(self.program.jaxpr, self.constants))
        return jax.tree.unflatten(
            jax.tree.structure(self.program.results), f(*jax.tree.leaves(args))
        )


def trace(name: str, function: Callable[..., Any], *args: Any) -> Traced:
    if not callable(function):
        raise TypeError(f"{name} is {function!r}. Pass a function.")
    with jax.default_matmul_precision("highest"):  # as a GPU's TF32 would keep steps from settling
        closed, results = jax.make_jaxpr(lambda *a: function(*a), return_shape=True)(*args)
    if any(
        a.dtype != v.aval.dtype for a, v in zip(closed.consts, closed.jaxpr.constvars, strict=True)
    ):
        raise TypeError(
            f"{name} closes over a NumPy array that other jitted code holds in another precision. "
            "Pass the array in args."
        )
    constants = [a if has_jax(a) else np.asarray(a).view() for a in closed.consts]
    jaxpr = ClosedJaxpr(closed.jaxpr, [None] * len(constants)).jaxpr  # in JAX 0.12 it holds them
    program = _Program(
        id(function), str(jaxpr), tuple(_inner_constants(jaxpr)), jaxpr, results, function
    )
    return Traced(constants, program)


def _inner_constants(jaxpr: Any) -> Iterator[int]:
    """A jitted function inside keeps the arrays that it closes over."""
    for inner in jax.tree.leaves([equation.params for equation in jaxpr.eqns]):
        if isinstance(inner, Jaxpr | ClosedJaxpr):
            for constant in getattr(inner, "consts", ()):
                is_key = jnp.issubdtype(constant.dtype, jax.dtypes.prng_key)
                yield hash(
                    np.asarray(jax.random.key_data(constant) if is_key else constant).tobytes()
                )
            yield from _inner_constants(inner)


def stand_in_for_closures() -> Array | None:
    """Under a transformation a function may close over tracers, which call for JAX's mode."""
    here = get_opaque_trace_state()
    with jax.core.eval_context():
        return None if here == get_opaque_trace_state() else jnp.zeros(())
