"""The visitor's side of an attachment: it asks for the capture, waits, and ends it."""

from __future__ import annotations

import contextlib
import math
import os
import shutil
import time

from nvtxauto._base import processes, system
from nvtxauto._base.errors import Error
from nvtxauto._base.notes import Note, say
from nvtxauto._base.options import Options
from nvtxauto._base.text import duration
from nvtxauto._run.advice import Observed
from nvtxauto._run.attachment import Progress
from nvtxauto._run.ending import RunRecording
from nvtxauto._run.followers import PATIENCE, named
from nvtxauto._run.targets import Target
from nvtxauto._storage import spool as spools
from nvtxauto._storage.database import first_value

_FIRST_ANSWER = 5  # seconds
_POLL = 0.01
_RUNNING = "SELECT 1 FROM StringIds WHERE value GLOB '1?running?*'"


class VisitRecording(RunRecording):
    is_written = False

    def write(
        self, remove: bool = True, final: bool = True, progress: spools.Progress | None = None
    ) -> spools.Conversion:
        """The program goes on, and a process that has not answered must stop recording too."""
        conversion = super().write(remove, final, progress)
        self.is_written = True
        return conversion

    def _notes(self, conversion: spools.Conversion) -> list[Note]:
        """A hung program makes no call, and its trace has only those that were running."""
        conversion.ranges = conversion.ranges or bool(first_value(conversion.partial, _RUNNING))
        return super()._notes(conversion)


def record(target: Target, recording: VisitRecording, duration_ns: int) -> bool:
    """Fill the spool, or have nsys write its report. Returns False if no window opened."""
    options, user = recording.options, processes.user_of(target.pid)
    spool, report = recording.spool or "", recording.nsys_report
    with contextlib.ExitStack() as stack:
        if user != system.own_user():  # who may not be able to reach the output
            spool = _lend_folder(stack, target.pid)
            report = f"{spool}/{os.path.basename(report)}"
            stack.callback(_fetch, spool, recording)
        only = 0 if options.children else target.pid
        target.channel.ask("attach", options.values(), only, [spool, report])
        stack.callback(target.withdraw)
        try:
            target.call_in(options.children)
            _wait_for_answers(target, options)
            _wait(target, options, duration_ns)
        except KeyboardInterrupt:
            pass
        except Error:
            with contextlib.suppress(Error):
                target.channel.ask("detach")
            system.remove_tree(spool)
            raise
        unheard = target.unheard()
        target.withdraw()
        try:
            seen, notes, has_recorded = target.channel.ask("detach")
        except Error as error:
            seen, notes, has_recorded = [], [("cut-short", "", str(error))], True
    recording.seen = [Observed(**fields) for fields in seen]
    recording.notes = [*(Note(*fields) for fields in notes), *_notes_on(unheard, target)]
    return bool(has_recorded)


def _lend_folder(stack: contextlib.ExitStack, pid: int) -> str:
    """It lies inside one of root's, so that the user cannot put a link in its place."""
    outer = system.temporary_folder()
    stack.callback(system.remove_tree, outer)
    os.chmod(outer, 0o711)
    system.make_folder(folder := f"{outer}/spool", 0o700)
    processes.give(folder, pid)
    return folder


def _fetch(folder: str, recording: VisitRecording) -> None:
    for name in system.attempt(system.names_in, folder) or []:
        if not os.path.islink(path := f"{folder}/{name}"):
            is_report = name == os.path.basename(recording.nsys_report)
            shutil.move(path, recording.nsys_report if is_report else f"{recording.spool}/{name}")


def _progress(target: Target) -> Progress:
    progress = Progress(*target.channel.ask("progress"))
    has_ended = not (progress.has_living or system.is_alive(target.pid))
    return progress._replace(is_over=progress.is_over or has_ended)


def _wait_for_answers(target: Target, options: Options) -> None:
    """Return when all record, or some do and the others have had their time. Raises Error."""
    start = first = time.monotonic()
    while True:
        unheard, progress, now = target.unheard(), _progress(target), time.monotonic()
        causes = [*progress.failures.values(), *filter(None, unheard.values())]
        silent = [*progress.awaited, *(pid for pid, cause in unheard.items() if not cause)]
        if progress.joined > len(progress.failures):
            if not silent or progress.is_over or now > first + PATIENCE:
                return
        elif causes and not silent:
            raise Error(causes[0])
        elif progress.is_over:
            raise Error(f"process {target.pid} ended before it could be recorded")
        elif now < start + _FIRST_ANSWER:
            first = now
        elif options.ranks and not (silent or progress.late):
            raise Error("no process of the program has a rank in --ranks")
        else:
            who = named([*silent, *progress.late] or [target.pid])
            raise Error(f"{who} did not answer in {_FIRST_ANSWER} s. {target.why_silent}")
        time.sleep(_POLL)


def _wait(target: Target, options: Options, duration_ns: int) -> None:
    end = time.monotonic() + (duration_ns / 1e9 or math.inf)
    if not options.quiet:
        doing = "waiting for the window in" if options.window else "recording"
        limit = f" for {duration(duration_ns)}" if duration_ns else ""
        say(f"{doing} process {target.pid}{limit}; Ctrl-C ends it")
    with contextlib.suppress(Error):  # "detach" meets the same, and the trace is written anyway
        while (left := end - time.monotonic()) > 0 and not _progress(target).is_over:
            time.sleep(min(left, 5 * _POLL))


def _notes_on(unheard: dict[int, str], target: Target) -> list[Note]:
    notes = [
        Note("not-traced", why, f"process {pid}: {why}") for pid, why in unheard.items() if why
    ]
    if silent := [pid for pid, cause in unheard.items() if not cause]:
        text = f"{named(silent)} did not answer, so its calls are missing. {target.why_silent}"
        notes.append(Note("no-answer", "remote", text))
    return notes
