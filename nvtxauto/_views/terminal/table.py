"""A table as text: whole, in the formats of `nsys stats`, or its first rows, fitted to a screen."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import NamedTuple

from nvtxauto._analysis import Progress
from nvtxauto._analysis.notes import counted
from nvtxauto._analysis.table import Table
from nvtxauto._base.system import terminal
from nvtxauto._base.text import printable
from nvtxauto._native import _trace
from nvtxauto._views.terminal import styled

FORMATS = ("column", "table", "csv", "tsv", "json")  # as in format.h
ALIGNED = FORMATS[:2]
_WIDEST_TEXT = 100
_ROWS_SHOWN = 30
NO_MATHJAX = "tex2jax_ignore mathjax_ignore"  # or a notebook takes dollar signs for formulas
_TO_MEMORY, _COLUMN = -1, 0  # a descriptor and a format, for `_trace.write`
_GAP, _NAME_WIDTH = 2, 28
_NAME_COLUMNS = ("name", "Name", "Range", "NVTX Range", "Kernel Name", "Operation")
# By a word in their names, the columns to leave out first and last. Others go from the right.
_IMPORTANCE = {"StdDev": -3, "Min": -2, "Max": -2, "Med": -1, "Total": 1}


class Format(NamedTuple):
    """A format of `nsys stats`, with its options."""

    name: str
    unit: str = "ns"
    header: bool = True
    widest: int = _WIDEST_TEXT


def to_text(table: Table) -> str:
    """Return the header and the first rows in columns, and how many are left out."""
    count = min(_ROWS_SHOWN, len(table))
    text = _trace.write(table._capsule, _TO_MEMORY, _COLUMN, True, False, _WIDEST_TEXT, count, None)
    return (
        f"{text} ... {len(table) - count:,} more rows" if count < len(table) else text.rstrip("\n")
    )


def write(table: Table, fd: int, format: Format, progress: Progress | None = None) -> None:
    """Write the report as nsys does: aligned formats have its title, and an empty CSV no header."""
    name, _, header, widest = format
    if name in ALIGNED:
        notice = "" if len(table) else "Report was successfully run, but no data was returned.\n"
        os.write(fd, f"\n ** {table.title} ({table.name}):\n\n{notice}".encode())
    if len(table) or name == "json":
        is_tty = terminal.is_terminal(fd)
        progress = None if is_tty else progress  # The rows themselves show it.
        number = FORMATS.index(name)
        _trace.write(table._capsule, fd, number, header, is_tty, widest, len(table), progress)


def table_lines(table: Table, room: int, limit: int = _ROWS_SHOWN) -> list[styled.Line]:
    """Return a caption, the header and the first rows, with the columns that fit."""
    grid = [table.columns, *_first_rows(table, limit)]
    widths = _fit(table.columns, grid, room)
    caption = _caption(table, limit)
    if hidden := len(table.columns) - len(widths):
        caption += f"; {hidden} of {len(table.columns)} columns do not fit"

    def cell(text: str, at: int) -> str:
        text = styled.shorten(text, max(widths[at], 1))
        fill = " " * (widths[at] - styled.cells(text))
        return text + fill if table._fields[at][1] == "text" else fill + text

    header, *rows = ((" " * _GAP).join(cell(row[at], at) for at in widths) for row in grid)
    return [*styled.wrap(caption, room, "bold"), [(header, "bold")], *([(r, "")] for r in rows)]


def to_html(table: Table) -> str:
    from html import escape

    def line(tag: str, cells: Sequence[str]) -> str:
        inner = "".join(
            f'<{tag} style="text-align:{"left" if kind == "text" else "right"};white-space:pre">'
            f"{escape(cell)}</{tag}>"
            for cell, (_, kind, _) in zip(cells, table._fields, strict=True)
        )
        return f"<tr>{inner}</tr>"

    body = "".join(line("td", row) for row in _first_rows(table, _ROWS_SHOWN))
    return (
        f'<table class="{NO_MATHJAX}"><caption style="caption-side:top;text-align:left">'
        f"{escape(_caption(table, _ROWS_SHOWN))}</caption>"
        f"<thead>{line('th', table.columns)}</thead><tbody>{body}</tbody></table>"
    )


def _first_rows(table: Table, limit: int) -> list[Sequence[str]]:
    def cell(value: object, decimals: int) -> str:
        if isinstance(value, str):
            return styled.shorten(printable(value[: _WIDEST_TEXT + 1]), _WIDEST_TEXT)
        if isinstance(value, float) and decimals:
            return f"{value:.{decimals}f}"
        return "" if value is None else str(value)

    decimals = [field[2] for field in table._fields]
    return [list(map(cell, row, decimals)) for row in table[:limit]]


def _caption(table: Table, limit: int) -> str:
    shown = f"first {limit} of " if len(table) > limit else ""
    return f"{table.title} ({table.name}): {shown}{counted(len(table), 'row')}"


def _fit(columns: Sequence[str], grid: Sequence[Sequence[str]], room: int) -> dict[int, int]:
    """Return the width of each column that fits. Names shrink, and numbers are whole or absent."""
    widths = {at: max(styled.cells(row[at]) for row in grid) for at in range(len(columns))}
    wanted = ("NameTree",) if "NameTree" in columns else _NAME_COLUMNS
    names = [at for at in widths if columns[at] in wanted]

    def excess() -> int:
        return sum(widths.values()) + _GAP * (len(widths) - 1) - room

    def expendable_first(at: int) -> tuple[int, int]:
        return sum(_IMPORTANCE.get(word, 0) for word in columns[at].split()), -at

    for at in sorted(set(widths) - set(names), key=expendable_first):
        if excess() > sum(max(widths[name] - _NAME_WIDTH, 0) for name in names):
            del widths[at]
    for _ in range(excess()):
        widths[max(names, key=widths.__getitem__)] -= 1
    return widths
