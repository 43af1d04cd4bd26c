"""`--nsys`: runs a command under nsys as if nsys were not there.

What nsys starts is a parent for the command, which `system.nvidia` describes.
"""

from __future__ import annotations

import os

from nvtxauto._base import system
from nvtxauto._base.errors import Error
from nvtxauto._base.notes import Note
from nvtxauto._base.options import Options
from nvtxauto._base.system import nvidia, supervising
from nvtxauto._nsys import arguments, command, find
from nvtxauto._nsys.session import NAME_VARIABLE, START_VARIABLE, id_in


class Launch:
    """Making one checks that nsys can run with these options, or raises Error."""

    def __init__(self, options: Options) -> None:
        if id_in(os.environ):
            raise Error("this process already runs under nsys: leave out --nsys")
        self.nsys = find.find_nsys() or ""
        if not self.nsys:
            raise Error(
                f"--nsys found no nsys. {find.REMEDY}. Without --nsys, nvtxauto records by itself."
            )
        self._has_regions = options.has_regions
        self._plan = arguments.plan(self.nsys, options, options.has_regions)
        self.notes = self._plan.notes
        self.reports: list[str] = []  # those that nsys named by itself
        self.is_running = True
        self._attempts = 0
        self.program: int | None = None
        self.status: int | None = None  # the program's exit status, or minus its signal

    @property
    def has_started(self) -> bool:
        return self.program is not None

    @property
    def link(self) -> int:
        return self._link.descriptor

    @property
    def awaited(self) -> list[int]:
        """What to wait for, besides signals."""
        return [self.link] if self.has_started else [self.link, *self._end_of_nsys]

    def keep_inheritance(self, program: list[str]) -> None:
        """Put what the program is to inherit into the link, where nsys does not hold it open."""
        self._link = nvidia.Link(program)

    def start(self, output: str, variables: dict[str, str]) -> None:
        """`output` is a trace, or the directory for regions."""
        self._attempts += 1
        self._started_with = output, variables
        words = [self._plan.verb, *self._plan.launch]
        if self._plan.verb == "profile":
            stem = f"{output}/capture" if self._has_regions else output.removesuffix(".sqlite")
            words += command.output_arguments(f"{stem}.nsys-rep")
            self._stem, self._earlier_reports = stem, command.reports_named(stem)
        name = f"nvtxauto-{os.getpid()}-{system.random_word()[:8]}"
        words.append(f"--session-new={name}")
        self._folder = system.temporary_folder()
        environment = os.environ | variables
        environment |= {NAME_VARIABLE: name, START_VARIABLE: "\n".join(self._plan.start)}
        # Someone who is to run `nsys start` by hand must find the session in the usual place.
        is_private = "--start-later=true" not in words
        environment |= nvidia.variables_for_nsys(self._folder if is_private else None)
        try:
            with open(f"{self._folder}/log", "wb") as log:
                self._process = command.start(
                    [self.nsys, *words, *self._link.parent], environment, log, *self._link.passed
                )
        except Error:
            system.remove_tree(self._folder)
            raise
        self._end_of_nsys = self._link.watch(self._process.pid)

    def read_news(self) -> None:
        """Call it when the link is readable. It brings the program's id, and then its status."""
        number = self._link.news()
        if self.program is None and number is not None:
            self.program = number
        else:
            self.status, self.is_running = number, False

    def relay_signals(self) -> None:
        """Call it when a signal has come. That is also how nsys's failure to start shows."""
        fatal = supervising.relay_signals(self.program or self._process.pid, True)
        if self.has_started:
            return
        if fatal:
            self.status, self.is_running = nvidia.status_at_signal(fatal), False
        elif (status := self._process.poll()) is not None and not self._link.outlives(status):
            if self._link.is_untouched() and self._attempts == 1:
                # On a busy machine, nsys now and then loses the connection to its own agent.
                system.remove_tree(self._folder)
                self.start(*self._started_with)
            else:
                self.is_running = False

    def end(self) -> None:
        """Let nsys write its report."""
        self._link.close()
        command.finish(self._process)
        with open(f"{self._folder}/log", "rb") as log:
            printed = command.text_of(log.read())
        # A capture that nsys failed to turn into a report stays where its message says.
        if not any(name.endswith(".qdstrm") for name in os.listdir(self._folder)):
            system.remove_tree(self._folder)
        self._remarks = command.remarks(printed)
        self.notes += [Note("nsys", remark, f"nsys: {remark}") for remark in self._remarks]
        if self._plan.verb == "profile":
            self.reports = command.generated(printed) or self._new_reports()
        if self.status is None:  # nsys has killed the program's parent, as --kill can make it do
            self.status = self._process.returncode

    def _new_reports(self) -> list[str]:
        """For names that nsys prints in a code page of its own."""
        times = command.reports_named(self._stem)
        new = [path for path, time in times.items() if self._earlier_reports.get(path) != time]
        return sorted(new, key=times.__getitem__)

    def why_not_started(self) -> Error:
        said = " ".join(self._remarks).rstrip(".") or f"exit status {self.status}"
        return Error(
            f"{self.nsys} did not start the program: {said}. `nvtxauto doctor` checks the "
            "installation."
        )
