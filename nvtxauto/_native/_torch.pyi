from collections.abc import Callable
from typing import TypedDict

_Progress = Callable[[str, int, int], object] | None

# Each distinct name is listed once, after an empty one. A number that the file lacks is -1.
class _Summary(TypedDict):
    functions: list[str]  # of Python calls and modules, without " object at ADDRESS>"
    gpu_names: list[str]  # of kernels, copies and memsets
    threads: list[tuple[int, int, str, str, bool]]  # pid, tid, name, process's name, has events
    devices: list[tuple[int, str, int, int]]  # id, name, bytes of memory, multiprocessors
    rank: int
    calls: int  # of a GPU's runtime or driver
    mended: int  # events that were not valid JSON
    unreadable: int
    unsized: int  # copies whose size the file lacks
    unknown: int  # events of other categories
    unknown_category: str

# Reads a trace of PyTorch's profiler into a capsule, without the GIL. For a file that is refused it
# returns the kind of refusal and its cause.
def read(path: bytes, progress: _Progress, /) -> tuple[object, _Summary] | tuple[str, str]: ...

# Writes the capsule's events into the empty file `output`, once, without the GIL. `threads`,
# `functions` and `gpu_names` follow the summary's lists.
def write(
    profile: object,
    output: bytes,
    progress: _Progress,
    processes: tuple[tuple[str, int], ...],  # name, global id of a thread; the main process first
    threads: tuple[tuple[str, int], ...],  # name, global id
    categories: tuple[tuple[str], ...],  # of the functions, numbered from 1
    functions: tuple[tuple[str, int, bool], ...],  # name, category, whether a thread starts in it
    gpu_names: tuple[tuple[str, int, int, int], ...],  # short name, copyKind, srcKind, dstKind
    facts: tuple[tuple[str], ...],
    /,
) -> None: ...
