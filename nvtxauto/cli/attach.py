"""`nvtxauto attach`: records a program that is already running, and leaves it as it was."""

from __future__ import annotations

import contextlib
import math
import os
import shutil
import sys
import time

from nvtxauto._base import config, flags, processes, system, units
from nvtxauto._base.errors import Error, OptionError
from nvtxauto._base.notes import Note, say, say_all
from nvtxauto._base.options import Options, window_name
from nvtxauto._base.text import duration
from nvtxauto._nsys import find
from nvtxauto._run import targets
from nvtxauto._run.advice import Observed
from nvtxauto._run.attachment import Progress
from nvtxauto._run.ending import RunRecording
from nvtxauto._run.followers import PATIENCE, named
from nvtxauto._storage import output
from nvtxauto._storage import spool as spools
from nvtxauto._storage.database import first_value
from nvtxauto._tracing import guest, member

_FIRST_ANSWER = 5  # seconds
_POLL = 0.01
_RUNNING = "SELECT 1 FROM StringIds WHERE value GLOB '1?running?*'"
_NOT_INHERITED = (*flags.NOT_FOR_ATTACH, "output", "force", "quiet", "window", "ranks", "nsys")


class _Recording(RunRecording):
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


def main(arguments: list[str]) -> int:
    member.leave()
    given, words = flags.take("attach", arguments)
    configured = config.load() if given.pop("config", True) else {}
    duration_ns = _duration(given.pop("duration", None))
    checked = Options(**given)
    target = targets.find(_pid(words), guest.script)
    options = _options(checked, Options(**configured), target)
    nsys = _nsys_of(target)
    trace = _claim(options, target.pid, bool(nsys))
    recording = _Recording(options, trace, output.spool_of(trace), nsys)
    system.interrupt_at_termination()
    try:
        if not _record(target, recording, duration_ns):
            say_all(recording.notes, options.quiet)
            raise Error("no window opened, so there is no trace. Check its name, or wait longer")
        with contextlib.redirect_stderr(sys.stdout):  # which no program needs here
            recording.finish()
    finally:
        output.release(trace)
    return 0 if recording.is_written else 2


def _pid(words: list[str]) -> int:
    if len(words) == 1 and words[0].strip().isdecimal() and 0 < int(words[0][:20]) < 2**31:
        return int(words[0])
    instead = f", not {' '.join(words)!r}" if words else ""
    raise OptionError(f"give the id of one process, as `ps` or `pgrep -f` shows it{instead}")


def _duration(text: object) -> int:
    """Return nanoseconds, or 0 for no limit."""
    if text is None:
        return 0
    time_ns = units.quantity(str(text), {**units.TIMES, "": units.TIMES["s"]})
    if time_ns is None or time_ns < 1:
        raise OptionError(f"duration cannot be {text!r}: give a time, such as 500ms, 5s or 2min")
    return round(time_ns)


def _options(asked: Options, configured: Options, target: targets.Target) -> Options:
    """What the command line does not say is as the program was started, or as configured."""
    given = asked.values()
    if given.pop("nsys", False) and not target.nsys_library:
        raise OptionError(
            "nsys cannot join a program that runs: start it with `nvtxauto --nsys --capture manual`"
        )
    if "window" in given and target.options.window:
        raise OptionError(
            f"process {target.pid} has windows of its own: attach without --window, or start it "
            "with --capture manual alone"
        )
    defaults = configured.values() | target.options.values()
    kept = {name: value for name, value in defaults.items() if name not in _NOT_INHERITED}
    # nsys would never get the batches of a thread that is blocked when the capture ends.
    return Options.of({**kept, "delivery": "live", **given})


def _nsys_of(target: targets.Target) -> str | None:
    if not target.nsys_library:
        return None
    # Root does not run a program that another user has chosen.
    is_own = processes.user_of(target.pid) == system.own_user()
    nsys = (find.nsys_beside(target.nsys_library) if is_own else None) or find.find_nsys()
    if not nsys:
        raise Error(f"the program runs under nsys, which was not found. {find.REMEDY}")
    return nsys


def _claim(options: Options, pid: int, has_nsys: bool) -> str:
    path = options.output and output.expand(options.output, pid)
    if path and options.window and not path.endswith((".sqlite", ".nsys-rep")):
        system.succeeds(system.make_folders, path)  # If this fails, `claim` names the cause.
        path = f"{path}/{output.stem_for(window_name(options.window[0]))}.sqlite"
    elif path and has_nsys:
        path = output.beside_report(path)
    return output.claim(path, options.force, beside=(".nsys-rep",) * has_nsys)


def _record(target: targets.Target, recording: _Recording, duration_ns: int) -> bool:
    """Fill the spool, or have nsys write its report. Returns False if no window opened."""
    options, user = recording.options, processes.user_of(target.pid)
    spool, report = recording.spool or "", recording.nsys_report
    with contextlib.ExitStack() as stack:
        if user != system.own_user():  # who may not be able to reach the output
            folder = system.temporary_folder()
            system.give(folder, user)
            stack.callback(_fetch, folder, recording)
            spool, report = folder, f"{folder}/{os.path.basename(report)}"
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


def _fetch(folder: str, recording: _Recording) -> None:
    for name in system.attempt(system.names_in, folder) or []:
        if not os.path.islink(path := f"{folder}/{name}"):
            is_report = name == os.path.basename(recording.nsys_report)
            shutil.move(path, recording.nsys_report if is_report else f"{recording.spool}/{name}")
    system.remove_tree(folder)


def _progress(target: targets.Target) -> Progress:
    progress = Progress(*target.channel.ask("progress"))
    has_ended = not (progress.has_living or system.is_alive(target.pid))
    return progress._replace(is_over=progress.is_over or has_ended)


def _wait_for_answers(target: targets.Target, options: Options) -> None:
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


def _wait(target: targets.Target, options: Options, duration_ns: int) -> None:
    end = time.monotonic() + (duration_ns / 1e9 or math.inf)
    if not options.quiet:
        doing = "waiting for the window in" if options.window else "recording"
        limit = f" for {duration(duration_ns)}" if duration_ns else ""
        say(f"{doing} process {target.pid}{limit}; Ctrl-C ends it")
    with contextlib.suppress(Error):  # "detach" meets the same, and the trace is written anyway
        while (left := end - time.monotonic()) > 0 and not _progress(target).is_over:
            time.sleep(min(left, 5 * _POLL))


def _notes_on(unheard: dict[int, str], target: targets.Target) -> list[Note]:
    notes = [
        Note("not-traced", why, f"process {pid}: {why}") for pid, why in unheard.items() if why
    ]
    if silent := [pid for pid, cause in unheard.items() if not cause]:
        text = f"{named(silent)} did not answer, so its calls are missing. {target.why_silent}"
        notes.append(Note("no-answer", "remote", text))
    return notes
