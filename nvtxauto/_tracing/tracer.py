"""Switches automatic annotation on and off: what runs, regions and `Profile` share.

The hook serves one tracer at a time. A tracer that starts while another runs takes over, and
hands back when it stops. What it records meanwhile goes into the other's spool too.

A signal handler can raise, or start and stop tracers, at any line here. So `start` and `stop`
only say what is wanted, and `_switch` gets there from whatever state it finds.
"""

from __future__ import annotations

import _thread
import gc
import sys

from nvtxauto._base import VERSION, system, tool
from nvtxauto._base.errors import Error
from nvtxauto._base.notes import say
from nvtxauto._base.options import Options
from nvtxauto._native import _hook
from nvtxauto._run.advice import LABEL_FILTERS, Observed, rules
from nvtxauto._storage import spool as spools
from nvtxauto._tracing import costs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    from nvtxauto._tracing.forked_workers import ForkedWorkers
    from nvtxauto._tracing.operators import Collector

__builtins__ = system.UNPATCHED

# In the order of na_action, in src/hook/functions/settings.h.
_ACTIONS = ("include", "exclude", "collapse", "domain", "lines", "cue")
# Where torch.compile sets up, traces a frame, and compiles what it had put off.
_COMPILER = (
    "torch.compile",
    "torch._dynamo.convert_frame",
    "torch._inductor.compile_fx:*compile*",
    "torch._functorch.*:*get_or_compile",
    "torch.fx._lazy_graph_module:*_real_recompile",
)
_LAUNCHER = ("__main__", "nvtxauto.cli", "nvtxauto._tracing.program")
_hook.locate(system.LIBRARY, system.PACKAGE, _LAUNCHER)

_new_lock, _new_flag, _gc_callbacks = _thread.RLock, _thread.allocate_lock, gc.callbacks
_load_recorder, _open_recorder = (
    system.bound(_hook.load_recorder),
    system.bound(_hook.open_recorder),
)
_lock = _new_lock()
_started: list[Tracer] = []  # the last one is to run
_applied: list[Tracer] | None = []  # what the hook serves; None halfway through a change
_switching = _new_flag()  # a lock as a flag, which no exception can leave set
_running: Tracer | None = None  # for whom the hook may be on
_configured: Tracer | None = None  # whose settings and segment the hook has
_process = {"python": sys.version.split()[0], "version": VERSION}
_library: str | None = None  # of the outside tool
_manual_options = Options()
_operators: Any = None  # the module, once a tracer may need it
_last_flush: Any = None  # the module, if nsys follows forks
forked_workers: ForkedWorkers | None = None  # if it does not
is_prepared = False
fork_spool: str | None = None  # where forked children record, if nsys takes nothing from them


def prepare(options: Options) -> str | None:
    """Before the program's code runs, get what tracers need. Returns the outside tool, if any."""
    global _library, _operators, is_prepared
    is_prepared = True
    library = tool.outside_tool()
    _library = library or _library
    if library is None:
        tool.offer_recorder()
        system.succeeds(_load_recorder, system.encode(tool.RECORDER))  # else, a start says why
    elif options.delivery == "auto":
        tool.takes_batches(library)
    if options.torch and library is None:
        from nvtxauto._tracing import operators as _operators
    if tool.is_nsys(library) and not (_last_flush or forked_workers):
        _prepare_forks()
    return library


def _prepare_forks() -> None:
    global _last_flush, forked_workers
    if tool.nsys_follows_forks():
        from nvtxauto._tracing import last_flush as _last_flush
    else:
        from nvtxauto._tracing.forked_workers import ForkedWorkers

        forked_workers = ForkedWorkers(_uses_gpu)


def tool_here() -> str | None:
    """Return the outside tool, unless it takes nothing from this process."""
    return None if forked_workers and system.is_forked() else _library


