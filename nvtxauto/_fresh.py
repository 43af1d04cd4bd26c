"""Calls a function of ours in a fresh interpreter.

A program may leave its own in any state: patched by gevent, with `csv` shadowed by a file of its
own, without threads, or short of memory. So no conversion or report code is loaded into it.
"""

from __future__ import annotations

import os
import sys

_CODE = """\
import sys
module, function, count, *rest = sys.argv[1:]
arguments, sys.path[:] = rest[: int(count)], rest[int(count) :]
try:
    getattr(__import__(module, fromlist=[function]), function)(*arguments)
except KeyboardInterrupt:
    sys.exit(130)
"""
_TOOL_VARIABLES = ("NSYS_", "QUADD_", "NVTX_INJECTION", "CUDA_INJECTION")
_USERS_VARIABLES = ("NSYS_TMPDIR", "NSYS_CONFIG_DIRECTIVES")


def unprofiled_environment() -> dict[str, str]:
    """Return this process's environment without what makes an NVTX tool follow a child."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if name in _USERS_VARIABLES or not name.startswith(_TOOL_VARIABLES)
    }
    if "NSYS_PROFILING_SESSION_ID" in os.environ and "LD_PRELOAD" in environment:
        libraries = environment["LD_PRELOAD"].split(":")
        kept = (path for path in libraries if not path.endswith(("Proxy64.so", "Proxy.so")))
        environment["LD_PRELOAD"] = ":".join(kept)
    return environment


class FreshInterpreter:
    """Made before the program starts, to keep what it may change."""

    def __init__(self) -> None:
        home = os.path.abspath(os.path.join(__file__, "../.."))
        library = os.path.dirname(os.__file__)
        # The program's folder and PYTHONPATH may shadow the library, so they come after it.
        start = sys.path.index(library) if library in sys.path else 0
        self._paths = [os.path.abspath(path) for path in sys.path[start:] + sys.path[:start]]
        if home not in self._paths[: len(sys.path) - start]:
            self._paths.insert(1, home)
        flags = ["-S", "-E"] if sys.flags.ignore_environment else ["-S"]
        self._command = [sys.executable, *flags, "-c", _CODE]
        self._environment = unprofiled_environment()
        self._spawn, self._wait = os.posix_spawn, os.waitpid

    def call(self, module: str, function: str, *arguments: str) -> int:
        """Return the exit status. Raises OSError, and KeyboardInterrupt once the call is over."""
        words = [*self._command, module, function, str(len(arguments)), *arguments, *self._paths]
        child = self._spawn(words[0], words, self._environment)
        interrupt = None
        while True:
            try:
                status = os.waitstatus_to_exitcode(self._wait(child, 0)[1])
            except KeyboardInterrupt as error:
                interrupt = error  # The child has it too.
                continue
            except ChildProcessError:
                status = 0  # The program's own SIGCHLD handling took it.
            if interrupt:
                raise interrupt
            return status


def flush_streams() -> None:
    """Put the program's output before a report."""
    for name in ("stdout", "stderr"):
        try:
            getattr(sys, name).flush()
        except Exception:
            pass  # Python meets the same failure at its own last flush, and reports it.
