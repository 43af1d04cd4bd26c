"""Records for captures that other processes have opened: an ancestor's, or `nvtxauto attach`.

A native thread sleeps until a supervisor rings for it (src/support/os/listener.h). It then asks
for the orders, which name every capture that this process should be in, and makes that so. That of
a region is named by its spool. `_run/followers.py` is the other side. The rules of `captures.py`
hold here too.
"""

from __future__ import annotations

import _thread

from nvtxauto._base import system
from nvtxauto._base.channel import NO_CONNECTION, Channel
from nvtxauto._base.errors import Error
from nvtxauto._base.options import Options, window_name
from nvtxauto._native import _hook
from nvtxauto._tracing import tracer
from nvtxauto._tracing.annotations import end_range, start_range

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    # A spool, options, whether to record now, and whether nsys holds the capture.
    Order = tuple[str, dict[str, Any], bool, bool]

__builtins__ = system.UNPATCHED

_PATIENCE_NS = 2 * 10**9  # with a supervisor
_new_lock = _thread.RLock
_lock: Any = _new_lock()
_followers: list[Follower] = []
_errands: list[Callable[[], object]] = []  # for the listener
_forebears: list[int] = []  # the processes that this one was forked from, the parent first
_pid = system.pid()


class Window:
    """A window's range. Its calls may have different callers and threads, so it cannot nest."""

    def __init__(self, window: tuple[str, int, int]) -> None:
        self._window, self.name = window, window_name(window)

    def __enter__(self) -> None:
        self._id = start_range(self.name)

    def __exit__(self, *exception: object) -> None:
        end_range(self._id)

    def state_first_call(self) -> None:
        """For the window that a capture begins with, so that readers can number the calls."""
        pattern = self._window[0].encode(errors="backslashreplace")
        _hook.state(b"window", b"pattern", pattern, b"first", b"%d" % self._window[1])


class _Duty:
    """This process's part in one capture."""

    def __init__(self, own: tracer.Tracer, is_inherited: bool = False) -> None:
        self.tracer, self.is_inherited = own, is_inherited
        self.is_recording = is_inherited  # as ordered, which may have failed
        self.is_watching = self.has_had_window = False
        self.is_wanted = True
        self.windows: dict[int, Window] = {}

    def end(self) -> dict[str, Any]:
        """Return what was seen."""
        self.tracer.close()
        seen = self.tracer.seen
        if self.is_watching:
            self.is_watching, counted = False, tracer.unwatch()
            seen.window_calls = counted.window_calls
            seen.functions |= counted.functions
        return vars(seen)


class Follower:
    """Obeys one supervisor, here and in forked children.

    `admits` is asked before each capture, and says whether this process is to be traced.
    """

    def __init__(
        self,
        channel: Channel,
        admits: Callable[[], bool] = lambda: True,
        follows_forks: bool = True,
    ) -> None:
        self.channel, self._admits = channel, admits
        self._follows_forks = follows_forks
        # The spool and tracer of this process's own capture, which a forked child goes on with.
        self.bequest: tuple[str, tracer.Tracer] | None = None
        self._duties: dict[str, _Duty] = {}
        self._is_listening = False
        _followers.append(self)

    def listen(self, asks: bool = True) -> None:
        """With `asks`, a capture that is open already has all calls from here on."""
        with _lock:
            self._is_listening = True
            if self._report_listener() and asks:
                self.catch_up(is_first=True)

    def make_way(self) -> None:
        """This process opens a capture of its own, and so may have to leave others."""
        if self._duties:
            self.catch_up()

    def reconsider(self) -> None:
        """`admits` has changed its answer, in the middle of any captures. Raises Error."""
        with _lock:
            is_wanted = self._admits()
            if self.bequest and not is_wanted:
                self.bequest[1].discard()
            for duty in self._duties.values():
                duty.is_wanted = is_wanted
                if not is_wanted:
                    duty.tracer.discard()
                elif duty.is_recording:
                    duty.tracer.start()

    def catch_up(self, is_first: bool = False) -> bool:
        """Ask for the orders, and obey them. Returns False if they did not come in time."""
        with _lock:
            if not self._is_listening:
                return True
            try:
                orders = self.channel.ask("orders", patience_ns=_PATIENCE_NS)
            except Error:
                orders = None if is_first else {}
            if orders is not None:
                self._obey(orders)
            return orders is not None

    def end(self) -> None:
        was_listening, self._is_listening = self._is_listening, False
        with _lock:
            if was_listening:
                self._obey({})
                self.channel.tell("stops-listening")
            _followers[:] = [each for each in _followers if each is not self]
            if was_listening:
                _stop_if_idle()

    def _report_listener(self) -> bool:
        thread = system.start_listener(_answer_ring, _come_back)
        return self.channel.tell("listens", thread, _forebears, self._held())

    def _held(self) -> dict[str, bool]:
        return {name: duty.is_recording for name, duty in self._duties.items()}

    def _obey(self, orders: dict[str, Order]) -> None:
        before, seen, failures = self._held(), {}, {}
        for name in [name for name in reversed(self._duties) if name not in orders]:
            # It stays listed until it has ended, or a fork meanwhile would be traced for good.
            seen[name] = self._duties[name].end()
            self._duties.pop(name, None)
            if tracer.current() is None and not self.bequest:
                tracer.fork_spool = None
        for name, order in orders.items():
            try:
                self._carry_out(name, order)
            except Error as error:
                failures[name] = str(error)
        if self._held() != before:
            self.channel.tell("obeyed", self._held(), seen, failures)
        _watch_supervisor()

    def _carry_out(self, name: str, order: Order) -> None:
        spool, values, records, by_nsys = order
        duty = self._duties.get(name)
        if duty is None:
            is_wanted, options = self._admits(), Options.of(values)
            own_spool = None if by_nsys and tracer.tool_here() else spool
            duty = _Duty(tracer.Tracer(options, own_spool, shows_running=True))
            self._duties[name], duty.is_wanted = duty, is_wanted
            if options.window and is_wanted:
                tracer.watch(
                    options.window,
                    lambda index: self._open_window(name, index),
                    lambda index: self._close_window(name, index),
                )
                duty.is_watching = True
        if records != duty.is_recording:
            duty.is_recording = records
            if not records:
                duty.tracer.stop()
            elif duty.is_wanted:
                tracer.fork_spool = spool if by_nsys else tracer.fork_spool
                duty.tracer.start()

    def _open_window(self, name: str, index: int) -> None:
        system.follow_fork()
        try:
            self.channel.ask("window-opens", index)
        except Error:
            return  # The attachment has ended, or has been told why.
        with _lock:
            self.catch_up()
            if (duty := self._duties.get(name)) and duty.tracer.is_started:
                window = duty.windows[index] = Window(duty.tracer.options.window[index])
                window.__enter__()
                if not duty.has_had_window:
                    duty.has_had_window = True
                    window.state_first_call()

    def _close_window(self, name: str, index: int) -> None:
        system.follow_fork()
        with _lock:
            if (duty := self._duties.get(name)) and (window := duty.windows.pop(index, None)):
                window.__exit__()
            self.channel.tell("window-closes", index)
            self.catch_up()


