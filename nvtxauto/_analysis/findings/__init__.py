"""The kinds of findings. Each module of this folder is one, and needs no mention elsewhere.

A module has `KIND`, its stable name, and `find(process, claimed)`, which yields `Finding`s.
If it is about certain functions or ranges, it also has `claims(frame)`: the time that is lost
beneath those is then handed to it as `claimed`, and to no other kind. With `FINAL = True` that
holds for losses within CUDA calls too, and for frames that other kinds would claim.
"""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from types import ModuleType

from nvtxauto._analysis.frames import Frame
from nvtxauto._analysis.losses import Place, Process, is_users
from nvtxauto._analysis.notes import counted
from nvtxauto._base.text import duration

NOTABLE = 0.05  # the share of the time from which most kinds are worth a finding


@dataclass(frozen=True)
class Located:
    """Something that happened on a call path."""

    _frames: Sequence[Frame] = field(repr=False)
    _elsewhere: int = field(repr=False)

    @property
    def path(self) -> tuple[str, ...]:
        """The names from the outermost range down."""
        return tuple(frame.name for frame in self._frames)

    @property
    def _own(self) -> Frame:
        return next((frame for frame in reversed(self._frames) if frame.own), Frame("", ""))

    @property
    def file(self) -> str:
        """Of the innermost function of the user's on the path, if there is one."""
        return self._own.file

    @property
    def line(self) -> int:
        """That function's first line, or 0."""
        return self._own.line

    @property
    def _steps(self) -> list[Frame]:
        """The frames that a reader needs: the user's last few, and the library call they made."""
        # In PyTorch's own traces, this stands between each layer and its `forward`.
        frames = [frame for frame in self._frames if frame.qualname != "_call_impl"]
        users = [at for at, frame in enumerate(frames) if is_users(frame)]
        beneath = frames[users[-1] + 1 :] if users else frames
        public = [frame for frame in beneath[1:] if not frame.automatic or frame.category == "gc"]
        return [*(frames[at] for at in users[-3:]), *beneath[:1], *public[-1:]]

    @property
    def _where(self) -> str:
        names = [frame.title[:100].replace(".<locals>", "") for frame in self._steps]
        more = f", and {counted(self._elsewhere, 'other place')}" if self._elsewhere else ""
        return (" > ".join(names) or "(no range)") + more


@dataclass(frozen=True)
class Finding(Located):
    """One thing that holds a run back. Only nvtxauto makes these, and it may add fields."""

    _share: float = field(repr=False)  # of the steady state, or if it is paid once of the run
    _saving_ns: int = field(repr=False)  # `cost_ns`, less `overhead_ns` if that is taken off
    kind: str
    cost_ns: int
    """The most that mending it could save, per GPU, in the process where that is largest."""
    title: str
    evidence: str
    advice: str
    warm_up: bool
    """Whether it is paid once, before or after the steady state."""
    start_ns: int
    end_ns: int
    """With `start_ns`, its worst occurrence on the trace's clock. Both are 0 if that is unknown."""
    pid: int
    """Of the process that these figures are from."""
    processes: tuple[str, ...] = ()
    """Those that have it, the worst first."""
    waits_for: str = ""
    """For communication, the process that comes last, if one does."""
    overhead_ns: int = 0
    """The estimated cost of tracing within `cost_ns`."""
    _process: int = field(default=0, repr=False)  # the number of the one with that `pid`
    worker_path: tuple[str, ...] = ()
    """For a wait for input, the path in a worker process of the function that took most time."""


def make(
    process: Process,
    place: Place,
    kind: str,
    cost_ns: int,
    title: str,
    evidence: str,
    advice: str,
    warm_up: bool = False,
    span: tuple[int, int] | None = None,
) -> Finding:
    start, end = span or (place.loss.worst_start, place.loss.worst_end)
    if start == end and (timing := process.timings.get(place.row)):
        start, end = timing.longest_start, timing.longest_end
    frames = process.paths.lineage(place.row)
    if warm_up:
        share = cost_ns / (process.run_ns or 1)
    else:
        share = min(cost_ns, place.loss.steady_ns) / (process.steady_ns or 1)
    measured_ns, overhead_ns = process.measured(place.loss, cost_ns, warm_up)
    if not process.is_corrected and overhead_ns > NOTABLE * cost_ns:
        evidence += f" About {duration(overhead_ns)} of the loss is the cost of tracing itself."
    return Finding(
        frames, place.elsewhere, min(share, 1), cost_ns, kind, measured_ns, title, evidence, advice,
        warm_up, start, end, process.frame.pid or 0, overhead_ns=overhead_ns,
        _process=process.frame.number,
    )  # fmt: skip


def words_of(frame: Frame) -> set[str]:
    """The words in a function's or range's own name, in lower case."""
    name = frame.title[:200].rpartition(".")[2] if frame.automatic else frame.name[:200]
    return set(map(str.lower, re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)))


@cache
def kinds() -> list[ModuleType]:
    files = sorted(os.listdir(os.path.dirname(__file__)))
    names = [name[:-3] for name in files if name.endswith(".py") and name[0].isalpha()]
    return [import_module(f"{__name__}.{name}") for name in names]
