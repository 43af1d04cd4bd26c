"""The ways into a running program, for `nvtxauto attach`. Each leads to a supervisor.

A program that was started with regions has one. For any other, this process runs one on a thread,
and has the program call it through `sys.remote_exec`.
"""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from nvtxauto._base import VERSION, processes, system
from nvtxauto._base.channel import Channel, Settings, listen
from nvtxauto._base.errors import Error
from nvtxauto._base.options import Options
from nvtxauto._base.text import command_line
from nvtxauto._run.attachment import Attachments
from nvtxauto._run.followers import Followers, named
from nvtxauto._run.server import Server

RESTART = "Start it with `nvtxauto --capture manual`, which costs next to nothing until you attach"
_START_UP = 3  # seconds that a run may take to get ready
_ANSWER_NS = 3 * 10**9


class Target:
    """A program that has a supervisor of its own."""

    why_silent = (
        "A process cannot answer while it is stopped, or while C code holds its GIL: "
        "`py-spy dump` shows where it is"
    )

    def __init__(self, pid: int, channel: Channel) -> None:
        self.pid, self.channel = pid, channel
        self.options = Options()  # those that it was started with
        self.nsys_library = ""  # if it runs under nsys

    def call_in(self, with_children: bool) -> None:
        """Have the processes listen, once the supervisor has orders for them."""

    def unheard(self) -> dict[int, str]:
        """Return those that do not listen yet, with the cause if they never will."""
        return {}

    def withdraw(self) -> None:
        """Undo `call_in` for those."""


class _Stranger(Target):
    """A program that was started without us."""

    why_silent = (
        "Python lets us in only when the main thread runs Python code, and it is stopped, or "
        f"blocked in a sleep, a lock, a join or C code. The request is withdrawn. {RESTART}, and "
        "also gets in then"
    )

    def __init__(self, pid: int, script: Callable[[str, str], str]) -> None:
        self._address, listener = listen()
        self._followers, self._script = Followers(), script
        attachments = Attachments(self._followers)
        handlers = {**self._followers.handlers, **attachments.handlers}
        handlers["hung-up"] = attachments.hung_up
        self._server = Server(listener, handlers)
        self._server.pids.add(pid)
        self._called: set[int] = set()
        self._heard: set[int] = set()
        self._refusals: dict[int, str] = {}
        self._folder = ""
        threading.Thread(target=self._serve, daemon=True).start()
        super().__init__(pid, Channel(self._address))

    def _serve(self) -> None:
        while True:
            self._server.serve()
            self._heard.update(self._followers.pids())

    def call_in(self, with_children: bool) -> None:
        self._folder = system.temporary_folder()
        path = f"{self._folder}/attach.py"
        with open(path, "w", encoding="ascii") as file:
            file.write(self._script(self._address, self._folder))
        # Workers may be of a third user. They can reach a file whose name they know.
        os.chmod(path, 0o644)
        os.chmod(self._folder, 0o1733 if system.own_user() == 0 else 0o700)
        children = processes.descendants_of(self.pid) if with_children else []
        _remote_exec(self.pid, path)
        self._called.add(self.pid)
        for child in filter(_is_worker, children):
            try:
                _remote_exec(child, path)
                self._called.add(child)
            except Error as error:
                self._refusals[child] = str(error)

    def unheard(self) -> dict[int, str]:
        found = {pid: cause for pid, cause in self._refusals.items() if system.is_alive(pid)}
        for pid in filter(system.is_alive, self._called - self._heard):
            cause = system.contents_of(f"{self._folder}/{pid}")
            remedy = "Attach with the nvtxauto of its own environment"
            found[pid] = f"nvtxauto does not load: {os.fsdecode(cause)}. {remedy}" if cause else ""
        return found

    def withdraw(self) -> None:
        """A request cannot be taken back, but it can be replaced by one that is empty."""
        if pending := self._called - self._heard:
            for pid in pending:
                try:
                    _remote_exec(pid, os.devnull)
                except Error:
                    pass  # It has ended.
            time.sleep(0.1)  # for one that has just read the path, and would report it missing
        self._called.clear()
        if self._folder:
            system.remove_tree(self._folder)


