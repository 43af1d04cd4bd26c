"""Shows the first rows of a table, or the overview of a trace, in a console or a notebook."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from html import escape
from typing import TYPE_CHECKING

from nvtxauto.views.table import WIDEST_TEXT, render
from nvtxauto.views.text import printable

if TYPE_CHECKING:
    from rich.console import RenderableType

    from nvtxauto._analysis.table import Table
    from nvtxauto._analysis.tree import Node

_ROWS_SHOWN = 30


def _cell(value: object, decimals: int) -> str:
    if isinstance(value, str):
        text = printable(value[: WIDEST_TEXT + 1])
        return text if len(text) <= WIDEST_TEXT else text[: WIDEST_TEXT - 1] + "\u2026"
    if isinstance(value, float) and decimals:
        return f"{value:.{decimals}f}"
    return "" if value is None else str(value)


def _first_rows(table: Table) -> Iterator[list[str]]:
    for row in table[:_ROWS_SHOWN]:
        yield [_cell(value, field[2]) for value, field in zip(row, table._fields, strict=True)]


def _caption(table: Table) -> str:
    shown = f"first {_ROWS_SHOWN} of " if len(table) > _ROWS_SHOWN else ""
    return f"{table.title} ({shown}{len(table):,} {'row' if len(table) == 1 else 'rows'})"


def _sides(table: Table) -> list[bool]:
    """For each column, whether it is text, and so aligned left."""
    return [kind == "text" for _, kind, _ in table._fields]


def as_text(table: Table) -> str:
    return render(table, limit=_ROWS_SHOWN).rstrip("\n")


def as_rich(table: Table) -> RenderableType:
    from rich import box
    from rich.table import Table as Grid
    from rich.text import Text

    grid = Grid(title=_caption(table), title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False)
    for name, is_text in zip(table.columns, _sides(table), strict=True):
        # Folded, since a number that is cut short reads as another.
        grid.add_column(name, justify="left" if is_text else "right", overflow="fold")
    for row in _first_rows(table):
        grid.add_row(*map(Text, row))
    return grid


def as_html(table: Table) -> str:
    # The classes keep MathJax away from names with dollar signs.
    styles = [f"text-align:{'left' if text else 'right'};white-space:pre" for text in _sides(table)]

    def line(tag: str, cells: Sequence[str]) -> str:
        pairs = zip(styles, cells, strict=True)
        inner = "".join(f'<{tag} style="{style}">{escape(cell)}</{tag}>' for style, cell in pairs)
        return f"<tr>{inner}</tr>"

    body = "".join(line("td", row) for row in _first_rows(table))
    return (
        '<table class="tex2jax_ignore mathjax_ignore">'
        f'<caption style="caption-side:top;text-align:left">{escape(_caption(table))}</caption>'
        f"<thead>{line('th', table.columns)}</thead><tbody>{body}</tbody></table>"
    )


def rich_with_heading(lines: Sequence[str], body: Node | Table | None) -> RenderableType:
    from rich.console import Group
    from rich.text import Text

    heading = Text("\n".join(map(printable, lines)))
    return heading if body is None else Group(heading, body)


def html_with_heading(lines: Sequence[str], body: Node | Table | None) -> str:
    heading = "<br>".join(escape(printable(line)) for line in lines)
    below = "" if body is None else body._repr_html_()
    return f'<p class="tex2jax_ignore mathjax_ignore">{heading}</p>{below}'
