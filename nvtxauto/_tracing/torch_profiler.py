"""Drives the profiler of the PyTorch that the program has loaded, from 2.0 on.

It uses the C functions beneath `torch.profiler`, whose Python layer imports modules, warns, and
turns every event into an object. A failure of PyTorch's comes as any Exception.
"""

from __future__ import annotations

import _thread
import gc

from nvtxauto._base import system
from nvtxauto._native import _hook
from nvtxauto._tracing import graphs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from functools import partial
    from operator import methodcaller
    from typing import Any
else:
    from _functools import partial
    from _operator import methodcaller

__builtins__ = system.UNPATCHED

# Earlier versions can profile all threads too, but crash if one runs an operator at the stop.
_FIRST_FOR_ALL_THREADS = [2, 14]
_FRONT = "torch.autograd.profiler"
# Every profiler of the program's own begins by calling one of these.
_BEGINNINGS = (
    (_FRONT, "_prepare_profiler"),
    (_FRONT, "_enable_profiler"),
    (f"{_FRONT}_legacy", "_enable_profiler_legacy"),
)
_thread_id, _referrers = _thread.get_ident, gc.get_referrers
_find: Callable[[str, str], Any] = system.module_global


def _native(name: str) -> Any:
    return _find("torch._C._autograd", name)


def is_loaded() -> bool:
    return bool(_find(_FRONT, "profile") and _native("_enable_profiler"))


def is_importing() -> bool:
    return bool(getattr(_find("torch", "__spec__"), "_initializing", False))


