"""Turns the recorder's spools into traces. See docs/formats.md and src/recorder/format.h.

`Profile` does this inside the program, so files are reached through `system` alone.

A trace is written to a hidden `.partial` file, and renamed when whole. Only then is the spool
removed. The next conversion to that name deletes what a killed one left.
"""

from __future__ import annotations

from nvtxauto._base import system
from nvtxauto._base.errors import UPGRADE, TraceError
from nvtxauto._base.notes import Note, distinct
from nvtxauto._base.text import command_line, listed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence
    from os import PathLike
    from typing import Any

    StrPath = str | PathLike[str]
    Clock = tuple[int, float, float]  # a tick count, the trace's time of it, and the ns of a tick
    Progress = Callable[[str, int, int], object]

__builtins__ = system.UNPATCHED

LOG, _BUFFERS, _PARTIAL = ".events", ".windows", ".partial"
OTHER_HOST = ".untraced"  # ends the name of an empty file that a process on another host leaves
QUOTA = "quota"  # see src/recorder/quota.c
TORCH_RECORD, TORCH_JSON = ".torch", ".torch.json"  # what --torch leaves
TORCH_RANGE = "cost of --torch"  # in which it starts or stops its profiler in mid-run
# By the numbers of na_stop_reason: the reason as facts give it, and for the user.
_STOPS = {
    1: (
        "max-size",
        "at the size limit. Raise --max-size, or record less with --exclude or --min-duration",
    ),
    2: (
        "disk",
        f"because the disk was nearly full or could not be written{system.OR_SIZE_LIMIT}. "
        "Make room, or move -o",
    ),
    3: ("memory", "because memory ran out"),
}
_REMOVALS = 5  # attempts, at a spool that is still being written to
_converter: Any = None


def load_converter() -> Any:
    """Return the extension. It loads SQLite, which a program that only records must not."""
    global _converter
    if _converter is None:
        from nvtxauto._native import _convert

        _converter = _convert
    return _converter


def load_torch_merge() -> Callable[[Sequence[str], Conversion, Progress | None], None]:
    from nvtxauto._storage.torch_records import add_records

    return add_records


class Segment:
    """What became of one process's part of a spool."""

    def __init__(
        self, log: str, result: tuple[str, str, int, int, int, int, bool, Clock, int, int]
    ) -> None:
        self.log = log
        # The state is closed, crashed or running; or empty, foreign or newer, which are left out.
        self.buffers, self.state, self.pid, self.ranges, self.dropped = result[:5]
        self.stop_reason, self.damaged, self.clock = result[5:8]
        self.process, self.opened = result[8:]  # the global id in the trace, and a tick count

    @property
    def spent(self) -> bool:
        """Whether the trace holds all that this segment will ever have."""
        return self.state in ("closed", "crashed", "empty") and not self.damaged


class Conversion:
    """What went into a trace."""

    def __init__(self, segments: Sequence[Segment]) -> None:
        self.segments = segments
        self.ranges = sum(segment.ranges for segment in segments)
        self.dropped = sum(segment.dropped for segment in segments)
        read = [s for s in segments if s.state in ("closed", "crashed", "running")]
        self.processes = len({segment.process for segment in read})
        self.running = sorted({segment.pid for segment in read if segment.state == "running"})
        self.run_notes: list[Note] = []
        self.torch_notes: list[Note] = []
        self.has_gpu_work = False
        self.left_out: set[str] = set()  # files of --torch that could not be merged
        self.lost_logs: list[str] = []  # those of which the spool has only the buffers
        self.partial = ""  # the trace's file, while its notes are worked out

    @property
    def is_whole(self) -> bool:
        """Whether the trace holds all that the processes of the spool have recorded, or will."""
        are_whole = (segment.spent and segment.state != "empty" for segment in self.segments)
        return all(are_whole) and not self.left_out and not self.lost_logs

    def notes(self) -> list[Note]:
        """Return the notes of the run, and one for each thing that the spool lacks."""
        notes = [*self.torch_notes, *self.run_notes]
        for number, (reason, explanation) in _STOPS.items():
            if counts := [s.dropped for s in self.segments if s.stop_reason == number]:
                text = f"dropped {sum(counts):,} ranges: recording stopped {explanation}"
                notes.append(Note("dropped", reason, text))
        for segment in self.segments:
            if segment.damaged:
                text = (
                    f"{segment.log} is damaged, or its {_BUFFERS} file is: the trace has only the "
                    "part that was readable. If the spool is a copy, copy it again"
                )
                notes.append(Note("damaged", segment.log, text))
            elif segment.state == "foreign":
                text = f"left out {segment.log}, which the recorder did not write"
                notes.append(Note("foreign-file", segment.log, text))
        for log in self.lost_logs:
            text = (
                f"{log} is missing, so the trace lacks that process. If the spool is a copy, "
                "copy it again"
            )
            notes.append(Note("damaged", log, text))
        if silent := sum(s.state == "empty" and not s.damaged for s in self.segments):
            text = (
                f"{silent} of the processes recorded nothing: the disk was full, they were "
                "killed as they began, or a copy of the spool lost their logs"
            )
            notes.append(Note("empty-processes", "", text))
        if self.running:
            notes.append(self._running_note())
        return distinct(notes)

    def _running_note(self) -> Note:
        pids = listed(self.running)
        who = f"processes {pids} still run" if self.running[1:] else f"process {pids} still runs"
        spool = next(system.split(s.log)[0] for s in self.segments if s.state == "running")
        later = command_line("nvtxauto", "recover", spool, "-o", "later.sqlite")
        text = f"{who}, and the trace holds the calls so far. For later ones: {later}"
        return Note("still-running", "", text)


