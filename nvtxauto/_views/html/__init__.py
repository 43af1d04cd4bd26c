"""The report: one HTML file of bounded size that needs no network, with a section per trace."""

from __future__ import annotations

import base64
import hashlib
import json
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from pathlib import Path
from string import Template
from typing import NamedTuple
from urllib.parse import quote

from nvtxauto._analysis import Progress
from nvtxauto._analysis.explain import Explanation, explain_beside
from nvtxauto._analysis.frames import Frame
from nvtxauto._analysis.gpu_use import is_partly_profiled, notes_on_profiling
from nvtxauto._analysis.reports import PAGE_REPORTS, choose_reports, make_report
from nvtxauto._analysis.table import Table
from nvtxauto._analysis.trace import Trace
from nvtxauto._base import VERSION, system
from nvtxauto._base.text import duration, printable
from nvtxauto._native import _timeline
from nvtxauto._views.files import replacing
from nvtxauto._views.html import findings
from nvtxauto._views.html.call_tree import CallTrees
from nvtxauto._views.html.calls import Calls
from nvtxauto._views.html.styles import Stylist, shown

# The sections' share of a page, which stays under 10 MB. Base64 makes four bytes of three.
_DATA_BYTES = 9_000_000 * 3 // 4

_ASSETS = Path(__file__).parent / "assets"
_IMPORT = re.compile(r'^import [^;]* from "\./(\w+\.js)";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)


class _Detail(NamedTuple):
    boxes: int
    paths: int  # in each view of the tree
    calls: int  # in the plots of each view
    rows: int  # in each table
    counters: int
    steps: int  # in all counters


_DETAILS = (
    _Detail(400_000, 12_000, 40_000, 5_000, 1_000, 40_000),
    _Detail(60_000, 3_000, 10_000, 1_000, 400, 8_000),
    _Detail(8_000, 600, 2_000, 200, 100, 2_000),
    _Detail(1_000, 120, 300, 40, 20, 300),
    _Detail(120, 20, 0, 10, 5, 40),
)


class _Timeline(NamedTuple):
    tracks: str
    styles: list[_timeline._Style]
    boxes: int
    start: int
    end: int
    threshold_ns: int
    folded: int
    omitted: int


class _Counter(NamedTuple):
    name: str
    process: int
    samples: int
    steps: int
    fields: list[float | str]


class Section(NamedTuple):
    """All that the report shows of one trace. It outlives the trace and its file."""

    title: str
    files: Sequence[str]
    duration_ns: int
    # The same data in less and less detail, since a page may have to hold many sections.
    versions: Sequence[bytes]


def prepare(
    trace: Trace,
    *,
    title: str | None = None,
    reports: Iterable[str] | None = None,
    files: Iterable[str] = (),
    explanation: Explanation | None = None,
    raw: bool = False,
    progress: Progress | None = None,
) -> Section:
    """Return the section for `trace`, with those of `reports` that have data, linking `files`."""
    names, left_out = choose_reports(trace, reports, PAGE_REPORTS)
    finest = _DETAILS[0]
    tables = [make_report(trace, name) for name in names]
    calls = Calls(trace, progress)
    trees = CallTrees(trace, calls, finest.paths, finest.calls, raw, progress)

    def fold(boxes: int) -> _Timeline:
        return _Timeline(*_timeline.fold(calls.numbering, boxes, progress))

    timeline = fold(finest.boxes)
    stylist = Stylist(trees.frames, timeline.styles)
    processes = [shown(f"{name or 'Process'} {pid}") for pid, name in trace._processes]
    span = timeline.end - timeline.start
    explanation = explanation or explain_beside(trees.exact, trace, progress)
    explained = findings.describe(explanation, timeline.start)

    notes = *trace.notes, *trees.exact.notes, *notes_on_profiling(trees.frames)
    versions: list[bytes] = []
    last_counters = None
    for detail in _DETAILS:
        counters = _counters(trace, detail)
        if timeline.boxes > detail.boxes:
            timeline = fold(detail.boxes)
        elif versions and trees.size <= detail.paths and trees.calls <= detail.calls:
            if all(len(table) <= detail.rows for table in tables) and counters == last_counters:
                continue
        last_counters = counters
        data = {
            "figures": list(_figures(trace, span, trees.frames)),
            "notes": [printable(note) for note in (*notes, *left_out)],
            "origin": timeline.start,
            "hasTimeline": bool(timeline.boxes or counters),
            "explanation": explained,
            "tree": trees.data(detail.paths, detail.calls, stylist),
            "tables": [_table(table, detail.rows) for table in tables],
        }
        about_timeline = {
            "span": span,
            "processes": processes,
            "styles": [stylist.of_box(box) for box in timeline.styles],
            "legend": _legend(timeline, counters, trace._counts["counters"]),
            "counters": counters,
        }
        lines = [json.dumps(part, separators=(",", ":")) for part in (data, about_timeline)]
        versions.append(zlib.compress("\n".join([*lines, timeline.tracks]).encode(), 4))
    paths = list(map(os.path.abspath, files))
    return Section(title or os.path.basename(trace.path), paths, span, versions)


def _counters(trace: Trace, detail: _Detail) -> list[_Counter]:
    """Fold the counters. The page takes each as the array that a tuple becomes in JSON."""
    folded = _timeline.fold_counters(trace._capsule, detail.counters, detail.steps)
    return [_Counter(*each)._replace(name=shown(each[0])) for each in folded]


def _table(table: Table, limit: int) -> dict[str, object]:
    rows = [
        [shown(cell) if isinstance(cell, str) else cell for cell in row] for row in table[:limit]
    ]
    return {
        "name": table.name,
        "title": table.title,
        "columns": table.columns,
        "rows": rows,
        "length": len(table),
    }


def _figures(trace: Trace, span_ns: int, frames: Sequence[Frame]) -> Iterator[tuple[str, str]]:
    yield "Duration", duration(span_ns)
    counts = (
        ("Processes", len(trace._processes), 2),
        ("Threads", len(trace._threads), 2),
        ("Ranges", trace._counts["ranges"], 1),
        ("Kernels", trace._counts["kernels"], 1),
        ("Counters", trace._counts["counters"], 1),
    )
    yield from ((label, f"{count:,}") for label, count, least in counts if count >= least)
    shares = sorted(busy_ns / f.span_ns for f in frames if f.span_ns for _, busy_ns in f.gpus)
    if shares:
        label = "GPU busy while profiled" if any(map(is_partly_profiled, frames)) else "GPU busy"
        yield label, " to ".join(dict.fromkeys(f"{s:.1%}" for s in (shares[0], shares[-1])))


def _legend(timeline: _Timeline, counters: Sequence[_Counter], counter_count: int) -> str:
    sentences = []
    if timeline.folded:
        threshold = duration(min(timeline.threshold_ns, timeline.end - timeline.start))
        sentences.append(
            f"{timeline.folded:,} items shorter than {threshold} are folded into shared boxes."
        )
    if timeline.omitted:
        sentences.append(f"{timeline.omitted:,} items are left out: they need too many rows.")
    if any(counter.steps < counter.samples for counter in counters):
        sentences.append(
            "Close samples of a counter are folded into a band from lowest to highest."
        )
    if len(counters) < counter_count:
        sentences.append(
            f"Only the first {len(counters):,} of {counter_count:,} counters are shown."
        )
    if sentences:
        sentences.append("For full detail, export a part with --start and --end, or to Perfetto.")
    return " ".join(sentences)


# The page


def write_report(sections: Sequence[Section], path: str, *, title: str | None = None) -> None:
    """Write the page to `path`, or replace it. Its links to files are relative."""
    page = render_report(sections, title=title, folder=os.path.dirname(os.path.abspath(path)))
    with replacing(system.plain_path(path)) as file:
        file.write(page.encode())


def render_report(
    sections: Sequence[Section], *, title: str | None = None, folder: str | None = None
) -> str:
    """Return the page. Files are linked from `folder`, or only named without one."""
    title = printable(title or (sections[0].title if len(sections) == 1 else "nvtxauto report"))
    entries = [
        {
            "title": printable(section.title),
            "duration": duration(section.duration_ns),
            "files": [_link(file, folder) for file in section.files],
        }
        for section in sections
    ]
    blocks = (
        f'<script id="section-{index}" type="text/plain">{base64.b64encode(data).decode()}</script>'
        for index, data in enumerate(_fit(sections))
    )
    script = "\n".join(_bundle("app.js", {}).values())
    style = _asset("report.css")
    policy = (
        f"default-src 'none'; img-src data:; script-src {_hash(script)}; style-src {_hash(style)}"
    )
    return Template(_asset("page.html")).substitute(
        policy=policy,
        version=VERSION,
        title=escape(title),
        style=style,
        report=json.dumps({"title": title, "sections": entries}).replace("<", "\\u003c"),
        sections="\n".join(blocks),
        script=script,
    )


def _fit(sections: Sequence[Section]) -> list[bytes]:
    """Choose a version of each section. The largest lose detail until all fit in the page."""
    choices = [list(section.versions) for section in sections]
    excess = sum(len(versions[0]) for versions in choices) - _DATA_BYTES
    while excess > 0 and (flexible := [versions for versions in choices if len(versions) > 1]):
        largest = max(flexible, key=lambda versions: len(versions[0]))
        excess -= len(largest.pop(0)) - len(largest[0])
    return [versions[0] for versions in choices]


def _link(file: str, folder: str | None) -> tuple[str, str]:
    return printable(os.path.basename(file)), "" if folder is None else _address(file, folder)


def _address(file: str, folder: str) -> str:
    try:
        return quote(os.fsencode(system.plain_path(os.path.relpath(file, folder))))
    except ValueError:  # They are on different drives.
        return Path(file).as_uri()


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")


def _bundle(name: str, modules: dict[str, str]) -> dict[str, str]:
    """Add a module to `modules`, after those it imports. They will all share one scope."""
    if name not in modules:
        source = _asset(name)
        for imported in _IMPORT.findall(source):
            _bundle(imported, modules)
        modules[name] = _EXPORT.sub("", _IMPORT.sub("", source))
    return modules


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
