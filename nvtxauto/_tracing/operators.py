"""`--torch`: has PyTorch's profiler collect operators and GPU work while a tracer runs.

Each period leaves a record in the spool, which `_storage/torch_records.py` describes and reads.
A profiler that cannot be stopped when its period ends is left over, and stopped at the next chance.
No failure reaches the program, but an exception of its signal handlers does.
"""

from __future__ import annotations

import _thread
import atexit
import sys

from nvtxauto._base import system
from nvtxauto._native import _hook
from nvtxauto._storage.spool import TORCH_JSON, TORCH_RANGE, TORCH_RECORD
from nvtxauto._tracing import torch_profiler
from nvtxauto._tracing.annotations import pop_range, push_range

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

__builtins__ = system.UNPATCHED

_LOADER = "torch.utils.data._utils.worker"
# For the hook: the functions whose ends matter, each with its module. Their bits are named below.
CUE_RULES = [
    ("cue", "<module>", "torch"),
    ("cue", "is_available", "torch.cuda"),
    ("cue", "_lazy_init", "torch.cuda"),
    ("cue", "_exit_function", "multiprocessing.util"),
    # A DataLoader's worker asks this before each batch. Python 3.10 has no qualified names.
    ("cue", "ManagerWatchdog.is_alive" if sys.version_info >= (3, 11) else "is_alive", _LOADER),
]
_IMPORT, _GPU_CHECK, _GPU_USE, _WORKER_EXIT, _LOADING = (1 << at for at in range(len(CUE_RULES)))

_new_lock, _thread_id = _thread.RLock, _thread.get_ident
_lock = _new_lock()
_period: _Period | None = None
_profiler: torch_profiler.Profiler | None = None  # that of the period, or a leftover
_profiling_pid = 0  # of the process that has used the profiler, which its forks then cannot
# Initialising the driver for the program would keep it from choosing its GPUs, and from forking.
_awaits_gpu = False


class Collector:
    """Collects for one tracer, up to `limit` operators in each period.

    If it `waits`, a period that begins before the program has imported torch collects from then on.
    """

    def __init__(self, limit: int, waits: bool, note: Callable[[str, str], object]) -> None:
        self.limit, self.waits, self.note = limit, waits, note
        self.pid = system.pid()
        self.stated: set[str] = set()  # the reasons that the spool has for what it lacks

    def begin_period(self, spool: str) -> None:
        """Call it before the hook starts, and `end_period` after that has stopped."""
        global _period
        with _lock:
            _period = _Period(self, spool)
            _attempt(_period.begin_or_wait)


class _Period:
    """It may wait for the program, then collects, and is over at `end` or at the first obstacle."""

    def __init__(self, collector: Collector, spool: str) -> None:
        self._collector, self._thread = collector, _thread_id()
        self._record = f"{spool}/{system.pid()}-{system.random_word()}{TORCH_RECORD}"
        self.is_waiting = self.is_collecting = False
        self._operators_before = 0

    def begin_or_wait(self) -> None:
        is_loaded = torch_profiler.is_loaded() and not torch_profiler.is_importing()
        if is_loaded and (not _awaits_gpu or torch_profiler.gpus_in_use()):
            self._begin()
        else:
            self.is_waiting = True
            _hook.follow_cues(
                _IMPORT | _GPU_CHECK | _GPU_USE | _WORKER_EXIT | _LOADING
                if self._collector.waits
                else 0
            )

    def follow(self, cue: int | None) -> None:
        """Take a cue, or with None a reminder."""
        if cue == _WORKER_EXIT:
            if system.is_forked():
                self.end()  # os._exit comes next
        elif cue == _LOADING:
            self._leave_loader_alone()
        elif self.is_collecting and cue is None:
            if _profiler and torch_profiler.can_switch(_profiler.owner):
                _as_our_time(self.end, "limit", f"{self._collector.limit:,}")
        elif self.is_waiting and _ends_the_wait(cue):
            if torch_profiler.can_switch(self._thread):
                _as_our_time(self._begin)
            else:
                _hook.remind(0)

    def end(self, reason: str = "", detail: str = "") -> None:
        """With a `reason` it comes at any line of the program, so it does not wait for the GPU.

        That could spoil another thread's CUDA graph, or hang between two halves of an exchange.
        """
        if self.is_waiting:
            self.is_waiting = False
            is_loaded = torch_profiler.is_loaded() and self._collector.waits
            self.lacks("unloaded" if not is_loaded else "no-gpu-use" if _awaits_gpu else "no-start")
        if not (self.is_collecting and _profiler):
            return
        if reason:
            self.lacks(reason, detail)
        if not torch_profiler.can_switch(_profiler.owner):
            self.is_collecting = False
            self._write("unsaved")
            self.lacks("no-stop")
            return
        operators = _hook.torch_operators()
        is_empty = 0 <= operators == self._operators_before and not torch_profiler.gpus_in_use()
        self._write("ended", *_hook.read_clocks())
        if is_empty:
            self._write("unsaved")
        self.is_collecting = False
        path = self._record.removesuffix(TORCH_RECORD) + TORCH_JSON
        try:
            if not (is_empty or reason):
                torch_profiler.wait_for_gpus()
        finally:
            _profiler.stop(None if is_empty else path)

    def lacks(self, reason: str, detail: str = "") -> None:
        if reason not in self._collector.stated:
            self._collector.stated.add(reason)
            self._write("lacks", reason, detail)

    def _leave_loader_alone(self) -> None:
        """The training loop would wait for a worker's stop, and kill it after five seconds."""
        _hook.follow_cues(0)
        self.lacks("forked")
        was_collecting, self.is_waiting, self.is_collecting = self.is_collecting, False, False
        if was_collecting:
            self._write("unsaved")
            _as_our_time(_stop_leftover)

    def _begin(self) -> None:
        global _profiler, _profiling_pid
        self.is_waiting = False
        _hook.follow_cues(_WORKER_EXIT | _LOADING * self._collector.waits)
        _hook.remind(None)
        if _profiling_pid not in (0, system.pid()) or torch_profiler.is_forked_from_gpu_user():
            return self.lacks("forked")
        _stop_leftover()
        if _profiler or not torch_profiler.can_switch(_thread_id()):
            return self.lacks("no-start")
        if torch_profiler.program_has_one():
            return self.lacks("own-profiler")
        _profiling_pid, _profiler = system.pid(), torch_profiler.Profiler(_give_way)
        self._operators_before = _hook.torch_operators()
        try:
            _profiler.start()
        finally:
            if _profiler.has_callbacks:
                self.is_collecting = True
                self._write("began", *_hook.read_clocks(), int(torch_profiler.covers_all_threads()))
                last = self._operators_before + self._collector.limit
                if self._operators_before < 0 or not _hook.remind(last):
                    self.lacks("no-limit")
            else:
                _stop_leftover()

    def _write(self, *fields: object) -> None:
        line = "\t".join(f"{field}".replace("\t", " ") for field in fields) + "\n"
        try:
            system.append(self._record, [line.encode(errors="backslashreplace")])
        except system.Failure as error:
            text = f"--torch is incomplete: the spool cannot be written: {error.strerror}"
            self._collector.note("no-operators", text)