def _listed(spool: StrPath) -> list[str]:
    return system.attempt(system.names_in, spool) or []


def has_logs(spool: StrPath) -> bool:
    return any(name.endswith(LOG) for name in _listed(spool))


def is_spool(path: str) -> bool:
    """Whether `path` is a directory that the recorder wrote to, or was about to."""
    is_named_so = system.real_path(path).endswith(".spool")
    return has_logs(path) or (is_named_so and system.succeeds(system.names_in, path))


def take_other_hosts(spool: str) -> list[Note]:
    """Remove the files that processes on other hosts have left, and return a note if any did."""
    names = [name for name in _listed(spool) if name.endswith(OTHER_HOST)]
    for name in names:
        system.succeeds(system.remove, f"{spool}/{name}")
    text = (
        "processes on other hosts have other clocks, and were not traced: {} is one. "
        "Start nvtxauto on each host, with %h in -o"
    )
    return [Note("other-host", "", text.format(n.removesuffix(OTHER_HOST))) for n in names[:1]]


def example_inside(folder: str, *suffixes: str) -> str:
    """Return ", such as PATH" for a message, if the folder has a file or spool of that kind."""

    def inside(parent: str) -> list[str]:
        return [system.join(parent, name) for name in _listed(parent) if name[0] != "."]

    for paths in inside(folder), [path for each in inside(folder) for path in inside(each)]:
        for suffix in suffixes:
            if found := [path for path in paths if path.endswith(suffix)]:
                return f", such as {min(found)}"
    return ""


def convert(
    spools: Sequence[StrPath],
    output: StrPath,
    remove: bool = True,
    progress: Progress | None = None,
    final: bool = False,
    notes: Callable[[Conversion], Iterable[Note]] = lambda conversion: (),
    place: Callable[[str, str, Conversion], object] | None = None,
) -> Conversion:
    """Write the spools as one trace, with its notes. It replaces `output` once it is whole.

    With `remove`, all that the trace holds in full is then deleted from the spools. If it is
    `final`, so are the files of processes that still run, which ends their recording. `notes`
    gives those of the run. `place(trace, output, conversion)` is called instead of replacing.
    """
    target = system.real_path(str(output))
    if system.kind_of(target) not in (None, "file"):
        raise TraceError(f"{output} is not a regular file: name another with -o")
    folder, name = system.split(target)
    prefix = f".{name[:40]}.{system.HOST[:40]}."
    partial = f"{folder}/{prefix}{system.pid()}.{system.random_word()[:8]}{_PARTIAL}"
    try:
        _remove_abandoned(folder, prefix)
        system.make_file(partial)
        conversion = _write(spools, partial, progress, final)
        conversion.run_notes = list(notes(conversion))
        if place:
            place(partial, target, conversion)
        else:
            add_notes(partial, conversion.notes())
            system.rename(partial, target)
    except system.Failure as error:
        remedy = "Make room, or choose" if error.errno in system.NO_ROOM else "Choose"
        remedy = "Close it there, or choose" if error.errno == system.BUSY else remedy
        raise TraceError(
            f"cannot write {target}: {error.strerror}. {remedy} another place with -o"
        ) from None
    finally:
        system.succeeds(system.remove, partial)
    if remove:
        _remove(spools, conversion, final)
    return conversion


def fact(kind: str, /, **fields: object) -> str:
    """Return the text of a fact, as docs/formats.md defines it."""
    text = f"1\t{kind}"
    for key, value in fields.items():
        escaped = str(value).replace("%", "%25").replace("\t", "%09").replace("\n", "%0A")
        text += f"\t{key}={escaped}".replace("\0", "")
    return text


def note_fact(note: Note) -> str:
    return fact("note", kind=note.kind, subject=note.subject, text=note.text)


