"""Starts and stops captures in the nsys session that a process of the run is in."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping

from nvtxauto._base import processes
from nvtxauto._base.errors import Error
from nvtxauto._base.notes import Note
from nvtxauto._nsys import arguments, command, find

START_VARIABLE = "NVTXAUTO_NSYS_START"  # set by --nsys: the arguments of `nsys start`, a line each
NAME_VARIABLE = "NVTXAUTO_NSYS_SESSION"  # set by --nsys too, since nsys's own is not documented


def id_in(variables: Mapping[str, str]) -> str:
    """Return the id or the name of the session that a process with these variables is in."""
    return variables.get("NSYS_PROFILING_SESSION_ID") or variables.get(NAME_VARIABLE, "")


class Session:
    """Made from the NVTX library and the variables of that process. Its methods raise Error."""

    def __init__(self, library: str, variables: Mapping[str, str]) -> None:
        self.nsys = find.nsys_beside(library) or find.find_nsys() or ""
        if not self.nsys:
            raise Error(f"the nsys program was not found. {find.REMEDY}")
        self._variables = variables
        self._id = id_in(variables)

    def is_idle(self) -> bool:
        """Say whether the session waits for `nsys start`, and for nothing else.

        Trying is no way to find out: `start` also succeeds in a session that waits for a
        capture range or a delay, and would take the user's capture over.
        """
        rows = (line.split() for line in self._call("sessions", "list").splitlines())
        state = next((row[2] for row in rows if row[2:] and self._id in (row[0], row[-1])), None)
        if state != "DelayedCollection":
            return state == "Launched"
        # nsys lists `--start-later` and `--delay` as one state.
        words = b"=".join(processes.command_of(int(self._variables.get("QUADD_AGENT_PID") or 0)))
        return any(word in words for word in (b"=--start-later=true=", b"=-Y=true=", b"=-Ytrue="))

    def why_busy(self) -> list[Note]:
        if START_VARIABLE in self._variables:
            return []  # The user gave --nsys a trigger, and its captures are reported.
        text = (
            "nsys is in charge of this capture, so the regions are ranges in its report and have "
            "no trace of their own. For a trace per region, start the program with "
            "`nvtxauto --nsys --capture manual` or with `nsys launch`."
        )
        return [Note("outside-tool", "nsys", text)]

    def start(self, report: str) -> None:
        given = self._variables.get(START_VARIABLE)
        words = arguments.start_arguments() if given is None else given.splitlines()
        self._call("start", f"--session={self._id}", *words, *command.output_arguments(report))

    def stop(self, report: str) -> None:
        """End the capture that `start` began."""
        if os.path.exists(report):
            return  # someone ended it, and whatever runs now is theirs
        written = command.generated(self._call("stop", f"--session={self._id}"))
        # Under `nsys profile --start-later` the first capture gets that command's name.
        if written and not os.path.exists(report):
            shutil.move(written[0], report)

    def _call(self, *words: str) -> str:
        # The session is known only in the folder that its nsys was started with.
        return command.call(self.nsys, *words, folder=self._variables.get("NSYS_AGENT_TMP_DIR"))
