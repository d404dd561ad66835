"""Run twice by test_devices, with a port and a process number. Each has two CPU devices."""

import sys

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec
from numpy.testing import assert_allclose, assert_array_equal

import jaxreg
from bench import numpy_baseline as baseline
from bench.problems import make


def main(port, process):
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 2)
    jax.config.update("jax_enable_x64", True)
    address = f"127.0.0.1:{port}"
    options = {"coordinator_bind_address": address, "cluster_detection_method": "deactivate"}
    jax.distributed.initialize(address, 2, process, **options)
    by_rows = NamedSharding(jax.make_mesh((4,), ("x",)), PartitionSpec("x"))

    def joined(array):
        return jax.make_array_from_process_local_data(by_rows, np.split(array, 2)[process])

    X, y = make(400, 18, 4, seed=3)
    total = jaxreg.moments(joined(X), joined(y))
    assert_allclose(jaxreg.ridge(total, lam=2.0).coef, baseline.ridge(X, y, 2.0)[0])

    # With a bar, each process's host watches its own clock.
    found = jaxreg.best_subset(total, solver="exhaustive", progress=True)
    expected = jaxreg.best_subset(X, y)
    assert_array_equal(found.supports, expected.supports)
    assert_allclose(found.scores, expected.scores)

    Xs, ys = X.reshape(8, 50, 18), y.reshape(8, 50)
    fits = jax.jit(jax.vmap(jaxreg.ridge, (0, 0, None)))(joined(Xs), joined(ys), 2.0)
    for shard in fits.coef.addressable_shards:
        own = Xs[shard.index[0]], ys[shard.index[0]], np.full(2, 2.0)
        assert_allclose(shard.data, baseline.batched_ridge(*own))
    print("same answers")
    jax.distributed.shutdown()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
