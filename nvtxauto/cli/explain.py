"""`nvtxauto explain`: says what holds a run back, and what to change."""

from __future__ import annotations

import argparse
import json
import os
import sys

from nvtxauto._analysis.explain import Explanation, examine
from nvtxauto._analysis.notes import left_out
from nvtxauto._base.errors import TraceError
from nvtxauto._views.terminal import styled
from nvtxauto._views.terminal.explain import explanation_lines
from nvtxauto._views.terminal.progress import terminal_progress
from nvtxauto.cli import reading


def _parser() -> argparse.ArgumentParser:
    parser = reading.new_parser(
        "explain",
        "Say where each GPU's time went, which code keeps it waiting, and what to change. "
        "Several traces are taken as the ranks of one job.",
    )
    parser.add_argument(
        "traces", nargs="+", action=reading.Paths, metavar="TRACE", help=reading.TRACE_HELP
    )
    parser.add_argument("-f", "--format", choices=("text", "json"), default="text")
    reading.add_raw_flag(parser, "go by")
    return parser


def main(arguments: list[str]) -> int:
    options = _parser().parse_intermixed_args(arguments)
    files = reading.each_trace(options.traces)
    several = len(files) > 1
    short_names = len(set(map(os.path.basename, files))) == len(files)
    parts, skipped = [], []
    for file in files:
        label = os.path.basename(file) if short_names else file
        try:
            trace = reading.load_selected(file, options, one_of_many=several)
        except TraceError as error:
            if not several:
                raise
            skipped.append(left_out(file, error))
            continue
        with terminal_progress() as progress:
            parts.append(examine(trace, label if several else "", progress, options.raw))
        del trace  # or two would be in memory while the next one loads
    if not parts:
        raise TraceError(
            f"none of the {len(files)} traces could be read. The first is {skipped[0]}"
        )
    explanation = Explanation(parts)
    explanation.notes += skipped
    if options.format == "json":
        print(json.dumps(explanation.to_dict(), indent=2))
    else:
        screen = styled.screen_of(sys.stdout)
        styled.write(sys.stdout, screen.paint(explanation_lines(explanation, screen.width)) + "\n")
    return 0