def add_notes(trace: str, notes: Sequence[Note]) -> None:
    """Store notes in a trace, as facts. A trace is not lost for want of them."""
    if notes and system.kind_of(trace) == "file":
        add_facts = system.bound(load_converter().add_facts)
        facts = tuple(note_fact(note).encode(errors="backslashreplace") for note in notes)
        system.succeeds(add_facts, system.encode(trace), facts)


def _names(spool: StrPath) -> list[str]:
    try:
        # macOS adds ._NAME to archives.
        return sorted(name for name in system.names_in(spool) if not name.startswith("."))
    except system.Failure as error:
        raise TraceError(
            f"cannot read the spool {spool}: {error.strerror}. A spool is the directory "
            "TRACE.spool that a run keeps until its trace is written"
        ) from None


def _write(
    spools: Sequence[StrPath], path: str, progress: Progress | None, final: bool
) -> Conversion:
    files = [system.join(spool, name) for spool in spools for name in _names(spool)]
    logs = [file for file in files if file.endswith(LOG)]
    try:
        results = system.bound(load_converter().convert)(
            tuple(map(system.encode, logs)), system.encode(path), progress
        )
    except system.Failure as error:
        if error.filename is None:
            raise
        raise TraceError(
            f"cannot read {error.filename}: {error.strerror}. Make the spool's files readable"
        ) from None
    segments = list(map(Segment, logs, results))
    for segment in segments:
        if final and segment.state == "running":
            segment.state = "closed"
    conversion = Conversion(segments)
    for segment in segments:
        if segment.state == "newer":
            raise TraceError(f"{segment.log} is from a newer nvtxauto. {UPGRADE}")
        if segment.state == "foreign" and not conversion.processes:
            raise TraceError(
                f"{segment.log} was not written by the recorder, or its start is damaged. "
                "Copy the spool again, or record again"
            )
    owed = (file.removesuffix(_BUFFERS) + LOG for file in files if file.endswith(_BUFFERS))
    conversion.lost_logs = [log for log in owed if not system.is_taken(log)]
    conversion.partial = path
    if records := [file for file in files if file.endswith(TORCH_RECORD)]:
        load_torch_merge()(records, conversion, progress)
    return conversion


def _remove_abandoned(folder: str, prefix: str) -> None:
    """Delete the partial files of conversions that were killed on this host."""
    for name in _listed(folder):
        if name.startswith(prefix) and name.endswith(_PARTIAL):
            pid = name.removeprefix(prefix).partition(".")[0]
            if pid.isdecimal() and not system.is_alive(int(pid)):
                system.succeeds(system.remove, f"{folder}/{name}")


def _remove(spools: Sequence[StrPath], conversion: Conversion, final: bool) -> None:
    """Until the folder is gone, a process that has yet to hear of the end can add files to it."""
    for _ in range(_REMOVALS if final else 1):
        _remove_files(spools, conversion, final)
        if not (spools := [s for s in spools if not system.succeeds(system.remove_folder, s)]):
            return


def _remove_files(spools: Sequence[StrPath], conversion: Conversion, final: bool) -> None:
    known = {path: s.spent for s in conversion.segments for path in (s.log, s.buffers)}
    paths = [path for path, is_spent in known.items() if is_spent]
    for spool in spools:
        for name in _listed(spool):
            path = system.join(spool, name)
            # A process that was forked during the conversion has files that it did not see.
            is_late = final and name.endswith((LOG, _BUFFERS)) and path not in known
            is_running = name.startswith(tuple(f"{pid}-" for pid in conversion.running))
            is_merged = TORCH_RECORD in name and not (is_running or path in conversion.left_out)
            if is_late or is_merged or (name == QUOTA and not conversion.running):
                paths.append(path)
    for path in paths:
        system.succeeds(system.remove_in_use, path)


def discard_segments(spool: str, pid: int) -> None:
    """Delete what a process has recorded, but not what an earlier one with its id has."""
    born = f"{pid}-{system.held_since_ns(pid):016x}"  # A segment's name has the time of its start.
    for name in _listed(spool):
        if name.startswith(f"{pid}-") and not (name.endswith((LOG, _BUFFERS)) and name < born):
            system.succeeds(system.remove_in_use, f"{spool}/{name}")


def link_segments(source: StrPath, target: StrPath, skip: Sequence[str] = ()) -> None:
    """Put the segments of one spool into another as well, without a copy where links work."""
    # Buffers come before their log, which then has whatever left them while they were copied.
    for name in sorted(set(_names(source)).difference(skip), reverse=True):
        old, new = f"{source}/{name}", f"{target}/{name}"
        is_wanted = name.endswith(
            (LOG, _BUFFERS, TORCH_RECORD, TORCH_JSON)
        ) and not system.is_taken(new)
        # A file that is gone by now belongs to a segment that has just closed.
        if is_wanted and not system.succeeds(system.link, old, new) and system.is_taken(old):
            system.copy(old, new)
