"""How much work goes to the device at once."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxreg._core.arrays import take


def batch_size(entries: int) -> int:
    """How many items of this many array entries to take at once: a CPU wants them in its cache."""
    budget = 2**16 if jax.default_backend() == "cpu" else 2**22
    return max(1, budget // entries)


def map_in_batches(f: Callable[[Any], Any], items: Any, size: int) -> Any:
    """`vmap(f)(items)`, no more than `size` items at a time."""
    count = len(jax.tree.leaves(items)[0])
    if count <= size:
        return jax.vmap(f)(items)
    if size == 1:
        return jax.lax.map(f, items)
    size = math.ceil(count / math.ceil(count / size))
    # Repeating items to fill the last batch saves compiling `f` again for a remainder.
    filled = jnp.arange(count + -count % size) % count
    results = jax.lax.map(f, take(items, filled), batch_size=size)
    return take(results, slice(count))


def vmap_in_batches(f: Callable[..., Any], entries: int) -> Callable[..., Any]:
    """`f`, whose working arrays hold `entries`, made to keep to the budget under `vmap`."""
    wrapped = jax.custom_batching.custom_vmap(f)

    @wrapped.def_vmap
    def rule(count: int, batched: Any, *args: Any) -> tuple[Any, Any]:
        leaves, tree = jax.tree.flatten(list(args))
        flags = jax.tree.leaves(batched)

        def one(own: list[Any]) -> Any:
            merged = [shared if a is None else a for a, shared in zip(own, leaves, strict=True)]
            return f(*jax.tree.unflatten(tree, merged))

        items = [a if flag else None for a, flag in zip(leaves, flags, strict=True)]
        results = map_in_batches(one, items, batch_size(entries))
        return results, jax.tree.map(lambda _: True, results)

    return wrapped
