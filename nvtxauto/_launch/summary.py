"""What a finished run prints: the top of the call tree, the notes, and where the trace is."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Iterable

from nvtxauto._launch.notes import say

_TREE_LINES = 40


def print_summary(
    path: str, notes: Iterable[str] = (), quiet: bool = False, tree: bool = True
) -> None:
    """Print on stderr. `quiet` leaves the notes only."""
    notes = list(notes)
    try:
        if tree and not quiet and sys.stderr is not None:
            notes += _print_tree(path)
    finally:
        for note in dict.fromkeys(notes):
            say(note)
    if not quiet:
        shown = short_path(path)
        more = f"; for more, run: nvtxauto tree {shlex.quote(shown)}" if tree else ""
        say(f"wrote {shown}{more}")


def _print_tree(path: str) -> list[str]:
    from nvtxauto._analysis.trace import load
    from nvtxauto.views.tree import print_tree

    trace = load(path)
    print_tree(trace.tree(), file=sys.stderr, max_lines=_TREE_LINES)
    sys.stderr.flush()
    return trace.notes


def short_path(path: str) -> str:
    try:
        relative = os.path.relpath(path)
    except OSError:
        return path
    return path if relative.startswith(("..", "-")) else relative
