"""Decodes the facts of a trace (docs/formats.md). Each kind is parsed when it is first needed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from nvtxauto._native import _trace

_VERSION = "1"
# By module, the functions in which an event loop waits.
_POLLS = {"selectors": ("select",), "asyncio.windows_events": ("select", "_poll")}
# The bits of src/trace/model/roles.h.
_FLAG_ROLES = {"own": 1, "coroutine": 2, "generator": 4, "line": 8, "layer": 16}
_POLL, _COLLECTION, _APART = 32, 64, 128


class Function(NamedTuple):
    module: str
    qualname: str
    file: str
    line: int
    flags: frozenset[str]
    text: str  # of a line


def number(text: str) -> int:
    return int(text) if text.isdecimal() and len(text) < 20 else 0


class Facts:
    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    def of_kind(self, kind: str) -> Iterator[tuple[int, dict[str, str]]]:
        """Yield the index of each fact's process, and its fields. One that is absent is empty."""
        for process, text in _trace.facts(self._capsule, f"{_VERSION}\t{kind}\t"):
            fields = dict(pair.split("=", 1) for pair in text.split("\t") if "=" in pair)
            if "%" in text:
                for key, value in fields.items():
                    fields[key] = (
                        value.replace("%09", "\t").replace("%0A", "\n").replace("%25", "%")
                    )
            yield process, defaultdict(str, fields)

    @cached_property
    def _stated(self) -> list[tuple[int, str, Function]]:
        return [
            (
                process,
                fields["name"],
                Function(
                    fields["module"],
                    fields["qualname"],
                    fields["file"],
                    number(fields["line"]),
                    frozenset(filter(None, fields["flags"].split(","))),
                    fields["text"],
                ),
            )
            for process, fields in self.of_kind("function")
        ]

    @cached_property
    def functions(self) -> dict[str, Function]:
        """By the name of their ranges."""
        return {name: function for _, name, function in self._stated}

    @cached_property
    def namesakes(self) -> dict[str, list[tuple[int, Function]]]:
        """The names with a location that stand for several functions, each with its process.

        They are in different files, or in the code that different modules generated, or they are
        one module's body both as an import and as `__main__`.
        """

        def origin(function: Function) -> tuple[str, str]:
            by_module = function.qualname == "<module>" or function.file.startswith("<")
            return function.file, function.module if by_module else ""

        last = self.functions
        found: dict[str, list[tuple[int, Function]]] = {
            name: []
            for _, name, function in self._stated
            if name.endswith(")")
            and origin(function) != origin(last[name])
            and "layer" not in function.flags
        }
        for process, name, function in self._stated if found else ():
            if name in found:
                found[name].append((process, function))
        return found

    @cached_property
    def roles(self) -> dict[str, int]:
        """The na_roles of automatic ranges, by their name."""
        roles = {}
        for name, function in self.functions.items():
            flags = function.flags
            flags = flags - {"coroutine", "generator"} if "line" in flags else flags
            bits = sum(_FLAG_ROLES.get(flag, 0) for flag in flags)
            if function.qualname.endswith(_POLLS.get(function.module, ())):
                bits |= _POLL
            elif name.startswith("gc generation"):
                bits |= _COLLECTION
            roles[name] = bits | _APART * (name in self.namesakes)
        return roles

    @cached_property
    def processes(self) -> dict[int, dict[str, str]]:
        """The fields of each process that has any, by its index."""
        described: dict[int, dict[str, str]] = {}
        for process, fields in self.of_kind("process"):
            described.setdefault(process, {}).update(fields)
        return described

    @cached_property
    def muted(self) -> list[str]:
        """The names of the ranges that the overhead budget stopped recording."""
        return [fields["name"] for _, fields in self.of_kind("muted")]

    @cached_property
    def has_torch_option(self) -> bool:
        """Whether the run had --torch, be it that this collected nothing."""
        notes = (fields["kind"] == "no-operators" for _, fields in self.of_kind("note"))
        return any(self.of_kind("profiled")) or any(notes)

    @cached_property
    def lacks_short_calls(self) -> bool:
        """Whether --min-duration was on. Older traces tell that only by what it dropped."""
        dropped = (fields["reason"] == "min-duration" for _, fields in self.of_kind("dropped"))
        return any(self.of_kind("threshold")) or any(dropped)
