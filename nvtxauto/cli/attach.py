"""`nvtxauto attach`: records a program that is already running, and leaves it as it was."""

from __future__ import annotations

import contextlib
import sys

from nvtxauto._base import config, flags, processes, system, units
from nvtxauto._base.errors import Error, OptionError
from nvtxauto._base.notes import say_all
from nvtxauto._base.options import Options, window_name
from nvtxauto._base.system import terminal
from nvtxauto._nsys import find
from nvtxauto._run import targets, visit
from nvtxauto._storage import output
from nvtxauto._tracing import guest, member

_NOT_INHERITED = (*flags.NOT_FOR_ATTACH, "output", "force", "quiet", "window", "ranks", "nsys")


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
    recording = visit.VisitRecording(options, trace, output.spool_of(trace), nsys)
    terminal.interrupt_at_termination()
    try:
        if not visit.record(target, recording, duration_ns):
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
    lister = processes.LISTING_COMMAND
    raise OptionError(f"give the id of one process, as {lister} shows it{instead}")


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
