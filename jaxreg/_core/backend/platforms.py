"""Every choice of block size or route that depends on the kind of device."""

import os
from typing import NamedTuple

import jax


class Tree(NamedTuple):
    """The most that each level of `all_subsets` takes."""

    path: int  # units
    fan: int  # columns, as is the next
    unrolled: int


class Platform(NamedTuple):
    entries: int  # of a batch's working arrays: a CPU wants them in its cache, and a GPU many
    batches_lapack: bool  # on a CPU, batched calls wait for the pool that they run on
    batches_rare_routes: bool  # which a CPU runs nearly as fast in turn, and compiles sooner
    follows_kinks: bool  # of a tall LASSO path, one by one; or else FISTA takes all points at once
    threads: int  # among which the host shares a search, as a step keeps only one core busy
    keeps_barriers: bool  # when it fuses, as a GPU does, which waits for the host at a `cond`
    training_tree: Tree
    held_out_tree: Tree


CPU = Platform(
    entries=2**16,
    batches_lapack=False,
    batches_rare_routes=False,
    follows_kinks=True,
    threads=min(os.cpu_count() or 1, 8),
    keeps_barriers=False,
    training_tree=Tree(path=8, fan=0, unrolled=6),
    held_out_tree=Tree(path=8, fan=0, unrolled=4),
)
ACCELERATOR = Platform(
    entries=2**23,
    batches_lapack=True,
    batches_rare_routes=True,
    follows_kinks=False,
    threads=1,
    keeps_barriers=True,
    training_tree=Tree(path=6, fan=4, unrolled=6),
    held_out_tree=Tree(path=3, fan=4, unrolled=4),
)


def platform() -> Platform:
    return CPU if jax.default_backend() == "cpu" else ACCELERATOR
