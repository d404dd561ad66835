"""Every choice of block size or route that depends on the kind of device."""

import os
from typing import NamedTuple

import jax


class Platform(NamedTuple):
    entries: int  # of a batch's working arrays: a CPU wants them in its cache, and a GPU many
    batches_lapack: bool  # on a CPU, batched calls wait for the pool that they run on
    follows_kinks: bool  # of a tall LASSO path, one by one; or else FISTA takes all points at once
    threads: int  # among which the host shares a search, as a step keeps only one core busy


CPU = Platform(2**16, batches_lapack=False, follows_kinks=True, threads=min(os.cpu_count() or 1, 8))
ACCELERATOR = Platform(2**23, batches_lapack=True, follows_kinks=False, threads=1)


def platform() -> Platform:
    return CPU if jax.default_backend() == "cpu" else ACCELERATOR
