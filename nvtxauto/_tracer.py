"""Switches automatic annotation on and off: what the launcher, regions and `Profile` share.

The hook serves one tracer at a time. A tracer that starts while another runs takes over, and
hands back when it stops.
"""

from __future__ import annotations

import _thread
import gc
import os
import sys
import time

import nvtxauto
from nvtxauto import _hook, _rules, _tool
from nvtxauto._errors import Error
from nvtxauto._options import Options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from nvtxauto._notes import Findings

# `os` is frozen, and has no file in some embedded interpreters.
_hook.locate(os.path.dirname(getattr(os, "__file__", "")), os.path.dirname(__file__))

_lock = _thread.RLock()
_started: list[Tracer] = []  # the last one is running
_configured: Tracer | None = None  # whose settings and segment the hook has
_process = {"python": sys.version.split()[0], "version": nvtxauto.__version__}
_fork_spool: str | None = None
_manual_options = Options()
_windows: tuple[tuple[str, int, int], ...] = ()


class Tracer:
    """Sends ranges to the recorder, which writes into `spool`, or with None to the outside tool."""

    def __init__(self, options: Options, spool: str | None) -> None:
        self.options = options
        self.spool = spool and os.path.abspath(spool)
        self._findings: Findings | None = None
        self._remarks: list[str] = []
        self._traced_ns = self._since = 0
        self._outermost = 0  # where the stack began when another tracer took over
        self._interrupted: set[str] = set()  # the spools of those that it took over from

    def start(self) -> None:
        with _lock:
            if self in _started:
                return
            if _started:
                outer = _started[-1]
                outer._outermost = outer._pause()
                self._interrupted.update([outer.spool] if outer.spool and self.spool else [])
            _started.append(self)
            try:
                self._resume()
            except BaseException:
                self.stop()
                raise

    def stop(self) -> None:
        with _lock:
            if self not in _started:
                return
            was_running = self is _started[-1]
            _started.remove(self)
            self._outermost = 0
            if was_running:
                self._pause()
                _hand_back()

    def close(self, ends_capture: bool = True) -> None:
        """Stop, and complete what was written. The tracer can start again afterwards."""
        with _lock:
            self.stop()
            if _configured is self:
                self._retire()
                _rules.select(_manual_options)
            if ends_capture and self.spool is None and not _started:
                give_up_batches()

    def notes(self) -> list[str]:
        """Return what the user should know. Call it while stopped."""
        with _lock:
            findings = self._gather() if _configured is self else self._findings
            return self._remarks + (findings.notes(self._traced_ns) if findings else [])

    def _resume(self, keeps_segment: bool = False) -> None:
        try:
            if _configured is not self:
                self._configure(keeps_segment)
            if _hook.on_collection not in gc.callbacks:
                gc.callbacks.append(_hook.on_collection)
            self._since = time.perf_counter_ns()
            _hook.start(self._outermost)
        except (OSError, RuntimeError) as error:
            raise Error(f"cannot trace calls: {error}") from None

    def _configure(self, keeps_segment: bool) -> None:
        global _configured
        if _configured:
            _configured._retire()
        _rules.select(self.options)
        library = _tool.outside_tool()
        if self.spool is None:
            if library is None or not _hook.attach_outside():
                raise OSError(f"the NVTX tool {library} did not load. Check NVTX_INJECTION64_PATH")
        elif not keeps_segment:
            _tool.offer_recorder()
            recorder, spool = os.fsencode(_tool.recorder_library()), os.fsencode(self.spool)
            try:
                _hook.open_recorder(recorder, spool, self.options.max_size)
            except OSError as error:
                raise OSError(f"the recorder cannot write to {self.spool}: {error}") from None
        _configured = self
        automatic = self.spool is None and self.options.delivery == "auto"
        batches = automatic and _tool.takes_batches(library or "")
        _rules.configure(self.options, to_recorder=self.spool is not None, batches=batches)
        describe_process()

    def _pause(self) -> int:
        if self._since and _hook.was_displaced() and not self._remarks:
            self._remarks.append(
                "another profiler took the hook's place, so later calls are missing. Before "
                "Python 3.12 a thread can have only one: turn the other off, or use 3.12 or later"
            )
        _name_threads()
        outermost = _hook.stop()
        if self._since:
            self._traced_ns += time.perf_counter_ns() - self._since
        self._since = 0
        if _hook.on_collection in gc.callbacks:
            gc.callbacks.remove(_hook.on_collection)
        return outermost

    def _gather(self) -> Findings:
        from nvtxauto._notes import Findings

        return (self._findings or Findings(self.options)).with_current()

    def _retire(self) -> None:
        """Give up the hook. What was recorded here also belongs in the traces it interrupted."""
        global _configured
        _configured = None
        self._findings = self._gather()
        _hook.close_recorder()
        while self._interrupted and self.spool:
            from nvtxauto._spool import link_segments

            try:
                link_segments(self.spool, self._interrupted.pop())
            except (Error, OSError) as error:
                self._remarks.append(f"the enclosing trace lacks this profile's calls: {error}")


