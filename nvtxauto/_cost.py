"""Estimates what tracing a call costs on this machine, for the budget and the overhead hint.

Timing the hook itself would put ranges into the trace. So the costs are multiples of an untraced
call's time, which benchmarks/overhead.py prints beside the measured ones.
"""

from __future__ import annotations

import sys
import time


class Costs:
    """Nanoseconds that one call gains."""

    def __init__(self, untraced: float) -> None:
        interpreter = untraced * (1.0 if sys.version_info >= (3, 12) else 2.5)
        self.silent = interpreter  # a frame but no range
        self.plain = interpreter + 25  # recorded or batched
        self.bounded = interpreter + 45  # the same, under a budget
        self.live = interpreter + 450


_costs: Costs | None = None


def call_costs() -> Costs:
    """Measure once. Call it while nothing is traced."""
    global _costs
    if _costs is None:
        _costs = Costs(min(_time_calls(500) for _ in range(6)))
    return _costs


def _time_calls(count: int) -> float:
    def nothing(value: int) -> int:
        return value

    start = time.perf_counter_ns()
    for value in range(count):
        nothing(value)
    return (time.perf_counter_ns() - start) / count
