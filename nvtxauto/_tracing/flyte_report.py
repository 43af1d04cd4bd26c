"""Puts the regions of a running Flyte task into its report, and attaches their traces.

Flyte's blocking functions wait for its own event loop, on which a local task may be running. So
they are called only on threads that run no loop.
"""

from __future__ import annotations

import asyncio
import contextvars
import html
import os
import threading
from collections import deque
from collections.abc import Callable, Generator
from importlib import import_module
from typing import TYPE_CHECKING, Any

from nvtxauto._base import system, tool
from nvtxauto._base.notes import say
from nvtxauto._base.text import printable
from nvtxauto._tracing.captures import off_loop
from nvtxauto._tracing.flyte_tasks import WHY_NO_NSYS

if TYPE_CHECKING:
    from nvtxauto._results.region import RegionResult

TAB = "GPU Profile"  # as in Flyte's own plugin


def is_worker() -> bool:
    """Tell whether this is one rank of a task. A rank has no controller to record outputs with."""
    return any(map(os.environ.get, ("FLYTE_CLUSTERED_WORKER", "TORCHELASTIC_RUN_ID")))


def is_wanted() -> bool:
    """Tell whether Flyte is running a task here. All ranks of a task have one report."""
    is_other_rank = is_worker() and os.environ.get("RANK", "0") != "0"
    return bool(import_module("flyte").ctx()) and not is_other_rank


def attach(path: str) -> Any:
    """Upload a file, make it an output of the running task, and return its `flyte.io.File`."""
    flyte, file_type = import_module("flyte"), import_module("flyte.io").File
    file = file_type.from_local_sync(path)
    if is_worker():
        return file

    # Flyte replays a traced call that an earlier attempt made with the same arguments. The
    # uploaded file's address is new in each attempt, and its local path may not be.
    def capture_report_file(report_path: str) -> Any:
        return file

    capture_report_file.__annotations__ = {"report_path": str, "return": file_type}
    return flyte.trace(capture_report_file)(file.path)


class TaskReport:
    """Made inside the task. On an event loop, what would write returns it, to be awaited."""

    def __init__(self, name: str, has_nsys_arguments: bool) -> None:
        self._name = name
        self._context = contextvars.copy_context()  # A region may end in any thread or task.
        self._waiting: deque[RegionResult | str] = deque()
        self._writing = threading.Lock()
        self._notes: set[str] = set()
        self._has_region = False
        self._preface = _preface(has_nsys_arguments)

    def add_region(self, region: RegionResult) -> TaskReport | None:
        self._has_region = True
        self._waiting.append(region)
        return self._write_or_defer()

    def add_note(self, text: str) -> None:
        if text not in self._notes:
            self._notes.add(text)
            self._waiting.append(text)

    def end(self) -> TaskReport | None:
        if not (self._has_region or self._notes):
            self.add_note("No region was captured. If one was entered, the task's log says why.")
        return self._write_or_defer()

    def _write_or_defer(self) -> TaskReport | None:
        if asyncio._get_running_loop():
            return self
        self._write_waiting()
        return None

    def __await__(self) -> Generator[Any, None, None]:
        return off_loop(self._write_waiting).__await__()

    def write_in_background(self) -> None:
        threading.Thread(target=self._write_waiting, daemon=False).start()

    def _write_waiting(self) -> None:
        with self._writing:
            if self._waiting:
                self._attempt(f"the report of {self._name} was not written", self._write)

    def _write(self) -> None:
        report = import_module("flyte.report")
        tab = report.get_tab(TAB)
        while self._preface:
            tab.log(_paragraph(self._preface.pop(0)))
        while self._waiting:
            item = self._waiting.popleft()
            tab.log(_paragraph(item) if isinstance(item, str) else self._section(item))
        report.flush()  # Flyte does not, if the task raises or is killed.

    def _section(self, region: RegionResult) -> str:
        lines = [self._attach(str(path)) for path in region.files]
        return "".join([*map(_paragraph, lines), region.html])

    def _attach(self, path: str) -> str:
        return self._attempt(f"{path} was not attached", lambda: f"Trace: {attach(path).path}")

    def _attempt(self, consequence: str, work: Callable[[], str | None]) -> str:
        """Do `work` in the task's context. Return its text, or say and return why it failed."""
        try:
            return self._context.copy().run(work) or ""
        except Exception as error:
            if system.is_from_signal_handler(error):
                raise
            text = f"{consequence}: {type(error).__name__}: {error}"
            say(text)
            return text


def _preface(has_nsys_arguments: bool) -> list[str]:
    """Return what the reader must know of all the sections."""
    lines = ["Only rank 0 is profiled."] * is_worker()
    failure = os.environ.get(WHY_NO_NSYS, "").removeprefix("nvtxauto: ")
    if failure:
        lines.append(f"The task runs without nsys, which could not start it: {failure}")
        say(lines[-1])
    elif not tool.is_nsys(tool.outside_tool()):
        lines.append(
            "The task runs without nsys. For GPU work in a local run, start it with `nvtxauto "
            "--nsys --capture manual SCRIPT`. On a cluster, nsys starts by itself, unless the "
            "environment is reusable or `override` has replaced the task's env_vars."
        )
    if has_nsys_arguments and (failure or not os.environ.get("_F_EXEC_WRAPPED")):
        lines.append("trace= and sample= have no effect here.")
    return lines


def _paragraph(text: str) -> str:
    return f'<p style="font:14px sans-serif">{html.escape(printable(text))}</p>'
