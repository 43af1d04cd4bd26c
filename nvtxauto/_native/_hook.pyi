"""The hook. Of the calls that change its state, only one may run at a time."""

from collections.abc import Callable
from types import CodeType
from typing import Any, Literal, NoReturn

from nvtxauto._native._manual import *  # noqa: F403

def locate(stdlib_folder: str, package_folder: str, launcher_modules: tuple[str, ...], /) -> None:
    """Say where the standard library and nvtxauto are, before anything is traced.

    Beneath nvtxauto's code only the user's own functions get ranges. Beneath its
    `launcher_modules`, which start the program, those of installed packages do too.
    """

def glob_matches(glob: str, name: str, /) -> bool:
    """Match as the domain and category filters do."""

def backend_name() -> Literal["sys.monitoring", "frame evaluator", "setprofile"]: ...
def clock_name() -> Literal["counter", "monotonic"]: ...
def read_clocks() -> tuple[int, int]:
    """Return the tick count and the UTC time in nanoseconds, at one moment."""

def attach_outside() -> bool:
    """Turn to the tool that NVTX finds, and tell whether there is one."""

def load_recorder(library: bytes, /) -> None:
    """Load the recorder, or raise OSError. Once that has succeeded, this does nothing."""

def open_recorder(directory: bytes, max_bytes: int, /) -> None:
    """Make the loaded recorder the tool and begin a segment, or raise OSError."""

def close_recorder() -> int:
    """Return the first errno that the segment met, or 0."""

def lend_descriptors(lent: bool, /) -> None:
    """Free the recorder's three spare descriptors, to convert a spool with, or take them again."""

def state_pid() -> None:
    """Send the fact that tells this process from others that have had its id."""

def release_descriptors() -> None:
    """Close all that the recorder keeps for later segments."""

def flush_at_sudden_exit(
    before_exit: Callable[[], object], relay_signal: int, /
) -> Callable[[int], NoReturn]:
    """Return an `os._exit` that first calls `before_exit` and has nsys write out its buffers.

    SIGTERM, SIGHUP and SIGQUIT, where they have their default action, now send `relay_signal`
    to this thread. Its handler must be `flush_and_die`, which does the same before it dies.
    """

def flush_and_die(number: int, frame: object, /) -> None: ...
def flush_in_fork() -> None:
    """Make `flush_at_sudden_exit` hold for this new child too. Otherwise a child ends at once."""

def flush_after_python() -> None:
    """Have nsys write out its buffers once the interpreter has shut down."""

def select(
    include_domain: str, exclude_domain: str, include_category: str, exclude_category: str, /
) -> None:
    """Set the filters on labels. In each, every glob ends in a newline."""

def configure(
    rules: tuple[tuple[int, str, str], ...],
    domain: str,
    linenos: bool,
    c_functions: bool,
    own_code: bool,
    batches: bool,
    max_depth: int,
    min_ns: float,
    budget: float,
    layers: bool,
) -> None:
    """Begin a new trace. A rule is an action, a pattern and a domain."""

def start(
    resumed_code: int, is_nested: bool, shows_running: bool = False, resumes: bool = False, /
) -> None:
    """Begin a period. With what `stop` returned, this thread's running calls are taken up.

    With `shows_running` those of all threads are, as resumptions if it `resumes` a trace.
    """

def rehearse(loop: Callable[[int], object], code: CodeType, route: int, /) -> int:
    """Return the picoseconds of one turn of `loop`, which calls `code`. No call is stored."""

def other_tools() -> int:
    """Return a bit for each sys.monitoring tool id that another tool holds."""

def set_costs(call: int, resumption: int, silent: int, hidden: int, line: int = 0, /) -> None:
    """Say how many picoseconds tracing adds to each kind of call, and to a line beyond `call`."""

def stop() -> int: ...
def was_displaced() -> bool: ...
def missed_lines() -> bool:
    """Tell whether another trace function has kept lines from the hook since the last call."""

def count_held(gives_up: bool, /) -> int:
    """Count the batched ranges that other threads hold after a stop."""

def state(kind: bytes, /, *keys_and_values: bytes) -> None: ...
def name_thread(native_id: int, name: object, /) -> None: ...
def on_collection(phase: str, details: dict[str, int], /) -> None: ...
def watch(
    windows: tuple[tuple[str, int, int], ...],
    on_open: Callable[[int], object],
    on_close: Callable[[int], object],
    /,
) -> None: ...
def unwatch() -> list[int]:
    """Return how many calls each window counted."""

def watch_spool(on_lost: Callable[[], bool], /) -> None:
    """Once the recorder's spool is deleted, call back at traced calls until the answer is True."""

def set_cue_callback(callback: Callable[[int | None], object], /) -> None:
    """It gets the bit of a cue that has ended, or None as a reminder. Set it once."""

def follow_cues(bits: int, /) -> None: ...
def remind(operators: int | None, /) -> bool:
    """Remind every 10 ms once `torch_operators` reaches that count, and for None no more.

    Returns False if the thread for that cannot be started. A forked child is not reminded.
    """

def torch_operators() -> int:
    """Return how many operators PyTorch's profiler has made room for so far, or -1 if unknown."""

def call_profiler(*calls: Callable[[], object]) -> Any:
    """Make calls with PyTorch's profiler log silenced, and return the last one's result.

    No signal handler runs between two that are written in C.
    """

def cut_exit_of_forks() -> None:
    """Have forked children skip the C exit handlers that have been registered so far."""

def uses_cuda() -> bool:
    """Tell whether this process has the primary context of some device."""

def uncounted_calls() -> tuple[int, int, int, int]:
    """Return how many calls had a frame but no range, were live, and were too short to be kept.

    The last is the nanoseconds that tracing took beyond the fixed cost of the ranges.
    """

def seen(subject: Literal["categories", "rules", "functions", "labels"], /) -> list[str]:
    """Return what has run since `configure`, as src/hook/functions/seen.h describes."""
