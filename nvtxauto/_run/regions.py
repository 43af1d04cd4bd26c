"""The supervisor's side of regions and windows: their files, and nsys's captures.

A process has one capture at a time, so its id says which one it closes. Processes call at once.
"""

from __future__ import annotations

import _thread
import os
from collections import Counter
from typing import TYPE_CHECKING, Any

from nvtxauto._base import processes, system, tool
from nvtxauto._base.errors import Error
from nvtxauto._base.notes import Note
from nvtxauto._base.options import Options
from nvtxauto._run.advice import Observed
from nvtxauto._run.census import Census
from nvtxauto._run.descendants import Descendants
from nvtxauto._run.ending import Recording
from nvtxauto._run.followers import Followers
from nvtxauto._storage import output
from nvtxauto._storage import spool as spools

if TYPE_CHECKING:
    from nvtxauto._nsys.session import Session


class Region(Recording):
    """The capture of a region or a window."""

    def __init__(self, options: Options, stem: str, name: str, nsys: str | None) -> None:
        super().__init__(options, f"{stem}.sqlite", f"{stem}.sqlite.spool", nsys)
        self.is_one_of_many = True
        self.name = self.title = name
        self.reports: list[str] | None = None  # None: the default ones that have data
        self.attach = True
        self.members: set[int] = set()  # the processes that are inside it
        self.is_written = False
        self.failure = ""

    def files(self) -> list[str]:
        return [path for path in (self.trace, self.nsys_report) if system.kind_of(path)]

    def description(self) -> tuple[str, str, str, list[str] | None, list[str]]:
        """Return the arguments of `RegionReport`."""
        return self.name, self.title, self.trace, self.reports, self.files() if self.attach else []

    def write_once(self) -> None:
        """While a member lives the trace is written so far, and the recording goes on."""
        if self.is_written:
            return
        self.is_written = not any(map(system.is_alive, self.members))
        try:
            if self.nsys and not system.kind_of(self.nsys_report):
                system.succeeds(system.remove_folder, self.spool)
                raise Error(self.failure or "nsys wrote no report")
            self.write(remove=self.is_written, final=self.is_written)
        except Exception as error:
            cause = error if isinstance(error, Error) else repr(error)
            self.failure = f"no trace was written: {cause}"