class Tracer:
    """Sends ranges to the recorder, which writes into `spool`, or with None to the outside tool.

    One that `awaits_torch` has --torch begin in mid-period, when the program has imported torch.
    One that `shows_running` takes up the calls that all threads are in when it starts.
    """

    def __init__(
        self,
        options: Options,
        spool: str | None,
        awaits_torch: bool = True,
        shows_running: bool = False,
    ) -> None:
        self.options, self.spool, self._shows_running = options, spool, shows_running
        self._awaits_torch, self._wants_torch = awaits_torch, options.torch
        self._collector: Collector | None = None
        self.seen = Observed()  # up to the last `close`
        self._since = 0
        self._costs: costs.Costs | None = None  # of the latest period
        self._outermost = 0  # where the stack began when another tracer took over
        self._has_run = self._is_inherited = False  # since its start; through a fork
        self._enclosing: list[str] = []  # the spools of the tracers that it took over from
        self._earlier: list[str] = []  # files of its own spool that those have no share in

    @property
    def is_started(self) -> bool:
        return self in _started

    def start(self, is_brief: bool = False) -> None:
        """Raises Error. A period that `is_brief` runs no code of the program's."""
        with _lock:
            self._wants_torch = self.options.torch and not is_brief
            try:
                if self not in _started:
                    _started.append(self)
                _switch(starting=self)
            except BaseException:
                self.stop()
                raise

    def stop(self) -> None:
        with _lock:
            try:
                _started[:] = [tracer for tracer in _started if tracer is not self]
                _switch()
            except BaseException:
                _switch()  # Ctrl-C must not leave the hook on.
                raise
            self._outermost, self._has_run, self._is_inherited = 0, False, False

    def close(self, ends_capture: bool = True) -> None:
        """Stop, and complete what was written. The tracer can start again afterwards."""
        try:
            self._close(ends_capture)
        except BaseException:
            self._close(ends_capture)  # A signal handler must not leave the spool incomplete.
            raise

    def discard(self) -> None:
        """Close, and delete what this process has put into the spool."""
        self.close()
        self.seen = Observed()
        if self.spool:
            spools.discard_segments(self.spool, system.pid())

    def _close(self, ends_capture: bool) -> None:
        with _lock:
            self.stop()
            if _configured is self:
                self._give_up_hook()
                _select(_manual_options)
            if ends_capture and self.spool is None and not _started:
                give_up_batches()

    def stop_with_spool(self) -> None:
        """Stop soon after the spool is deleted: for a forked child, whose parent owns it."""
        _hook.watch_spool(self._try_to_stop)

    def _try_to_stop(self) -> bool:
        """This runs inside any call of the program, which may hold what the lock's owner needs."""
        if not _lock.acquire(blocking=False):
            return False
        try:
            self.stop()
        finally:
            _lock.release()
        return True

    def note(self, kind: str, text: str) -> None:
        if (fields := (kind, "", text)) not in self.seen.notes:
            self.seen.notes.append(fields)

    def _resume(self, enclosing: list[str], keeps_segment: bool = False) -> None:
        global _running
        if _configured is not self or enclosing != self._enclosing:
            self._configure(enclosing, keeps_segment)
        _running = self
        if _hook.on_collection not in _gc_callbacks:
            _gc_callbacks.append(_hook.on_collection)
        self._collect_operators()
        costs.prepare(self.options)
        shows_running = self._shows_running and not self._is_inherited
        _call_hook(_hook.start, self._outermost, len(_started) > 1, shows_running, self._has_run)
        self._has_run = True
        self._since = system.now_ns()
        self._costs = costs.Costs(self.options)

    def _collect_operators(self) -> None:
        """A tracer that has taken over also does so for those whose traces it adds to."""
        wanting = next((tracer for tracer in _started if tracer._wants_torch), None)
        if wanting and _operators and self.spool:
            if self._collector is None or self._collector.pid != system.pid():
                limit = wanting.options.torch_limit
                self._collector = _operators.Collector(limit, wanting._awaits_torch, self.note)
            self._collector.begin_period(self.spool)
        elif wanting:
            listener = "nsys" if tool.is_nsys(_library) else f"the NVTX tool {_library}"
            text = f"--torch did nothing: {listener} is attached, and a GPU has one profiler"
            self.note("no-operators", text)

    def _configure(self, enclosing: list[str], keeps_segment: bool) -> None:
        global _configured
        if _configured:
            _configured._give_up_hook()
        _select(self.options)
        _call_hook(_configure_hook, self.options, self.spool is not None)
        self._enclosing = enclosing
        try:
            if self.spool is None:
                if _library is None or not _hook.attach_outside():
                    cause = f"the NVTX tool {_library} did not load. Check NVTX_INJECTION64_PATH"
                    raise Error(f"cannot trace calls: {cause}")
            elif not keeps_segment:
                self._open_segment(self.spool)
            if _library:  # A spool has this already, but a forked child's may be added to nsys's.
                _hook.state_pid()
            _state_process()
            if self.options.min_duration:
                _hook.state(b"threshold", b"ns", b"%d" % self.options.min_duration)
            _configured = self
        except BaseException:
            _hook.close_recorder()
            raise

    def _open_segment(self, spool: str) -> None:
        try:
            self._earlier = system.names_in(spool) if self._enclosing else []
            _load_recorder(system.encode(tool.RECORDER))
            _open_recorder(system.encode(spool), self.options.max_size)
        except system.Failure as error:
            cause = f"the recorder cannot write to {spool}: {error.strerror}"
            raise Error(f"cannot trace calls: {cause}") from None

    def _pause(self) -> None:
        global _running
        if self._since and _hook.was_displaced():
            self.note(
                "displaced",
                "another profiler took the hook's place, so calls are missing. Turn the other "
                "off, or use Python 3.12 or later",
            )
        elif self._since and self._costs:
            self._costs.before_stop(system.now_ns() - self._since)
        if _hook.missed_lines():
            self.note(
                "no-lines",
                "--lines is incomplete: a debugger or a coverage tool has the thread's trace "
                "function. Turn it off, or use Python 3.12 or later",
            )
        _name_threads()
        if self._since:
            # Both change together, so a pause that is interrupted and repeated counts once.
            traced_ns = self.seen.traced_ns + system.now_ns() - self._since
            self.seen.traced_ns, self._since = traced_ns, 0
        self._outermost = _hook.stop()
        if _hook.on_collection in _gc_callbacks:
            _gc_callbacks.remove(_hook.on_collection)
        if _operators:
            _operators.end_period()
        _running = None
        if self._costs:
            self._costs.after_stop()

    def _give_up_hook(self) -> None:
        global _configured
        if _running:
            _running._pause()
        try:
            _configured = None
            self._end_segment()
        except BaseException:
            _configured = None
            self._end_segment()
            raise

    def _end_segment(self) -> None:
        """What was recorded here also belongs in the traces that this tracer interrupted."""
        failure = _hook.close_recorder()
        if failure == system.MISSING:  # The spool itself tells of every other failure.
            self.note("spool-deleted", f"calls are missing: {self.spool} was deleted while in use")
        _observe(self.options, self.seen, self._costs.call_ps if self._costs else 0)
        if not forked_workers:
            self.seen.used_gpu = self.spool is not None and _uses_gpu()
        elif self.options.children:
            self.seen.notes += forked_workers.notes()
        while self._enclosing and self.spool:
            try:
                if system.kind_of(enclosing := self._enclosing.pop()):
                    spools.link_segments(self.spool, enclosing, skip=self._earlier)
            except (Error, system.Failure) as error:
                self.note("not-traced", f"the enclosing trace lacks this profile's calls: {error}")