def _ends_the_wait(cue: int | None) -> bool:
    """Take in what a cue says of torch and of the GPU's driver."""
    global _awaits_gpu
    if not torch_profiler.is_loaded():
        return False
    if cue == _IMPORT:
        _awaits_gpu = torch_profiler.could_start_gpu()
    elif torch_profiler.is_importing():
        return False
    elif cue == _GPU_USE or (cue == _GPU_CHECK and torch_profiler.check_starts_gpu()):
        _awaits_gpu = False
    return not _awaits_gpu


def _attempt(step: Callable[..., object], *arguments: object) -> None:
    try:
        step(*arguments)
    except Exception as error:
        if system.is_from_signal_handler(error):
            raise
        if _period:
            _period.lacks("failed", f"{error}".partition("\n")[0][:200] or type(error).__name__)


def _as_our_time(step: Callable[..., object], *arguments: object) -> None:
    """For slow work while the hook is on. Reports take it off as the cost of tracing."""
    push_range(TORCH_RANGE)
    start = system.now_ns()
    try:
        step(*arguments)
    finally:
        _hook.state(b"spent", b"ns", b"%d" % (system.now_ns() - start))
        pop_range()


def end_period() -> None:
    """It can be repeated."""
    global _period
    with _lock:
        _hook.follow_cues(0)
        _hook.remind(None)
        if _period:
            _attempt(_period.end)
        _attempt(_stop_leftover)
        _period = None


def _stop_leftover(is_needed: bool = False) -> None:
    """A forked child leaves its parent's alone, unless the program's own profiler `is_needed`."""
    global _profiler
    if _profiler is None or (_period and _period.is_collecting):
        return
    if _profiling_pid != system.pid() and not is_needed:
        return
    if _profiler.has_callbacks and not torch_profiler.can_switch(_profiler.owner):
        _hook.remind(0)
        return
    _hook.remind(None)
    _profiler.stop()
    _profiler = None


def _give_way() -> None:
    """The program is about to begin its own profiler."""
    with _lock:
        if _period and _period.is_collecting:
            _attempt(_as_our_time, _period.end, "own-profiler")
        _attempt(_stop_leftover, True)
        if _profiler and _profiler.owner != _thread_id():
            _attempt(_profiler.end_kineto)


def _on_cue(cue: int | None) -> None:
    """This interrupts any code, ours too. A reminder that is missed comes again."""
    if _lock._is_owned() or not _lock.acquire(blocking=cue is not None):  # type: ignore[attr-defined]
        return
    try:
        if _period:
            _attempt(_period.follow, cue)
        _attempt(_stop_leftover)
    finally:
        _lock.release()


def follow_fork() -> None:
    """A child has a copy of the parent's profiler, which would fill its memory for nobody."""
    global _lock, _period
    _lock, _period = _new_lock(), None
    if _profiler:
        _attempt(_profiler.drop_callbacks)


def _at_exit() -> None:
    """A process crashes if it exits with the profiler on."""
    end_period()
    _hook.remind(None)


_hook.set_cue_callback(_on_cue)
atexit.register(_at_exit)
