"""The CUDA driver. Each function raises RuntimeError with the cause when the driver fails."""

def version() -> int: ...
def current_context() -> int:
    """Return the calling thread's context, for use on another thread, or 0. This never raises."""

def start_profiler(context: int, /) -> None: ...
def stop_profiler(context: int, /) -> None: ...
def synchronize(context: int, is_capturing: bool, /) -> None:
    """Wait for the work of `context`, and of every GPU that the program uses.

    It refuses if the caller knows that a graph is being captured, or a blocking stream captures.
    """

def is_capturing(stream: int, /) -> bool:
    """Tell whether a graph is being captured on that stream. False if the driver fails."""