def _call_hook(function: Callable[..., object], *arguments: object) -> None:
    try:
        function(*arguments)
    except Exception as error:  # An audit hook can refuse with any exception.
        if system.is_from_signal_handler(error):
            raise
        raise Error(f"cannot trace calls: {error}") from None


def _select(options: Options) -> None:
    """Apply the domain and category filters."""
    _hook.select(*("".join(f"{glob}\n" for glob in getattr(options, n)) for n in LABEL_FILTERS))


def _configure_hook(options: Options, to_recorder: bool) -> None:
    # nsys 2026.1 silently loses some of a forked child's batches, if its parent has sent any.
    may_batch = not to_recorder and not system.is_forked() and options.delivery == "auto"
    compiler = [("collapse", pattern, "") for pattern in _COMPILER] * options.collapse_compiler
    every_rule = rules(options) + compiler + (_operators.CUE_RULES if _operators else [])
    _hook.configure(
        rules=tuple((_ACTIONS.index(action), name, place) for action, name, place in every_rule),
        domain=["python", *(name for name, pattern in options.domain if not pattern)][-1],
        linenos=options.linenos,
        c_functions=options.annotate_cfuncs,
        own_code=options.own_code,
        batches=may_batch and not why_no_batches(_library),
        max_depth=min(options.max_depth, 2**31),
        min_ns=options.min_duration,
        budget=options.budget,
        layers=options.layers,
    )


def _pairs(flat: list[str]) -> Iterator[tuple[str, str]]:
    return zip(flat[::2], flat[1::2], strict=True)


def _observe(options: Options, seen: Observed, call_ps: int) -> None:
    """Add what the hook has seen. It forgets that when it is configured again."""
    wanted = [rule[:2] for rule in rules(options)]
    seen.matched.update(rule for rule, hit in zip(wanted, _hook.seen("rules"), strict=False) if hit)
    if not seen.matched.issuperset(wanted):
        seen.functions.update(_pairs(_hook.seen("functions")))
        seen.modules.update(name for name in list(sys.modules) if type(name) is str)
    for name in LABEL_FILTERS:
        for glob in getattr(options, name):
            seen.labels.update(
                pair for pair in _pairs(_hook.seen("labels")) if pair[1] != "nvtxauto"
            )
            if any(name.endswith(k) and _hook.glob_matches(glob, text) for k, text in seen.labels):
                seen.matched.add((name, glob))
    for category, calls in _pairs(_hook.seen("categories")):
        seen.ranges[category] = seen.ranges.get(category, 0) + int(calls)
        seen.overhead_ns += int(calls) * call_ps // 1000
    without_range, live, too_short, spent_ns = _hook.uncounted_calls()
    seen.overhead_ns += spent_ns - too_short * call_ps // 1000  # those are in both
    seen.calls_without_range += without_range
    seen.live_ranges += live


