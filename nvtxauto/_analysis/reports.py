"""The names of the reports, their options and time units, and the data that each needs."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from nvtxauto._analysis import Progress
from nvtxauto._analysis.table import Table
from nvtxauto._analysis.trace import (
    CALLS,
    GRAPHS,
    KERNELS,
    LAUNCHED_IN,
    MEMORY,
    RANGES,
    SETUPS,
    TABLES,
    Trace,
)
from nvtxauto._base.errors import OptionError, TraceError
from nvtxauto._base.notes import Note
from nvtxauto._base.text import closest, printable
from nvtxauto._native import _trace


class Report(NamedTuple):
    title: str
    old_name: str
    needs: tuple[str, ...]  # keys of Trace._counts; it has no rows without all of them
    options: tuple[str, ...] = ()
    also_reads: int = 0  # parts of the trace, besides those that hold what it needs


_NAME_OPTIONS = ("base", "mangled", "nvtx-name")
REPORTS = {
    "nvtx_pushpop_trace": Report("NVTX Push/Pop Range Trace", "nvtxpptrace", ("push_pop",)),
    "nvtx_sum": Report("NVTX Range Summary", "nvtxsum", ("ranges",)),
    "nvtx_pushpop_sum": Report("NVTX Push/Pop Range Summary", "nvtxppsum", ("push_pop",)),
    "nvtx_startend_sum": Report("NVTX Start/End Range Summary", "nvtxsesum", ("start_end",)),
    "nvtx_kern_sum": Report(
        "NVTX Range Kernel Summary",
        "nvtxkernsum",
        ("ranges", "kernels"),
        ("base", "mangled"),
        CALLS,
    ),
    "nvtx_gpu_proj_sum": Report(
        "NVTX GPU Projection Summary", "nvtxgpuproj", ("ranges", "calls", "gpu_ops")
    ),
    "cuda_gpu_kern_sum": Report(
        "CUDA GPU Kernel Summary", "gpukernsum", ("kernels",), _NAME_OPTIONS
    ),
    "cuda_api_sum": Report("CUDA API Summary", "cudaapisum", ("calls",)),
    "cuda_gpu_mem_time_sum": Report(
        "CUDA GPU MemOps Summary (by Time)", "gpumemtimesum", ("memory",)
    ),
    "cuda_gpu_mem_size_sum": Report(
        "CUDA GPU MemOps Summary (by Size)", "gpumemsizesum", ("memory",)
    ),
    "cuda_gpu_trace": Report("CUDA GPU Trace", "gputrace", ("work",), _NAME_OPTIONS, SETUPS),
    "cuda_api_trace": Report("CUDA API Trace", "cudaapitrace", ("calls",)),
    "cuda_gpu_sum": Report("CUDA GPU Summary (Kernels/MemOps)", "gpusum", ("work",), _NAME_OPTIONS),
    "cuda_api_gpu_sum": Report(
        "CUDA Summary (API/Kernels/MemOps)", "apigpusum", ("cuda",), _NAME_OPTIONS
    ),
    "cuda_gpu_kern_gb_sum": Report(
        "CUDA GPU Kernel/Grid/Block Summary", "gpukerngbsum", ("kernels",), _NAME_OPTIONS, SETUPS
    ),
    "cuda_kern_exec_sum": Report(
        "CUDA Kernel Launch & Exec Time Summary", "kernexecsum", ("kernels", "calls"), _NAME_OPTIONS
    ),
    "cuda_kern_exec_trace": Report(
        "CUDA Kernel Launch & Exec Time Trace",
        "kernexectrace",
        ("kernels", "calls"),
        _NAME_OPTIONS,
        SETUPS,
    ),
    "nvtx_gpu_proj_trace": Report("NVTX GPU Projection Trace", "", ("ranges", "calls", "gpu_ops")),
}
# What is shown unless reports are named. `stats` keeps the order of `nsys stats`. A region has no
# summary of start/end ranges: it is such a range itself, and would mostly be the only row.
_GPU_SUMMARIES = ("cuda_gpu_kern_sum", "cuda_gpu_mem_time_sum", "cuda_gpu_mem_size_sum")
STATS_REPORTS = ("nvtx_sum", "cuda_api_sum", *_GPU_SUMMARIES)
REGION_REPORTS = (*_GPU_SUMMARIES, "cuda_api_sum", "nvtx_pushpop_sum")
PAGE_REPORTS = (*REGION_REPORTS, "nvtx_startend_sum")

_LISTINGS = {"ranges": "Ranges", "gpu_work": "GPU work"}
_OPTION_BITS = {"base": 1, "mangled": 2, "nvtx-name": 4, "payloads": 8}  # as in reports.h
_UNITS = ("nsec nanoseconds", "usec microseconds \u00b5s \u03bcs", "msec milliseconds", "seconds")
_RECORD_CUDA = "Record on a GPU, with nvtxauto --nsys SCRIPT or nvtxauto --torch SCRIPT"


class _Kind(NamedTuple):
    parts: int  # that hold it
    name: str
    remedy: str = _RECORD_CUDA


_RANGES = _Kind(
    RANGES, "NVTX ranges", "Record it with nvtxauto, or with: nsys profile --trace=nvtx"
)
_KINDS = {
    **dict.fromkeys(("ranges", "push_pop", "start_end"), _RANGES),
    "calls": _Kind(CALLS, "CUDA API calls"),
    "kernels": _Kind(KERNELS, "CUDA kernels"),
    "memory": _Kind(MEMORY, "CUDA memory operations"),
    "work": _Kind(KERNELS | MEMORY, "CUDA kernels or memory operations"),
    "gpu_ops": _Kind(KERNELS | MEMORY | GRAPHS, "GPU work"),
    "cuda": _Kind(CALLS | KERNELS | MEMORY, "CUDA API calls, kernels or memory operations"),
}


def check_name(spec: str) -> str:
    """Return a report's current name with its options, as in `cuda_gpu_kern_sum:base`."""
    given, *options = (part.strip().lower() for part in str(spec).split(":"))
    names = {report.old_name: name for name, report in REPORTS.items() if report.old_name}
    name = names.get(given, given)
    if name not in REPORTS:
        near = closest(given, REPORTS, 0.85)
        remedy = f"did you mean {near[0]}?" if near else f"the reports are {', '.join(REPORTS)}"
        raise OptionError(f"unknown report {given!r}: {remedy}")
    known, options = REPORTS[name].options, list(filter(None, options))
    for option in options:
        if option not in known:
            remedy = f"it takes {', '.join(known)}" if known else "it takes none"
            raise OptionError(f"{name} has no option {option!r}: {remedy}")
    return ":".join([name, *options])


