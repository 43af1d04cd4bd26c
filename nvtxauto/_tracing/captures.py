"""The one capture that a process can have open, and the regions and windows that share it.

The first block opens it, blocks that overlap join it, and the last to leave closes it. Opening
and closing wait for the supervisor, on any thread. Whoever finds a capture that all have left
closes it, so nobody waits for an event loop's thread.

Nothing here imports, or calls what the program can patch. Only `Error` is caught: anything else
comes from a signal handler of the program's, and passes through once the capture is in order.
"""

from __future__ import annotations

import _thread
import sys

from nvtxauto._base import system
from nvtxauto._base.errors import Error
from nvtxauto._base.notes import say
from nvtxauto._storage.spool import has_logs
from nvtxauto._tracing import following, regions, tracer
from nvtxauto._tracing.annotations import annotate

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable, Sequence
    from typing import Any, TypeVar

    from nvtxauto._base.channel import Channel
    from nvtxauto._base.options import Options
    from nvtxauto._results.region import RegionResult

    _T = TypeVar("_T")
    Callbacks = Sequence[Callable[[RegionResult], object]]

__builtins__ = system.UNPATCHED

_MOST_NAMED = 20
_new_lock, _thread_id, _print_exception = _thread.RLock, _thread.get_ident, sys.__excepthook__
_new_flag, _start_thread = _thread.allocate_lock, _thread.start_new_thread
_members = _new_lock()  # held briefly, while a block joins or leaves
_changing: Any = _new_lock()  # held while a capture opens or closes
_capture: Capture | None = None
_inherited: tracer.Tracer | None = None  # of the capture that this process was forked in


