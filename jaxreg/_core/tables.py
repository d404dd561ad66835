"""The lines that each kind of result prints: a title, and then text or rows of a table."""

from typing import Any

import numpy as np

from jaxreg._core.backend.arrays import Array
from jaxreg._core.display import MOST_LINES, Header, Line, Row, shortened, span

_MOST_NAMES = 12
CRITERIA_SHOWN = {"bic": "BIC", "aic": "AIC", "cp": "Cp", "adjr2": "adj. R²", "ebic": "EBIC"}


def of_fit(r: Any) -> list[Line]:
    used = r.coef != 0
    if used.ndim > 1:
        counts = f"{span(used.sum(1))} of {used.shape[1]} coefficients not zero"
        return [f"Fit: {len(used)} target{'s' * (len(used) > 1)}, {counts}"]
    effort = f", gap {r.gap:.1e} after {r.n_iter} iterations" if r.n_iter else ""
    return [
        f"Fit: {used.sum()} of {used.size} coefficients not zero{effort}",
        *_coefficients(r, r.intercept, r.coef, used),
    ]


def of_path(r: Any) -> list[Line]:
    title = f"Path: lam {span(r.lams)}, coefs of shape {r.coefs.shape}"
    if r.coefs.ndim > 2:
        return [title]
    used = abs(r.coefs) > 0
    changes = [i for i in range(len(used)) if not i or (used[i] != used[i - 1]).any()]
    table = [
        Row((f"{r.lams[i]:12.6g}", f"{used[i].sum():6}", f"  {_listed(r, used[i])}"))
        for i in changes
    ]
    return [title, Header(("from lam".rjust(12), "  size", "  columns")), *shortened(table)]


def of_cross_validated(r: Any) -> list[Line]:
    title = f"CrossValidated: {r.scored_by} MSE {r.scores.min(0).mean():.6g}"
    choice = f"Of {len(r.lams)} tried, lam {span(r.lam)}, lam_1se {span(r.lam_1se)}"
    at_end = len(r.lams) > 2 and (r.lam == r.lams.min()).any() and r.lams.min() > 0
    hint = ["The least penalty tried won, so a smaller one may be better."] * bool(at_end)
    return [title, choice, *hint, *of_fit(r.fit)]


def of_selection(r: Any) -> list[Line]:
    extras = {}
    if r.score_se is not None:
        extras["SE"] = r.score_se, "10.3g"
    if r.criteria is not None:
        style = "10.4f" if r.criterion == "adjr2" else "10.1f"
        extras[CRITERIA_SHOWN[str(r.criterion)]] = r.criteria, style
    unproven = np.zeros_like(r.sizes, bool) if r.optimal is None else ~r.optimal
    table = [
        Row(
            (
                f"{'*' if size == r.size else ' '}{size:4}{'?' if unproven[i] else ' '}",
                f"{r.scores[i]:12.6g}",
                *(format(a[i], style) for a, style in extras.values()),
                f"  {_listed(r, r.supports[i])}",
            )
        )
        for i, size in enumerate(r.sizes)
    ]
    notes = ["? marks a subset that is not proven the best of its size."] * int(unproven.any())
    if r.scored_by != "training":
        notes.append(
            "Training error chose the columns, so these held-out scores are fair to each size."
            if r.ranked_by == "training"
            else "These held-out scores also chose the columns, so they are optimistic."
        )
    return [
        f"Selection: {r.support.sum()} of {r.support.size} columns, "
        f"{r.scored_by} MSE {r.score:.6g}",
        Header((" size ", "MSE".rjust(12), *(name.rjust(10) for name in extras), "  columns")),
        *shortened(table, around=int(r.size - r.sizes[0])),
        *notes,
        f"Coefficients at size {r.size}:",
        *_coefficients(r, r.intercept, r.coef, r.support),
    ]


def of_subset_fits(r: Any) -> list[Line]:
    shown = zip(r.scores[:MOST_LINES], r.supports, strict=False)
    table = [Row((f"{score:12.6g}", f"  {_listed(r, mask)}")) for score, mask in shown]
    rest = [f"... {len(r.scores) - len(table)} more"] * (len(r.scores) > len(table))
    title = f"SubsetFits: {len(r.scores)} subsets, {r.scored_by} MSE"
    return [title, Header(("MSE".rjust(12), "  columns")), *table, *rest]


def of_tuned(r: Any) -> list[Line]:
    title = (
        f"Tuned: {r.scored_by} MSE {r.loss.mean():.6g}, "
        f"from {r.history.losses[0].mean():.6g} in {r.n_steps} steps"
    )
    if r.groups is None:
        return [title, f"lam {span(r.group_lams)}", *of_fit(r.fit)]
    by_group = zip(r.groups, r.group_lams.T, strict=True)
    table = [Row((f"lam {span(lams)}", f" for {label}")) for label, lams in by_group]
    return [title, *shortened(table), *of_fit(r.fit)]


def _coefficients(r: Any, intercept: Array, coef: Array, used: Array) -> list[Line]:
    names = ["(intercept)", *map(str, r._names(used))]
    width, pairs = max(map(len, names)), zip(names, [intercept, *coef[used]], strict=True)
    return shortened([Row((name.ljust(width), f" {value: .6g}")) for name, value in pairs])


def _listed(r: Any, mask: Array) -> str:
    names = r._names(mask)
    more = f" and {len(names) - _MOST_NAMES} more" * (len(names) > _MOST_NAMES)
    return ", ".join(map(str, names[:_MOST_NAMES])) + more