def time_unit(unit: str) -> int:
    """Return the reader's number for a unit, or for any start of its name that fits no other."""
    text = str(unit).strip().lower()
    fits = [i for i, names in enumerate(_UNITS) if any(n.startswith(text) for n in names.split())]
    if len(fits) != 1:
        raise OptionError(f"unknown time unit {unit!r}: give ns, us, ms or sec")
    return fits[0]


def parts_for(specs: Iterable[str]) -> int:
    """Return the parts of a trace that these reports, by their current names, are made from."""
    parts = TABLES
    for name, *options in (spec.split(":") for spec in specs):
        parts |= REPORTS[name].also_reads
        for kind in REPORTS[name].needs:
            parts |= _KINDS[kind].parts
        if "nvtx-name" in options:
            parts |= RANGES | CALLS | LAUNCHED_IN
    return parts


def has_data(trace: Trace, spec: str) -> bool:
    """Say whether the trace holds the kinds of events that a report, by its current name, needs."""
    return all(trace._for_tables._counts[kind] for kind in REPORTS[spec.split(":")[0]].needs)


def choose_reports(
    trace: Trace, specs: Iterable[str] | None, default: Iterable[str]
) -> tuple[list[str], list[Note]]:
    """Return the reports that have data, and a note for each other one that was asked for."""
    names, notes = [], []
    for spec in default if specs is None else specs:
        try:
            name = check_name(spec)
        except OptionError as error:
            notes.append(Note("report-left-out", spec, str(error)))
            continue
        if has_data(trace, name):
            names.append(name)
        elif specs is not None:
            text = f"{name} is left out: the trace has no data for {name}"
            notes.append(Note("report-left-out", name, text))
    return list(dict.fromkeys(names)), notes


def notes_on_filters(trace: Trace, specs: Iterable[str]) -> list[Note]:
    """Filters on ranges leave the CUDA reports whole, which a reader would not expect."""
    whole = [spec for spec in specs if spec.startswith("cuda_") and "nvtx-name" not in spec]
    if not (whole and trace._filters_ranges):
        return []
    text = (
        "filters on names, domains and categories select ranges, so they do not change "
        f"{', '.join(dict.fromkeys(whole))}. --start and --end select CUDA calls and their "
        "kernels, and -r nvtx_kern_sum lists the kernels of each range"
    )
    return [Note("filter-unused", "", text)]


def make_report(
    trace: Trace, spec: str, unit: str = "ns", progress: Progress | None = None
) -> Table:
    name, *options = check_name(spec).split(":")
    unit_number, trace = time_unit(unit), trace._for_tables
    for kind in REPORTS[name].needs:
        # With ranges of the other style alone, the report is just empty.
        parts, what, remedy = _KINDS[kind]
        is_there = trace._counts["ranges" if parts == RANGES else kind]
        # As in nsys, so is one whose data --filter-time or --filter-nvtx left out.
        if not (is_there or trace._overlap.parts & parts):
            if trace._filtered:
                what, remedy = f"{what} that pass the filters", "Widen them, or leave them out"
            raise TraceError(f"no {name} for {printable(trace.path)}: it has no {what}. {remedy}")
    return _make_table(trace, name, options, unit_number, progress)


def list_ranges(trace: Trace) -> Table:
    return _make_table(trace, "ranges", ["payloads"] if trace._payloads else [])


def list_gpu_work(trace: Trace) -> Table:
    return _make_table(trace, "gpu_work", [])


def _make_table(
    trace: Trace, name: str, options: list[str], unit: int = 0, progress: Progress | None = None
) -> Table:
    title = REPORTS[name].title if name in REPORTS else _LISTINGS[name]
    bits = sum(_OPTION_BITS[option] for option in set(options))
    try:
        capsule = trace._for_tables._capsule
        return Table(name, title, *_trace.report(capsule, name, bits, unit, progress))
    except ValueError as error:
        why = f"{error.args[0]}. Narrow it with --start, --end or --exclude-name, or use "
        why += "`nvtxauto tree`"
    except MemoryError:
        why = "memory ran out. Narrow it with --start, --end"
    raise TraceError(f"no {name} for {printable(trace.path)}: {why}")
