"""`nvtxauto diff`: compares two runs by call path."""

from __future__ import annotations

import argparse
import json
import sys

from nvtxauto._analysis.diff import diff
from nvtxauto._base import numbers
from nvtxauto._base.system import terminal
from nvtxauto._views.terminal import styled
from nvtxauto._views.terminal.diff import JSON_CHANGES, TEXT_CHANGES, diff_data, diff_lines
from nvtxauto.cli import reading


def _parser() -> argparse.ArgumentParser:
    parser = reading.new_parser(
        "diff",
        "Compare two traces by call path, and list the largest changes first.",
    )
    add = parser.add_argument
    add("before", metavar="BEFORE", type=reading.one_path)
    add("after", metavar="AFTER", type=reading.one_path)
    add("-f", "--format", choices=("text", "json"), default="text")
    add(
        "--fail-above",
        type=numbers.percentage,
        metavar="PERCENT",
        help="exit 1 if a total time grew by more than this, and by more than 1%% of the run",
    )
    add(
        "--top",
        type=numbers.positive,
        metavar="N",
        help=f"list N changes (default: {TEXT_CHANGES} as text, {JSON_CHANGES} as JSON)",
    )
    reading.add_tree_flags(parser, "compare only from")
    add("--unfold", action="store_true", help="compare the paths within imports too")
    reading.add_raw_flag(parser, "compare")
    return parser


def main(arguments: list[str]) -> int:
    options = _parser().parse_args(arguments)
    paths = options.before, options.after
    before, after = (reading.load_selected(path, options, one_of_many=True) for path in paths)
    found = diff(
        before,
        after,
        focus=options.focus,
        merge_names=options.merge_names,
        fold_imports=not options.unfold,
        raw=options.raw,
    )
    failed = options.fail_above is not None and bool(found.regressions(options.fail_above))
    if options.format == "json":
        text = json.dumps(diff_data(found, options.top, options.fail_above), indent=2)
    else:
        screen = styled.screen_of(sys.stdout)
        lines = diff_lines(found, screen.width, options.top, options.fail_above)
        text = screen.paint(lines)
    try:
        styled.write(sys.stdout, text + "\n")
        sys.stdout.flush()
    except OSError as error:
        if not (failed and terminal.is_broken_pipe(error)):
            raise
        # `| head` must not turn a failure into a pass, nor Python's last flush change the status.
        sys.stdout = None
    return int(failed)
