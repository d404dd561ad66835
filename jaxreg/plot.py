"""Pictures of results. Each function draws on `ax`, or else on a new figure, and returns it."""

from collections.abc import Hashable, Sequence
from typing import Any

import jax
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from jaxreg import CrossValidated, Path, Selection, Tuned
from jaxreg._core.inputs.frames import by_name
from jaxreg._core.tables import CRITERIA_SHOWN

__all__ = ["cv", "path", "scores", "supports", "tuning"]

_MOST_LABELS, _MOST_ROWS, _LONGEST_NAME = 10, 40, 32
_AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
_MARK: dict[str, Any] = {"color": "0.3", "linewidth": 1}


def path(
    result: Path, ax: Axes | None = None, *, scale: Any = 1, target: int | None = None
) -> Axes:
    """Each coefficient against the penalty, with names for the ten that grow largest.

    Args:
        result: From a `_path` function, with no more than one value of `relax`.
        ax: Where to draw.
        scale: By column, what to multiply coefficients by. `X.std(axis=0)` makes them comparable.
        target: Which of several targets to show.
    """
    result = _read(result, Path)
    coefs, scale = result.coefs, np.asarray(by_name(scale, result.columns))
    if result.has_relax_axis:
        if len(coefs) > 1:
            raise ValueError("result has several values of relax. Make the path with one.")
        coefs = coefs[0]
    order = np.argsort(result.lams)
    coefs = (_of_target(coefs, 2, target) * scale)[order]
    ax, peaks = _axes(ax), np.nan_to_num(abs(coefs)).max(0)
    ranked = np.argsort(-peaks, kind="stable")[: np.count_nonzero(peaks)]
    named, others = ranked[:_MOST_LABELS], ranked[_MOST_LABELS:]
    if len(others):
        ax.plot(result.lams[order], coefs[:, others], color="0.85", linewidth=0.6)
    ax.axhline(0, **_MARK)
    lines = [
        ax.plot(result.lams[order], coefs[:, j], marker="." * (len(order) < 10))[0] for j in named
    ]
    _legend(ax, lines, _names(result.columns, named), loc="center left", bbox_to_anchor=(1, 0.5))
    _penalty_axis(ax, result.lams)
    ax.set_ylabel("coefficient" if (scale == 1).all() else "scaled coefficient")
    return ax


def cv(result: CrossValidated, ax: Axes | None = None, *, target: int | None = None) -> Axes:
    """Held-out error against the penalty, with bars of one standard error, `lam` and `lam_1se`.

    Args:
        result: From a `_cv` function.
        ax: Where to draw.
        target: Which to show, with `per_target`.
    """
    result = _read(result, CrossValidated)
    errors, bars = (_of_target(a, 1, target) for a in (result.scores, result.score_se))
    ax = _error_bars(ax, result.lams, errors, bars, linestyle="none")
    for name, style in ("lam", "--"), ("lam_1se", ":"):
        lam = np.ravel(getattr(result, name))[target or 0]
        ax.axvline(lam, linestyle=style, label=f"{name} = {lam:.3g}", **_MARK)
    _penalty_axis(ax, result.lams)
    ax.set_ylabel(f"{result.scored_by} MSE")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    return ax


def scores(result: Selection, ax: Axes | None = None, *, criterion: bool = False) -> Axes:
    """The score of each size, with bars of one standard error, and a line at the chosen size.

    Args:
        result: From a search.
        ax: Where to draw.
        criterion: Whether to show the criterion that chose the size, in place of the error.
    """
    result = _read(result, Selection)
    if criterion not in (True, False, result.criterion):
        raise ValueError(f"criterion is {criterion!r}. Pass that to the search, and True here.")
    if criterion and result.criteria is None:
        raise ValueError("criterion is set, but held-out data chose the size. Leave it out.")
    values = result.criteria if criterion else result.scores
    ax = _error_bars(ax, result.sizes, values, result.score_se)
    ax.axvline(result.size, linestyle="--", label=f"chosen: {result.size}", **_MARK)
    if result.optimal is not None and (unproven := ~result.optimal & np.isfinite(values)).any():
        ax.plot(result.sizes[unproven], values[unproven], "x", color="C3", label="not proven")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(
        xlabel="size",
        ylabel=CRITERIA_SHOWN[str(result.criterion)] if criterion else f"{result.scored_by} MSE",
    )
    ax.legend()
    return ax


