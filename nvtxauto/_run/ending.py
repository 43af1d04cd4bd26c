"""The one ending of every capture: convert, add the notes, report.

The supervisor uses it for runs and regions. `Profile` and the plugins use it inside the program,
so `Recording.write` imports nothing for a spool, and calls nothing that can be patched.
"""

from __future__ import annotations

import sys

from nvtxauto._base import system
from nvtxauto._base.errors import Error
from nvtxauto._base.notes import Note, say, say_all
from nvtxauto._base.options import Options
from nvtxauto._base.text import command_line
from nvtxauto._run.advice import Observed, notes_on_filters, rules_met_in
from nvtxauto._storage import output
from nvtxauto._storage import spool as spools

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

__builtins__ = system.UNPATCHED

_TREE_LINES = 40


class Recording:
    """What a capture has left: a spool, or the report of `nsys` and a spool of forked children."""

    def __init__(self, options: Options, trace: str, spool: str | None, nsys: str | None = None):
        self.options, self.trace, self.spool, self.nsys = options, trace, spool, nsys
        self.nsys_report = f"{trace.removesuffix('.sqlite')}.nsys-rep"
        self.seen: list[Observed] = []
        self.notes: list[Note] = []
        self.unwanted: set[int] = set()  # processes whose ranges nsys should not have got
        self.has_gpu_work = nsys is not None  # or could have
        self.is_one_of_many = False  # Then the run says once for all if they lack GPU work.

    def write(
        self, remove: bool = True, final: bool = False, progress: spools.Progress | None = None
    ) -> spools.Conversion:
        """Write the trace, with its notes, or raise Error. The arguments are those of `convert`."""
        if self.nsys is None:
            return spools.convert(
                [self.spool or ""], self.trace, remove, progress, final, self._notes
            )
        from nvtxauto._nsys.export import export_capture
        from nvtxauto._storage.forks import add_trace
        from nvtxauto._storage.ranks import drop_ranges

        self.notes += export_capture(self.nsys, self.nsys_report, self.trace)
        drop_ranges(self.trace, self.unwanted)
        forks = [self.spool] if self.spool and system.kind_of(self.spool) else []
        conversion = spools.convert(forks, self.trace, remove, None, final, self._notes, add_trace)
        spools.add_notes(self.trace, conversion.notes())
        return conversion

    def _notes(self, conversion: spools.Conversion) -> list[Note]:
        return [*self._advice(), *self.notes, *self._gpu_notes(conversion)]

    def _gpu_notes(self, conversion: spools.Conversion) -> list[Note]:
        self.has_gpu_work |= conversion.has_gpu_work
        return [] if self.is_one_of_many else notes_on_gpu(self.options, [self])

    def _advice(self, processes: int = 0) -> list[Note]:
        """A process may have been interrupted while it counted, and advice is not worth a trace."""
        try:
            return notes_on_filters(self.options, self.seen, processes)
        except Exception as error:
            if system.is_from_signal_handler(error):
                raise
            return [Note("no-advice", "", f"the run's options could not be checked: {error!r}")]


