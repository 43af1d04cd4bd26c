"""Which processes follow a region or window: the descendants of those that are inside it.

Left out are those in a capture of their own, and peers, which keep files of their own for the same
work, as ranks do. Their descendants go with them.
"""

from __future__ import annotations

import time
from collections.abc import Collection
from typing import TYPE_CHECKING

from nvtxauto._base import system
from nvtxauto._base.notes import Note
from nvtxauto._base.options import window_name
from nvtxauto._run.followers import PATIENCE, Call, Followers
from nvtxauto._storage.spool import discard_segments

if TYPE_CHECKING:
    from nvtxauto._run.census import Census
    from nvtxauto._run.regions import Region


class Descendants:
    def __init__(self, followers: Followers, census: Census, capturing: Collection[int]) -> None:
        """`capturing` has, at any time, the processes that are in a capture of their own."""
        self._followers, self._census, self._capturing = followers, census, capturing
        self._names: dict[int, set[str]] = {}  # of the captures that each process has opened
        self._calls: dict[Region, tuple[Call, int]] = {}  # with the process that opened it

    def summon(self, region: Region, pid: int, name: str) -> None:
        """A process has entered its region `name`. Returns when its descendants record too."""
        self._names.setdefault(pid, set()).add(name)
        for outer, (call, _) in list(self._calls.items()):
            if outer is not region and pid in call.joined and not self._is_peer(outer, pid):
                text = f"the time that process {pid} spent in its region {name!r} is in that trace"
                outer.notes.append(Note("overlap", name, text))
        if region not in self._calls:
            # nsys would never get the batches of a worker that is idle when the capture ends.
            options = region.options.changed(window=(), torch=False, delivery="live")
            spool = region.spool or ""
            call = Call(spool, spool, options, lambda each: self._follows(region, each))
            call.by_nsys = bool(region.nsys)
            self._calls[region] = call, pid
            self._followers.summon(call)
        else:
            self._followers.refresh()
        self._followers.settle(self._calls[region][0])

    def dismiss(self, region: Region, waits: bool) -> None:
        if region not in self._calls:
            return
        call, opener = self._calls[region]
        self._followers.dismiss(call, waits)
        for pid, lineage in call.joined.items():
            between = lineage[: lineage.index(opener)] if opener in lineage else [pid]
            if any(self._is_peer(region, each) for each in between):
                self._discard(call, pid)
        del self._calls[region]
        region.seen += call.seen.values()
        region.notes += [*call.notes(), *self._census.missing_beneath(opener)]

    def hung_up(self, pid: int) -> None:
        """If it has died in a region, its followers must stop. It takes a moment to be dead."""
        if pid in self._capturing:
            end = time.monotonic() + PATIENCE
            while system.is_alive(pid) and time.monotonic() < end:
                time.sleep(0.005)
            self._followers.refresh()

    def _follows(self, region: Region, pid: int) -> bool:
        for each in self._followers.lineage_of(pid):
            if each in region.members:
                return each != pid and system.is_alive(each)
            if each in self._capturing or self._is_peer(region, each):
                return False
        return False

    def _is_peer(self, region: Region, pid: int) -> bool:
        if region.nsys:
            return False  # Its captures hold every process in any case.
        ranks = self._census.rank_of(pid), self._census.rank_of(self._calls[region][1])
        names = self._names.get(pid, ())
        is_window = region.name in map(window_name, region.options.window)
        is_other_rank = None not in ranks and ranks[0] != ranks[1]
        return region.name in names or (is_other_rank and (is_window or bool(names)))

    def _discard(self, call: Call, pid: int) -> None:
        """It followed for a moment, before it turned out to be a peer or a peer's worker."""
        call.seen.pop(pid, None)
        call.late.discard(pid)
        discard_segments(call.spool, pid)
