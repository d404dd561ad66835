"""Stacks of fixed capacity on the device, which move a batch of items at a time."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxreg._core.backend.arrays import Array, put


class Stack(NamedTuple):
    items: Any  # a pytree, along whose leading axis there is room for a batch above the top
    height: Array

    def pop(self, count: Array, lanes: int) -> tuple["Stack", Any, Array]:
        """The top `count` items in a batch of `lanes`, and which lanes hold one."""
        bottom = self.height - count
        top = jax.tree.map(lambda a: jax.lax.dynamic_slice_in_dim(a, bottom, lanes), self.items)
        return Stack(self.items, bottom), top, jnp.arange(lanes) < count

    def push(self, batch: Any, count: Array) -> "Stack":
        """The first `count` items of `batch`."""
        return Stack(put(self.items, batch, self.height), self.height + count)


def count_of(flags: Array) -> Array:
    return flags.sum(-1, dtype=jnp.int32)


def compacted(flags: Array) -> tuple[Array, Array]:
    """The positions of the flags that are set, followed by filler, and how many they are."""
    place = flags.cumsum(dtype=jnp.int32)
    return count_of(place[:-1] <= jnp.arange(len(flags))[:, None]), place[-1]
