"""What a row of a call tree stands for, and what its name says."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from itertools import accumulate
from typing import NamedTuple

HEADINGS = ("root", "process", "thread")

_IMPORT_MACHINERY = ("importlib._bootstrap", "_frozen_importlib")
_PACKAGE_LEVELS = 16
_ARGUMENTS = re.compile(r", [\w ]{1,40} = ")
_NUMBERS = re.compile(r"(?:[ _#:=./-]{1,3}\d+| ?\[\d+\]| ?\(\d+\))+$")


class Frame(NamedTuple):
    kind: str
    name: str
    domain: str = ""
    category: str = ""
    automatic: bool = False
    own: bool = False
    module: str = ""
    qualname: str = ""
    file: str = ""
    line: int = 0
    muted: bool = False
    pid: int | None = None
    tid: int | None = None
    rank: str = ""
    gpu_busy_ns: int = 0
    gpu_span_ns: int = 0

    @property
    def title(self) -> str:
        """The name without its location."""
        return self.qualname or self.name

    @property
    def location(self) -> str:
        """`path:line` for a Python function, where the name has it."""
        return self.name[: -len(self.qualname) - 2] if self.name != self.title else ""

    @property
    def library(self) -> bool:
        return self.automatic and not self.own

    @property
    def machinery(self) -> bool:
        """Whether this is part of `import` itself."""
        return self.module == "importlib" or self.module.startswith(_IMPORT_MACHINERY)

    @property
    def module_body(self) -> bool:
        """Whether this is the top level of an imported module."""
        return self.qualname == "<module>" and self.module != "__main__" and self.name[0] != "<"

    @property
    def imports(self) -> bool:
        """Whether an import begins here. Filters may have hidden the machinery."""
        return self.machinery or (self.module_body and not self.own)


def split_name(name: str) -> tuple[str, int, str]:
    """Return the path, line and qualified name in `train.py:12(Model.forward)`."""
    location, _, qualname = name[:-1].rpartition("(")
    path, _, line = location.rpartition(":")
    if name.endswith(")") and path and line.isdecimal() and len(line) < 10:
        return path, int(line), qualname
    return "", 0, name


def module_at(path: str) -> str:
    """Guess a module's name from its path, for a trace that lacks the facts."""
    path = path.removeprefix("<frozen ").removesuffix(">")
    return path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def common_name(name: str) -> str:
    """Drop what tells instances apart: `aten::mm, op_id = 7`, `step 12`, `Task-3`."""
    stem = _ARGUMENTS.split(name, maxsplit=1)[0]
    stem = stem[:-64] + _NUMBERS.sub("", stem[-64:])
    return stem or name


def without_instance(frame: Frame) -> Frame:
    if frame.automatic or frame.kind not in ("range", "task"):
        return frame
    return frame._replace(name=common_name(frame.name))


def matcher(patterns: Iterable[str]) -> Callable[[Frame], bool]:
    """Return a test for frames whose name, function, module or domain-qualified name matches."""
    from fnmatch import translate

    literal = set(patterns)
    glob = re.compile("|".join(map(translate, literal)))

    def matches(frame: Frame) -> bool:
        names = [frame.name, f"{frame.domain}:{frame.name}"]
        if frame.automatic:
            names += [frame.qualname, frame.qualname.rpartition(".")[2]]
            names += [f"{frame.module}:{frame.qualname}"]
            names += accumulate(frame.module.split(".", _PACKAGE_LEVELS), "{}.{}".format)
            path = split_name(frame.name)[0]
            names += [f"{frame.module}.{frame.qualname}", f"{path}:{frame.qualname}", path]
        else:
            names.append(common_name(frame.name))
        return frame.kind not in HEADINGS and any(n in literal or glob.match(n) for n in names)

    return matches
