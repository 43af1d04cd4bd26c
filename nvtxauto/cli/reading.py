"""What the commands that read a trace share: flags, loading, and printing notes."""

from __future__ import annotations

import argparse
import os
import sys
from typing import Any

from nvtxauto._analysis import folders
from nvtxauto._analysis.notes import counted
from nvtxauto._analysis.trace import FOR_TREES, Trace, load
from nvtxauto._base.system import terminal
from nvtxauto._base.text import printable
from nvtxauto._views.terminal.progress import terminal_progress

TRACE_HELP = "a .sqlite, .nsys-rep or PyTorch .json, also compressed; a spool; a folder of ranks"
_PATTERNS = {
    "name": "keep the ranges or functions that match, as for --focus or --include",
    "domain": "keep the ranges of this domain; the nameless one is `default`",
    "category": "keep the ranges of this category",
    "process": 'keep the processes with this id, name, role or rank, as in "rank 2"',
    "thread": "keep the threads with this id or name",
    "exclude_name": "leave out the ranges or functions that match",
    "exclude_domain": "leave out the ranges of this domain",
    "exclude_category": "leave out the ranges of this category",
}


class Paths(argparse.Action):
    """Stores the paths that some words stand for."""

    def __call__(
        self, _: object, options: argparse.Namespace, words: Any, flag: Any = None
    ) -> None:
        setattr(options, self.dest, [path for word in words for path in terminal.files_named(word)])


def one_path(word: str) -> str:
    """Return the path that a word stands for."""
    path, *others = terminal.files_named(word)
    if others:
        raise argparse.ArgumentTypeError(
            f"{printable(word)} matches {len(others) + 1:,} files: name one, or a folder of ranks"
        )
    return path


def new_parser(command: str, description: str, **more: Any) -> argparse.ArgumentParser:
    """Return a parser that has the flags which select a part of a trace."""
    parser = argparse.ArgumentParser(
        f"nvtxauto {command}", None, description, allow_abbrev=False, **more
    )
    group = parser.add_argument_group("selection (--call and each GLOB can be repeated)")
    add = group.add_argument
    add("--start", metavar="TIME", help="keep what comes after this time, such as 1.5s")
    add("--end", metavar="TIME", help="keep what comes before this time")
    during = "keep what happens during these calls, such as step:13, step:10-12 or step:2-"
    add("--call", action="append", metavar="FUNC:N", help=during)
    add_nsys_filters(group)
    for name, meaning in _PATTERNS.items():
        flags = [f"--{name.replace('_', '-')}"]
        if name in ("domain", "category"):  # as `run` spells them
            flags.append(f"--include-{name}")
        add(*flags, dest=name, action="append", metavar="GLOB", help=meaning)
    add("--per-domain", action="store_true", help="nest the ranges of each domain apart")
    return parser


def add_nsys_filters(parser: argparse._ActionsContainer) -> None:
    by_time = "as in nsys, keep what overlaps this time, such as 1.5s/2s; reports keep it whole"
    parser.add_argument("--filter-time", metavar="START/END", help=by_time)
    by_range = "the same with the time and the thread of a range; INDEX counts from 0"
    parser.add_argument("--filter-nvtx", metavar="NAME[@DOMAIN][/INDEX]", help=by_range)


def add_tree_flags(parser: argparse.ArgumentParser, verb: str) -> None:
    focus = f"{verb} the functions, modules or ranges that match; repeatable"
    parser.add_argument("--focus", action="append", default=[], metavar="GLOB", help=focus)
    merge = "ignore numbers that tell instances apart, as in 'step 12'"
    parser.add_argument("--merge-names", action="store_true", help=merge)


def add_raw_flag(parser: argparse.ArgumentParser, verb: str) -> None:
    meaning = f"{verb} the measured times, with the cost of tracing left in"
    parser.add_argument("--raw", action="store_true", help=meaning)


def keywords(options: argparse.Namespace) -> dict[str, Any]:
    """Return the flags as keywords of `load`."""
    names = "start", "end", "call", "filter_time", "filter_nvtx", "per_domain", *_PATTERNS
    return {name: getattr(options, name) for name in names}


def load_selected(
    path: str,
    options: argparse.Namespace,
    *,
    payloads: bool = False,
    one_of_many: bool = False,
    parts: int = FOR_TREES,
) -> Trace:
    """Load a trace with progress on a terminal, and print its notes unless `--quiet` is on."""
    with terminal_progress() as progress:
        trace = load(path, payloads=payloads, progress=progress, _parts=parts, **keywords(options))
    if not getattr(options, "quiet", False):
        say_what_a_folder_holds(path)
        for note in trace.notes:
            say(f"{path}: {note}" if one_of_many else note)
    return trace


def each_trace(paths: list[str]) -> list[str]:
    """Return the paths with a folder's traces in its place, and say which those are."""
    return folders.expanded(paths, _say_traces)


def say_what_a_folder_holds(path: str) -> None:
    if folders.is_folder_of_traces(path):
        _say_traces(path, folders.traces_in(path))


def _say_traces(folder: str, traces: list[str]) -> None:
    names = [os.path.basename(trace) for trace in traces]
    listed = ", ".join([*names[:2], "...", names[-1]] if names[3:] else names)
    say(f"{folder} stands for {counted(len(names), 'trace')}: {listed}")


def say(text: str) -> None:
    print(f"nvtxauto: {printable(text)}", file=sys.stderr)
