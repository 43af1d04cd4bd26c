"""Runs programs under each tool, and reads the events that they left."""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import pytest
from scenarios import compile_c

from support import WINDOWS, cli, prebuilt, python, under_nsys, write

KINDS = {34: "mark", 59: "push", 60: "span"}


class Event(NamedTuple):
    kind: str
    domain: str | None
    message: str | None
    color: int | None
    category: str | int | None
    payload: object
    start: int
    end: int | None
    thread: int
    registered: bool

    def contains(self, other):
        return self.start <= other.start and (other.end or other.start) <= self.end


class Events(list):
    stdout = ""

    def named(self, message):
        return [event for event in self if event.message == message]

    def one(self, message):
        [event] = self.named(message)
        return event

    def manual(self):
        return Events(event for event in self if event.domain != "python")


def read_events(path):
    """Return the marks and ranges in order of their starts, without nvtxauto's facts."""
    with closing(sqlite3.connect(path)) as database:
        database.row_factory = sqlite3.Row
        strings = dict(map(tuple, database.execute("SELECT id, value FROM StringIds")))
        rows = [dict(row) for row in database.execute("SELECT * FROM NVTX_EVENTS ORDER BY start")]
    names = {}
    for row in rows:
        row["text"] = strings.get(row["textId"], row["text"])
        row["scope"] = row["globalTid"] >> 24, row["domainId"]
        if row["eventType"] in (33, 75):
            names[row["scope"], row["category"] if row["eventType"] == 33 else None] = row["text"]
    events = Events()
    for row in rows:
        domain = names.get((row["scope"], None))
        if row["eventType"] in KINDS and domain != "nvtxauto":
            category = row["category"] or None
            values = ("int64Value", "uint64Value", "doubleValue", "jsonText", "binaryData")
            payload = next((row[name] for name in values if row.get(name) is not None), None)
            events.append(
                Event(
                    KINDS[row["eventType"]],
                    domain,
                    row["text"] or None,
                    row["color"] & 0xFFFFFFFF if row["color"] is not None else None,
                    category and names.get((row["scope"], category), category),
                    payload,
                    row["start"],
                    row["end"],
                    row["globalTid"],
                    row["textId"] is not None,
                )
            )
    return events


@pytest.fixture(scope="session")
def printing_tool(tmp_path_factory):
    if WINDOWS:
        return prebuilt("printing_tool.dll")
    library = tmp_path_factory.mktemp("tool") / "libcuda.so.1"
    source = Path(__file__).with_name("printing_tool.c")
    return compile_c(library, "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", source)


@pytest.fixture(scope="session")
def trace(request, tmp_path_factory):
    """A function that runs a program under "nsys", "nsys+hook" or "recorder", or "self"."""

    def run(tool, source, *arguments, flags=(), nsys_arguments=(), env=None):
        folder = tmp_path_factory.mktemp("manual")
        command = [write(folder / "program.py", source), *arguments]
        path = folder / "trace.sqlite"
        if tool == "recorder":
            result = cli("-q", "-o", path, *flags, *command, cwd=folder, env=env)
        elif tool == "self":  # the program records itself into trace.sqlite
            result = python(*command, cwd=folder, env=env)
        else:
            hook = ["-m", "nvtxauto", *flags] if tool == "nsys+hook" else []
            nsys = request.getfixturevalue("nsys")
            command = [sys.executable, *hook, *command]
            path, result = under_nsys(
                nsys, *command, cwd=folder, nsys_arguments=nsys_arguments, env=env
            )
        events = read_events(path)
        events.stdout, events.path = result.stdout, path
        return events

    return run
