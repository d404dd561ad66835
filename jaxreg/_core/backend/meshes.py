"""Work on the devices of the caller's mesh, which comes with the arrays or from `jax.set_mesh`.

Inside a call every axis of the mesh is automatic. The compiler then handles sharded rows, and
`shard_map` gives each device its own part of whatever falls into independent parts.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
import numpy as np
from jax._src import core as jax_core
from jax.custom_derivatives import SymbolicZero
from jax.sharding import AbstractMesh, AxisType, NamedSharding, PartitionSpec

WHOLE = -1
_Function = TypeVar("_Function", bound=Callable[..., Any])


def _is_jax(leaf: Any) -> bool:
    return not isinstance(leaf, np.ndarray | int | float) and isinstance(leaf, jax.Array)


def _is_leaf(node: Any) -> bool:
    """JAX warns of generators and the like unless they are named as leaves."""
    return hasattr(node, "__iter__") and not isinstance(node, tuple | list | dict)


def _any_mesh(tree: Any) -> AbstractMesh | None:
    """None within the caller's own `shard_map`, where each device is on its own."""
    leaves = jax.tree_util.tree_leaves(tree, _is_leaf)
    meshes = [jax.typeof(a).sharding.mesh for a in leaves if _is_jax(a)]
    mesh = next((m for m in (jax.sharding.get_abstract_mesh(), *meshes) if not m.empty), None)
    return None if mesh is None or mesh.manual_axes else mesh


def mesh_of(*trees: Any) -> AbstractMesh | None:
    """If it has several devices."""
    mesh = _any_mesh(trees)
    return mesh if mesh is not None and mesh.size > 1 and not mesh.explicit_axes else None


def _parted(tree: Any, is_chosen: Callable[[Any], bool]) -> tuple[list[Any], tuple[Any, ...]]:
    """The chosen leaves, and what `_joined` needs to put them back."""
    leaves, structure = jax.tree.flatten(tree, _is_leaf)
    others = tuple(None if is_chosen(a) else a for a in leaves)
    return [a for a in leaves if is_chosen(a)], (structure, others)


def _joined(chosen: Any, rest: tuple[Any, ...]) -> Any:
    remaining = iter(chosen)
    return jax.tree.unflatten(rest[0], [next(remaining) if a is None else a for a in rest[1]])


def on_any_mesh(f: _Function) -> _Function:
    """For a public function, so that it takes the explicit axes of `jax.make_mesh` too.

    Results are whole on every device, but for an axis as long as a sharded one of an argument.
    """

    @functools.wraps(f)
    def run(*args: Any, **options: Any) -> Any:
        labels = {"groups": options.pop("groups")} if "groups" in options else {}  # not a pytree
        mesh = _any_mesh((args, options))
        if mesh is None or not mesh.explicit_axes:
            return f(*args, **options, **labels)
        arrays, rest = _parted((args, options), _is_jax)
        automatic = mesh.update_axis_types(dict.fromkeys(mesh.axis_names, AxisType.Auto))
        with jax.sharding.use_abstract_mesh(automatic):
            args, options = _joined([_placed(a, automatic, {}) for a in arrays], rest)
            result = f(*args, **options, **labels)
        axes = (zip(t.shape, t.sharding.spec, strict=True) for t in map(jax.typeof, arrays))
        by_length = {length: names for pairs in axes for length, names in pairs if names}
        return jax.tree.map(lambda a: _placed(a, mesh, by_length) if _is_jax(a) else a, result)

    return cast(_Function, run)


def _placed(array: jax.Array, mesh: AbstractMesh, by_length: dict[int, Any]) -> jax.Array:
    spec = [by_length.get(length) for length in array.shape]
    spec = [axes if not any(spec[:i]) else None for i, axes in enumerate(spec)]
    return jax.sharding.reshard(array, NamedSharding(mesh, PartitionSpec(*spec)))


def in_parts(f: Callable[..., Any], args: tuple[Any, ...], axes: Any, out_axis: int = 0) -> Any:
    """`f(*args)`, for an `f` that works on each entry along `axes` alone, as under `vmap`.

    It must close over no JAX array. The axis of what is shared is `WHOLE`.
    """
    if (mesh := mesh_of(args)) is None:
        return f(*args)
    axes = jax.tree.broadcast(axes, args)
    pairs = zip(jax.tree.leaves(args), jax.tree.leaves(axes), strict=True)
    count, names = next(a.shape[axis] for a, axis in pairs if axis != WHOLE), []
    for name, size in mesh.shape.items():
        if size > 1 and count % size == 0:
            count //= size
            names.append(name)
    if not names:
        return f(*args)

    def spec(axis: int) -> PartitionSpec:
        return PartitionSpec() if axis == WHOLE else PartitionSpec(*[None] * axis, tuple(names))

    specs = {"in_specs": jax.tree.map(spec, axes), "out_specs": spec(out_axis)}
    # A `vmap` over an explicit axis reserves its name, though in here the axis is automatic.
    with jax_core.remove_explicit_mesh_axis_names(mesh.axis_names):
        return jax.shard_map(f, mesh=mesh, check_vma=False, **specs)(*args)


def call(kernel: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """A jitted kernel. Under `vmap` on a mesh, each device takes its part of the batch alone."""
    if mesh_of(args) is None:
        return kernel(*args, **options)
    arrays, rest = _parted(
        (args, options), lambda a: isinstance(a, np.ndarray | np.generic) or _is_jax(a)
    )
    return _call_on_mesh(kernel, rest, arrays)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _call_on_mesh(kernel: Callable[..., Any], rest: tuple[Any, ...], arrays: list[Any]) -> Any:
    def f(arrays: list[Any]) -> Any:
        args, options = _joined(arrays, rest)
        return kernel(*args, **options)

    def batched(count: int, flags: Any, arrays: list[Any]) -> tuple[Any, Any]:
        in_axes = [0 if flag else None for flag in flags[0]]
        axes = [0 if flag else WHOLE for flag in flags[0]]
        results = in_parts(jax.vmap(f, (in_axes,)), (arrays,), (axes,))
        return results, jax.tree.map(lambda _: True, results)

    # A custom batching rule has no reverse mode, so derivatives are left to the compiler.
    def differentiated(primals: Any, tangents: Any) -> tuple[Any, Any]:
        moving = {i: t for i, t in enumerate(tangents[0]) if not isinstance(t, SymbolicZero)}

        def of_moving(own: dict[int, Any]) -> Any:
            return f([own.get(i, a) for i, a in enumerate(primals[0])])

        return jax.jvp(of_moving, ({i: primals[0][i] for i in moving},), (moving,))

    in_batches = jax.custom_batching.custom_vmap(f)
    in_batches.def_vmap(batched)
    whole = jax.custom_jvp(in_batches)
    whole.defjvp(differentiated, symbolic_zeros=True)
    return whole(arrays)
