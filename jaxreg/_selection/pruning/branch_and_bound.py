"""Exact search by training error that skips most subsets.

Each size has a tree. A node has kept some units and dropped others, and branches on a free one,
unless a bound shows that none of its subsets can match the incumbent. The trees share one stack,
and each step takes a batch of nodes from its top: depth first, so that memory stays bounded.
"""

import dataclasses
import functools
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._core.backend.arrays import Array, diagonal_of, dot, outer, put, rounding, take
from jaxreg._core.backend.batches import batch_size
from jaxreg._selection.enumeration.partial_subsets import free_part
from jaxreg._selection.job import UNLIMITED, Found, Job, Report
from jaxreg._selection.pruning import relaxation
from jaxreg._selection.pruning.inverses import Inverted, after_dropping, after_keeping, invert
from jaxreg._selection.pruning.leaves import Choices, Incumbents, leaf_scores, tree_units
from jaxreg._selection.pruning.relaxation import Dual
from jaxreg._selection.pruning.stacks import Stack, compacted, count_of
from jaxreg._selection.scores import Scored
from jaxreg._selection.units import Units

_MOST_LEVELS = 10
_STORED_ENTRIES = 2**23  # over all levels: 64 MiB in float64
_AFRESH = -1  # in place of a parent whose matrix is of no use


class _Nodes(NamedTuple):
    choices: Choices
    level: Array  # of the parent's batch: one more than that of the node below it on the stack
    parent: Array  # its place in the ring
    dropped: Array  # the unit in which this node's matrix differs from the parent's
    slack: Array
    dual: Dual


class _Tree(NamedTuple):
    nodes: Stack
    leaves: Stack  # they wait here until they fill a batch
    ring: Array  # the matrices of the latest batches; a node whose parent has left is inverted anew
    ring_levels: Array
    incumbents: Incumbents
    floor: Array  # the RSS of all the columns, which no subset can beat
    root_diagonal: Array


