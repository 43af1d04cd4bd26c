"""`Profile`: automatic annotation, switched on and off from Python."""

from __future__ import annotations

import _thread
import atexit
import sys
from _weakref import ref

from nvtxauto._base import system, tool
from nvtxauto._base.errors import Error, TraceError
from nvtxauto._base.notes import Note, say, shown
from nvtxauto._base.options import PROFILE, Options, check_scope
from nvtxauto._base.text import command_line
from nvtxauto._native import _hook
from nvtxauto._run.advice import notes_on_filters
from nvtxauto._run.ending import Recording
from nvtxauto._storage import output as outputs
from nvtxauto._storage.spool import load_converter, load_torch_merge
from nvtxauto._tracing import tracer
from nvtxauto._tracing.decorators import wrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any, TextIO, TypeVar

    from nvtxauto._results import Trace

    Function = TypeVar("Function", bound=Callable[..., Any])

__builtins__ = system.UNPATCHED

_TEMPORARY_LIMIT = 10**9
_new_lock, _is_finalizing = _thread.RLock, sys.is_finalizing
_unclosed: set[ref[Profile]] = set()
_unfinished: set[Profile] = set()  # enabled, or with an output to write: they must not be freed


class Profile:
    """Gives every Python call on every thread an NVTX range while it is enabled.

    The ranges go to the NVTX tool that the process was started under, such as Nsight Systems.
    Without one they are recorded, unless `record` is false. `options` are those of
    `nvtxauto run`, such as `output="run.sqlite"`, `exclude=["torch"]` or `budget="5%"`.

    It is also a context manager and a decorator. It can be enabled many times, and its periods
    add up.
    """

    __module__ = "nvtxauto"
    _is_closed = True  # until `__init__` succeeds, which a wrong call never even enters

    def __init__(
        self,
        linenos: bool = True,
        annotate_cfuncs: bool = True,
        *,
        record: bool = True,
        **options: object,
    ) -> None:
        check_scope(PROFILE, options, own=["record"])
        if options.get("output") is None and options.get("max_size") is None:
            options["max_size"] = _TEMPORARY_LIMIT
        self._options = Options(linenos=linenos, annotate_cfuncs=annotate_cfuncs, **options)
        self._tool = tool.outside_tool()
        self._records = bool(record) and not self._tool and not tool.disabled()
        self._files = _Files(self._options) if self._records else None
        if self._records or self._tool:
            tracer.prepare(self._options)
        self._tracer = tracer.Tracer(self._options, None)
        self._lock = _new_lock()
        self._maker = self._pid = system.pid()
        self._is_closed = False
        self._blocks = 0  # `with` blocks and decorated calls that are open
        self._path: str | None = None  # of a trace that holds every period so far
        self._said: set[tuple[str, str]] = set()
        _close_at_exit(self)

    def enable(self) -> None:
        """Start giving calls their ranges. If that fails, it says why and the program runs on."""
        with self._locked():
            if self._is_closed:
                raise Error("this Profile is closed: make a new one")
            if self._tracer.is_started or not (self._records or self._tool):
                return
            try:
                if self._files:
                    self._tracer.spool = self._files.spool()
                elif self._options.output:
                    self._warn("output= is not written: the ranges go to the attached NVTX tool")
                self._path = None
                _unfinished.add(self)
                self._tracer.start()
            except Error as error:
                self._warn(str(error))

    def disable(self) -> None:
        """Stop, on all threads. It writes no trace, and is quick unless `torch` is on."""
        with self._locked():
            self._tracer.stop()
            if not self._options.output:
                _unfinished.discard(self)

    def trace(self) -> Trace:
        """Write the trace of all periods so far, and load it."""
        with self._locked():
            was_enabled = self._tracer.is_started
            self.disable()
            try:
                from nvtxauto._results import load

                return load(self._write())
            finally:
                if was_enabled:
                    self.enable()

    def print_tree(
        self,
        file: TextIO | None = None,
        *,
        depth: int | None = None,
        min_percent: float = 1.0,
        raw: bool = False,
    ) -> None:
        """Print the call tree of all periods so far, on stdout by default.

        `raw` shows the measured times, with the cost of tracing left in.
        """
        with self._locked():
            if not self._records:
                self._warn(self._why_no_trace())
                return
            was_enabled = self._tracer.is_started
            self.disable()
            try:
                from nvtxauto._views.terminal.tree import print_tree

                trace = self.trace()
                print_tree(trace.tree(raw=raw), file, depth=depth, min_percent=min_percent)
                self._say(list(trace.notes))
            finally:
                if was_enabled:
                    self.enable()

    def close(self) -> None:
        """Stop, write `output` if there is one, and delete the temporary files."""
        with self._locked():
            if self._is_closed:
                return
            self.disable()
            try:
                self._finish_periods()
            finally:
                self._is_closed = True
                _unfinished.discard(self)
                if self._files:
                    self._path = self._path if self._files.output else None
                    self._files.remove()

    def __enter__(self) -> Profile:
        self._open_block()
        return self

    def __exit__(self, *exception: object) -> None:
        with self._locked():
            if self._close_block() and not self._is_closed:
                try:
                    self._finish_periods()
                except Error as error:
                    self._warn(str(error))

    def __call__(self, function: Function) -> Function:
        """Return `function` with this profile enabled while it runs."""
        return wrap(function, lambda: _DecoratedCall(self))

    def __del__(self) -> None:
        if not self._is_closed and not _is_finalizing():
            self._close_quietly()

    def _locked(self) -> _thread.RLock:
        """Return the lock. A forked child needs its own: the holder may not have come along."""
        system.follow_fork()
        if self._pid != system.pid():
            self._pid, self._lock = system.pid(), _new_lock()
        return self._lock

    def _open_block(self) -> None:
        with self._locked():
            if not self._is_closed:
                self.enable()
            self._blocks += 1

    def _close_block(self) -> bool:
        with self._locked():
            self._blocks -= 1
            if self._blocks == 0:
                self.disable()
            return self._blocks == 0

    def _finish_periods(self) -> None:
        """Complete what was sent or recorded, and write `output`."""
        if self._files and self._files.output and system.pid() == self._maker:
            self._write()
            _unfinished.discard(self)
        else:
            self._close_tracer()

    def _close_tracer(self) -> None:
        self._tracer.close(ends_capture=False)
        # A forked child leaves the notes to its parent, and so does a profile that never ran.
        if system.pid() == self._maker and self._tracer.seen.traced_ns:
            self._say(notes_on_filters(self._options, [self._tracer.seen]))

    def _write(self) -> str:
        if self._path is None:
            if self._files is None or self._is_closed:
                raise TraceError(self._why_no_trace())
            self._close_tracer()
            self._path, notes = self._files.write(self._tracer)
            self._say(notes)
        return self._path

    def _why_no_trace(self) -> str:
        if self._records:
            return "this Profile is closed and its temporary trace is gone: pass output= to keep it"
        if self._tool:
            return (
                "this Profile has no trace, since its ranges went to the attached NVTX tool: "
                "read that tool's report with `nvtxauto tree`"
            )
        cause = "NVTX_DISABLE is set" if tool.disabled() else "it was made with record=False"
        return f"this Profile has no trace, since {cause}"

    def _say(self, notes: Iterable[Note]) -> None:
        """Say each note once, however many times the trace is written."""
        for note in shown(notes, self._options.quiet):
            if (note.kind, note.subject) not in self._said:
                self._said.add((note.kind, note.subject))
                self._print(note)

    def _warn(self, text: str) -> None:
        self._say([Note("not-traced", text, text)])

    _print = staticmethod(say)

    def _close_quietly(self) -> None:
        try:
            self.close()
        except Error as error:
            self._warn(str(error))