class Run:
    """This process's part in a run with regions. Making it binds all that its captures need.

    Their files go into `folder` of the run's `directory`. Without a directory nothing is
    captured, and blocks only make the CUDA calls.
    """

    def __init__(
        self,
        options: Options,
        channel: Channel | None,
        directory: str = "",
        folder: str = "",
        on_region: Callbacks = (),
    ) -> None:
        self.options, self.channel, self.directory, self.folder = (
            options,
            channel,
            directory,
            folder,
        )
        self.takes_blocks = options.capture == "manual" or not directory
        self.is_finished = self.is_launched = False  # the command line makes a launched one
        # Called before this process opens a capture, or records for another's. It may change
        # `folder`, and returns False if the process is not to be traced.
        self.before_capture: Callable[[], bool] = lambda: True
        # Told why a region of this run has no result of its own, or no whole one.
        self.on_loss: Callable[[str], object] = lambda text: None
        self._pid, self._library = system.pid(), tracer.prepare(options)
        names = ("NSYS_", "QUADD_", "NVTXAUTO_NSYS_")
        self._variables = {k: v for k, v in system.variables().items() if k.startswith(names)}
        self.follower: following.Follower | None = None
        self._on_region = on_region
        self._unawaited: list[Awaitable[object]] = []
        self._windows: dict[int, Block] = {}
        self._warned: set[str] = set()
        self._cuda: Any = None
        if options.cuda_profiler or options.cuda_sync:
            from nvtxauto._native import _cuda
            from nvtxauto._tracing import graphs

            self._cuda, self._graphs = _cuda, graphs
        if on_region:
            with _Guard("on_region cannot be called", self):
                from nvtxauto._results.region import RegionReport

                self._read = RegionReport

    def begin(self, watches: bool = False) -> None:
        if watches:
            tracer.watch(self.options.window, self._open_window, self._close_window)
        tracer.filter_manual(self.options)
        regions.runs.append(self)
        if self.channel and self.directory:
            self.follower = following.follower_of(self.channel) or self._follow(self.channel)

    def _follow(self, channel: Channel) -> following.Follower:
        """Nobody can call on the first process of `nsys_profile`, so only its forks listen."""
        follower = following.Follower(channel, lambda: self.before_capture(), self.options.children)
        if self.is_launched:
            if self._library:
                channel.tell("has-tool", self._library, self._variables)
            follower.listen(asks=bool(self.folder))  # The first process has no ancestor to follow.
        return follower

    def end(self, waits: bool = True) -> None:
        """Take no more blocks, and close a capture that is still open.

        A process that is about to exit does not wait: the supervisor writes that trace later.
        """
        system.follow_fork()
        self.is_finished = True
        regions.runs[:] = [run for run in regions.runs if run is not self]
        with _changing:
            capture = _capture
        if capture and capture.run is self:
            capture.synchronize(0, self.captures_graph())
            if was_open := capture.leave(None):
                capture.notes.append(("cut-short", "", "the run ended before the region did"))
            ended = capture.close(0, waits)
            self.deliver(ended if was_open else None)
        if self.follower and not any(run.follower is self.follower for run in regions.runs):
            self.follower.end()

    def inner(self, options: Options, on_region: Callbacks) -> Run:
        """Return a run that writes where this one does, also after the rank has changed."""
        run = Run(options, self.channel, self.directory, self.folder, on_region)

        def before_capture() -> bool:
            is_wanted, run.folder = self.before_capture(), self.folder
            return is_wanted

        run.before_capture = before_capture
        return run

    def block(self, request: dict[str, Any]) -> Block:
        return Block(self, request, annotate(request["name"]))

    def note(self, kind: str, subject: str, text: str) -> None:
        """Add a note to the run as a whole."""
        if self.channel:
            self.channel.tell("note", kind, subject, text)

    def warn(self, text: str, kind: str = "not-traced") -> None:
        """Say it now, and once: the run may go on for hours."""
        if text not in self._warned:
            self._warned.add(text)
            say(text)
            self.on_loss(text)
            if self.channel:
                self.channel.tell("said", kind, text, text)

    def ask_to_open(self, request: dict[str, Any]) -> tuple[str | None, str | None]:
        assert self.channel
        pid = system.pid()
        folder = self.folder or ("" if pid == self._pid else f"pid{pid}")
        library = self._library and tracer.tool_here()
        spool, fork_spool = self.channel.ask(
            "open", request, folder, library, self._variables, self.options.values()
        )
        return spool, fork_spool

    def cuda_context(self) -> int:
        return int(self._cuda.current_context()) if self._cuda else 0

    def captures_graph(self) -> bool:
        """Like the context, it must be asked on the block's own thread."""
        return self.options.cuda_sync and self._graphs.is_being_captured()

    def call_cuda(self, flag: str, function: str, *arguments: int) -> bool:
        try:
            getattr(self._cuda, function)(*arguments)
        except RuntimeError as error:
            if system.is_from_signal_handler(error):
                raise
            self.warn(f"{flag} did nothing: {error}", "cuda")
            return False
        return True

    def read(self, ended: Any) -> RegionResult | None:
        """Return the result for `on_region`, from the supervisor's description of a region."""
        if ended and hasattr(self, "_read"):
            with _Guard(f"region {ended[0]!r} has no result for on_region", self):
                return self._read(*ended).result()
        return None

    def deliver(self, ended: Any) -> None:
        result = self.read(ended) if type(ended) is tuple else ended
        if not result:
            return
        for callback in self._on_region:
            with _Guard("on_region failed, and the program goes on:"):
                outcome = callback(result)
                if hasattr(outcome, "__await__"):
                    self._unawaited.append(outcome)

    async def await_callbacks(self) -> None:
        while self._unawaited:
            with _Guard("on_region failed, and the program goes on:"):
                await self._unawaited.pop(0)

    def _open_window(self, index: int) -> None:
        system.follow_fork()
        window = following.Window(self.options.window[index])
        name = window.name
        with _Guard(f"--window {name!r} was not captured", self):
            assert self.channel
            self.channel.tell("window", index)
            block = self._windows[index] = Block(self, regions.make_request(name), window)
            block.enter()
            joined = block.capture
            if joined and joined.opener is block:
                window.state_first_call()
            if joined and joined.is_ours and joined.run is self and joined.opener is not block:
                holder = joined.opener.request["name"]
                text = f"--window {name!r} opened inside {holder!r}, and is part of that trace"
                self.note("overlap", name, text)

    def _close_window(self, index: int) -> None:
        if block := self._windows.pop(index, None):
            with _Guard(f"--window {block.request['name']!r} has no whole trace", self):
                block.exit()


class _Guard:
    """Keeps a failure from the program: as a warning of `run`, or else with its traceback."""

    def __init__(self, consequence: str, run: Run | None = None) -> None:
        self._consequence, self._run = consequence, run

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, frames: object) -> bool:
        if not isinstance(error, Exception) or system.is_from_signal_handler(error):
            return False
        if self._run:
            self._run.warn(f"{self._consequence}: {error}")
        else:
            say(self._consequence)
            _print_exception(type(error), error, error.__traceback__)
        return True


