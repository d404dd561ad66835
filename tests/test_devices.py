"""Several devices give the answers of one, and speak only where the work needs it."""

import re
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from numpy.testing import assert_allclose, assert_array_equal

import jaxreg
from bench.problems import make

pytestmark = pytest.mark.skipif(jax.device_count() < 4, reason="needs four devices")
X, y = make(400, 6, 3, seed=1)
X, Y = X + 5, y[:, None] + np.random.default_rng(0).standard_normal((400, 8))
Xs, ys = X.reshape(8, 50, 6), y.reshape(8, 50)
each_kind = pytest.mark.parametrize("kind", [AxisType.Explicit, AxisType.Auto])


def sharded(array, *spec, kind=AxisType.Explicit):
    mesh = jax.make_mesh((4,), ("x",), (kind,))
    return jax.device_put(jnp.asarray(array), NamedSharding(mesh, P(*spec)))


def run(f, *args):
    """The result, and the kinds of communication in the compiled program."""
    compiled = jax.jit(f).lower(*args).compile()
    kinds = r" (all-reduce|all-gather|all-to-all|collective-permute|reduce-scatter)(?:-start)?\("
    return compiled(*args), set(re.findall(kinds, compiled.as_text()))


def assert_close(found, expected):
    assert_allclose(found, expected, 2e-4, 2e-5)


@each_kind
def test_sharded_rows_reduce_to_one_moments_in_place(kind):
    weight = np.arange(400) // 100  # none on the first device
    data = [sharded(a, "x", kind=kind) for a in (X, y, weight)]
    reduce = jax.jit(lambda X, y, weight: jaxreg.moments(X, y, sample_weight=weight))
    found, messages = run(reduce, *data)
    assert "all-reduce" in messages
    assert not re.search(r"f32\[400", reduce.lower(*data).compile().as_text())  # no whole column
    assert all(a.is_fully_replicated for a in jax.tree.leaves(found))
    expected = jaxreg.ridge(X, y, 2.0, sample_weight=weight)
    assert_close(jaxreg.ridge(found + found, lam=4.0).coef, expected.coef)


@pytest.mark.parametrize(
    ("call", "kind"),
    [
        (partial(jaxreg.lasso, lam=20.0), AxisType.Explicit),
        (partial(jaxreg.ridge_cv, cv="loo", n_lams=5), AxisType.Auto),
        (partial(jaxreg.forward_selection, cv=3), AxisType.Explicit),
    ],
)
def test_calls_on_sharded_rows(call, kind):
    rows = sharded(X, "x", kind=kind)
    assert_close(call(rows, sharded(y, "x", kind=kind)).predict(rows), call(X, y).predict(X))


@pytest.mark.parametrize(
    ("call", "kind"),
    [
        (partial(jaxreg.lasso, lam=20.0), AxisType.Explicit),
        (partial(jaxreg.ridge, lam=2.0), AxisType.Auto),
        (partial(jaxreg.best_subset, k=2), AxisType.Explicit),
    ],
)
def test_a_sharded_batch_needs_no_communication(call, kind):
    found, messages = run(jax.vmap(call), sharded(Xs, "x", kind=kind), sharded(ys, "x", kind=kind))
    assert not messages
    assert found.coef.addressable_shards[0].data.shape == (2, 6)
    assert_close(found.coef, [call(*data).coef for data in zip(Xs, ys, strict=True)])


def test_a_sharded_batch_of_penalties_and_of_slopes():
    lams = np.geomspace(1, 100, 8)
    fits = jax.vmap(partial(jaxreg.ridge, X, y))(sharded(lams, "x"))
    assert_close(fits.coef, jaxreg.ridge_path(X, y, lams).coefs)
    slope = jax.grad(lambda lam, X, y: jaxreg.validation_loss(jaxreg.ridge, lam, X, y, cv=2))
    expected = jax.vmap(slope)(lams, Xs, ys)
    with jax.set_mesh(sharded(0).sharding.mesh):
        assert_close(jax.vmap(slope)(*(sharded(a, "x") for a in (lams, Xs, ys))), expected)
    own = jax.shard_map(
        jax.vmap(slope), mesh=sharded(0).sharding.mesh, out_specs=P("x"), check_vma=False
    )
    found, messages = run(own, *(sharded(a, "x") for a in (lams, Xs, ys)))
    assert not messages
    assert_close(found, expected)


@pytest.mark.parametrize(
    ("call", "kind"),
    [
        (lambda X, Y: jaxreg.lasso(X, Y, 20.0).coef, AxisType.Explicit),
        (lambda X, Y: jaxreg.ridge_path(X, Y, [1.0, 9, 50]).coefs, AxisType.Auto),
        (
            lambda X, Y: jaxreg.ridge_cv(X, Y, [1.0, 99], cv=2, per_target=True).fit.coef,
            AxisType.Explicit,
        ),
    ],
)
def test_sharded_targets_need_no_communication(call, kind):
    found, messages = run(call, sharded(X, kind=kind), sharded(Y, None, "x", kind=kind))
    assert not messages
    assert found.addressable_shards[0].data.shape[-2:] == (2, 6)
    assert_close(found, call(X, Y))


@pytest.mark.parametrize(("d", "options"), [(20, {}), (60, {"k": 4, "top": 3}), (17, {"cv": 3})])
def test_an_exhaustive_search_splits_over_the_mesh(d, options):
    X, y = make(200, d, 4, seed=2)
    X[:, 7] = X[:, 2]  # ties, which must go the same way
    search = partial(jaxreg.best_subset, solver="exhaustive", **options)
    with jax.set_mesh(jax.make_mesh((2, 2), ("a", "b"))):
        found = search(X, y)
        text = jax.jit(search).lower(X, y).as_text()
    assert "manual_computation" in text
    assert_array_equal(found.top_supports, search(X, y).top_supports)
    assert_allclose(found.scores, search(X, y).scores, 1e-12)


def test_as_many_sharded_targets_as_columns():
    part = jaxreg.moments(sharded(X[:, :4]), sharded(Y[:, :4], None, "x"))
    assert_close(jaxreg.ridge(part + part, lam=2).coef, jaxreg.ridge(X[:, :4], Y[:, :4], 1).coef)


def test_arrays_stay_on_their_device():
    device = jax.devices()[2]
    data = jax.device_put((X, y), device)
    calls = [
        partial(jaxreg.ridge_cv, cv=2),
        partial(jaxreg.best_subset, time_limit=60, validation=data),
        lambda X, y: jaxreg.moments(X, y) + jaxreg.moments(np.ones((1, 6)), [1]),
    ]
    for call in calls:
        assert {a.device for a in jax.tree.leaves(call(*data))} == {device}


def test_two_processes():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "tests.one_of_two_processes", str(port)]
    options = {"cwd": Path(__file__).parents[1], "stdout": subprocess.PIPE, "text": True}
    workers = [subprocess.Popen([*command, str(i)], **options) for i in range(2)]
    try:
        assert all("same answers" in worker.communicate(timeout=600)[0] for worker in workers)
    finally:
        for worker in workers:
            worker.kill()
            worker.communicate()