def _uses_gpu() -> bool:
    """ROCm has no query that leaves it uninitialised, but PyTorch knows of its own use."""
    return system.module_global("torch.cuda", "_initialized") is True or _hook.uses_cuda()


def _switch(starting: Tracer | None = None) -> None:
    """Have the hook serve `_started`. A tracer that fails is dropped, and `starting` raises.

    Called by a handler that interrupted it, it leaves the work to the interrupted call.
    """
    global _applied
    while _applied != _started and not _switching.locked():
        wanted = list(_started)
        try:
            with _switching:
                _applied = None
                if _running:
                    _running._pause()
                if wanted:
                    *others, last = wanted
                    last._resume([other.spool for other in others if other.spool and last.spool])
                _applied = wanted
        except Error as error:
            if wanted[-1] is starting:
                raise
            _started[:] = [tracer for tracer in _started if tracer is not wanted[-1]]
            wanted[-1].note("not-traced", str(error))


def _name_threads() -> None:
    """The hook names a thread at its first call. This catches those renamed since."""
    active = system.module_global("threading", "_active")
    for thread in list(active.values()) if type(active) is dict else ():
        fields = object.__getattribute__(thread, "__dict__")
        if type(fields.get("_native_id")) is int and "_name" in fields:
            _hook.name_thread(fields["_native_id"], fields["_name"])


def current() -> Tracer | None:
    running = _started[-1:]
    return running[0] if running else None


def describe_process(**fields: str) -> None:
    """Add to the `process` fact, for this trace and all later ones."""
    _process.update(fields)
    if _configured:
        _state_process()


def _state_process() -> None:
    texts = (text for field in _process.items() for text in field)
    encoded = (text.replace("\0", "").encode(errors="backslashreplace") for text in texts)
    _hook.state(b"process", *encoded)


def why_no_batches(library: str | None) -> str:
    """Return what batches need and lack with that tool on this machine, or nothing."""
    if not tool.takes_batches(library):
        return "nsys 2026.1 or later, on Linux for x86-64"
    return "" if _hook.clock_name() == "counter" else "the CPU's counter as the clock"


def give_up_batches() -> None:
    """Before a capture ends: let running threads flush, and count what blocked ones still hold."""
    for _ in range(10):
        if not _hook.count_held(False):
            break
        system.nap(2_000_000)
    _hook.count_held(True)


def filter_manual(options: Options) -> None:
    """Set the domain and category filters that hold while no tracer does."""
    global _manual_options
    with _lock:
        _manual_options = options
        if _configured is None:
            _select(options)


def watch(
    windows: tuple[tuple[str, int, int], ...],
    on_open: Callable[[int], object],
    on_close: Callable[[int], object],
) -> None:
    """Call back with a window's index before its first call, and after its last has ended."""
    with _lock:
        costs.prepare()
        _call_hook(_hook.watch, windows, on_open, on_close)


def unwatch() -> Observed:
    """Stop watching, and return the calls that each window counted."""
    with _lock:
        seen = Observed(window_calls=_hook.unwatch())
        if not all(seen.window_calls):
            seen.functions.update(_pairs(_hook.seen("functions")))
    return seen


def _close_all() -> None:
    for tracer in _started[::-1]:
        tracer.close()


def _follow_fork() -> None:
    """The hook has stopped in the child. The tracers that follow it begin again, as new traces."""
    global _lock, _configured, _applied, _switching
    _lock, _switching, _applied = _new_lock(), _new_flag(), []
    following = [tracer for tracer in _started if tracer.options.children]
    was_configured, _configured = _configured, None
    _started.clear()
    if _operators:
        _operators.follow_fork()
    if _last_flush:
        _last_flush.follow_fork(_close_all)
    if not was_configured:
        return
    try:
        if following:
            last = following[-1]
            keeps_segment = last.spool is not None and last is was_configured
            for tracer in following:
                tracer.spool = tracer.spool or (None if tool_here() else fork_spool)
                tracer.seen, tracer._outermost, tracer._is_inherited = Observed(), 0, True
            _started.extend(following)
            last._resume([], keeps_segment)
            _applied = following
            _switch()  # A tracer whose spool is gone has stopped meanwhile.
            return
    except Error as error:
        _started.clear()
        say(f"process {system.pid()} is not traced: {error}")
    was_configured._since = 0
    was_configured._pause()
    _hook.close_recorder()


system.at_fork(after_in_child=_follow_fork)