@dataclasses.dataclass(frozen=True)
class BranchAndBound:
    job: Job
    label: ClassVar[str] = "Sizes proven"

    @property
    def _units(self) -> Units:
        return tree_units(self.job)

    @property
    def _lanes(self) -> int:
        return min(batch_size(max(3 * self._units.d**2 // 2, 1024)), 512)

    def start(self, G: Scored, seeds: Found | None) -> _Tree:
        """Sizes whose seeds are marked optimal get no tree."""
        assert seeds is not None
        units, lanes, sizes = self._units, self._lanes, np.array(self.job.sizes)
        free, S = jnp.arange(units.count) < units.count - 1, self._products(G)
        root = invert(S, units, free)
        sound, b = ~root.troubled.any(), root.matrix[-1, :-1]

        def node(size: Array) -> _Nodes:
            choices = Choices(size, free & False, free, size + self.job.sizes[0])
            level, parent, none = jnp.int32([0, jnp.where(sound, 0, _AFRESH), units.count - 1])
            dual = Dual(jnp.zeros(units.d, S.dtype), jnp.zeros((), S.dtype))
            return _Nodes(choices, level, parent, none, root.slack, dual)

        # Sizes with the fewest subsets go on top, so that a time limit leaves the most proven.
        order = np.argsort(np.minimum(sizes, units.count - 1 - sizes), kind="stable")[::-1]
        wanted, count = compacted(~seeds.optimal[order])
        capacity = len(sizes) + (2 * lanes + 1) * (units.count + 1)
        roots = jax.vmap(node)(jnp.resize(jnp.int32(order)[wanted], (capacity,)))
        levels = max(1, min(_MOST_LEVELS, _STORED_ENTRIES // (lanes * units.d**2)))
        diagonal = relaxation.spectral_diagonal(root.matrix, _scale(root.matrix, units, free))
        return _Tree(
            nodes=Stack(roots, count),
            leaves=Stack(take(roots.choices, slice(2 * lanes)), jnp.int32(0)),
            ring=jnp.pad(root.matrix[None], [(0, levels * lanes - 1), (0, 0), (0, 0)]),
            ring_levels=jnp.zeros(levels, jnp.int32),
            incumbents=Incumbents.of(G, self.job, seeds),
            floor=jnp.maximum(rounding(S) * dot(b, b) - root.matrix[-1, -1], 0),  # S is lowered
            root_diagonal=jnp.where(sound, diagonal, jnp.inf),
        )

    def advance(self, G: Scored, state: _Tree, steps: Array) -> _Tree:
        S = self._products(G)

        def goes_on(carry: tuple[_Tree, Array]) -> Array:
            return (carry[0].nodes.height > 0) & (carry[1] > 0)

        def until_leaves_are_due(carry: tuple[_Tree, Array]) -> tuple[_Tree, Array]:
            tree, steps = jax.lax.while_loop(
                lambda c: goes_on(c) & (c[0].leaves.height <= self._lanes // 2),
                lambda c: (self._expand(S, c[0]), c[1] - (c[1] < UNLIMITED)),
                carry,
            )
            close = functools.partial(self._close, G, S)
            return jax.lax.while_loop(lambda tree: tree.leaves.height > 0, close, tree), steps

        return jax.lax.while_loop(goes_on, until_leaves_are_due, (state, jnp.int32(steps)))[0]

    def report(self, G: Scored, state: _Tree) -> Report:
        size, height = state.nodes.items.choices.size, state.nodes.height
        optimal = jnp.ones(len(self.job.sizes), bool).at[size].min(jnp.arange(len(size)) >= height)
        found = Found(*state.incumbents.lists, optimal)
        return Report(found, state.incumbents.margins, height == 0, optimal.mean(dtype=jnp.float32))

    def step_cost(self, G: Scored) -> float:
        return 1e5 + self._lanes * self._units.d**3 / 40

    def share(self, state: _Tree, part: Array, parts: Array) -> _Tree:
        """A copy that holds one in every `parts` of the waiting nodes."""
        position = jnp.arange(len(state.nodes.items.level), dtype=jnp.int32)
        count = (state.nodes.height - part + parts - 1) // parts
        nodes = take(state.nodes.items, part + parts * position)
        return state._replace(nodes=Stack(nodes, jnp.int32(count)))

    def _products(self, G: Scored) -> Array:
        """A column that repeats an earlier one loses every tie to it, so it counts as zero."""
        S = free_part(G, self.job.units).value
        if self.job.top > 1:
            return S
        j, diagonal = np.arange(len(S)), diagonal_of(S)
        alone = (np.array(self._units.widths) == 1)[self._units.of_column] & (j < len(S) - 1)
        usable = alone & (diagonal > rounding(S))
        explained = diagonal - S**2 / diagonal[:, None] <= rounding(S)
        repeats = (outer(usable, usable) & (j[:, None] < j) & explained & explained.T).any(0)
        return jnp.where(repeats | repeats[:, None], 0, S)

    def _expand(self, S: Array, tree: _Tree) -> _Tree:
        units, lanes, best = self._units, self._lanes, tree.incumbents

        # One node at a time, the stack grows by no more than the depth of a tree.
        spare = len(tree.nodes.items.level) - tree.nodes.height - units.count - 2 * lanes
        count = jnp.minimum(tree.nodes.height, spare.clip(1, lanes))
        stack, nodes, live = tree.nodes.pop(count, lanes)
        size, kept, free, left = nodes.choices
        C, slack, troubled = self._inverses(S, tree, nodes, live)

        rss, b, scale = -C[:, -1, -1], C[:, -1], _scale(C, units, free)
        room, drops = best.ceilings()[size] - rss + slack, count_of(free) - left
        own_D = relaxation.dominant_diagonal(C, scale)
        D = relaxation.tighter(own_D, tree.root_diagonal, scale)
        bound = relaxation.least_rise(C, b, D, units, free, drops, room, nodes.dual)

        # Where the incumbent is as good as all the columns, only a tie can unseat it.
        last, margin = best.lists.scores[size, -1], best.margins[size]
        least = jnp.maximum(rss + jnp.fmax(bound.rise, 0) - slack, 0)
        least = jnp.where(abs(last - tree.floor) <= margin, jnp.maximum(least, last), least)
        live &= best.may_yield(nodes.choices, jnp.where(live, least, jnp.inf))

        # Keep at once all the units that are too dear to drop.
        alone = 0 if units.grouped else (b * scale) ** 2
        rise = jnp.fmax(bound.rise[:, None] + bound.surcharges.clip(0), alone)
        forced = free & ((rise > room[:, None]) | (drops == 0)[:, None])
        choices = Choices(size, kept | forced, free & ~forced, left - count_of(forced))
        live &= choices.left >= 0
        is_leaf = choices.is_leaf(units)
        is_leader = (choices.kept[:, :-1] == best.lists.masks[size, 0]).all(1)
        source, count = compacted(live & is_leaf & ~is_leader)
        leaves = tree.leaves.push(take(choices, source), count)

        # Deciding a unit that matters, and that others lean on, tightens both children's bounds.
        weight = units.sum(jnp.where(scale > 0, bound.w * own_D * scale**3, 0) ** 2)
        weight = jnp.where(troubled, jnp.inf, jnp.fmax(weight, margin[:, None] * units.d))
        unit = jnp.where(choices.free, weight, -1).argmax(1).astype(jnp.int32)

        level = jnp.where(stack.height > 0, stack.items.level[stack.height - 1], 0) + 1
        spot = level % len(tree.ring_levels)
        # Inverting again shrinks the slack along with the RSS of the kept columns.
        usable = ~troubled.any(1) & ~(slack > jnp.maximum(1e-3 * last, margin))
        parent = jnp.where(usable, spot * lanes + jnp.arange(lanes, dtype=jnp.int32), _AFRESH)
        parents = _Nodes(choices, jnp.full(lanes, level), parent, unit, slack, bound.dual)
        return tree._replace(
            nodes=stack.push(*_children(parents, live & ~is_leaf)),
            leaves=leaves,
            ring=put(tree.ring, C, spot * lanes),
            ring_levels=tree.ring_levels.at[spot].set(level),
        )

    def _inverses(self, S: Array, tree: _Tree, nodes: _Nodes, live: Array) -> Inverted:
        has_left = tree.ring_levels[nodes.level % len(tree.ring_levels)] != nodes.level
        lanes, count = compacted(live & (has_left | (nodes.parent == _AFRESH)))

        def renew(i: Array, batch: Inverted) -> Inverted:
            kept = self._units.spread(nodes.choices.kept[lanes[i], None])
            fresh = invert(after_keeping(S, kept)[0], self._units, nodes.choices.free[lanes[i]])
            return put(batch, take(fresh, None), lanes[i])

        C = after_dropping(tree.ring, nodes.parent.clip(0), self._units, nodes.dropped)
        updated = Inverted(C, nodes.slack, jnp.zeros_like(nodes.choices.free))
        return jax.lax.fori_loop(0, count, renew, updated)

    def _close(self, G: Scored, S: Array, tree: _Tree) -> _Tree:
        lanes = -(-self._lanes // 2)
        stack, leaves, live = tree.leaves.pop(jnp.minimum(tree.leaves.height, lanes), lanes)
        leaves = leaves._replace(kept=leaves.kept & live[:, None])
        scores = leaf_scores(S, self._units, leaves, tree.incumbents.lists.masks[leaves.size, 0])
        contends = scores.min((1, 2)) <= tree.incumbents.ceilings()[leaves.size]
        contenders, count = compacted(live & contends)

        def offer(i: Array, best: Incumbents) -> Incumbents:
            i = contenders[i]
            return best.with_leaf(G, self.job, leaves.size[i], leaves.kept[i], scores[i])

        incumbents = jax.lax.fori_loop(0, count, offer, tree.incumbents)
        return tree._replace(leaves=stack, incumbents=incumbents)


def _children(parents: _Nodes, live: Array) -> tuple[_Nodes, Array]:
    """Of each live node, the child that drops its unit and, above it, the one that keeps it."""
    source, count = compacted(live)
    twice, keeps = take(parents, source.repeat(2)), np.tile([False, True], len(live))
    (size, kept, free, left), units = twice.choices, parents.choices.free.shape[1]
    chosen = jnp.arange(units) == twice.dropped[:, None]
    choices = Choices(size, kept | chosen & keeps[:, None], free & ~chosen, left - keeps)
    dropped = jnp.where(keeps, units - 1, twice.dropped)
    return twice._replace(choices=choices, dropped=dropped), 2 * count


def _scale(C: Array, units: Units, free: Array) -> Array:
    """What brings C to unit diagonal, and 0 for the columns that no bound counts."""
    diagonal = diagonal_of(C)
    return jnp.where(units.spread(free) & (diagonal > 0), jax.lax.rsqrt(diagonal), 0)
