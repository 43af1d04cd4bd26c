"""Gets into a program that was started without us, for `nvtxauto attach`."""

from __future__ import annotations

import atexit
import sys

from nvtxauto._base import VERSION, system
from nvtxauto._base.channel import Channel
from nvtxauto._native import _hook
from nvtxauto._tracing import following, roles, tracer

__builtins__ = system.UNPATCHED

# The program's main thread runs this in the middle of its own work, and would lose an exception of
# a signal handler's. So it only starts a thread. It does nothing if the visitor is gone by then.
# nvtxauto comes from the program's own path if it is there, and else from the visitor's.
_SCRIPT = """\
from _thread import start_new_thread
from os import getpid, kill

def load():
    import sys
    from _frozen_importlib import _find_spec, _load
    from _frozen_importlib_external import PathFinder
    try:
        if "nvtxauto" not in sys.modules and not _find_spec("nvtxauto", None):
            _load(PathFinder.find_spec("nvtxauto", [{home!a}]))
        import nvtxauto
        if nvtxauto.__version__ != {version!a}:
            raise ImportError(f"it has nvtxauto {{nvtxauto.__version__}}")
        from nvtxauto._tracing.guest import enter
        start_new_thread(enter, ({address!a},))
    except Exception as error:
        try:
            with open(f"{{{folder!a}}}/{{getpid()}}", "w", encoding="utf-8") as file:
                file.write(str(error))
        except Exception:
            pass

try:
    try:
        kill({visitor}, 0)
    except PermissionError:
        pass
    start_new_thread(load, ())
except (ProcessLookupError, RuntimeError):
    pass
"""


def script(address: str, folder: str) -> str:
    """Return what makes a process call `enter`, or leave the cause in a file named by its id."""
    home = system.split(system.PACKAGE)[0]
    fields = {"version": VERSION, "visitor": system.pid()}
    return _SCRIPT.format(address=address, folder=folder, home=home, **fields)


def enter(address: str) -> None:
    """Follow the supervisor at `address` until it has no more orders. Runs on a thread of ours."""
    channel = Channel(address)
    if channel.descriptor() < 0:
        return channel.close()
    atexit.unregister(following.end_all)
    atexit.register(following.end_all)
    _Guest(channel, _describe).listen(asks=False)


class _Guest(following.Follower):
    """It leaves when it has no orders."""

    def _obey(self, orders: dict[str, following.Order]) -> None:
        super()._obey(orders)
        if not orders and self._is_listening:
            self.end()

    def end(self) -> None:
        super().end()
        self.channel.close()
        if not tracer.is_prepared:  # else the program traces too, and counts on them
            _hook.release_descriptors()


def _describe() -> bool:
    rank = roles.Rank().number
    fields = {} if rank is None else {"rank": str(rank)}
    tracer.describe_process(role=roles.of_interpreter(), command=" ".join(sys.orig_argv), **fields)
    return True
