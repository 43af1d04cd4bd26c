"""Reads traces, and makes and writes their reports.

Input that is refused raises ValueError(cause, kind), of the kind "format", "damage", "nesting" or
"nvprof", or "range" if that of the overlap filter is not there.
"""

from collections.abc import Callable
from typing import Any

_Progress = Callable[[str, int, int], object] | None

ALL_BUT_RANGES: int  # a value for `skipped`

def read(
    path: bytes,
    skipped: int,
    per_domain: bool,
    payloads: bool,
    start: int,
    end: int,
    calls: list[tuple[int, int]],
    patterns: tuple[tuple[bytes, ...], ...],
    overlap: tuple[int, int, str | None, int, bool] | None,
    progress: _Progress,
    /,
) -> tuple[object, dict[str, int], tuple[int, ...]]:
    """Return the trace's capsule, counts of what was repaired, and what the overlap filter did.

    `skipped` are the parts to do without. They and `overlap` are as in read.h.
    With `calls`, only their time is kept; one of them must touch that from `start` to `end`.
    `patterns` are: names, domains and categories to include and to exclude; processes; threads.
    """

def contents(
    trace: object, /
) -> tuple[list[tuple[int, str]], list[tuple[int, int, str, bool]], dict[str, int]]:
    """Return the processes, the threads, and the counts of each kind of item."""

def facts(trace: object, prefix: str, /) -> list[tuple[int, str]]:
    """Return the process (-1 for a note) and encoded text of each fact with this start."""

def fit_merged(trace: object, last_own_row: int, pause_name: str, /) -> tuple[bytes, bytes, bytes]:
    """Return the clipped ranges, the pauses and the held threads of merged.h, as na_intervals."""

def report(
    trace: object, name: str, options: int, unit: int, progress: _Progress, /
) -> tuple[object, list[tuple[str, str, int]], int]:
    """Return a table's capsule, its columns as (name, type, decimals), and its row count."""

def rows(table: object, first: int, most: int, /) -> list[tuple[Any, ...]]:
    """Return up to `most` rows: fewer if they are very long."""

def write(
    table: object,
    fd: int,
    format: int,
    header: bool,
    terminal: bool,
    widest: int,
    limit: int,
    progress: _Progress,
    /,
) -> str:
    """Write up to `limit` rows to `fd`. If that is -1, return them."""

def arrow(table: object, rows: bool, /) -> object:
    """Return an Arrow capsule: a stream of the rows, or just the schema."""