def find(pid: int, script: Callable[[str, str], str]) -> Target:
    """Return the way into a process, or raise Error. `script` is that of `_tracing/guest.py`."""
    pid = _checked(pid)
    end = time.monotonic() + _START_UP
    while True:
        pid = processes.behind_launchers(pid)  # A launcher may have yet to start it.
        target, is_starting = _find_run(pid)
        if target:
            return target
        words = [*map(system.decode, processes.command_of(pid)[:3])]
        is_starting |= "nvtxauto" in map(processes.name_of, words)
        if time.monotonic() > end or not is_starting:
            break
        time.sleep(0.05)
    if not processes.is_python(pid):
        _checked(pid)
        name = os.path.basename(processes.program_of(pid) or words[0])
        pythons = [each for each in processes.descendants_of(pid) if processes.is_python(each)]
        remedy = f"Beneath it, Python runs as {named(pythons)}" if pythons else "Check the id"
        raise Error(f"process {pid} is not Python, but {name or 'part of the kernel'}. {remedy}")
    if not hasattr(sys, "remote_exec"):
        raise Error(
            f"process {pid} was not started for attaching. {RESTART}. Without that, both it and "
            f"nvtxauto must run on the same Python, 3.14 or later, and this is {_python_version()}"
        )
    return _Stranger(pid, script)


def _checked(pid: int) -> int:
    """Return the process that `pid` stands for: `top -H` shows the ids of threads."""
    process = processes.process_of(pid)
    if not process or not system.is_alive(process):
        raise Error(
            f"there is no process {pid}: it has ended, or the id is wrong. "
            f"{processes.LISTING_COMMAND} lists them"
        )
    if process == system.pid():
        raise Error(f"process {pid} is this command itself: give the id of the program")
    if cause := processes.why_out_of_reach(process):
        raise Error(f"process {pid} {cause}")
    return process


def _find_run(pid: int) -> tuple[Target | None, bool]:
    """Also tell whether the process may be about to join a run."""
    for address, is_its_own in processes.supervisors_near(pid, processes.ancestors_of(pid)):
        if found := _ask(address, pid, is_its_own):
            return found
    return None, False


def _ask(address: str, pid: int, is_its_own: bool) -> tuple[Target | None, bool] | None:
    """Return what `_find_run` does, or None if the process is none of that supervisor's."""
    channel = Channel(address, processes.user_of(pid) or 0)
    other_version = (
        f"process {pid} runs under another version of nvtxauto. Attach with the one that started "
        "it, or restart it with this one"
    )
    try:
        run: Any = channel.ask("describe", pid, patience_ns=_ANSWER_NS)
    except Error as error:
        run = {}
        if is_its_own and channel.descriptor() >= 0:
            raise Error(other_version) from error
    if run is None and is_its_own:
        raise Error(f"the supervisor of process {pid} does not answer: it is stopped, or is ending")
    if run and run["version"] != VERSION:
        raise Error(other_version)
    if not (target := run and _target_in(run, pid, channel)):
        channel.close()
    return (target or None, True) if run else None


def _target_in(run: dict[str, Any], pid: int, channel: Channel) -> Target | None:
    """Return None if the run is not ready, or this Python has not joined it."""
    settings = Settings.decode(run["settings"])
    if not run["is_member"] and processes.is_python(pid):
        return None
    if not settings.has_regions:
        look = "Look at its nsys report when it ends"
        if settings.spool:
            look = f"Look at it with `{command_line('nvtxauto', 'tree', settings.spool)}`"
        raise Error(f"process {pid} is being recorded all the time. {look}. Or: {RESTART}")
    if not run["program"] or (settings.options.nsys and not run["nsys_library"]):
        return None
    target = Target(run["program"], channel)
    target.options, target.nsys_library = settings.options, run["nsys_library"]
    return target


def _is_worker(pid: int) -> bool:
    """multiprocessing's two helpers only wait. But the children of a fork server look like it."""
    command, parents = (b" ".join(processes.command_of(p)) for p in (pid, processes.parent_of(pid)))
    is_server = b"forkserver import main" in command and command != parents
    is_helper = is_server or b"resource_tracker import main" in command
    return pid != system.pid() and processes.is_python(pid) and not is_helper


def _remote_exec(pid: int, path: str) -> None:
    try:
        getattr(sys, "remote_exec")(pid, path)  # noqa: B009 - it is new in 3.14
    except PermissionError:
        raise Error(
            f"the system does not let us write to process {pid}. {processes.HOW_TO_DEBUG}. "
            f"Or: {RESTART}"
        ) from None
    except (OSError, RuntimeError, ValueError) as error:
        raise Error(
            f"cannot get into process {pid}: {str(error).rstrip('.')}. That needs the same version "
            f"as this Python, {_python_version()}, with remote debugging on. Or: {RESTART}"
        ) from None


def _python_version() -> str:
    return "{}.{}".format(*sys.version_info)
