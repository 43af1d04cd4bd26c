"""What one process lost, where and why (src/trace/calltree/losses.h). Findings start from it."""

from __future__ import annotations

import heapq
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from nvtxauto._analysis import paths as p
from nvtxauto._analysis.frames import HEADINGS, Frame
from nvtxauto._analysis.trace import Trace

# The values of na_loss_cause.
CPU, FEED, LAUNCH, HELD, SYNC, PAGEABLE, COPY, ALLOCATION, LOADING, COLLECTIVE, QUEUE = range(11)
FIRST_CLAIM, FINAL = 11, 0x80

LOOP_CALLS = 3  # what happens this often is in a loop
_LONG_GAP_NS = 500_000_000  # Nsight Systems' rule for gaps has the same
_LEAST_NS_WITHOUT_GPU = 10_000_000
# Manual ranges that PyTorch and other libraries make, and that are no place for the user to go.
_LIBRARY_RANGE = re.compile(
    r"::|^(nccl|gloo|cublas|cudnn|MPI_|Optimizer\.|enumerate\(|record_param_comms)|Backward\d+$"
    r"|^(DistributedDataParallel\.forward|Torch-Compiled Region|CompiledFunction|triton_)"
)


class Loss(NamedTuple):
    """An na_loss, without its process. Times that were lost are per GPU."""

    row: int
    cause: int
    lost_ns: int
    early_ns: int
    late_ns: int
    times: int
    call_ns: int
    steady_times: int
    covered_ns: int
    copies_in: int
    copies_out: int
    size: int
    overhead_ps: int
    steady_overhead_ps: int
    last_start: int
    worst_start: int
    worst_end: int
    worst_ns: int
    meanwhile_row: int
    meanwhile_ns: int

    @property
    def steady_ns(self) -> int:
        return self.lost_ns - self.early_ns - self.late_ns

    @property
    def is_warm_up(self) -> bool:
        """Whether it lies mostly outside the steady state: before it, or seldom after."""
        return self.early_ns + self.late_ns > self.steady_ns

    @property
    def ruling_ns(self) -> int:
        """The part to judge it by."""
        return self.lost_ns if self.is_warm_up else self.steady_ns

    @property
    def recurs(self) -> bool:
        return self.steady_times >= LOOP_CALLS

    def overhead_ns(self, ns: int, warm_up: bool = False) -> int:
        """Return the cost of tracing that goes with `ns` of the steady part, or else of all."""
        if warm_up or not self.steady_ns:
            return self.overhead_ps * ns // (self.lost_ns * 1000 or 1)
        return self.steady_overhead_ps * ns // (self.steady_ns * 1000)

    def part(self, ns: int) -> Loss:
        """Return `ns` of this loss, with their share of the overhead."""
        ps = self.overhead_ps * ns // (self.lost_ns or 1)
        return self._replace(lost_ns=ns, overhead_ps=ps, steady_overhead_ps=ps)

    def unsteady_part(self, ns: int) -> Loss:
        """The same for a part of what was lost outside the steady state."""
        ps = self.overhead_ps - self.steady_overhead_ps
        return self._replace(lost_ns=self.early_ns + self.late_ns, overhead_ps=ps).part(ns)


def add_up(losses: Sequence[Loss]) -> Loss:
    """Return the sum, with the row of the largest."""
    largest = max(losses, key=lambda loss: (loss.lost_ns, loss.covered_ns))
    worst = max(losses, key=lambda loss: (loss.steady_ns > 0, loss.worst_ns))
    sums = map(sum, zip(*(loss[2:-6] for loss in losses), strict=True))
    meanwhile = max(losses, key=lambda loss: loss.meanwhile_ns)
    last_start = max(loss.last_start for loss in losses)
    total = Loss._make([*largest[:2], *sums, last_start, *worst[-5:-2], *meanwhile[-2:]])
    if total.cause > HELD:
        return total
    times, steady_times = max((loss.times, loss.steady_times) for loss in losses)
    return total._replace(times=times, steady_times=steady_times)


class Timing(NamedTuple):
    """An na_timing."""

    row: int
    calls: int
    total_ns: int
    first_start: int
    first_end: int
    first_ns: int
    median_ns: int
    longest_start: int
    longest_end: int
    longest_ns: int
    later_ns: int


class Split(NamedTuple):
    """An na_device_split."""

    process: int
    number: int
    in_use: int
    start: int
    end: int
    steady_end: int
    compute_ns: int
    exposed_communication_ns: int
    copy_ns: int
    communication_ns: int
    span_ns: int
    steady_ns: int


def is_users(frame: Frame) -> bool:
    """Whether this is a function of the user's, or a range that the user made or asked for."""
    if frame.automatic:
        return frame.own or frame.layer or frame.source is not None
    return frame.kind == "range" and not _LIBRARY_RANGE.search(frame.name[:200])


class _Spot:
    """A call path, whichever thread it is on."""

    def __init__(self, row: int, parent: _Spot | None, users: bool) -> None:
        self.row, self.parent, self.users = row, parent, users
        self.depth: int = parent.depth + 1 if parent else 0
        # Where the user can act: in their own code, or at its call into a library.
        self.site: _Spot = parent.site if parent and not (users or parent.users) else self

    def __lt__(self, other: _Spot) -> bool:
        return (-self.depth, self.row) < (-other.depth, other.row)