class _DecoratedCall:
    """Unlike a `with` block it writes no trace, since the function may be called in a loop."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile

    def __enter__(self) -> None:
        self._profile._open_block()

    def __exit__(self, *exception: object) -> None:
        self._profile._close_block()


class _Files:
    """A profile's spool and trace. The spool outlasts each conversion, so that periods add up."""

    def __init__(self, options: Options) -> None:
        self._owner = (
            system.pid()
        )  # A forked child records too, but leaves the files to its parent.
        self._folder: str | None = None
        self.output = options.output and outputs.claim(
            outputs.expand(options.output), options.force
        )
        self._spool = self.output and outputs.spool_of(self.output)
        if self.output:
            load_converter()
        if self.output and options.torch:
            load_torch_merge()

    def spool(self) -> str:
        """Return the spool, ready to be recorded into."""
        if not self._spool:
            self._spool = f"{self._temporary_folder()}/trace.spool"
            system.succeeds(system.make_folder, self._spool)
        elif self.output and system.pid() == self._owner:
            self._move_spool(f"{self.output}.spool")
        return self._spool

    def write(self, source: tracer.Tracer) -> tuple[str, list[Note]]:
        """Write the trace. Return its path and its notes."""
        output = self.output if system.pid() == self._owner else None
        _hook.lend_descriptors(True)  # The program may have used up all the others.
        try:
            path = output or f"{self._temporary_folder()}/{system.pid()}.sqlite"
            recording = Recording(source.options, path, self.spool())
            recording.seen = [source.seen] * (
                system.pid() == self._owner and source.seen.traced_ns > 0
            )
            conversion = recording.write(remove=False)
        except TraceError as error:
            recover = command_line("nvtxauto", "recover", self.spool(), "-o", output or "")
            kept = f". The recording, unless it was deleted, is kept: {recover}" if output else ""
            raise TraceError(f"{error}{kept}") from None
        finally:
            _hook.lend_descriptors(False)
        if output and not conversion.running:
            # Out of the way, it neither looks like a crash nor blocks another run's name.
            folder, name = system.split(output)
            self._move_spool(f"{folder}/.{name}.{system.random_word()[:8]}.spool")
        return path, conversion.notes()

    def remove(self) -> None:
        """Delete what is no longer needed. A spool beside the output that is not in it stays."""
        if system.pid() != self._owner:
            return
        _hook.lend_descriptors(True)
        if self.output and self._spool == f"{self.output}.spool":
            outputs.release(self.output)
        elif self._spool:
            system.remove_tree(self._spool)
        if self._folder:
            system.remove_tree(self._folder)
        _hook.lend_descriptors(False)
        self._spool = self._folder = None

    def _move_spool(self, path: str) -> None:
        if not system.is_taken(path):
            try:
                system.succeeds(system.rename, self._spool, path)
            finally:  # A signal handler may raise between the two.
                self._spool = self._spool if system.is_taken(self._spool or "") else path

    def _temporary_folder(self) -> str:
        self._folder = self._folder or system.temporary_folder()
        return self._folder


def _close_at_exit(profile: Profile) -> None:
    global _register
    _unclosed.add(ref(profile, _unclosed.discard))
    if _register:
        _register(_exit)
        _register = None


_register: Callable[[Callable[[], None]], object] | None = atexit.register


def _exit() -> None:
    for profile in [reference() for reference in list(_unclosed)]:
        if profile:
            profile._close_quietly()
    if tool.outside_tool() and tracer.current() is None:
        tracer.give_up_batches()
