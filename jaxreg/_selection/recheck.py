"""Repeating a search, and its fits, on the rows wherever cross-products lacked the digits."""

import functools

import jax.numpy as jnp
import numpy as np

from jaxreg._core.backend.arrays import Array
from jaxreg._core.guard.gaps import is_close
from jaxreg._core.problem import Problems
from jaxreg._core.rows.limits import limits
from jaxreg._selection.from_rows import again_if, can_rank
from jaxreg._selection.job import Found
from jaxreg._selection.runs import Request, Search, Table, run_each, tabulate


def rechecked(
    problems: Problems, columns: Array, runs: Found, request: Request, search: Search | None
) -> tuple[Found, Table]:
    """With no `search` that is quick enough on the rows, sizes in doubt lose their proof."""
    units, d = request.job.units, len(problems.whole.x_scale)
    allowed = jnp.zeros(d + 1, bool).at[columns].set(True)
    winners = None
    if request.is_wide:
        winners = jnp.zeros(d, bool).at[columns].set(units.spread(runs.masks.any((0, 1, 2))))
    is_ranked = functools.partial(can_rank, problems, winners=winners, pairs=runs.path is None)

    ranks_all = is_ranked(allowed.at[d].set(True))
    if search is not None:
        again = functools.partial(run_each, search, request=request.on_rows)
        ranks_all &= runs.optimal is None or runs.optimal.all()
        runs = again_if(~ranks_all, again, runs, problems, columns)

    first = tabulate(problems, columns, runs, request)
    lack_digits = ~ranks_all | first.models.lack_digits.any()
    lack_digits |= first.full is not None and first.full.lack_digits.any()
    on_rows = functools.partial(tabulate, request=request.on_rows)
    models, full, top = again_if(lack_digits, on_rows, first, problems, columns, runs)
    full = first.full and full and first.full.with_values_of(full)
    table = Table(first.models.with_values_of(models), full, top)
    if search is not None:
        return runs, table

    sizes = np.array(request.job.sizes)
    is_single = (sizes == 1) & (units.d == units.count)
    stands = (is_ranked(allowed) | is_single) & ~is_close(models.w, models.rss, limits(top).scores)
    stands |= ranks_all | (sizes == 0) | (sizes == units.count)
    is_exact = (models.scores <= models.margins) & lack_digits & (not request.by_training)
    return runs._replace(optimal=runs.optimal & stands | is_exact), table