class RunRecording(Recording):
    """That of a run which captures everything."""

    def finish(self) -> None:
        """Write the trace and print the report. A failure is reported, and raises nothing."""
        try:
            if self.nsys or self._has_processes():
                self._report()
        except KeyboardInterrupt:
            say(f"interrupted. {self._way_out()}")
        except Exception as error:
            if system.is_from_signal_handler(error):
                raise
            cause = str(error) if isinstance(error, Error) else f"cannot end the run: {error!r}"
            say(f"{cause.rstrip('.')}. {self._way_out()}")

    def _has_processes(self) -> bool:
        if system.kind_of(self.spool or "") != "folder":
            raise Error(f"{self.spool} was removed while the program ran")
        if not self.options.ranks or spools.has_logs(self.spool or ""):
            return True
        system.remove_tree(self.spool or "")
        output.release(self.trace)
        say_all(self.notes, self.options.quiet)
        if not self.options.quiet and not any(n.kind == "missing-rank" for n in self.notes):
            wanted = ",".join(map(str, self.options.ranks))
            say(f"no process here had a rank in --ranks {wanted}, so no trace is written")
        return False

    def _notes(self, conversion: spools.Conversion) -> list[Note]:
        if self.nsys:
            return super()._notes(conversion)
        if 0 < len(self.seen) < conversion.processes:
            self.seen[0].matched |= rules_met_in(conversion.partial, self.options, self.seen)
        notes = [*self._advice(conversion.processes), *self.notes, *self._gpu_notes(conversion)]
        if conversion.ranges or any(note.kind == "untraced-child" for note in notes):
            return notes
        if conversion.processes:
            cause = "the program made no call that the filters and bounds let through"
        elif not self.options.children:
            cause = "with --no-children, the command itself must be a Python that has nvtxauto"
        else:
            cause = (
                "no Python process joined it. Each needs this version of nvtxauto installed, the "
                "variables PYTHONPATH and NVTXAUTO_RUN passed on, and none of -I, -E and -S"
            )
        return [*notes, Note("no-ranges", "", f"the run recorded no ranges: {cause}")]

    def _report(self) -> None:
        """Print on stderr the top of the tree and of the findings, the notes, and the path."""
        if self.options.quiet or sys.stderr is None:
            say_all(self.write().notes(), self.options.quiet)
            return
        from nvtxauto._analysis.explain import explain_beside
        from nvtxauto._analysis.trace import load
        from nvtxauto._analysis.tree import build_tree
        from nvtxauto._views.terminal import styled
        from nvtxauto._views.terminal.explain import top_finding_lines
        from nvtxauto._views.terminal.progress import terminal_progress
        from nvtxauto._views.terminal.tree import print_tree

        with terminal_progress() as progress:
            conversion = self.write(progress=progress)
        notes, shown, more = conversion.notes(), short_path(self.trace), ""
        try:
            if self.nsys or conversion.ranges:
                with terminal_progress() as progress:
                    trace = load(self.trace, progress=progress)
                    root = build_tree(trace, progress=progress)
                    explanation = explain_beside(root._tree, trace, progress)
                notes += trace.notes
                print_tree(root, file=sys.stderr, max_lines=_TREE_LINES)
                more = f"; for more, run: {command_line('nvtxauto', 'tree', shown)}"
                screen = styled.screen_of(sys.stderr)
                if findings := top_finding_lines(explanation, screen.width):
                    styled.write(sys.stderr, f"\n{screen.paint(findings)}\n\n")
                sys.stderr.flush()
        finally:
            say_all(notes, quiet=False)
        say(f"wrote {shown}{more}")
        if self.nsys:
            say(f"for the timeline, open {system.split(self.nsys_report)[1]} in Nsight Systems")

    def _way_out(self) -> str:
        if self.nsys and not system.kind_of(self.trace):
            return f"The report is kept: {command_line('nvtxauto', 'tree', self.nsys_report)}"
        if not self.nsys and self.spool and system.kind_of(self.spool):
            recover = command_line("nvtxauto", "recover", self.spool, "-o", self.trace)
            return f"The recording is kept: {recover}"
        if system.kind_of(self.trace):
            return f"For the call tree: {command_line('nvtxauto', 'tree', self.trace)}"
        return "Record it again, with -o in a place that the program leaves alone"


def notes_on_gpu(options: Options, recordings: Sequence[Recording]) -> list[Note]:
    """Return one note if a GPU was in use, and none of these written traces has its work."""
    was_used = any(seen.used_gpu for each in recordings for seen in each.seen)
    if not was_used or any(each.has_gpu_work for each in recordings):
        return []
    remedy = (
        "--torch found none, and KINETO_LOG_LEVEL=2 shows PyTorch's reasons. Or try --nsys"
        if options.torch
        else "add --torch (PyTorch's profiler) or --nsys (Nsight Systems)"
    )
    return [
        Note("no-gpu-data", "", f"the program used a GPU, and its work is not traced: {remedy}")
    ]


def short_path(path: str) -> str:
    """Return a path from the current folder, if it lies there."""
    here = system.attempt(system.current_folder)
    relative = path.removeprefix(f"{here}/") if here else path
    return path if relative.startswith("-") else relative
