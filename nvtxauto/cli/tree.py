"""`nvtxauto tree`: prints the call tree of a trace, or of many ranks merged."""

from __future__ import annotations

import argparse
import contextlib
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from nvtxauto._analysis.trace import FOR_TREES
from nvtxauto._analysis.tree import SORTS, Node, Shape, build_tree, make_shape
from nvtxauto._base import numbers
from nvtxauto._base.errors import OptionError, require
from nvtxauto._base.text import printable
from nvtxauto._views.terminal.progress import terminal_progress
from nvtxauto._views.terminal.tree import print_tree
from nvtxauto.cli import reading

if TYPE_CHECKING:
    from concurrent.futures import Executor

_CONNECT_SECONDS = 10


def _parser() -> argparse.ArgumentParser:
    parser = reading.new_parser(
        "tree",
        "Print the call tree of a trace. Several traces are taken as the ranks "
        "of one job, and compared.",
    )
    add = parser.add_argument
    add("traces", nargs="+", action=reading.Paths, metavar="TRACE", help=reading.TRACE_HELP)
    add("-f", "--format", choices=("text", "csv", "json"), default="text")
    add("--depth", type=numbers.positive, metavar="N", help="show N levels")
    add(
        "--min-percent",
        type=numbers.percentage,
        metavar="P",
        help="fold paths under P percent of the run (default: 1 for text, else 0)",
    )
    add("--unfold", action="store_true", help="show imports, library chains and recursion in full")
    reading.add_tree_flags(parser, "start at")
    reading.add_raw_flag(parser, "show")
    add("--bottom-up", action="store_true", help="list functions, each with its callers")
    add("--sort", choices=SORTS, help="order of siblings (default: total; bottom-up: self)")
    add("--kernels", action="store_true", help="show kernels, copies and memsets as leaves")
    add("--by-task", action="store_true", help="group coroutines by their asyncio task")
    add(
        "--no-link-threads",
        dest="link_threads",
        action="store_false",
        help="leave GPU work on the thread that launched it, such as autograd's",
    )
    add("--merge-ranks", action="store_true", help="compare the ranks within a single trace")
    add("--dask", metavar="ADDRESS", help="read the ranks' traces on this Dask scheduler's workers")
    return parser


def main(arguments: list[str]) -> int:
    options = _parser().parse_intermixed_args(arguments)
    text = options.format == "text"
    # Imports are folded first: a bottom-up tree no longer shows what ran within one.
    options.fold_imports = text and options.bottom_up and not (options.unfold or options.focus)
    shape = make_shape(*(getattr(options, name) for name in Shape._fields))
    options.traces = reading.each_trace(options.traces)
    if len(options.traces) > 1 or options.merge_ranks or options.dask:
        root = _merge(options, shape)
    else:
        trace = reading.load_selected(options.traces[0], options)
        with terminal_progress() as progress:
            root = build_tree(trace, shape, progress)

    min_percent = options.min_percent
    if text:
        min_percent = 1 if min_percent is None else min_percent
        print_tree(root, depth=options.depth, min_percent=min_percent, unfold=options.unfold)
    else:
        from nvtxauto._views.exports.tree import write_csv, write_json

        if reconfigure := getattr(sys.stdout, "reconfigure", None):
            reconfigure(encoding="utf-8", errors="backslashreplace")
        for note in root._tree.notes:
            reading.say(note)
        write = write_csv if options.format == "csv" else write_json
        write(root._tree, sys.stdout, options.depth, min_percent or 0)
    return 0


def _merge(options: argparse.Namespace, shape: Shape) -> Node:
    from nvtxauto._analysis.notes import left_out
    from nvtxauto._analysis.ranks import merge

    pool = _dask(options.dask) if options.dask else contextlib.nullcontext()
    with pool as executor, terminal_progress() as progress:
        keywords = shape._asdict() | reading.keywords(options)
        keywords["_parts"] = FOR_TREES
        root = merge(options.traces, executor=executor, progress=progress, **keywords)
    # The ranks of a job mostly have the same notes, so each kind and subject gets one line.
    alike: dict[tuple[str, str], list[tuple[str, str]]] = {}
    for name, notes in root._tree.ranks.notes.items() if root._tree.ranks else ():
        for note in notes:
            alike.setdefault((note.kind, note.subject), []).append((name, note))
    for (name, text), *others in alike.values():
        reading.say(f"{name}: {text}" + f" (likewise in {len(others):,} more)" * bool(others))
    for file, reason in root.skipped.items():
        reading.say(left_out(file, reason))
    return root


@contextlib.contextmanager
def _dask(address: str) -> Iterator[Executor]:
    distributed = require("distributed", "--dask", "distributed")
    try:
        # A client that fails on the form of its address cannot even be closed.
        distributed.comm.get_address_host_port(address)
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OptionError(
            f"cannot reach a Dask scheduler at {printable(address)}: {error}. "
            "Check the address, such as tcp://HOST:8786, or leave out --dask."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=6 * _CONNECT_SECONDS)
        except distributed.TimeoutError:
            raise OptionError(
                f"the Dask scheduler at {printable(address)} has no workers. Start some."
            ) from None
        # Not pure: a trace may have been written again since the scheduler last saw its path.
        yield client.get_executor(pure=False)