class Place(NamedTuple):
    row: int
    loss: Loss
    elsewhere: int  # how many other paths hold some of the loss, which `row` is not above


class Process:
    def __init__(
        self,
        trace: Trace,
        index: int,
        row: int,
        paths: p.Paths,
        losses: Iterable[Loss],
        splits: Sequence[Split],
        timings: dict[int, Timing],
        warm_end: int,
        run_ns: int,
        is_corrected: bool,
    ) -> None:
        self.row, self.paths, self.splits, self.timings = row, paths, splits, timings
        self.trace, self.index, self.warm_end = trace, index, warm_end
        self.frame = paths.frame(row)
        self.run_ns = run_ns
        self.has_gpu = bool(splits)
        #: Whether the paths, losses and `run_ns` are less what tracing cost.
        self.is_corrected = is_corrected
        self.last_end = max((split.steady_end for split in splits if split.in_use), default=0)
        #: From the end of the warm-up to the GPU's last kernel. Without a GPU, the whole run.
        self.steady_ns = max((split.steady_ns for split in splits if split.in_use), default=run_ns)
        self._by_cause: dict[int, list[Loss]] = {}
        gpus = len(self.frame.gpus) or 1
        for loss in losses:
            steady, early, late = (ns // gpus for ns in (loss.steady_ns, *loss[3:5]))
            each = loss._replace(
                lost_ns=steady + early + late,
                early_ns=early,
                late_ns=late,
                overhead_ps=loss.overhead_ps // gpus,
                steady_overhead_ps=loss.steady_overhead_ps // gpus,
            )
            self._by_cause.setdefault(loss.cause, []).append(each)
        self._top = _Spot(0, None, True)
        self._spots: dict[int, _Spot] = {}
        self._spots_by_path: dict[tuple[_Spot, int], _Spot] = {}

    def losses(self, *causes: int) -> list[Loss]:
        return [loss for cause in causes for loss in self._by_cause.get(cause, ())]

    def measured(self, loss: Loss, ns: int, warm_up: bool) -> tuple[int, int]:
        """Return `ns` of a loss as it was measured, and what tracing cost within that."""
        overhead_ns = loss.overhead_ns(ns, warm_up)
        return (ns + overhead_ns, overhead_ns) if self.is_corrected else (ns, min(overhead_ns, ns))

    def matters(self, ns: int, share: float, warm_up: bool = False) -> bool:
        """Whether `ns` is that share of the steady state, or for a warm-up of the whole run."""
        if not self.has_gpu and ns < _LEAST_NS_WITHOUT_GPU:
            return False
        return ns > share * (self.run_ns if warm_up else self.steady_ns)

    def has_long_gap(self, loss: Loss, ns: int) -> bool:
        """Whether `ns` is 1% of the run, and the loss is mostly to blame for one long gap."""
        length = loss.worst_end - loss.worst_start
        return _LONG_GAP_NS < length <= 2 * loss.worst_ns and ns * 100 > self.run_ns

    def stands_out(self, loss: Loss, ns: int, share: float, warm_up: bool = False) -> bool:
        """Whether `ns` of a loss matters, or is one long gap."""
        return self.matters(ns, share, warm_up) or self.has_long_gap(loss, ns)

    def is_on_main_thread(self, row: int) -> bool:
        while self.paths.frame(row).kind not in HEADINGS:
            row = self.paths.parents[row]
        return self.paths.frame(row).is_main

    def places(self, losses: Iterable[Loss], is_enough: Callable[[Loss], bool]) -> Iterator[Place]:
        """Group losses by the user's code. A group that is not enough joins its caller's."""
        groups: dict[_Spot, list[Loss]] = {}
        for loss in losses:
            groups.setdefault(self._spot(loss.row).site, []).append(loss)
        deepest_first = sorted(groups)
        while deepest_first:
            spot = heapq.heappop(deepest_first)
            total = add_up(group := groups.pop(spot))
            if is_enough(total):
                yield self._place(spot, group, total)
            elif spot.parent:
                if spot.parent not in groups:
                    heapq.heappush(deepest_first, spot.parent)
                groups.setdefault(spot.parent, []).extend(group)

    def main_place(self, losses: Sequence[Loss], measure: Callable[[Loss], int]) -> Place | None:
        """Return all the losses, at the deepest of the user's paths that holds most of them."""
        if not losses:
            return None
        total = add_up(losses)
        for place in self.places(losses, lambda part: measure(part) * 3 > measure(total) * 2):
            return place._replace(loss=total)
        return None

    def _place(self, spot: _Spot, group: Sequence[Loss], total: Loss) -> Place:
        sites = {self._spot(loss.row).site for loss in group if loss.row}
        if spot is self._top:
            ranged = [loss for loss in group if self._spot(loss.row) is not spot] or group
            return Place(add_up(ranged).row, total, len(sites) - 1)
        return Place(total.row if len(sites) == 1 else spot.row, total, 0)

    def _spot(self, row: int) -> _Spot:
        unknown = []
        while row not in self._spots and self.paths.frame(row).kind not in HEADINGS:
            unknown.append(row)
            row = self.paths.parents[row]
        spot = self._spots.get(row, self._top)
        for row in reversed(unknown):
            key = spot, self.paths.frame_numbers[row]
            if key not in self._spots_by_path:
                self._spots_by_path[key] = _Spot(row, spot, is_users(self.paths.frame(row)))
            self._spots[row] = spot = self._spots_by_path[key]
        return spot