class Capture:
    """`open` and `close` are slow, and the rest is quick. `leave` and `close` can be repeated."""

    def __init__(self, opener: Block, run: Run) -> None:
        self.opener, self.run = opener, run
        self.blocks: list[Block] = []
        self.notes: list[tuple[str, str, str]] = []
        self.is_ours = False  # nvtxauto started the collection, and not the user
        self._name = opener.request["name"]
        self._others: set[str] = set()
        self._tracer: tracer.Tracer | None = None
        self._has_begun = self._is_profiling = False
        self._ended: object = None

    def open(self, context: int) -> None:
        # The hook notices the end of an inherited capture too, but only after some calls.
        if _inherited and _inherited.is_started and not has_logs(_inherited.spool or ""):
            _inherited.stop()
        if self.run.directory and following.is_free():
            self.is_ours = True  # so that the supervisor hears of the end, if the wait is cut short
            try:
                spool, fork_spool = self.run.ask_to_open(self.opener.request)
            except Error as error:
                self.is_ours = False
                self.run.warn(f"region {self._name!r} was not captured: {error}")
            else:
                self.is_ours = fork_spool is not None
                self._prepare_tracer(spool, fork_spool)
        if self.run.options.cuda_profiler:
            self._is_profiling = self.run.call_cuda("--cuda-profiler", "start_profiler", context)

    def _prepare_tracer(self, spool: str | None, fork_spool: str | None) -> None:
        follower = self.run.follower
        if follower:
            follower.make_way()
        if fork_spool or tracer.current() is None:  # else an attachment has nsys, and annotates
            self._tracer = tracer.Tracer(self.run.options, spool, awaits_torch=False)
        if fork_spool and self._tracer and follower:
            tracer.fork_spool, follower.bequest = fork_spool, (fork_spool, self._tracer)

    def begin(self) -> None:
        """Switch automatic annotation on. That is best done on the block's own thread."""
        with _members:
            if self._tracer and self.blocks and not self._has_begun:
                self._has_begun = True
                try:
                    self._tracer.start()
                except Error as error:
                    self.run.warn(f"region {self._name!r} has no automatic ranges: {error}")

    def meet(self, block: Block, run: Run) -> None:
        """Remember the blocks that overlap from other runs, threads and tasks, for the notes."""
        name = block.request["name"]
        if self.run.directory and self.run is not run:
            trace = f"the trace of {self._name!r}, in {self.run.directory}"
            text = f"region {name!r} overlapped, and is in {trace}, for as long as that lasted"
            run.on_loss(text)
            if self.run.channel is not run.channel:
                run.note("overlap", name, text)
        if block.caller != self.opener.caller and len(self._others) < _MOST_NAMED:
            self._others.add(name)

    def synchronize(self, context: int, captures_graph: bool) -> None:
        if self.run.options.cuda_sync and self is _capture and self.blocks:
            self.run.call_cuda("--cuda-sync", "synchronize", context, captures_graph)

    def leave(self, block: Block | None) -> bool:
        """Take a block out, or with None all. True for the last, which stops annotation."""
        with _members:
            had_blocks = bool(self.blocks)
            self.blocks[:] = [other for other in self.blocks if block and other is not block]
            if self.blocks or self is not _capture:
                return False
            if self._tracer:
                self._tracer.stop()
            return had_blocks

    def close(self, context: int, waits: bool = True) -> object:
        """Once all have left, have the trace written. Returns the region's description."""
        global _capture
        with _changing:
            if self is _capture and not self.blocks:
                try:
                    if self._tracer:
                        self._tracer.close()
                    if self._is_profiling:
                        self._is_profiling = False
                        self.run.call_cuda("--cuda-profiler", "stop_profiler", context)
                finally:
                    _capture = None
                    if self.is_ours and self.run.follower:
                        tracer.fork_spool = self.run.follower.bequest = None
                    self._report(waits)
        return self._ended

    def _report(self, waits: bool) -> None:
        channel = self.run.channel
        if channel is None or not self.is_ours:
            for note in self._tracer.seen.notes if self._tracer else ():
                self.run.note(*note)
            return
        if names := ", ".join(map(repr, sorted(self._others))):
            text = f"it also holds regions of other threads or tasks: {names}"
            self.notes.append(("overlap", "", text))
        if self._tracer and self._has_begun and self.run.before_capture():  # else it was discarded
            self._tracer.seen.notes += self.notes
            channel.tell("observe", vars(self._tracer.seen))
        try:
            self._ended = channel.ask("close") if waits else None
        except Error as error:
            self.run.warn(f"region {self._name!r} has no whole trace: {error}")