def could_start_gpu() -> bool:
    """Whether starting the profiler may initialise a GPU's driver, ahead of the program."""
    is_hidden = system.variable("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return bool(_find("torch._C", "_cuda_getDeviceCount")) and not is_hidden and system.has_gpu()


def check_starts_gpu() -> bool:
    """Whether `torch.cuda.is_available` initialises the driver."""
    return system.variable("PYTORCH_NVML_BASED_CUDA_CHECK") != "1"


def gpus_in_use() -> list[str]:
    """Return the modules of those kinds of GPU that the program has used. ROCm's is CUDA's."""
    return [name for name in ("torch.cuda", "torch.xpu") if _find(name, "_initialized") is True]


def wait_for_gpus() -> None:
    """Each thread has its own current device, and waiting for an unused one would start it."""
    in_use = gpus_in_use()
    for device in (
        range(_find("torch._C", "_cuda_getDeviceCount")()) if "torch.cuda" in in_use else ()
    ):
        if _find("torch._C", "_cuda_hasPrimaryContext")(device):
            _find("torch.cuda", "synchronize")(device)
    if "torch.xpu" in in_use:
        _find("torch.xpu", "synchronize")()


def is_forked_from_gpu_user() -> bool:
    is_bad_fork = _find("torch._C", "_cuda_isInBadFork")
    return bool(is_bad_fork and is_bad_fork())


def covers_all_threads() -> bool:
    numbers = str(_find("torch.version", "__version__")).split(".")[:2]
    return [int(number) for number in numbers] >= _FIRST_FOR_ALL_THREADS


def can_switch(owner: int) -> bool:
    """Whether a profiler of the thread `owner` can be started or stopped, here and now.

    Waiting for the GPU would spoil a CUDA graph that is being recorded. And the backward pass
    works on a copy of its thread's profiler state.
    """
    if graphs.is_being_captured():
        return False
    is_in_backward = _find("torch._C", "_current_graph_task_id")() != -1
    return covers_all_threads() or (owner == _thread_id() and not is_in_backward)


def program_has_one() -> bool:
    """Whether the program's own profiler runs. Only its object tells that it is warming up."""
    if _native("_profiler_enabled")() or _find(_FRONT, "_is_profiler_enabled"):
        return True
    was_ever_made = getattr(_find(_FRONT, "KinetoStepTracker"), "_step_dict", True)
    made = _attributes_of_all("profile") if was_ever_made else []
    return any(each.get("entered") and each.get("kineto_results") is None for each in made)


def _attributes_of_all(name: str) -> list[dict[str, Any]]:
    """Search all objects for the instances of a class of the profiler's, or of a subclass."""
    kinds = [_find(_FRONT, name)]
    for kind in kinds:
        kinds += type.__subclasses__(kind)
    return [vars(each) for each in _referrers(*kinds) if issubclass(type(each), kinds[0])]


def _end_open_blocks() -> None:
    """End each `record_function` block for the profiler. Its own end then does nothing.

    Before 2.14, one that began under this profiler and ends under another writes to freed memory.
    """
    if covers_all_threads():
        return
    for block in _attributes_of_all("record_function"):
        if block.get("record") is not None and block.get("run_callbacks_on_exit"):
            _find("torch", "ops").profiler._record_function_exit._RecordFunction(block["record"])


class Profiler:
    """One use of the profiler, of which a process can have one at a time.

    It has two parts. Callbacks hear of operators, before PyTorch 2.14 on the thread `owner` alone.
    The library Kineto hears of GPU work, and writes the file. While it is on, `on_rival` is called
    before the program begins a profiler of its own.
    """

    def __init__(self, on_rival: Callable[[], object]) -> None:
        self.owner, self._on_rival = _thread_id(), on_rival
        self.has_callbacks = self._has_kineto = False
        self._replaced: list[tuple[dict[str, Any], str, object, object]] = []
        extras = _find("torch._C._profiler", "_ExperimentalConfig")
        wanted = {"profile_all_threads": True} if covers_all_threads() else {}
        if hasattr(extras, "trace_only"):
            wanted["trace_only"] = True  # halves the time of a stop
        kind = _find("torch._C._profiler", "ProfilerState").KINETO
        # No shapes, memory, stacks, FLOPs or modules.
        config = _find("torch._C._profiler", "ProfilerConfig")(kind, *[False] * 5, extras(**wanted))
        activities = _native("_supported_activities")()
        self._prepare = partial(_native("_prepare_profiler"), config, activities)
        self._enable = partial(_native("_enable_profiler"), config, activities)
        self._disable = _native("_disable_profiler")

    def start(self) -> None:
        for module, name in _BEGINNINGS:
            self._intercept(module, name)
        try:
            _hook.call_profiler(self._prepare, self._enable, self._mark(True, True))
        finally:
            # At exit the profiler waits for a thread of its own, which a forked child lacks.
            _hook.cut_exit_of_forks()

    def stop(self, path: str | None = None) -> None:
        """Stop, and write the JSON to `path`. It can be repeated, also after a failed start."""
        self._stop_intercepting()
        if self.has_callbacks and self._has_kineto:
            # One call in C stops and saves, so that no signal handler comes between the two.
            stopped = iter(self._disable, None)
            finish = partial(
                next,
                map(methodcaller("save", system.narrow_path(path)), stopped) if path else stopped,
            )
            try:
                _end_open_blocks()
            finally:
                _hook.call_profiler(self._mark(False, False), finish)
        elif self.has_callbacks:
            self.drop_callbacks()
        else:
            self.end_kineto()

    def end_kineto(self) -> None:
        """Free the way for another profiler, from a thread that does not have the callbacks."""
        if self._has_kineto:
            _hook.call_profiler(self._mark(self.has_callbacks, False), self._enable, self._disable)

    def drop_callbacks(self) -> None:
        """Collect no more operators, and leave Kineto alone, which may call the GPU's driver."""
        if covers_all_threads():
            _native("_clear_callbacks")()  # the rest of their state goes with Kineto's
        elif self.has_callbacks and self.owner == _thread_id():
            only_removes = _native("_ProfilerDisableOptions")(True, False)
            remove = partial(_native("_disable_profiler_legacy"), only_removes)
            _hook.call_profiler(self._mark(False, self._has_kineto), remove)

    def _mark(self, has_callbacks: bool, has_kineto: bool) -> Callable[[], object]:
        """Return a call in C, so that no signal handler comes between it and the change itself."""
        return partial(vars(self).update, has_callbacks=has_callbacks, _has_kineto=has_kineto)

    def _stop_intercepting(self) -> None:
        while self._replaced:
            names, name, original, wrapper = self._replaced.pop()
            if names.get(name) is wrapper:
                names[name] = original

    def _intercept(self, module: str, name: str) -> None:
        original = _find(module, name)

        def wrapper(*arguments: object, **keywords: object) -> object:
            self._on_rival()
            return original(*arguments, **keywords)

        if original:
            names = system.module_globals(module)
            self._replaced.append((names, name, original, wrapper))
            names[name] = wrapper
