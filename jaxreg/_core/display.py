"""What a result shows of itself, as text for a terminal and as HTML for a notebook."""

import html
import itertools
from typing import TypeAlias, TypeVar

from jaxreg._core.backend.arrays import Array

MOST_LINES = 24


class Row(tuple[str, ...]):
    """The cells of a table, padded so that they line up as text."""


class Header(Row):
    pass


Line: TypeAlias = str | Row
_Line = TypeVar("_Line", bound=Line)


def span(values: Array) -> str:
    return " to ".join(dict.fromkeys(f"{end:.6g}" for end in (values.min(), values.max())))


def shortened(lines: list[_Line], around: int = 0) -> list[Line]:
    start = max(0, min(around - MOST_LINES // 2, len(lines) - MOST_LINES))
    after = len(lines) - start - MOST_LINES
    before = [f"... {start} more"] * (start > 0)
    return [*before, *lines[start : start + MOST_LINES], *[f"... {after} more"] * (after > 0)]


def as_text(lines: list[Line]) -> str:
    return "\n  ".join("".join(line).rstrip() for line in lines)


def as_html(lines: list[Line]) -> str:
    """The first line is the title. The classes keep MathJax from reading names as formulas."""
    parts = [f"<strong>{_escaped(str(lines[0]))}</strong>"]
    for is_table, run in itertools.groupby(lines[1:], _is_in_table):
        if is_table:
            parts.append(f"<table>{''.join(map(_table_row, run))}</table>")
        else:
            parts += [f"<div>{_escaped(str(line))}</div>" for line in run]
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _is_in_table(line: Line) -> bool:
    return isinstance(line, Row) or line.startswith("... ")


def _table_row(line: Line) -> str:
    tag, cells = (
        "th" if isinstance(line, Header) else "td",
        [line] if isinstance(line, str) else line,
    )
    return f"<tr>{''.join(_cell(tag, cell) for cell in cells)}</tr>"


def _cell(tag: str, text: str) -> str:
    is_number = text.strip(" *?-")[:1].isdigit() and "," not in text
    side = "right" if is_number else "left"
    return f'<{tag} style="text-align: {side}">{_escaped(text.strip())}</{tag}>'


def _escaped(text: str) -> str:
    return html.escape(text).replace("$", "<span>$</span>")
