from collections.abc import Callable

# Kind; the index of a thread, or of the process of a range kept apart; then the name, domain,
# category, whether it is automatic, and with `merge_names` what is common to its instances. The
# name is that too if there are several.
_Named = tuple[int, int, str, str, str, bool, str | None]
# Kind, index, the number and busy time of each GPU in use, and with any its start, its end and
# the time in which PyTorch's profiler was off.
_Process = tuple[int, int, list[tuple[int, int]], int, int, int]
_Frame = _Named | _Process
# Rows, those of start/end ranges, frames, whether there is CUDA data, and na_links' doubtful time.
_Tree = tuple[bytes, bytes, list[_Frame], bool, int]
_Progress = Callable[[str, int, int], object] | None
# An na_source: rows, new frames, rules, least total time, least GPU time.
_Source = tuple[bytes, bytes, bytes, int, int]

def build(
    trace: object,
    kernels: bool,
    merge_names: bool,
    link_threads: bool,
    idle_once: bool,
    by_task: bool,
    roles: dict[str, int],
    progress: _Progress,
    /,
) -> _Tree:
    """The arguments are na_calltree_options, with names for labels."""

def find_losses(
    trace: object,
    raw: bool,
    roles: dict[str, int],
    claim: Callable[[_Tree], bytes],
    progress: _Progress,
    /,
) -> tuple[bytes, bytes, bytes, bytes]:
    """Build a tree, have `claim` give a byte for each frame, and share out the GPUs' lost time.

    Without `raw` and without CUDA data, the tree and the losses are less what tracing cost.
    Returns arrays of na_loss, na_device_split and na_timing, and each process's end of warm-up.
    """

def new_table() -> object: ...
def graft(table: object, source: _Source, wants_share: bool, /) -> bytes: ...
def rows(table: object, /) -> bytes: ...
def invert(source: _Source, depth: int, /) -> bytes: ...
def less_overhead(rows: bytes, /) -> bytes:
    """Return a copy with what tracing cost taken off the total and self times."""

def fit(pattern: bytes, name: str, domain: str, automatic: bool, module: str, file: str, /) -> int:
    """Return 0 if the pattern does not fit the range, 1 if only as its script's name, else 2."""

def common_name(name: str, /) -> str:
    """Drop what tells instances apart: `aten::mm, op_id = 7`, `step 12`, `token_3_load`."""
