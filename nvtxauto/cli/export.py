"""`nvtxauto export`: writes a trace as an HTML report, or for another viewer."""

from __future__ import annotations

import argparse
import os
import sys
from typing import BinaryIO

from nvtxauto._analysis import folders, source
from nvtxauto._analysis.reports import PAGE_REPORTS, check_name, parts_for
from nvtxauto._analysis.trace import COUNTERS, FOR_TREES, RANGES, TABLES
from nvtxauto._base import system
from nvtxauto._base.errors import OptionError
from nvtxauto._base.system import terminal
from nvtxauto._base.text import printable, quoted
from nvtxauto._views.exports import trace as writers
from nvtxauto._views.files import replacing
from nvtxauto._views.terminal.progress import terminal_progress
from nvtxauto.cli import reading

# The suffixes of each format, of which the first is the default, and advice on opening it.
_FORMATS = {
    "html": ((".html", ".htm"), "Open it in a browser."),
    "perfetto": ((".pftrace", ".perfetto-trace"), "Open it at https://ui.perfetto.dev"),
    "speedscope": ((".speedscope.json",), "Open it at https://www.speedscope.app"),
    "pstats": ((".prof", ".pstats"), "Open it with snakeviz or python -m pstats."),
    "parquet": ((".parquet",), "Read it with pandas, Polars or DuckDB."),
    "sqlite": ((".sqlite",), "Every command reads it, and so does `nsys stats`."),
}
_SPEEDSCOPE_BYTES = 500_000_000  # it reads the file into one JavaScript string


def _parser() -> argparse.ArgumentParser:
    parser = reading.new_parser(
        "export",
        "Write a trace as one HTML file, or for another viewer. In HTML, each of "
        "several traces gets a section.",
    )
    add = parser.add_argument
    add("traces", nargs="+", action=reading.Paths, metavar="TRACE", help=reading.TRACE_HELP)
    add("--to", choices=_FORMATS, type=str.lower, help="default: by the suffix of FILE, else html")
    add(
        "-o",
        "--output",
        type=system.plain_path,
        metavar="FILE",
        help="the file to write or replace, or - for stdout (default: named after the trace)",
    )
    add(
        "-r",
        "--report",
        action="append",
        metavar="REPORT[,REPORT...]",
        help="the tables of the HTML report (default: the NVTX and CUDA summaries)",
    )
    reading.add_raw_flag(parser, "in HTML too, show")
    return parser


def main(arguments: list[str]) -> int:
    options = _parser().parse_intermixed_args(arguments)
    name = options.to or _format_by_suffix(options.output)
    if name != "html" and len(options.traces) > 1:
        raise OptionError(f"a {name} file holds one trace. Export them one by one, or use html.")
    if name != "html" and options.report:
        raise OptionError(f"a {name} file has no tables. Leave out --report, or use html.")
    suffixes, advice = _FORMATS[name]
    if name == "sqlite" and any(reading.keywords(options).values()):
        raise OptionError("a sqlite file holds the whole trace. Select a part when you read it.")
    stem = os.path.basename(folders.stem_of(options.traces[0]))
    output = options.output or stem + suffixes[0]
    if output == "-":
        if terminal.is_terminal(1):
            raise OptionError("-o - would fill the terminal. Pipe it to a program, or name a file.")
        _export(name, options, sys.stdout.buffer, os.getcwd())
        return 0

    with replacing(output) as file:
        _protect_traces(output, options.traces)
        _export(name, options, file, os.path.dirname(os.path.abspath(output)))
    size = os.path.getsize(system.openable(output))
    if name == "speedscope" and size > _SPEEDSCOPE_BYTES:
        advice = "That is more than speedscope opens: export a part with --start and --end."
    amount = f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{size / 1e3:.1f} kB"
    reading.say(f"wrote {output} ({amount}). {advice}")
    return 0


def _format_by_suffix(output: str | None) -> str:
    if output in (None, "-"):
        return "html"
    for name, (suffixes, _) in _FORMATS.items():
        if str(output).lower().endswith(suffixes):
            return name
    raise OptionError(
        f"the name {quoted(output)} does not tell the format. "
        f"Add --to with one of {', '.join(_FORMATS)}."
    )


def _protect_traces(output: str, traces: list[str]) -> None:
    """An export can be made again, so it may be replaced. A trace cannot."""
    if system.kind_of(output) == "file" and os.access(system.openable(output), os.R_OK):
        is_input = system.identity(output) in map(system.identity, traces)
        if is_input or source.looks_like_trace(output):
            raise OptionError(
                f"{printable(output)} is a trace or a database. Give -o another name."
            )


def _export(name: str, options: argparse.Namespace, file: BinaryIO, folder: str) -> None:
    if name == "html":
        file.write(_report(options, folder).encode())
        return
    if name == "sqlite":
        with terminal_progress() as progress:
            writers.write_sqlite(options.traces[0], file, progress)
        reading.say_what_a_folder_holds(options.traces[0])
        return
    payloads = name in ("perfetto", "parquet")
    parts = {"parquet": TABLES | RANGES, "perfetto": FOR_TREES | COUNTERS}.get(name, FOR_TREES)
    trace = reading.load_selected(options.traces[0], options, payloads=payloads, parts=parts)
    with terminal_progress() as progress:
        getattr(writers, f"write_{name}")(trace, file, progress)


def _report(options: argparse.Namespace, folder: str) -> str:
    from nvtxauto._views.html import Section, prepare, render_report

    specs = [spec.strip() for specs in options.report or () for spec in specs.split(",")]
    reports = [check_name(spec) for spec in specs if spec] or None
    paths = [path for given in options.traces for path in reading.each_trace([given])]
    names = [os.path.basename(os.path.abspath(path)) for path in paths]
    titles = names if len(set(names)) == len(names) else paths
    parts = FOR_TREES | COUNTERS | parts_for(reports or PAGE_REPORTS)

    def section(path: str, title: str) -> Section:
        trace = reading.load_selected(path, options, one_of_many=len(names) > 1, parts=parts)
        with terminal_progress() as progress:
            return prepare(
                trace,
                title=title,
                reports=reports,
                files=[path],
                raw=options.raw,
                progress=progress,
            )

    return render_report(list(map(section, paths, titles)), folder=folder)
