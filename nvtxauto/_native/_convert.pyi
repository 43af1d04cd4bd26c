from collections.abc import Callable

# Writes the segments with these logs into the empty file `output`, without the GIL. Returns for
# each: the path of its buffers, its state, pid, ranges, dropped ranges, the number of the reason
# for dropping them, whether it is damaged, its clock (a tick count, the trace's time of that, and
# the nanoseconds of a tick), its process's global id, and the tick count at which it opened.
# An OSError has a filename if a log was the cause.
def convert(
    logs: tuple[bytes, ...], output: bytes, progress: Callable[[str, int, int], object] | None, /
) -> tuple[tuple[str, str, int, int, int, int, bool, tuple[int, float, float], int, int], ...]: ...

# Adds each text, an encoded fact, as a mark at time 0 to a trace of ours or an export of nsys,
# without the GIL. An OSError leaves the file as it was.
def add_facts(path: bytes, texts: tuple[bytes, ...], /) -> None: ...
