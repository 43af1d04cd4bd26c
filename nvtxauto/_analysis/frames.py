"""What a row of a call tree stands for, and what its name says."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from nvtxauto._analysis.facts import Function
from nvtxauto._analysis.trace import Trace, name_patterns
from nvtxauto._base.text import closest
from nvtxauto._native import _calltree

HEADINGS = ("root", "process", "thread")

# In the order of their numbers in C, each with the name that all frames of the kind have.
_KINDS = (
    *((kind, "") for kind in (*HEADINGS, "range", "task", "kernel")),
    ("unattributed", "(no range)"),
    ("unattributed", "(no launch call)"),
    ("helper", "(another thread)"),
)
_IMPORT_MACHINERY = ("importlib._bootstrap", "_frozen_importlib")
_MERGED_LAYERS = Function("", "", "", 0, frozenset(["layer"]), "")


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
    partial: str = ""  # the flag because of which calls are missing
    pid: int | None = None
    tid: int | None = None
    rank: str = ""
    # Of a process that used a GPU: the number and busy time of each, and its own span.
    gpus: tuple[tuple[int, int], ...] = ()
    span_ns: int = 0
    layer: bool = False  # a range of --layers
    source: str | None = None  # for a range of --lines, its text
    unprofiled_ns: int = 0  # what `span_ns` lacks, because PyTorch's profiler was off
    number: int = 0  # of a process or thread among the trace's, since ids are used again
    is_main: bool = False  # of a thread

    @property
    def title(self) -> str:
        """The name without its location. For a line that is its text, if the trace has it."""
        return (self.qualname if self.source is None else self.source) or self.name

    @property
    def location(self) -> str:
        """`path:line` for a Python function, where the name has it."""
        if self.source is not None:
            return self.name if self.source else ""
        return self.name[: -len(self.qualname) - 2] if self.name != self.title else ""

    @property
    def library(self) -> bool:
        return self.automatic and not self.own and not self.layer and self.source is None

    @property
    def machinery(self) -> bool:
        """Whether this is part of `import` itself."""
        return self.module == "importlib" or self.module.startswith(_IMPORT_MACHINERY)

    @property
    def module_body(self) -> bool:
        """Whether this is the top level of an imported module."""
        if self.source is not None:
            return False
        is_generated = self.name.startswith("<") or self.file.startswith("<")
        return self.qualname == "<module>" and self.module != "__main__" and not is_generated

    @property
    def imports(self) -> bool:
        """Whether an import begins here. Filters may have hidden the machinery."""
        return self.machinery or (self.module_body and not self.own)


def frames_of(
    trace: Trace, described: Iterable[_calltree._Frame], keeps_lone_names: bool
) -> Iterator[Frame]:
    """Yield the frames of a tree that C has built, with what the trace's facts add.

    Where names were merged, one that had no like keeps its numbers, or else matches other traces.
    """
    facts = trace._facts
    muted = set(facts.muted)
    partial = "--min-duration" if facts.lacks_short_calls else ""
    for fields in described:
        kind, common_name = _KINDS[fields[0]]
        if len(fields) == 6:
            _, index, gpus, start, end, off_ns = fields
            pid, name = trace._processes[index]
            rank = facts.processes.get(index, {}).get("rank", "")
            frame = Frame(kind, name, pid=pid, rank=rank, gpus=(*gpus,), span_ns=end - start)
            yield frame._replace(unprofiled_ns=off_ns, number=index)
            continue
        _, index, name, domain, category, automatic, merged = fields
        known = facts.functions.get(name) if automatic else None
        name = name if keeps_lone_names else merged or name
        if automatic:
            lack = "--budget" if name in muted else partial
            if merged and not known:
                known = _MERGED_LAYERS
            if name in facts.namesakes:
                name, known = _tell_apart(name, index, category, facts.namesakes[name])
            yield _function_frame(name, domain, category, known, lack)
        elif kind == "thread":
            process, tid, name, is_main = trace._threads[index]
            pid = trace._processes[process][0]
            yield Frame(kind, name, pid=pid, tid=tid, number=index, is_main=is_main)
        else:
            yield Frame(kind, common_name or name, domain, category)


def _function_frame(
    name: str, domain: str, category: str, known: Function | None, partial: str
) -> Frame:
    if known and known.flags & {"layer", "line"}:
        is_layer = "layer" in known.flags
        return Frame(
            "range", name, domain, category, True, "own" in known.flags, known.module,
            name if is_layer else known.qualname, known.file, known.line, partial,
            layer=is_layer, source=None if is_layer else known.text,
        )  # fmt: skip
    path, line, qualname = split_name(name)
    # Without line numbers, functions of the script and of libraries can share a name.
    if known and (path or category != "__main__" or known.module == category):
        own, module, file, line = "own" in known.flags, known.module, known.file, known.line
    else:
        own = category == "__main__"
        module, file = category if own else module_at(path), path
    return Frame("range", name, domain, category, True, own, module, qualname, file, line, partial)


def _tell_apart(
    name: str, process: int, category: str, namesakes: Sequence[tuple[int, Function]]
) -> tuple[str, Function]:
    """Return the function that a name means in a process, and a name that no other file has."""

    def fit(stated: tuple[int, Function]) -> tuple[bool, bool]:
        return stated[0] == process, stated[1].module.partition(".")[0] == category

    function = max(namesakes, key=fit)[1]
    path, line, qualname = split_name(name)
    if path.startswith("<"):
        return f"{function.module}/{path}:{line}({qualname})", function
    others = {other.file for _, other in namesakes} - {function.file}
    folders = function.file.removesuffix(path).split("/")[:-1]
    while folders and any(other.endswith(f"/{path}") for other in others):
        path = f"{folders.pop()}/{path}"
    return f"{path}:{line}({qualname})" if path else name, function


def split_name(name: str) -> tuple[str, int, str]:
    """Return the path, line and qualified name in `train.py:12(Model.forward)`."""
    location, _, qualname = name[:-1].rpartition("(")
    path, _, line = location.rpartition(":")
    if name.endswith(")") and path and line.isdecimal() and len(line) < 10:
        return path, int(line), qualname
    return "", 0, name


def without_step(frame: Frame) -> Frame:
    """Return `ProfilerStep` for `ProfilerStep#12`: PyTorch's profiler names each step apart."""
    name, _, number = frame.name.partition("#")
    return frame._replace(name=name) if name == "ProfilerStep" and number.isdecimal() else frame


def module_at(path: str) -> str:
    """Guess a module's name from its path, for a trace that lacks the facts."""
    path = path.removeprefix("<frozen ").removesuffix(">")
    return path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def near_matches(pattern: str, titles: Iterable[str]) -> str:
    """Return the remedy for a pattern that matches none of these."""
    known = {title[:100] for title in titles}
    near = ", ".join(map(repr, closest(pattern, known | {t.rpartition(".")[2] for t in known})))
    return f"Near matches: {near}." if near else "Look for the name in the whole tree."


def matching(patterns: Iterable[str], frames: Sequence[Frame]) -> set[Frame]:
    """Return the frames that a pattern fits. `train` means train.py only if it means no other."""
    ranges = [frame for frame in frames if frame.kind not in HEADINGS]
    found: set[Frame] = set()
    for pattern in name_patterns("focus", patterns):
        fits = [
            _calltree.fit(pattern, f.name, f.domain, f.automatic, f.module, f.file) for f in ranges
        ]
        best = max([1, *fits])
        found.update(frame for frame, fit in zip(ranges, fits, strict=True) if fit == best)
    return found