class Block:
    """One pass through a region or window. Without a `run` it is only its range."""

    def __init__(self, run: Run | None, request: dict[str, Any], own_range: Any) -> None:
        system.follow_fork()
        self._run, self.request, self._range = run, request, own_range
        self.caller = _caller()
        self.capture: Capture | None = None
        self._is_in_range = False

    def is_callers(self) -> bool:
        return self.caller == _caller()

    def enter(self) -> None:
        try:
            if self._run:
                self._join_or_open(self._run, self._run.cuda_context())
            self._begin()
        except BaseException:
            self._abandon()
            raise

    async def enter_async(self) -> None:
        if (run := self._run) and not self._join():
            context = run.cuda_context()
            await off_loop(lambda: self._join_or_open(run, context), lambda _: self._abandon())
        try:
            self._begin()
        except BaseException:
            self._abandon()
            raise

    def exit(self) -> None:
        try:
            system.follow_fork()
            capture = self.capture
            context = capture.run.cuda_context() if capture else 0
            if capture:
                capture.synchronize(context, capture.run.captures_graph())
            ended = capture.close(context) if self._leave() and capture else None
        except BaseException:
            self._abandon()
            raise
        if capture:
            capture.run.deliver(ended)

    async def exit_async(self) -> None:
        system.follow_fork()
        if (capture := self.capture) is None:
            return self.exit()
        run, context = capture.run, capture.run.cuda_context()
        try:
            if run.options.cuda_sync:
                captures_graph = run.captures_graph()
                await off_loop(lambda: capture.synchronize(context, captures_graph))
        finally:
            if self._leave():
                run.deliver(await off_loop(lambda: run.read(capture.close(context)), run.deliver))
                await run.await_callbacks()

    def _join(self) -> bool:
        with _members:
            if _capture and _capture.blocks:
                self.capture = _capture
                _capture.blocks.append(self)
        return self.capture is not None

    def _join_or_open(self, run: Run, context: int) -> None:
        global _capture
        # A signal handler or a finalizer may have interrupted this thread's own opening or closing.
        if _changing._is_owned() or self._join():
            return
        with _changing:
            if self._join() or run.is_finished or not run.before_capture():
                return
            if _capture:
                _capture.close(context)
            _capture = self.capture = Capture(self, run)
            self.capture.open(context)
            self.capture.blocks.append(self)

    # The block's range times the block alone. But in the user's capture it may be the trigger,
    # and must then enclose the start and end of annotation, with their facts and last batches.

    def _begin(self) -> None:
        capture = self.capture
        if capture and self._run:
            capture.meet(self, self._run)
            if capture.is_ours:
                capture.begin()
        self._range.__enter__()  # `annotate` finds the user's `with` a few frames up
        self._is_in_range = True
        if capture:
            capture.begin()

    def _leave(self) -> bool:
        capture = self.capture
        is_last = capture is not None and not capture.is_ours and capture.leave(self)
        if self._is_in_range:
            self._is_in_range = False
            self._range.__exit__(None, None, None)
        return is_last or (capture is not None and capture.leave(self))

    def _abandon(self) -> None:
        """Put things in order after an exception or a cancellation, at whatever step it came."""
        self._leave()
        if self.capture:
            self.capture.close(0)


def _caller() -> tuple[int, int]:
    """Return what tells the calling thread and asyncio task from all others."""
    loop = _running_loop()
    find: Any = system.module_global("_asyncio", "current_task")
    tasks: Any = system.module_global("_asyncio", "_current_tasks")  # before Python 3.12
    return _thread_id(), id(loop and (find(loop) if find else tasks.get(loop)))


def _running_loop() -> Any:
    """Tests patch the names in `asyncio`, so this and `_caller` ask the C module behind it."""
    running: Any = system.module_global("_asyncio", "_get_running_loop")
    return running() if running else None


async def off_loop(
    work: Callable[[], _T], if_cancelled: Callable[[_T], object] = lambda result: None
) -> _T:
    """Do `work` on a thread, off asyncio's loop. It runs to its end even if the task is cancelled.

    The loop's executor will not do: it may be full of threads that wait for this very work.
    Nor will `threading`, whose own calls would show in the region.
    """
    loop = _running_loop()
    if loop is None:
        return work()  # another kind of loop, which we cannot wake from a thread
    done = loop.create_future()
    results: list[_T] = []
    # Whoever comes second, the finished work or the cancellation, cleans up.
    first = _new_flag()

    def in_thread() -> None:
        failure = None
        try:
            results.append(work())
        except Exception as error:
            failure = error
        if first.acquire(blocking=False):
            try:
                loop.call_soon_threadsafe(lambda: None if done.done() else done.set_result(failure))
            except RuntimeError:
                pass  # the loop is closed
        elif results:
            if_cancelled(results[0])

    try:
        _start_thread(in_thread, ())
    except RuntimeError:
        return work()  # the interpreter is shutting down
    try:
        if failure := await done:
            raise failure
    except BaseException:
        if not first.acquire(blocking=False) and results:
            _start_thread(if_cancelled, (results[0],))
        raise
    return results[0]


def _follow_fork() -> None:
    """In a child that was born inside a capture, regions are plain ranges until that one ends."""
    global _members, _changing, _capture, _inherited
    parents, _capture, _members, _changing = _capture, None, _new_lock(), _new_lock()
    if parents and parents._tracer and parents._tracer.is_started:
        _inherited = parents._tracer
        _inherited.stop_with_spool()


system.at_fork(after_in_child=_follow_fork)
