"""Measures what tracing adds to a call, so that reports can take it off and a budget can count it.

Two small loops are timed while the hook is off, and again once it runs. That takes about a fifth of
a millisecond, which a busy machine can spoil. So a long period repeats it at its end, and the least
of all times counts.

Reports charge half of a call's cost to its own self time, and half to its caller's. All other
costs count in the range that was running: calls that are traced but not stored, naming a function,
writing a buffer, a live range under nsys and a switch of tasks (src/hook/delivery/spent.h).
"""

from __future__ import annotations

from nvtxauto._base import system
from nvtxauto._native import _hook

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from types import CodeType
    from typing import Any

    from nvtxauto._base.options import Options

    Case = tuple[Callable[[int], None], CodeType, int]  # the arguments of `rehearse`

__builtins__ = system.UNPATCHED

# As in na_route, in src/hook/functions/sites.h.
_HIDDEN, _SILENT, _RECORDED = 0, 1, 5


def _function(value: int) -> int:
    return value + 1


def _calls(turns: int) -> None:
    value = 0
    for _ in range(turns):
        value = _function(value)


def _generator(turns: int) -> Iterator[int]:
    for value in range(turns):  # noqa: UP028 - `yield from` takes another way through the interpreter
        yield value


def _resumptions(turns: int) -> None:
    for _ in _generator(turns):
        pass


def _two_lines(turns: int) -> None:
    value = 0
    for _ in range(turns):
        value += 1


def _hidden_call() -> Case:
    """Hidden code reports nothing until the next start, so this case has copies of its own."""
    names: dict[str, Any] = {"__name__": __name__, "__builtins__": __builtins__}
    make: Any = type(_function)
    names["_function"] = make(_function.__code__.replace(), names)
    return make(_calls.__code__.replace(), names), names["_function"].__code__, _HIDDEN


_CALL: Case = _calls, _function.__code__, _RECORDED
_RESUMPTION: Case = _resumptions, _generator.__code__, _RECORDED
_SILENT_CALL: Case = _calls, _function.__code__, _SILENT
_HIDDEN_CALL = _hidden_call()
_CASES = _CALL, _RESUMPTION, _SILENT_CALL, _HIDDEN_CALL  # in the order of `set_costs`
_LINES: Case = _two_lines, _two_lines.__code__, _RECORDED  # timed only for --lines
_LONG_PERIOD_NS = 50_000_000

# The least time of a turn of each case, in picoseconds: untraced, and for each kind of settings.
_untraced: dict[Case, int] = {}
_traced: dict[object, dict[Case, int]] = {}
# The sys.monitoring tools that were on then. They hear the loops too, and so add to both times.
_other_tools = 0


def _cases(options: Options | None) -> tuple[Case, ...]:
    return (*_CASES, _LINES) if options and options.lines else _CASES


def _time(least: dict[Case, int], cases: tuple[Case, ...]) -> None:
    for case in cases:
        time = _hook.rehearse(*case)
        least[case] = min(time, least.get(case, time))


def prepare(options: Options | None = None) -> None:
    """Call it before the hook is switched on."""
    global _untraced, _traced, _other_tools
    if (tools := _hook.other_tools()) != _other_tools:
        _untraced, _traced, _other_tools = {}, {}, tools
    if len(_untraced) < len(cases := _cases(options)):
        _time(_untraced, cases)


class Costs:
    """Those of one period. Make it right after the hook has started."""

    def __init__(self, options: Options) -> None:
        self._backend = _hook.backend_name()
        bounds = options.budget, options.min_duration, options.max_depth, options.lines
        kind = self._backend, options.annotate_cfuncs, *map(bool, bounds)
        self._untraced, self._times = _untraced, _traced.setdefault(kind, {})
        self._is_revised = False
        self._cases = _cases(options)
        if len(self._times) < len(self._cases):
            _time(self._times, self._cases)
        _hook.set_costs(*self._added())
        self._state()

    @property
    def call_ps(self) -> int:
        return self._added()[0]

    def before_stop(self, period_ns: int) -> None:
        if period_ns >= _LONG_PERIOD_NS:
            _time(self._times, _CASES)
            self._is_revised = True

    def after_stop(self) -> None:
        if self._is_revised:
            self._is_revised = False
            _time(self._untraced, _CASES)
            self._state(b"revises", b"1")

    def _added(self) -> list[int]:
        """A call costs at least its excess over a hidden one, even if `_untraced` is spoilt."""
        call, *others = (max(0, self._times[case] - self._untraced[case]) for case in _CASES)
        call = max(call, self._times[_CALL] - self._times[_HIDDEN_CALL])
        if _LINES in self._cases:
            others.append(max(0, (self._times[_LINES] - self._untraced[_LINES]) // 2 - call))
        return [call, *others]

    def _state(self, *more: bytes) -> None:
        call, resumption, *_ = self._added()
        times = b"call_ps", b"%d" % call, b"resumption_ps", b"%d" % resumption
        _hook.state(b"cost", *times, b"backend", self._backend.encode(), *more)
