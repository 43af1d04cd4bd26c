from collections.abc import Callable
from typing import TypeAlias

_Progress: TypeAlias = Callable[[str, int, int], object] | None
_Tag: TypeAlias = tuple[str, str, bool]  # domain, name, automatic
_Style: TypeAlias = tuple[
    str, str, str, str, int, bool
]  # kind, name, domain, category, ARGB, automatic
# The arrays of an na_plot_request (src/trace/timeline/plots.h), in its order, and `at_any_depth`.
_PlotRequest: TypeAlias = tuple[bytes, bytes, bytes, bytes, bytes, bytes, bool, bytes]

def write_perfetto(
    capsule: object, fd: int, process_names: tuple[str, ...], progress: _Progress, /
) -> None: ...

# Writes the JSON array of profiles. Returns the frames' names, and the fullest profile's index.
def write_speedscope_profiles(
    capsule: object, fd: int, process_names: tuple[str, ...], progress: _Progress, /
) -> tuple[list[str], int]: ...

# Each entry: whether it sums over all callers, caller, callee, calls, primitive calls, self time
# and total time.
def call_graph(
    capsule: object, progress: _Progress, /
) -> list[tuple[bool, _Tag | None, _Tag, int, int, int, int]]: ...

# The tracks as JSON, the styles, the number of boxes, the trace's start and end, the threshold, and
# how many items were folded and omitted. src/trace/timeline/fold.h has the details.
def fold(
    numbering: object, box_limit: int, progress: _Progress, /
) -> tuple[str, list[_Style], int, int, int, int, int, int]: ...

# For each of the first counters: its name, process, counts of samples and of steps, and the fields
# of those steps (src/trace/timeline/steps.h): start (after the previous one's; the first after the
# trace's), last value and count, and with several samples their duration, low, high and missing.
# A value that is not finite is text.
def fold_counters(
    capsule: object, counter_limit: int, step_limit: int, /
) -> list[tuple[str, int, int, int, list[float | str]]]: ...

# The name, domain and category of each label, and whether it is automatic.
def labels(capsule: object, /) -> list[tuple[str, str, str, bool]]: ...

# A numbering (src/trace/timeline/numbers.h). `firsts` gets the index of a process, and returns the
# number of each label's first call there, 32 bits wide.
def number_calls(
    capsule: object, roles: dict[str, int], firsts: Callable[[int], bytes], /
) -> object: ...

# Each plot is the count and the total duration of its calls, and then five fields for each call
# that it keeps: start (after the previous one's; the first after the trace's), duration, number
# (less the previous one's), the index of its thread, and its depth.
def plot_calls(
    numbering: object, request: _PlotRequest, progress: _Progress, /
) -> list[list[int]]: ...
