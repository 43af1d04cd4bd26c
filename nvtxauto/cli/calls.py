"""`nvtxauto calls`: each call of a function or range, and why the slow ones were slow."""

from __future__ import annotations

import argparse
import sys

from nvtxauto._analysis.calls import Choice
from nvtxauto._analysis.trace import FOR_TREES, load
from nvtxauto._base import numbers
from nvtxauto._views.terminal import calls as view
from nvtxauto._views.terminal import styled, table
from nvtxauto._views.terminal.progress import terminal_progress
from nvtxauto.cli import reading

_MOST = 2**31  # calls that can be asked for


def _parser() -> argparse.ArgumentParser:
    # Most filters are left out, since they would change the calls' numbers.
    parser = argparse.ArgumentParser(
        "nvtxauto calls",
        description="Show how long the calls of a function or range took, and why the slow ones "
        "were slow. They have the numbers that --window and --call take.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("trace", type=reading.one_path, metavar="TRACE", help=reading.TRACE_HELP)
    add("function", metavar="FUNC", help="a function, as for --window, or the name of a range")
    add("--slowest", type=numbers.positive, metavar="N", help="list the N longest calls")
    add("-f", "--format", choices=("text", "csv", "json"), default="text")
    add("--process", action="append", metavar="GLOB", help="keep the processes that match")
    reading.add_nsys_filters(parser)
    return parser


def main(arguments: list[str]) -> int:
    options = _parser().parse_intermixed_args(arguments)
    slowest = min(options.slowest or 0, _MOST)
    with terminal_progress() as progress:
        filters = {
            name: getattr(options, name) for name in ("process", "filter_time", "filter_nvtx")
        }
        trace = load(options.trace, progress=progress, _parts=FOR_TREES, **filters)
    reading.say_what_a_folder_holds(options.trace)
    choice = Choice(trace, options.function)
    for note in (*trace.notes, *choice.notes()):
        reading.say(note)
    if options.format != "text":
        with terminal_progress() as progress:
            rows = choice.table(slowest, progress)
        table.write(rows, sys.stdout.fileno(), table.Format(options.format))
        return 0
    screen = styled.screen_of(sys.stdout)
    runs = min(view.PLOT_WIDTH, screen.width // 2)
    with terminal_progress() as progress:
        groups, count = choice.groups(view.GROUPS, slowest or view.LISTED, runs, progress)
    if not groups:
        raise choice.refusal()
    lines = view.calls_lines(choice, groups, count, screen.width, lists_all=bool(slowest))
    styled.write(sys.stdout, screen.paint(lines) + "\n")
    return 0
