"""One pass through a region, from entry to exit, blocking or off the event loop."""

from __future__ import annotations

import threading

from nvtxauto._regions import capture
from nvtxauto._regions.event_loop import current_task, off_loop

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Protocol

    from nvtxauto._regions.request import Request
    from nvtxauto._regions.run import Run

    class _Range(Protocol):
        def __enter__(self) -> object: ...
        def __exit__(self, kind: None, error: None, traceback: None, /) -> object: ...


class Stay:
    """Without a `run` it is only its range. `annotate` finds the user's `with` a few frames up."""

    def __init__(self, run: Run | None, request: Request, own_range: _Range) -> None:
        self._run, self._request, self._range = run, request, own_range
        self._caller = _caller()
        self._capture: capture.Capture | None = None

    def is_callers(self) -> bool:
        return self._caller == _caller()

    def held_by(self) -> str | None:
        """Return the name of the run's other region whose trace this one is part of."""
        joined = self._capture
        if joined and joined.is_ours and joined.run is self._run:
            return None if joined.request is self._request else joined.request.name
        return None

    def enter(self) -> None:
        if self._run:
            self._capture = capture.enter(self._run, self._request, self._run.cuda_context())
        self._begin()

    async def enter_async(self) -> None:
        run, request = self._run, self._request
        if run:
            context = run.cuda_context()
            self._capture = capture.join() or await off_loop(
                lambda: capture.enter(run, request, context),
                if_cancelled=lambda entered: entered and entered.leave() and entered.close(context),
            )
        self._begin()

    def exit(self) -> None:
        joined = self._capture
        if joined is None:
            self._close_range()
            return
        context = joined.run.cuda_context()
        try:
            joined.synchronize(context)
        finally:
            if self._end(joined):
                joined.run.deliver(joined.close(context))

    async def exit_async(self) -> None:
        joined = self._capture
        if joined is None:
            self._close_range()
            return
        run, context = joined.run, joined.run.cuda_context()
        try:
            if run.options.cuda_sync:
                await off_loop(lambda: joined.synchronize(context))
        finally:
            if self._end(joined):
                run.deliver(await off_loop(lambda: joined.close(context), run.deliver))
                await run.await_callbacks()

    # The region's range times the block alone. But in the user's capture it may be the trigger,
    # and must then enclose the start and end of annotation, with their facts and last batches.

    def _begin(self) -> None:
        joined = self._capture
        if joined and self._run:
            joined.meet(self._run, self._request, self._caller)
            if joined.is_ours:
                joined.begin()
        self._range.__enter__()
        if joined:
            joined.begin()

    def _end(self, joined: capture.Capture) -> bool:
        if joined.is_ours:
            self._close_range()
            return joined.leave()
        last = joined.leave()
        self._close_range()
        return last

    def _close_range(self) -> None:
        self._range.__exit__(None, None, None)


def _caller() -> tuple[int, int]:
    return threading.get_ident(), id(current_task())
