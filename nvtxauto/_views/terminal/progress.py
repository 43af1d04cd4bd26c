"""Shows the progress of long work on a terminal, on one line of stderr that is wiped afterwards."""

from __future__ import annotations

import sys
import time

from nvtxauto._analysis import Progress
from nvtxauto._views.terminal.styled import takes_escapes

_DELAY_SECONDS = 0.5
_BAR_WIDTH = 20
_WIPE = "\r\x1b[K"


class terminal_progress:
    """A context manager that gives a callback, or None if stderr is not a terminal."""

    def __enter__(self) -> Progress | None:
        self._due = time.monotonic() + _DELAY_SECONDS
        self._line = ""
        watched = sys.stderr is not None and sys.stderr.isatty()
        return self._show if watched and takes_escapes(2) else None

    def __exit__(self, *exception: object) -> None:
        self._draw("")

    def _show(self, stage: str, done: int, total: int) -> None:
        if not total:  # Such a stage may not report again, so it is shown without delay.
            self._draw(f"{stage}...")
        elif time.monotonic() >= self._due:
            share = min(done / total, 1)
            self._draw(f"{stage} [{'#' * int(share * _BAR_WIDTH):<{_BAR_WIDTH}}] {share:4.0%}")

    def _draw(self, line: str) -> None:
        if line != self._line:
            self._line = line
            sys.stderr.write(_WIPE + line)
            sys.stderr.flush()
