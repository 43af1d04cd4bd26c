"""`nvtxauto stats`: the reports of `nsys stats`, with its flags."""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from nvtxauto._analysis import Progress, folders, overlap, reports
from nvtxauto._analysis.table import Table
from nvtxauto._analysis.trace import Trace
from nvtxauto._base import system
from nvtxauto._base.errors import Error, OptionError, TraceError
from nvtxauto._base.system import terminal
from nvtxauto._base.text import command_line, printable, quoted
from nvtxauto._views.files import replacing
from nvtxauto._views.terminal.progress import terminal_progress
from nvtxauto._views.terminal.table import ALIGNED, FORMATS, Format, write
from nvtxauto.cli import reading

_SWITCHES = {
    "--force-export": "export a .nsys-rep again",
    "--force-overwrite": "replace output files that exist",
}
_STDOUT = 1
_CONSOLE = "-"


class Job(NamedTuple):
    report: str
    format: Format
    output: str  # _CONSOLE, @COMMAND, or the start of a file's name
    filter: str = ""  # as it appears in that name

    @property
    def to_file(self) -> bool:
        return self.output != _CONSOLE and not self.output.startswith("@")

    @property
    def path(self) -> str:
        suffix = "txt" if self.format.name in ALIGNED else self.format.name
        name, *options = self.report.split(":")
        rest = "_".join([name + self.filter, *options])
        return system.plain_path(self.output) + system.legal_name(f"_{rest}.{suffix}")


