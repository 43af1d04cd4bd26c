"""Tells from a command and its environment whether it is a Python that cannot join the run."""

from __future__ import annotations

import os

from nvtxauto._base import processes, system
from nvtxauto._base.channel import BOOT, VARIABLE
from nvtxauto._base.notes import Note
from nvtxauto._base.text import command_line

_LONGEST_COMMAND = 80
# By the subjects of the notes: what is the matter, and the remedy.
_CAUSES = {
    "flag": ("-I, -E and -S keep nvtxauto out", "Start it without that flag"),
    "environment": (f"its environment lacks {VARIABLE}", "Pass that on, and PYTHONPATH"),
    "path": ("it has a PYTHONPATH of its own", "Add its folders to the end of the inherited one"),
    "sitecustomize": (
        "it finds another sitecustomize before that of nvtxauto",
        "Move that one's folder to the end of PYTHONPATH",
    ),
    "not-installed": ("it lacks this version of nvtxauto", "Install the same version there"),
    "no-launcher": (
        "it was not forked during the capture",
        "Start the program with `nvtxauto --capture manual`",
    ),
}


def note_on(cause: str, command: str) -> Note:
    matter, remedy = _CAUSES[cause]
    text = f"a Python child was not traced, because {matter}: {command}. {remedy}"
    return Note("untraced-child", cause, text)


class Command:
    """A command, with the variables and the current folder that it starts with."""

    def __init__(self, words: list[str], variables: dict[str, str], folder: str) -> None:
        self.words, self._variables, self._folder = words, variables, folder
        self._flags, target = _parse_python(words[1:])
        name = processes.name_of(words[0]) if words else ""
        # It runs Python code, and is not merely asked for its version.
        self.is_program = _is_python(name) and not self._flags & set("Vh?")
        self.is_nvtxauto = self.is_program and processes.name_of(target) == "nvtxauto"
        self.is_helper = "resource_tracker import main" in target or "import nvtxauto._" in target
        self.is_program &= not (self.is_nvtxauto or self.is_helper)
        text = " ".join(command_line(name, *words[1:]).split())
        self.text = text if len(text) <= _LONGEST_COMMAND else f"{text[:_LONGEST_COMMAND]}..."

    @staticmethod
    def words_of(pid: int) -> list[str]:
        return list(map(system.decode, processes.command_of(pid)[:-1]))

    @staticmethod
    def of_process(pid: int) -> Command | None:
        """Return None if it has ended, is in the middle of an exec, or is another user's."""
        words, variables = Command.words_of(pid), processes.variables_of(pid)
        is_known = words and words == Command.words_of(pid)
        return Command(words, variables, "") if is_known and variables is not None else None

    @staticmethod
    def predict(
        programs: list[str], words: list[str], variables: dict[str, str], folder: str
    ) -> Command:
        """Return what comes of starting the first of the `programs` that exists.

        It sees through a `#!` line, `env`, and the first command of `sh -c` or `cmd /c`.
        """
        words = processes.words_started(programs, words, folder)
        while words:
            name = processes.name_of(words[0])
            if (first := processes.first_in_shell(words)) is not None:
                words = first
            elif name in ("env", "exec"):
                clears = words[1:2] == ["-i"]
                words, variables = words[1 + clears :], {} if clears else variables
            elif (setting := words[0].partition("="))[1] and setting[0].isidentifier():
                words = words[1:]
                if "$" not in setting[2]:  # else it most likely adds to the inherited value
                    variables = variables | {setting[0]: setting[2]}
            else:
                break
        return Command(words, variables, folder)

    def note(self) -> Note | None:
        """Return None unless this is a Python that will not find our `sitecustomize`."""
        if not self.is_program or self._variables.get("NVTX_DISABLE"):
            return None
        paths = self._variables.get("PYTHONPATH", "").split(system.PATH_SEPARATOR)
        if self._flags & set("IES"):
            return note_on("flag", self.text)
        if VARIABLE not in self._variables:
            return note_on("environment", self.text)
        ours = [at for at, path in enumerate(paths) if _spelling(path) == _spelling(BOOT)]
        if not ours:
            return note_on("path", self.text)
        earlier = [os.path.join(self._folder, path, "sitecustomize") for path in paths[: ours[0]]]
        if any(os.path.isfile(path + end) for path in earlier for end in (".py", "/__init__.py")):
            return note_on("sitecustomize", self.text)
        return None


def _spelling(path: str) -> str:
    return os.path.normcase(os.path.normpath(path))


def _is_python(name: str) -> bool:
    """Such as python, pythonw, python3.13 and python3.14t, but not python3-config."""
    return name.startswith("python") and not name.removeprefix("python").strip("0123456789.tdw")


def _parse_python(words: list[str]) -> tuple[set[str], str]:
    """Return the letters of an interpreter's flags, and its script, module or code."""
    flags: set[str] = set()
    rest = iter(words)
    for word in rest:
        if not word.startswith("-") or word == "-":
            return flags, word
        if word.startswith("--"):
            flags.update("V" if word.startswith(("--version", "--help")) else "")
            continue
        for at, letter in enumerate(word[1:], 2):
            if letter in "cmWX":
                value = word[at:] or next(rest, "")
                if letter in "cm":
                    return flags, value
                break
            flags.add(letter)
    return flags, ""
