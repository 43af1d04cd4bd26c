"""`--nsys`: runs a command under nsys as if nsys were not there.

What nsys starts is a parent for the command, which src/support/os/inheritance.h describes.
"""

from __future__ import annotations

import os

from nvtxauto._base import system
from nvtxauto._base.errors import Error
from nvtxauto._base.notes import Note
from nvtxauto._base.options import Options
from nvtxauto._nsys import arguments, command, find
from nvtxauto._nsys.session import START_VARIABLE


class Launch:
    """Making one checks that nsys can run with these options, or raises Error."""

    def __init__(self, options: Options) -> None:
        if "NSYS_PROFILING_SESSION_ID" in os.environ:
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

    def keep_inheritance(self) -> None:
        """Put what the program is to inherit into the link, where nsys does not hold it open."""
        self.link, self._far_end = system.send_inheritance()

    def start(self, program: list[str], output: str, variables: dict[str, str]) -> None:
        """`output` is a trace, or the directory for regions."""
        self._attempts += 1
        self._started_with = program, output, variables
        words = [self._plan.verb, *self._plan.launch]
        if self._plan.verb == "profile":
            stem = f"{output}/capture" if self._has_regions else output.removesuffix(".sqlite")
            words += command.output_arguments(f"{stem}.nsys-rep")
        words.append(f"--session-new=nvtxauto-{os.getpid()}-{system.random_word()[:8]}")
        parent = system.python_command(
            "_base.system", "be_parent", str(self._far_end), os.environ.get("TMPDIR", ""), *program
        )
        self._folder = system.temporary_folder()
        environment = os.environ | variables | {START_VARIABLE: "\n".join(self._plan.start)}
        # In a shared TMPDIR, any nsys of another version deletes a running session's events. But
        # someone who is to run `nsys start` by hand must find the session in the usual place.
        if "--start-later=true" not in words:
            environment["TMPDIR"] = self._folder
        try:
            with open(f"{self._folder}/log", "wb") as log:
                self._process = command.start(
                    [self.nsys, *words, *parent], environment, log, self._far_end
                )
        except Error:
            system.remove_tree(self._folder)
            raise

    def read_news(self) -> None:
        """Call it when the link is readable. It brings the program's id, and then its status."""
        number = system.news_from_parent(self.link)
        if self.program is None and number is not None:
            self.program = number
            system.close(self._far_end)
        else:
            self.status, self.is_running = number, False

    def relay_signals(self) -> None:
        """Call it when a signal has come. That is also how nsys's failure to start shows."""
        fatal = system.relay_signals(self.program or self._process.pid, True)
        if self.program is None and fatal:
            self.status, self.is_running = -fatal, False
        elif self.program is None and self._process.poll() is not None:
            is_untouched = system.readable([self.link, self._far_end], 0) == [self._far_end]
            if is_untouched and self._attempts == 1:
                # On a busy machine, nsys now and then loses the connection to its own agent.
                system.remove_tree(self._folder)
                self.start(*self._started_with)
            else:
                self.is_running = False

    def end(self) -> None:
        """Let nsys write its report."""
        system.close(self.link)
        if self.program is None:
            # An agent that nsys leaves behind holds the link, and so the user's streams in it.
            system.succeeds(system.read, self._far_end, 1 << 16)
            system.close(self._far_end)
        own_status = self._process.wait()
        with open(f"{self._folder}/log", "rb") as log:
            printed = os.fsdecode(log.read())
        # A capture that nsys failed to turn into a report stays where its message says.
        if not any(name.endswith(".qdstrm") for name in os.listdir(self._folder)):
            system.remove_tree(self._folder)
        self._remarks = command.remarks(printed)
        self.notes += [Note("nsys", remark, f"nsys: {remark}") for remark in self._remarks]
        self.reports = command.generated(printed) if self._plan.verb == "profile" else []
        if self.status is None:  # nsys has killed the program's parent, as --kill can make it do
            self.status = own_status

    def why_not_started(self) -> Error:
        said = " ".join(self._remarks).rstrip(".") or f"exit status {self.status}"
        return Error(
            f"{self.nsys} did not start the program: {said}. `nvtxauto doctor` checks the "
            "installation."
        )