class Regions:
    def __init__(
        self, options: Options, directory: str, followers: Followers, census: Census
    ) -> None:
        self._options, self._directory = options, directory
        self._followers = followers
        self.nsys_tool: tuple[str, dict[str, str]] | None = None  # its library and variables
        self.all: list[Region] = []  # in the order in which they opened
        self.notes: list[Note] = []  # on the run as a whole
        self.opened_windows: set[int] = set()
        self._of_process: dict[int, Region] = {}
        self.descendants = Descendants(followers, census, self._of_process)
        self._numbers: Counter[str] = Counter()
        self._stems: set[str] = set()
        self._naming, self._steering = _thread.allocate_lock(), _thread.RLock()
        # nsys records all processes at once, so the first to come starts a capture, and the last
        # to go stops it.
        self._shared: tuple[Region, Session] | None = None
        self._lent: tuple[str, Session] | None = None  # to an attachment, with its report

    def open(
        self,
        pid: int,
        request: dict[str, Any],
        folder: str,
        library: str | None,
        variables: dict[str, str],
        values: dict[str, Any],
    ) -> tuple[str | None, str | None]:
        """Begin a capture in a process whose tool is `library`, or None for the recorder.

        Returns the spools for it and for its forked children. Without either, someone else
        collects. `variables` are those that nsys has set in that process, and `values` its options.
        """
        self.close(pid)  # one that it was interrupted in, or an earlier process of that id
        spool, fork_spool = self._open(pid, request, folder, library, variables)
        if region := self._of_process.get(pid):
            region.options = Options.of(values)
            self.descendants.summon(region, pid, request["name"])
        return spool, fork_spool

    def has_tool(self, pid: int, library: str, variables: dict[str, str]) -> None:
        if tool.is_nsys(library) and self.nsys_tool is None:
            self.nsys_tool = library, variables

    def lend_nsys(self, report: str) -> None:
        """Start a capture of nsys for an attachment, or raise Error."""
        from nvtxauto._nsys.session import Session

        assert self.nsys_tool
        with self._steering:
            session = Session(*self.nsys_tool)
            if self._shared or not session.is_idle():
                cause = f"the region {self._shared[0].title!r}" if self._shared else "its own use"
                raise Error(
                    f"nsys has one capture at a time, and keeps it for {cause}. Try again later, "
                    "or start the program with `nvtxauto --nsys --capture manual`"
                )
            session.start(report)
            self._lent = report, session

    def take_back_nsys(self) -> list[Note]:
        with self._steering:
            assert self._lent
            (report, session), self._lent = self._lent, None
            try:
                session.stop(report)
            except Error as error:
                return [Note("nsys", str(error), str(error))]
        return []

    def _open(
        self,
        pid: int,
        request: dict[str, Any],
        folder: str,
        library: str | None,
        variables: dict[str, str],
    ) -> tuple[str | None, str | None]:
        if library is None:
            region = self._add(pid, request, folder, None)
            return region.spool, region.spool
        if not tool.is_nsys(library):
            text = (
                f"the regions were sent to the NVTX tool {library}, and have no trace of their own"
            )
            self.notes.append(Note("outside-tool", library, text))
            return None, None
        from nvtxauto._nsys.session import Session

        with self._steering:
            if self._lent:
                text = f"a region opened while attached, and is a range in {self._lent[0]}"
                self.notes.append(Note("overlap", request["name"], text))
                return None, None
            if abandoned := self._stop_nsys():
                abandoned.write_once()
            if self._shared:
                self._shared[0].members.add(pid)
                self._of_process[pid] = self._shared[0]
                return None, self._shared[0].spool
            session = Session(library, variables)
            if not session.is_idle():
                self.notes += session.why_busy()
                return None, None
            region = self._add(pid, request, "", session.nsys)
            try:
                session.start(region.nsys_report)
            except Error:
                self._forget(self._of_process.pop(pid))
                raise
            self._shared = region, session
            return None, region.spool

    def observe(self, pid: int, seen: dict[str, Any]) -> None:
        """Take what a process saw in its capture, which it is about to close or to end in."""
        if region := self._of_process.get(pid):
            region.seen.append(Observed(**seen))

    def close(self, pid: int) -> object:
        """Write the trace, if this process is its last. Returns the region's description then."""
        region = self._of_process.pop(pid, None)
        if region is None:
            return None
        if region.nsys:
            with self._steering:
                region.members.discard(pid)
                is_shared = self._shared and self._shared[0] is region
                if not (is_shared and self._stop_nsys(waits=True)):
                    self._followers.refresh()
                    return None
        else:
            self.descendants.dismiss(region, waits=True)
            if not spools.has_logs(region.spool or "") and not region.seen:
                self._forget(region)  # The process left before it began to trace.
                return None
        region.members.clear()
        region.write_once()
        return None if region.failure else region.description()

    def adopt(self, report: str, nsys: str) -> None:
        """Add a capture that the user's own nsys arguments started."""
        stem = report.removesuffix(".nsys-rep")
        self.all.append(Region(self._options, stem, system.split(stem)[1], nsys))

    def open_in(self, pid: int) -> Region | None:
        return self._of_process.get(pid)

    def stop_nsys(self) -> None:
        """The program has ended, and nsys is about to."""
        if self._shared:
            self._shared[0].members.clear()
            self._stop_nsys()

    def write_all(self) -> None:
        """Write the traces of the captures that their processes never closed."""
        self.stop_nsys()
        for region in self.all:
            if not any(map(system.is_alive, region.members)):
                self.descendants.dismiss(region, waits=False)
            region.write_once()

    def _stop_nsys(self, waits: bool = False) -> Region | None:
        """Stop and return the shared capture, if no process that lives is inside it."""
        if self._shared is None or any(map(system.is_alive, self._shared[0].members)):
            return None
        (region, session), self._shared = self._shared, None
        self.descendants.dismiss(region, waits)
        try:
            session.stop(region.nsys_report)
        except Error as error:
            region.failure = "" if system.kind_of(region.nsys_report) else str(error)
        return region

    def _add(self, pid: int, request: dict[str, Any], folder: str, nsys: str | None) -> Region:
        """Give a region files of its own, NAME or else NAME.2. Its spool reserves the name."""
        name = request["name"]
        directory = f"{self._directory}/{folder}".rstrip("/")
        first = f"{directory}/{output.stem_for(name)}"
        with self._naming:
            system.make_folders(directory)
            while True:
                self._numbers[first] = number = self._numbers[first] + 1
                stem = f"{first}.{number}" if number > 1 else first
                region = Region(self._options, stem, name, nsys)
                key = os.path.normcase(stem)  # On some systems `Step` and `step` are one file.
                is_free = key not in self._stems and (self._options.force or not region.files())
                if is_free and output.make_new(f"{region.spool}"):
                    break
            self._stems.add(key)
            self.all.append(region)
        for earlier in region.files():
            system.remove(earlier)
        if details := [folder] * bool(folder) + [f"#{number}"] * (number > 1):
            region.title = f"{name} ({', '.join(details)})"
        region.reports, region.attach = request["reports"], request["attach"]
        processes.give(region.spool or "", pid)
        region.members.add(pid)
        self._of_process[pid] = region
        return region

    def _forget(self, region: Region) -> None:
        self.all.remove(region)
        system.remove_tree(region.spool or "")