def _parser() -> argparse.ArgumentParser:
    listed = "\n".join(
        f"  {name}{''.join(f'[:{option}]' for option in report.options)}"
        for name, report in reports.REPORTS.items()
    )
    parser = reading.new_parser(
        "stats",
        "Print the reports of `nsys stats`, without nsys.",
        epilog=f"reports:\n{listed}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("trace", type=reading.one_path, metavar="TRACE", help=reading.TRACE_HELP)
    for *flags, meaning in (
        ("-r", "--report", "a comma-separated list (default: nvtx_sum and the CUDA summaries)"),
        ("-f", "--format", "column, table, csv, tsv, json or xlsx; a list gives one per report"),
        ("-o", "--output", "- for stdout, BASE for BASE_REPORT.csv, . for the trace's, @COMMAND"),
    ):
        add(*flags, action="append", help=meaning)
    add("--timeunit", default="ns", metavar="UNIT", help="ns (default), us, ms or sec")
    add("-q", "--quiet", action="store_true", help="print nothing but the reports and errors")
    for flag, meaning in _SWITCHES.items():
        add(flag, nargs="?", type=str.lower, choices=("true", "false"), help=meaning)
    add(
        "--sqlite",
        type=system.plain_path,
        metavar="FILE",
        help="where the export of a .nsys-rep is, or is to go",
    )
    return parser


def _complete_switches(arguments: list[str]) -> list[str]:
    """A switch may come without its value, and must not take the trace for one."""
    following = [word.lower() for word in (*arguments, "")][1:]
    return [
        f"{word}=true" if word in _SWITCHES and value not in ("true", "false") else word
        for word, value in zip(arguments, following, strict=True)
    ]


def main(arguments: list[str]) -> int:
    options = _parser().parse_args(_complete_switches(arguments))
    jobs = _plan(
        _split_lists(options.report, "") if options.report else reports.STATS_REPORTS,
        _split_lists(options.format, "."),
        _split_lists(options.output, _CONSOLE),
        options.timeunit,
        base=folders.stem_of(options.sqlite or options.trace),
    )
    filter = _filter_in_file_names(options)
    jobs = [job._replace(filter=filter) for job in jobs]
    parts = reports.parts_for(job.report for job in jobs)
    trace = reading.load_selected(_export_if_asked(options), options, parts=parts)
    if not options.report:
        jobs = [job for job in jobs if reports.has_data(trace, job.report)] or jobs[:1]
    shown = [job.report for job in jobs if reports.has_data(trace, job.report)]
    for note in () if options.quiet else reports.notes_on_filters(trace, shown):
        reading.say(note)
    return _run(jobs, trace, options)


def _filter_in_file_names(options: argparse.Namespace) -> str:
    chosen = overlap.parse(options.filter_time, options.filter_nvtx)
    if chosen is None:
        return ""
    if chosen.range is None:
        return f"_start={chosen.start}_end={chosen.end}"
    return "_nvtx=" + re.sub(r"[/:\\]", "-", options.filter_nvtx)


def _split_lists(values: Sequence[str] | None, default: str) -> list[str]:
    """Join comma-separated lists. A blank item repeats the one before it."""
    items: list[str] = []
    for item in ",".join(values or [""]).split(","):
        items.append(item if item.strip() else items[-1] if items else default)
    return items


def _plan(
    specs: Sequence[str], formats: Sequence[str], outputs: Sequence[str], unit: str, base: str
) -> list[Job]:
    """As in nsys, pair the three lists by position. The last format and output serve the rest."""
    for flag, items in ("--format", formats), ("--output", outputs):
        if len(items) > len(specs):
            raise OptionError(
                f"{flag} lists {len(items)} items for {len(specs)} of --report. Repeat the "
                "report for each; a comma separates items, so a file's name cannot hold one"
            )
    jobs = []
    for at, report in enumerate(specs):
        output = outputs[min(at, len(outputs) - 1)]
        format = _parse_format(formats[min(at, len(formats) - 1)], output, unit)
        job = Job(reports.check_name(report), format, base if output == "." else output)
        if format.name == "xlsx" and not job.to_file:
            raise OptionError("xlsx is not text, and needs a file: add -o . or -o NAME")
        jobs.append(job)
    return jobs


def _parse_format(text: str, output: str, unit: str) -> Format:
    name, *arguments = (part.strip() for part in text.lower().split(":"))
    if name == ".":
        name = "column" if output == _CONSOLE else "csv"
    if name not in (*FORMATS, "xlsx"):
        raise OptionError(
            f"unknown format {name!r}: give {', '.join(FORMATS)} or xlsx. "
            "For a web page, use `nvtxauto export --to html`"
        )
    format = Format(name, unit)
    for argument in arguments:
        key, _, value = argument.partition("=")
        if argument == "nohdr":
            format = format._replace(header=False)
        elif key == "time":
            format = format._replace(unit=value)
        elif key == "colmax" and value.isdecimal() and len(value) < 10:
            format = format._replace(widest=int(value))
        elif argument not in ("", "nofmt"):  # Numbers have no separators to leave out.
            raise OptionError(
                f"the format {name} has no option {argument!r}: give nohdr, time=UNIT or colmax=N"
            )
    reports.time_unit(format.unit)
    return format


def _export_if_asked(options: argparse.Namespace) -> str:
    """Return what to load. Without these flags, `load` sees to a .nsys-rep itself."""
    path: str = options.trace
    forced = options.force_export == "true"
    if not (forced or options.sqlite):
        return path
    from nvtxauto._nsys import export, find

    if not export.is_report(path):
        if options.sqlite:
            raise OptionError(f"--sqlite is for a .nsys-rep, and {printable(path)} is not one")
        return path
    target: str = options.sqlite or path.removesuffix(".nsys-rep") + ".sqlite"
    if os.path.exists(target) and os.path.samefile(target, path):
        raise OptionError("--sqlite names the report itself: give the export another name")
    if forced or not os.path.exists(target):
        nsys = find.find_nsys()
        if nsys is None:
            raise TraceError(f"cannot export {printable(path)} without nsys: {find.REMEDY}")
        export.export(nsys, path, target)
    return target


def _run(jobs: list[Job], trace: Trace, options: argparse.Namespace) -> int:
    """Make every report, also after one has failed. Return the exit status."""
    status, separator = 0, b""
    for job in jobs:
        try:
            if job.to_file and system.is_taken(job.path) and options.force_overwrite != "true":
                raise OptionError(f"{printable(job.path)} exists: --force-overwrite replaces it")
            with terminal_progress() as progress:
                table = reports.make_report(trace, job.report, job.format.unit, progress)
            with terminal_progress() as progress:
                if job.to_file:
                    _write_file(table, job, progress)
                elif job.output == _CONSOLE:
                    _print(table, job, separator, progress)
                    separator = b"\n" if len(table) and job.format.name not in ALIGNED else b""
                else:
                    _pipe(table, job)
        except Error as error:
            reading.say(str(error))
            status = 2
            continue
        if job.to_file and not options.quiet:
            reading.say(f"wrote {job.path} ({len(table):,} rows)")
        elif not (len(table) or options.quiet or job.format.name in ALIGNED):
            reading.say(f"{job.report} has no rows")
    return status


def _print(table: Table, job: Job, separator: bytes, progress: Progress | None) -> None:
    os.write(_STDOUT, separator)
    write(table, _STDOUT, job.format, progress)
    if job.format.name in ALIGNED:
        os.write(_STDOUT, b"\n")


def _write_file(table: Table, job: Job, progress: Progress | None) -> None:
    with replacing(job.path) as file:
        if job.format.name == "xlsx":
            from nvtxauto._views.exports.xlsx import write_xlsx

            write_xlsx(table, file, job.format.header, progress)
        else:
            write(table, file.fileno(), job.format, progress)


def _pipe(table: Table, job: Job) -> None:
    """As in nsys, the command is split at spaces and no shell is involved."""
    import subprocess

    words = job.output[1:].split()
    if not words:
        raise OptionError(f"-o @ needs a command, such as -o {command_line('@grep cudaFree')}")
    try:
        process = subprocess.Popen(words, stdin=subprocess.PIPE)
    except OSError as error:
        raise OptionError(f"cannot run {quoted(words[0])}: {error.strerror}. Check -o") from None
    with process:
        assert process.stdin is not None
        try:
            write(table, process.stdin.fileno(), job.format)
        except OSError as error:
            if not terminal.is_broken_pipe(error):
                raise
    if process.returncode:
        raise Error(f"{quoted(words[0])} exited with status {process.returncode}")
