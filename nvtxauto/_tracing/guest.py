"""Gets into a program that was started without us, for `nvtxauto attach`."""

from __future__ import annotations

import atexit
import sys
from _thread import start_new_thread

from nvtxauto._base import VERSION, processes, system
from nvtxauto._base.channel import Channel
from nvtxauto._native import _hook
from nvtxauto._tracing import following, roles, tracer

__builtins__ = system.UNPATCHED

# The program's main thread runs this in the middle of its own work, and would lose an exception of
# a signal handler's. So it leaves all that takes time to other threads. It does nothing if the
# visitor is gone by then. nvtxauto comes from the program's own path if it is there, and else from
# the visitor's. While it loads, threads take turns quickly, or a busy one could keep it out.
_SCRIPT = """\
import sys
from _thread import start_new_thread
from os import getpid
{probe}
def hurry():
    usual = [sys.getswitchinterval()]
    sys.setswitchinterval(2e-5)
    short = sys.getswitchinterval()
    def calm():
        if usual and sys.getswitchinterval() == short:
            sys.setswitchinterval(usual[0] + 5e-7)  # It rounds down, to microseconds.
        usual.clear()
    register_at_fork(after_in_child=calm)
    return calm

def load(calm):
    from _frozen_importlib import _find_spec, _load
    from _frozen_importlib_external import PathFinder
    try:
        if "nvtxauto" not in sys.modules and not _find_spec("nvtxauto", None):
            _load(PathFinder.find_spec("nvtxauto", [{home!a}]))
        import nvtxauto
        if nvtxauto.__version__ != {version!a}:
            raise ImportError(f"it has nvtxauto {{nvtxauto.__version__}}")
        from nvtxauto._tracing.guest import invite
        calm()
        invite({address!a})
    except Exception as error:
        try:
            with open(f"{{{folder!a}}}/{{getpid()}}", "w", encoding="utf-8") as file:
                file.write(str(error))
        except Exception:
            pass
        calm()

def main():
    try:
        probe({visitor})
    except PermissionError:
        pass
    except OSError:
        return
    guest = getattr(sys.modules.get("nvtxauto._tracing.guest"), "__dict__", {{}})
    if "invite" in guest and guest["VERSION"] == {version!a}:
        return guest["invite"]({address!a})
    calm = hurry()
    try:
        start_new_thread(load, (calm,))
    except RuntimeError:
        calm()

main()
"""


def script(address: str, folder: str) -> str:
    """Return what makes a process call `invite`, or leave the cause in a file named by its id."""
    home = system.split(system.PACKAGE)[0]
    fields = {"version": VERSION, "visitor": system.pid(), "probe": processes.PROBE_SOURCE}
    return _SCRIPT.format(address=address, folder=folder, home=home, **fields)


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


def _enter(address: str) -> None:
    channel = Channel(address)
    if channel.descriptor() < 0:
        return channel.close()
    _Guest(channel, _describe).listen(asks=False)


atexit.register(following.end_all)


def invite(address: str) -> None:  # The script takes this name as the sign that all has loaded.
    """Follow the supervisor at `address` until it has no more orders."""
    system.follow_fork()
    if system.has_followed_fork():
        return following.on_listener(lambda: _enter(address))
    try:  # The script has interrupted one of our own handlers of the fork.
        start_new_thread(following.on_listener, (lambda: _enter(address),))
    except RuntimeError:
        pass  # The visitor says that this process did not answer.