def _hand_back() -> None:
    while _started:
        try:
            _started[-1]._resume()
            return
        except Error as error:
            failed = _started.pop()
            failed._pause()
            failed._remarks.append(str(error))


def _name_threads() -> None:
    """The hook names a thread at its first call. This catches those renamed since."""
    active = getattr(sys.modules.get("threading"), "_active", {})
    for thread in list(active.values()):
        fields = object.__getattribute__(thread, "__dict__")
        if fields.get("_native_id") and "_name" in fields:
            _hook.name_thread(fields["_native_id"], fields["_name"])


def current() -> Tracer | None:
    running = _started[-1:]
    return running[0] if running else None


def describe_process(**fields: str) -> None:
    """Add to the `process` fact, for this trace and all later ones."""
    _process.update(fields)
    if _configured:
        texts = (text for field in _process.items() for text in field)
        encoded = (text.replace("\0", "").encode(errors="backslashreplace") for text in texts)
        _hook.state(b"process", *encoded)


def give_up_batches() -> None:
    """Before a capture ends: let running threads flush, and count what blocked ones still hold."""
    for _ in range(10):
        if not _hook.count_held(False):
            break
        time.sleep(0.002)
    _hook.count_held(True)


def filter_manual(options: Options) -> None:
    """Set the domain and category filters that hold while no tracer does."""
    global _manual_options
    with _lock:
        _manual_options = options
        if _configured is None:
            _rules.select(options)


def record_forks(spool: str | None) -> None:
    """Have forked children record into `spool`, since nsys takes nothing from them."""
    global _fork_spool
    _fork_spool = spool


def watch(
    windows: tuple[tuple[str, int, int], ...],
    on_open: Callable[[int], object],
    on_close: Callable[[int], object],
) -> None:
    """Call back with a window's index before its first call, and after its last has ended."""
    global _windows
    resolved = tuple((_rules.resolve(function), first, last) for function, first, last in windows)
    with _lock:
        try:
            _hook.watch(resolved, on_open, on_close)
        except RuntimeError as error:
            raise Error(f"cannot watch for --window: {error}") from None
        _windows = windows


def unwatch() -> list[str]:
    """Stop watching, and return notes on the windows that did not get all their calls."""
    global _windows
    with _lock:
        windows, _windows = _windows, ()
        counts = _hook.unwatch()
    from nvtxauto._notes import unfinished_windows

    return unfinished_windows(windows, counts)


def _follow_fork() -> None:
    """The hook has stopped in the child. The running tracer begins again, as a new trace."""
    global _lock, _configured
    _lock = _thread.RLock()
    tracer, was_configured, _configured = current(), _configured, None
    if not was_configured:
        return
    del _started[:-1]
    try:
        if tracer and tracer.options.children:
            recorded = tracer.spool is not None
            tracer.spool = tracer.spool or _fork_spool
            tracer._findings, tracer._traced_ns, tracer._outermost = None, 0, 0
            tracer._interrupted.clear()
            tracer._resume(keeps_segment=recorded)
            return
    except Error as error:
        os.write(2, f"nvtxauto: process {os.getpid()} is not traced: {error}\n".encode())
    _started.clear()
    was_configured._since = 0
    was_configured._pause()
    _hook.close_recorder()


os.register_at_fork(after_in_child=_follow_fork)
