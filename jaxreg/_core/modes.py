"""The two modes of a call: float64 with NumPy results, or JAX's dtype with JAX results."""

import contextlib
import dataclasses
import itertools
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._core.backend import meshes
from jaxreg._core.backend.arrays import Array, has_jax
from jaxreg._core.backend.control import attempted
from jaxreg._core.inputs.folds import Folds
from jaxreg._core.status import ConvergenceWarning, Status


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Outcome:
    """From the kernel of a call that returns a plain number."""

    status: Any
    value: Array


class Mode(NamedTuple):
    on_host: bool
    dtype: np.dtype

    @classmethod
    def of(cls, data: tuple[Array, ...], *others: Any) -> "Mode":
        """Any JAX argument chooses the mode, and the data alone chooses the dtype."""
        if not has_jax(data, others):
            return cls(True, np.dtype(np.float64))
        floats = [a.dtype for a in data if jnp.issubdtype(a.dtype, jnp.floating)] or [np.float64]
        dtype = np.float64 if np.float64 in floats else np.float32
        return cls(False, jax.dtypes.canonicalize_dtype(dtype))

    def cast(self, tree: Any) -> Any:
        def cast(a: Any) -> Any:
            return a if isinstance(a, Folds) or a.dtype == self.dtype else a.astype(self.dtype)

        with np.errstate(over="ignore"):  # reported through the status
            return jax.tree.map(cast, tree, is_leaf=lambda a: isinstance(a, Folds))

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Where kernels run. On the host it keeps calls concrete even inside a caller's trace."""
        if self.on_host:
            with jax.core.eval_context(), jax.enable_x64(True):
                yield
        else:
            yield

    def call(self, kernel: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
        """Call a jitted kernel on floating-point `args`."""
        args = tuple(a.padded() if hasattr(a, "padded") else a for a in args)
        if not self.on_host:
            return meshes.call(kernel, *self.cast(args), **options)
        with self.scope():
            return _copied(kernel(*args, **options))

    def attempt(self, kernel: Any, /, *args: Any, **options: Any) -> Any:
        """Run a kernel's Python on NumPy arrays, with nothing to compile. None if it cannot be."""
        return _copied(attempted(kernel.__wrapped__)(*args, **options))

    def checked(self, result: Any) -> Any:
        """On the host, raise or warn as the result's `status` says."""
        if not self.on_host:
            return result
        status = Status(result.status.max())
        if status == Status.NOT_CONVERGED:
            warnings.warn(status.message, ConvergenceWarning, stacklevel=depth_in_package())
        elif status != Status.OK:
            raise ValueError(status.message)
        return result if result.status.ndim else dataclasses.replace(result, status=status)


def _copied(result: Any) -> Any:
    return jax.tree.map(lambda a: np.array(a)[()], result)


def depth_in_package() -> int:
    """The `stacklevel` at which a warning from this function's caller names the user's line."""
    modules = (
        frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe())
    )
    return len(list(itertools.takewhile(lambda name: name.startswith("jaxreg."), modules)))
