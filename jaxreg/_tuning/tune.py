"""`tune`, as users call it."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxreg._core.backend.arrays import take
from jaxreg._core.backend.meshes import on_any_mesh
from jaxreg._core.inputs import checks
from jaxreg._core.inputs.groups import read_groups
from jaxreg._core.results import Fit
from jaxreg._core.rows.source import Source
from jaxreg._penalized import arguments, host
from jaxreg._penalized.grid import read_grid
from jaxreg._tuning.errors import held_out_blocks
from jaxreg._tuning.kernel import Plan, best_of_grid, descend_from, with_fit
from jaxreg._tuning.loss import read_model
from jaxreg._tuning.result import Tuned
from jaxreg._tuning.steps import RPROP

_MOST_HISTORY = 2**28  # entries


@on_any_mesh
def tune(
    fit: Callable[..., Fit],
    X: Any,
    y: Any = None,
    *,
    cv: Any = None,
    validation: Any = None,
    groups: Any = None,
    per_target: bool = False,
    optimizer: Any = None,
    max_steps: int = 200,
    rtol: float = 1e-5,
    lams: Any = None,
    n_lams: int = 100,
    lam_min_ratio: float | None = None,
    penalty_factor: Any = None,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    **options: Any,
) -> Tuned:
    """Minimise `validation_loss` over log `lam` by its gradient, from the best point of a grid.

    The result is the best point tried, so it is never worse than the grid. The arguments are those
    of `validation_loss` and `ridge_cv`, with 5 folds by default, and:

    Args:
        groups: One label per column, or a dict from labels to lists of columns. Each group gets a
            penalty of its own, and `range(d)` gives one to each column.
        per_target: Whether each of several targets gets its own penalties.
        optimizer: Any optax optimiser. It sees log `lam`, and the loss over that at the start. The
            default, Rprop, needs no step size.
        max_steps: The most steps to take. Reaching it makes `converged` false.
        rtol: Stop once four steps in a row have changed the loss by less than this share of it.

    Examples:
        >>> import jaxreg
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((60, 12))
        >>> y = X[:, :4].sum(1) + rng.standard_normal(60)
        >>> tuned = tune(jaxreg.ridge, X, y, groups=["signal"] * 4 + ["noise"] * 8)
        >>> print(tuned.groups, tuned.group_lams > 100)
        ('signal', 'noise') [False  True]
    """
    if "lam" in options:
        raise TypeError("tune finds lam, and takes none. Pass lams=[lam] to start from one.")
    model = arguments.with_factor(read_model(fit, options), penalty_factor, X)
    grid = read_grid(lams, n_lams, lam_min_ratio)
    if isinstance(grid.lams, np.ndarray) and np.isin(grid.lams, (0, np.inf)).any():
        raise ValueError("lams holds 0 or inf, where log lam cannot move. Pass numbers between.")
    per_target = checks.one_of("per_target", per_target, (True, False))
    max_steps = checks.whole_number("max_steps", max_steps)
    rtol = checks.one_nonnegative("rtol", np.asarray(checks.static("rtol", rtol)))
    optimizer = RPROP if optimizer is None else optimizer
    if not (hasattr(optimizer, "init") and hasattr(optimizer, "update")):
        raise TypeError(
            f"optimizer is {optimizer!r}. Pass one from optax, such as optax.adam(0.1)."
        )

    data, scored_by = arguments.read_held_out(
        model, X, y, sample_weight, fit_intercept, validation, cv, others=grid.lams
    )
    per_target, d = per_target and bool(data.rows.target_shape), data.rows.d
    group, labels = (None, None) if groups is None else read_groups(groups, d, data.names)
    group_count = 1 if labels is None else len(labels)
    count = (data.rows.target_shape[0] if per_target else 1) * group_count
    if count * max_steps > _MOST_HISTORY:
        raise ValueError(
            f"max_steps of {max_steps:,} for {count:,} penalties would pass the history's limit of "
            f"{_MOST_HISTORY:,} entries. Lower it, or use fewer groups or targets at a time."
        )
    problems = arguments.held_out_problems(data, grid.is_faint(model))
    # Held-out cross-products would lose the digits of a close fit.
    needs_rows = isinstance(problems.whole.source, Source) and problems.folds is not None
    blocks = held_out_blocks(data, problems) if needs_rows else None
    plan = Plan(scored_by, per_target, data.fit_intercept, group_count, optimizer, max_steps)
    in_numpy = host.takes_scores(data, problems.whole, model)
    start = host.run(data, best_of_grid, problems, model, grid, in_numpy=in_numpy, plan=plan)
    parts = {"start": start, "blocks": blocks, "group": group, "plan": plan}
    tuned = data.mode.call(descend_from, problems, model, rtol, **parts)
    tuned = data.finished(host.run(data, with_fit, problems.whole, model, tuned=tuned, group=group))
    history = take(tuned.history, slice(tuned.n_steps + 1)) if data.mode.on_host else tuned.history
    return dataclasses.replace(tuned, fit=data.finished(tuned.fit), history=history, groups=labels)
