"""`nvtxauto recover`: makes a trace from the spool of a run that crashed, hangs or still runs."""

from __future__ import annotations

import argparse
import os

from nvtxauto._analysis.notes import counted
from nvtxauto._base import system
from nvtxauto._base.errors import TraceError
from nvtxauto._base.text import command_line, printable
from nvtxauto._storage import spool as spools
from nvtxauto._views.terminal.progress import terminal_progress
from nvtxauto.cli.reading import say


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        "nvtxauto recover",
        description="Make a trace from the spool of a run that crashed, hangs or still runs. "
        "Calls that were open are marked as cut. The spool is left as it is.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("spool", metavar="SPOOL_DIR", help="the directory TRACE.spool")
    add("-o", "--output", metavar="TRACE", help="default: the spool's name without .spool")
    add("--force", action="store_true", help="replace an existing trace")
    options = parser.parse_args(arguments)

    spool = _find_spool(system.plain_path(options.spool))
    output = system.plain_path(options.output or _default_output(spool))
    if os.path.isfile(output) and not options.force:
        raise TraceError(f"{output} exists: pass --force to replace it, or name another with -o")
    with terminal_progress() as progress:
        conversion = spools.convert([spool], output, remove=False, progress=progress)

    ranges, processes = (
        counted(conversion.ranges, "range"),
        counted(conversion.processes, "process"),
    )
    say(f"wrote {output}: {ranges} of {processes}")
    for note in conversion.notes():
        say(note)
    if conversion.is_whole:
        say(f"the trace holds all that is in {spool}, which you can now delete")
    if conversion.ranges:
        say(f"for the call tree: {command_line('nvtxauto', 'tree', output)}")
    return 0


def _find_spool(path: str) -> str:
    """Accept the name of the trace that was never written, too."""
    for candidate in path, f"{path}.spool":
        if spools.is_spool(candidate):
            return candidate.rstrip("/") or "/"
    if not os.path.exists(path):
        cause = "does not exist"
    elif not os.access(path, os.R_OK):
        cause = "may not be read"
    else:
        cause = "holds no recording" if os.path.isdir(path) else "is not a directory"
    raise TraceError(
        f"{path} {cause}. Name the directory TRACE.spool, which a run keeps beside its trace "
        f"until that is written{printable(spools.example_inside(path, '.spool'))}"
    )


def _default_output(spool: str) -> str:
    if spool.endswith(".spool") and os.path.basename(spool) != ".spool":
        return spool.removesuffix(".spool")
    raise TraceError(f"no name for the trace follows from {spool}: give one with -o")