def supports(result: Selection, ax: Axes | None = None) -> Axes:
    """Which columns each size holds, in the order in which they first appear.

    It leaves out columns that no size holds, and any past the fortieth.

    Args:
        result: From a search.
        ax: Where to draw.
    """
    result = _read(result, Selection)
    held, sizes = result.supports, result.sizes
    order = np.lexsort((-held.sum(0), held.argmax(0)))
    order = order[held.any(0)[order]]
    shown = order[:_MOST_ROWS]
    ax = _axes(ax, height=max(3, 1.2 + 0.2 * len(shown)))
    cells = held[:, shown].T * (1 + (sizes == result.size))
    edges = np.append(sizes, sizes[-1] + 1) - 0.5, np.arange(len(shown) + 1) - 0.5
    colours = ListedColormap(["0.95", "C0", "C1"])
    if len(shown):
        ax.pcolormesh(
            *edges, cells, cmap=colours, vmin=0, vmax=2, edgecolors="white", linewidth=0.5
        )
        ax.set_ylim(len(shown) - 0.5, -0.5)
    ax.set_yticks(range(len(shown)), _names(result.columns, shown), **_AS_TEXT)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    hidden = len(order) - len(shown)
    ax.set(xlabel="size", ylabel=f"{hidden} more columns not shown" * (hidden > 0))
    ax.legend([Patch(color="C1")], [f"chosen: {result.size}"], loc="lower left")
    return ax


def tuning(
    result: Tuned, ax: Axes | None = None, *, lams: bool = False, target: int | None = None
) -> Axes:
    """The loss at each step of `tune`, with a line at the best step.

    Args:
        result: From `tune`.
        ax: Where to draw.
        lams: Whether to show the penalties, with names for the first ten, in place of the loss.
        target: Which to show, with `per_target`.
    """
    result = _read(result, Tuned)
    steps = np.arange(result.n_steps + 1)
    losses = _of_target(result.history.losses[steps], 1, target)
    ax = _axes(ax)
    if lams:
        values = result.history.lams[steps]
        lines = ax.plot(
            steps, values[:, target or 0] if result.history.losses.ndim > 1 else values, marker="."
        )
        ax.set(yscale="log", ylabel="lam")
        names = _names(result.groups, range(min(len(result.groups or ()), _MOST_LABELS)))
        _legend(ax, lines[: len(names)], names, loc="center left", bbox_to_anchor=(1, 0.5))
    else:
        ax.plot(steps, losses, marker=".")
        ax.set_ylabel(f"{result.scored_by} MSE")
        ax.ticklabel_format(axis="y", useOffset=False)
    ax.axvline(np.nan_to_num(losses, nan=np.inf).argmin(), linestyle="--", **_MARK)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set_xlabel("step")
    return ax


def _read(result: Any, kind: type) -> Any:
    if not isinstance(result, kind):
        raise TypeError(f"result is a {type(result).__name__}. Pass a jaxreg.{kind.__name__}.")
    if result.anchor.x.ndim > 1:  # type: ignore[attr-defined]
        raise ValueError("result is a batch. Pick one with jax.tree.map(lambda a: a[i], result).")
    return jax.device_get(result)


def _of_target(values: np.ndarray, ndim: int, target: int | None) -> np.ndarray:
    """Targets lie along the second axis, which values of `ndim` dimensions lack."""
    count = values.shape[1] if values.ndim > ndim else 0
    target = 0 if count == 1 and target is None else target
    if target not in (range(count) if count else [None]):
        way_out = f"Pass a number from 0 to {count - 1}" if count else "Leave it out"
        raise ValueError(
            f"target is {target}, and result has {count or 'no'} targets to tell apart. {way_out}."
        )
    return values[:, target] if count else values


def _axes(ax: Axes | None, height: float = 4) -> Axes:
    return plt.subplots(figsize=(6.4, height), layout="constrained")[1] if ax is None else ax


def _error_bars(ax: Axes | None, x: np.ndarray, y: np.ndarray, bars: Any, **style: Any) -> Axes:
    ax, shown = _axes(ax), np.isfinite(x + y)
    bars = None if bars is None else np.nan_to_num(bars[shown], posinf=0)
    ax.errorbar(x[shown], y[shown], bars, marker="o", markersize=3, ecolor="0.75", **style)
    return ax


def _penalty_axis(ax: Axes, lams: np.ndarray) -> None:
    """Logarithmic, but for a linear stretch that reaches a penalty of 0."""
    lams = lams[np.isfinite(lams)]
    if lams.all():
        ax.set_xscale("log")
    else:
        ax.set_xscale("symlog", linthresh=lams[lams > 0].min(initial=1e300) if lams.any() else 1)
        ax.set_xlim(left=0)
    ax.set_xlabel("lam")


def _names(columns: Sequence[Hashable] | None, places: Any) -> list[str]:
    names = [str(columns[j]) if columns else f"x{j}" for j in places]
    return [
        name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…" for name in names
    ]


def _legend(ax: Axes, lines: list[Any], names: list[str], **place: Any) -> None:
    """Matplotlib would read dollar signs as a formula, and may hide a name that starts with _."""
    if lines:
        legend = ax.legend(lines, [" "] * len(lines), frameon=False, **place)
        for text, name in zip(legend.get_texts(), names, strict=True):
            text.set(text=name, **_AS_TEXT)