def follower_of(channel: Channel | None) -> Follower | None:
    return next((each for each in _followers if each.channel is channel), None)


def is_free() -> bool:
    """Tell whether a region may open: all that records here does so for another process.

    In a child that was born inside a capture, regions are plain ranges until that one ends.
    """
    duties = [duty for each in list(_followers) for duty in list(each._duties.values())]
    return tracer.current() in [None, *(duty.tracer for duty in duties if not duty.is_inherited)]


def end_all() -> None:
    system.follow_fork()
    for follower in list(_followers):
        follower.end()


def on_listener(errand: Callable[[], object]) -> None:
    """Have the listener do something soon. Unlike a thread of Python's, it is sure of a turn."""
    system.follow_fork()
    with _lock:
        _errands.append(errand)
        _wake()


def _wake() -> None:
    system.ring(system.pid(), system.start_listener(_answer_ring, _come_back))


def _watch_supervisor() -> None:
    """Have the listener wake if the connection to the supervisor of a capture is lost."""
    busy = [each.channel.connection for each in _followers if each._duties]
    system.watch_connection(*(busy[-1] if busy else NO_CONNECTION))


def _stop_if_idle() -> None:
    if not (_errands or any(each._is_listening for each in _followers)):
        system.stop_listener()


def _answer_ring() -> None:
    system.follow_fork()
    with _lock:
        while _errands:
            _errands.pop(0)()
        _stop_if_idle()
    for follower in list(_followers):
        while not follower.catch_up():
            pass


def _come_back() -> None:
    """The listener has stepped aside for a fork."""
    if not system.has_followed_fork():
        return  # This call was the parent's. The child's handlers start its own listener.
    try:
        _report_listeners()
    except BaseException:
        _report_listeners()  # A signal handler must not leave the process deaf.
        raise


def _report_listeners() -> None:
    with _lock:
        for follower in _followers:
            if follower._is_listening:
                follower._report_listener()
        if _errands:
            _wake()


def _follow_fork() -> None:
    """The child's tracers have begun again by now."""
    global _lock, _pid
    _lock = _new_lock()
    _errands.clear()
    _forebears.insert(0, _pid)
    _pid = system.pid()
    for follower in list(_followers):
        for duty in follower._duties.values():  # The listener may have been starting or stopping.
            duty.is_recording = duty.tracer.is_started if duty.is_wanted else duty.is_recording
        bequest, follower.bequest = follower.bequest, None
        if bequest and bequest[1].is_started:
            follower._duties[bequest[0]] = _Duty(bequest[1], is_inherited=True)
        if follower._follows_forks:
            _watch_supervisor()  # Later, this would wake the listener while the child sets out.
            follower.listen()
        else:
            _followers.remove(follower)


system.at_fork(
    before=system.listener_before_fork,
    after_in_parent=system.listener_after_fork,
    after_in_child=_follow_fork,
)
