"""How much work goes to the device at once."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._core.backend.arrays import Array, either, take
from jaxreg._core.backend.platforms import platform


def batch_size(entries: int) -> int:
    """How many items of this many array entries to take at once."""
    return max(1, platform().entries // entries)


def rare(entries: int) -> int:
    """What to count for an item on a route that few take."""
    return entries if platform().batches_rare_routes else platform().entries


def map_in_batches(f: Callable[[Any], Any], items: Any, size: int) -> Any:
    """`vmap(f)(items)`, no more than `size` items at a time."""
    count = len(jax.tree.leaves(items)[0])
    if size == 1:
        return jax.lax.map(f, items)
    if count <= size:
        return jax.vmap(f)(items)
    size = math.ceil(count / math.ceil(count / size))

    def batch(start: Array) -> Any:
        part = jax.tree.map(lambda a: jax.lax.dynamic_slice_in_dim(a, start, size), items)
        return jax.vmap(f)(part)

    def joined(a: Array) -> Array:
        a, spare = a.reshape(len(a) * size, *a.shape[2:]), -count % size
        return jnp.concatenate([a[:-size], a[spare - size :]]) if spare else a

    # The last batch overlaps the one before, which saves compiling `f` again for a remainder.
    return jax.tree.map(
        joined, jax.lax.map(batch, jnp.arange(0, count, size).clip(0, count - size))
    )


def sum_in_batches(f: Callable[[Any], Any], items: Any, wanted: Array, size: int) -> Any:
    """The sum of `f` over the `wanted` items, with no more than `size` results at a time."""
    count, size = len(wanted), min(size, len(wanted))

    def add(total: Any, places: Array) -> tuple[Any, None]:
        counts = (places < count) & wanted[places % count]
        results = map_in_batches(f, take(items, places % count), size)
        return jax.tree.map(
            lambda a, b: a + jnp.where(counts, b.T, 0).T.sum(0, a.dtype), total, results
        ), None

    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(f, take(items, 0)))
    return jax.lax.scan(add, zeros, jnp.arange(count + -count % size).reshape(-1, size))[0]


def map_batched(
    f: Callable[..., Any], batched: Any, args: Any, size: int | None, entries: int | None
) -> Any:
    """`f` over the leaves of `args` that `batched` marks, `size` items at a time.

    By default that is as many as the budget allows for working arrays of `entries`. Without
    `entries` it goes by the items, and takes enough of them to be worth reading what they share.
    """
    leaves, tree = jax.tree.flatten(list(args))
    items = [a if flag else None for a, flag in zip(leaves, jax.tree.leaves(batched), strict=True)]
    own = sum(a.size // len(a) for a in items if a is not None)
    shared = sum(jnp.size(a) for a, item in zip(leaves, items, strict=True) if item is None)
    if size is None and entries is None and shared > own:
        size = max(batch_size(-(-own // 16)), min(shared // own, 256))
    size = size or batch_size(entries or own)

    def one(item: list[Any]) -> Any:
        merged = [common if a is None else a for a, common in zip(item, leaves, strict=True)]
        return f(*jax.tree.unflatten(tree, merged))

    return map_in_batches(one, items, size)


def vmap_in_batches(f: Callable[..., Any], entries: int | None = None) -> Callable[..., Any]:
    """`f`, made to keep to the budget under `vmap`. `entries` is as in `map_batched`."""
    wrapped = jax.custom_batching.custom_vmap(f)

    @wrapped.def_vmap
    def rule(count: int, batched: Any, *args: Any) -> tuple[Any, Any]:
        results = map_batched(f, batched, args, None, entries)
        return results, jax.tree.map(lambda _: True, results)

    return wrapped


def vmap_in_batches_unless_differentiated(
    f: Callable[[Any], Any], entries: int | None = None, quickly: Callable[[Any], Any] | None = None
) -> Callable[[Any], Any]:
    """As `vmap_in_batches`, whose own derivative has no reverse mode.

    `quickly` gives the values of `f` by a route that is not to be differentiated.
    """
    wrapped = jax.custom_jvp(vmap_in_batches(quickly or f, entries))
    wrapped.defjvp(functools.partial(jax.jvp, f))
    return wrapped


def in_turn_on_a_cpu(f: Callable[..., Any]) -> Callable[..., Any]:
    """For a LAPACK call that others may run beside, and that nothing differentiates.

    In JAX 0.10 a batched one waits for the thread pool that it runs on, so a few at once deadlock.
    """
    return f if platform().batches_lapack else jax.custom_batching.sequential_vmap(f)


@jax.custom_batching.custom_vmap
def _in_any_member(wanted: Array) -> Array:
    return wanted


@_in_any_member.def_vmap
def _over_the_batch(count: int, batched: Any, wanted: Array) -> tuple[Array, bool]:
    return _in_any_member(wanted.any()), False


def only_if(wanted: Array, f: Callable[[Any], Any], value: Any) -> Any:
    """`f(value)` or `value`. Unlike a `cond`, it skips `f` under `vmap` if no member wants it."""
    if isinstance(wanted, np.bool_):
        return f(value) if wanted else value

    def run(value: Any) -> Any:
        return either(wanted, f(value), value)

    return jax.lax.cond(_in_any_member(jnp.asarray(wanted)), run, lambda value: value, value)
