"""Has a fresh interpreter end the run.

A program may leave its own in any state: patched by gevent, with `csv` shadowed by a file of its
own, without threads, or short of memory. So no conversion or report code is loaded into it.
"""

from __future__ import annotations

import os
import sys

from nvtxauto._launch import notes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from nvtxauto._launch.settings import Settings

_CODE = """\
import sys
sys.path[:] = sys.argv[2:]
from nvtxauto._launch.finish import Settings, finish
finish(Settings.decode(sys.argv[1]), [])
"""


class Finisher:
    """Made before the program starts, to keep what it may change."""

    def __init__(self, settings: Settings) -> None:
        home = os.path.abspath(os.path.join(__file__, "../../.."))
        library = os.path.dirname(os.__file__)
        # The program's folder and PYTHONPATH may shadow the library, so they come after it.
        start = sys.path.index(library) if library in sys.path else 0
        paths = [os.path.abspath(path) for path in sys.path[start:] + sys.path[:start]]
        if home not in paths[: len(sys.path) - start]:
            paths.insert(1, home)
        flags = ["-S", "-E"] if sys.flags.ignore_environment else ["-S"]
        self._spool = settings.spool
        self._command = [sys.executable, *flags, "-c", _CODE, settings.encode(), *paths]
        self._environment = dict(os.environb)
        self._spawn, self._wait = os.posix_spawn, os.waitpid

    def run(self) -> None:
        _flush_streams()
        try:
            status = self._await(self._spawn(self._command[0], self._command, self._environment))
            cause = f"the conversion ended with status {status}" if status else None
        except OSError as error:
            cause = f"cannot start {self._command[0]}: {error.strerror}"
        if cause and self._spool and os.path.isdir(self._spool):
            notes.say(f"{cause}. `nvtxauto recover` makes the trace from {self._spool}")

    def _await(self, child: int) -> int:
        while True:
            try:
                return os.waitstatus_to_exitcode(self._wait(child, 0)[1])
            except KeyboardInterrupt:
                continue  # The child has it too, and says what is kept.
            except ChildProcessError:
                return 0  # The program's own SIGCHLD handling took the status.


def _flush_streams() -> None:
    """The program's output comes before the report."""
    for name in ("stdout", "stderr"):
        try:
            getattr(sys, name).flush()
        except Exception:
            pass  # Python meets the same failure at its own last flush, and reports it.
