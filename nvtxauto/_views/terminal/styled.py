"""Lines of styled text, for a terminal, for rich and for a notebook.

It also runs inside users' programs, so rich is imported only for callers that print with it.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple, TextIO

from nvtxauto._base.system import terminal

if TYPE_CHECKING:
    from rich.text import Text

Span = tuple[str, str]  # printable text, and a key of _STYLES or ""
Line = list[Span]

FILE_WIDTH = 200
NOTEBOOK_WIDTH = 150
_NARROWEST = 40

# The terminal's code, rich's name, and CSS that suits light and dark pages.
_STYLES = {
    "bold": ("1", "bold", "font-weight:bold"),
    "dim": ("2", "dim", "opacity:.6"),
    "own": ("1;36", "bold cyan", "font-weight:bold;color:#1b8aa6"),
    "manual": ("1;35", "bold magenta", "font-weight:bold;color:#b455c4"),
    "red": ("31", "red", "color:#e0483e"),
    "yellow": ("33", "yellow", "color:#b8860b"),
    "green": ("32", "green", "color:#3a9b48"),
}
BARS = "▁▂▃▄▅▆▇█"
_ASCII = str.maketrans(f"│├└─…·←{BARS}", "||`-~-<_.,:-=+#")


class Screen(NamedTuple):
    width: int
    color: bool
    ascii_only: bool

    def paint(self, lines: Iterable[Line]) -> str:
        return to_text(in_ascii(lines) if self.ascii_only else lines, self.color)


def screen_of(file: TextIO) -> Screen:
    """Return what `file` can show, heeding COLUMNS, NO_COLOR and FORCE_COLOR."""
    try:
        descriptor, is_tty = file.fileno(), file.isatty()
        width = (os.get_terminal_size(descriptor).columns or 80) if is_tty else FILE_WIDTH
        color, is_garbled = is_tty and takes_escapes(descriptor), terminal.garbles_utf8(descriptor)
    except (AttributeError, OSError, ValueError):
        width, color, is_garbled = FILE_WIDTH, False, False
    if os.environ.get("COLUMNS", "").isdecimal():
        width = int(os.environ["COLUMNS"]) or width
    color = color or os.environ.get("FORCE_COLOR", "") not in ("", "0")
    color = color and not os.environ.get("NO_COLOR")
    ascii_only = is_garbled or not _is_unicode(_encoding(file))
    return Screen(max(width, _NARROWEST), color, ascii_only)


def takes_escapes(descriptor: int) -> bool:
    return os.environ.get("TERM") != "dumb" and terminal.takes_escapes(descriptor)


def _encoding(file: TextIO) -> str:
    return getattr(file, "encoding", None) or "utf-8"


def write(file: TextIO, text: str) -> None:
    """Write `text`, with escapes for what the file's encoding lacks."""
    file.write(_escaped(text, _encoding(file)))


def _escaped(text: str, encoding: str) -> str:
    return text.encode(encoding, "backslashreplace").decode(encoding)


def for_print(text: str) -> str:
    """Return what `__str__` gives: text that `print` takes, also if stdout has an old code page."""
    encoding = _encoding(sys.stdout)
    return text if _is_unicode(encoding) else _escaped(text.translate(_ASCII), encoding)


def _is_unicode(encoding: str) -> bool:
    return encoding.lower().startswith("utf")


def cells(text: str) -> int:
    """Return how many columns of a terminal `text` takes."""
    if text.isascii() or text.translate(_ASCII).isascii():
        return len(text)
    from unicodedata import category, east_asian_width

    # A combining mark sits on the character before it.
    return sum(
        2 if east_asian_width(c) in ("W", "F") else 1
        for c in text
        if category(c) not in ("Mn", "Me")
    )


def shorten(text: str, width: int, keep_end: bool = False) -> str:
    if cells(text) <= width:
        return text
    kept = text[-width:] if keep_end else text[:width]
    while kept and cells(kept) >= width:
        kept = kept[1:] if keep_end else kept[:-1]
    return "" if width < 1 else "…" + kept if keep_end else kept + "…"


def width_of(line: Iterable[Span]) -> int:
    return sum(cells(text) for text, _ in line)


def clip(line: Iterable[Span], width: int) -> Line:
    clipped = []
    for text, style in line:
        if text and width > 0:
            clipped.append((shorten(text, width), style))
            width -= cells(clipped[-1][0])
    return clipped


def wrap(text: str, width: int, style: str = "") -> list[Line]:
    lines = [""]
    for word in text.split(" "):
        if lines[-1] and cells(f"{lines[-1]} {word}") > width:
            lines.append("")
        lines[-1] += " " + word if lines[-1] else word
    return [[(shorten(line, width), style)] for line in lines]


def align(rows: list[Line], titles: Sequence[str] = ()) -> list[Line]:
    """Align the cells of a table to the right, with two spaces after each, beneath any titles."""
    if titles:
        rows = [[(title, "bold") for title in titles], *rows]
    widths = [max(cells(text) for text, _ in column) for column in zip(*rows, strict=True)]
    return [
        [
            (" " * (width - cells(text)) + text + "  ", style)
            for (text, style), width in zip(row, widths, strict=True)
        ]
        for row in rows
    ]


def in_ascii(lines: Iterable[Line]) -> list[Line]:
    """Replace the drawing characters."""
    return [[(text.translate(_ASCII), style) for text, style in line] for line in lines]


def to_text(lines: Iterable[Line], color: bool = False) -> str:
    def paint(text: str, style: str) -> str:
        return f"\x1b[{_STYLES[style][0]}m{text}\x1b[0m" if color and style else text

    return "\n".join("".join(paint(*span) for span in line).rstrip() for line in lines)


def to_rich(lines: Iterable[Line]) -> Text:
    from rich.text import Text

    return Text("\n", no_wrap=True).join(
        Text.assemble(*((text, style and _STYLES[style][1]) for text, style in line))
        for line in lines
    )


def to_html(lines: Iterable[Line]) -> str:
    from html import escape

    def paint(text: str, style: str) -> str:
        return f'<span style="{_STYLES[style][2]}">{escape(text)}</span>' if style else escape(text)

    body = "\n".join("".join(paint(*span) for span in line) for line in lines)
    return f'<pre style="white-space:pre;overflow-x:auto;line-height:1.25">{body}</pre>'
