"""Runs programs under the hook, and reads their traces with plain SQL.

It shares no code with the post-processor, so that a fault there cannot hide one here.
"""

import contextlib
import os
import sqlite3
import sys
import sysconfig
import textwrap
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from urllib.parse import unquote

from support import WINDOWS, python, under_nsys, write

MONITORING = sys.version_info >= (3, 12)
SETPROFILE = not MONITORING and (
    os.environ.get("NVTXAUTO_BACKEND") == "setprofile" or (3, 11) <= sys.version_info < (3, 11, 4)
)
EVALUATOR = not MONITORING and not SETPROFILE
FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))  # no event is switched off there
QUALIFIED = sys.version_info >= (3, 11)

# Source for programs. `on_c_thread(function)` calls it on a thread that C code made, and waits.
C_THREAD = """
import ctypes
libc = ctypes.CDLL(None)
def on_c_thread(function, create=libc.pthread_create, join=libc.pthread_join):
    routine, thread = ctypes.CFUNCTYPE(None)(function), ctypes.c_ulong()
    assert create(ctypes.byref(thread), None, routine, None) == 0
    join(thread, None)
"""
# `private_memory()` is in kB.
MEMORY = """
def private_memory():
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("RssAnon"))
"""
if WINDOWS:
    C_THREAD = """
import ctypes, _winapi
def on_c_thread(function, create=ctypes.windll.kernel32.CreateThread):
    routine = ctypes.CFUNCTYPE(None)(function)
    thread = create(None, None, routine, None, 0, None)
    assert _winapi.WaitForSingleObject(thread, _winapi.INFINITE) == 0
"""
    MEMORY = """
import ctypes
def private_memory(ask=ctypes.windll.kernel32.K32GetProcessMemoryInfo):
    counters = (ctypes.c_size_t * 9)()
    assert ask(ctypes.c_void_p(-1), counters, ctypes.sizeof(counters)) and counters[7]
    return counters[7] // 1024  # PagefileUsage
"""


@dataclass
class Range:
    name: str
    start: int
    end: int
    thread: int
    domain: str
    category: str
    color: int
    parent: "Range" = field(default=None, repr=False)
    depth: int = 0

    @property
    def resumed(self):
        return self.color >> 24 & 0xFF == 0xFE

    @property
    def path(self):
        at, names = self, []
        while at:
            names.append(at.name)
            at = at.parent
        return "/".join(reversed(names))


class Read:
    """The push/pop ranges of a trace, nested, and its facts. Partial overlaps fail the test."""

    def __init__(self, path, result=None, collections=False):
        self.result = result
        with contextlib.closing(sqlite3.connect(path)) as database:
            rows = database.execute(
                "SELECT eventType, coalesce(value, text), start, end, globalTid, domainId, "
                "category, color FROM NVTX_EVENTS LEFT JOIN StringIds ON textId = id "
                "ORDER BY start, end DESC"
            ).fetchall()
        domains = {(r[4] >> 24, r[5]): r[1] for r in rows if r[0] == 75}
        categories = {(r[4] >> 24, r[5], r[6]): r[1] for r in rows if r[0] == 33}
        self.thread_names = {r[4]: r[1] for r in rows if r[0] == 39}
        self.ranges, self._facts = [], defaultdict(list)
        stacks = defaultdict(list)
        for kind, text, start, end, thread, domain_id, category_id, color in rows:
            domain = domains.get((thread >> 24, domain_id))
            if kind == 34 and domain == "nvtxauto":
                _, fact, *fields = text.split("\t")
                pairs = (item.partition("=") for item in fields)
                self._facts[fact].append({"at": start} | {k: unquote(v) for k, _, v in pairs})
            category = categories.get((thread >> 24, domain_id, category_id))
            if kind != 59 or (category == "gc" and not collections):
                continue
            new, stack = (
                Range(text, start, end, thread, domain, category, color or 0),
                stacks[thread],
            )
            while stack and stack[-1].end <= start:
                stack.pop()
            if stack:
                assert end <= stack[-1].end, f"{new} outlasts {stack[-1]}"
                new.parent, new.depth = stack[-1], len(stack)
            stack.append(new)
            self.ranges.append(new)

    def facts(self, kind):
        return self._facts[kind]

    def dropped(self, reason):
        return sum(int(f["count"]) for f in self.facts("dropped") if f["reason"] == reason)

    def named(self, name):
        return [r for r in self.ranges if r.name == name]

    def counts(self):
        return Counter(r.name for r in self.ranges)

    def paths(self):
        return Counter(r.path for r in self.ranges)

    def outline(self, thread=None):
        """One thread's ranges, as in `main(f g(h) ~g)`, where ~ marks a resumption."""
        thread = thread or (self.ranges[0].thread if self.ranges else None)
        text, depth = "", 0
        for r in (r for r in self.ranges if r.thread == thread):
            text += "(" if r.depth > depth else ")" * (depth - r.depth) + " "
            text += "~" * r.resumed + r.name.rpartition("<locals>.")[2]
            depth = r.depth
        return (text + ")" * depth).strip()


def lines_of(trace):
    return [fact for fact in trace.facts("function") if "line" in fact["flags"].split(",")]


def read_under_nsys(nsys, *command, cwd, **options):
    return Read(*under_nsys(nsys, *command, cwd=cwd, **options))


def run_program(folder, source, *, collections=False, status=0, env=None):
    """Run a script that has `profile(**options)`, which records plain names into trace.sqlite."""
    prelude = (
        "import nvtxauto\n"
        "def profile(output='trace.sqlite', **options):\n"
        "    defaults = dict(linenos=False, annotate_cfuncs=False, force=True)\n"
        "    return nvtxauto.Profile(output=output, **defaults | options)\n"
    )
    script = write(folder / "program.py", prelude + textwrap.dedent(source))
    result = python(script.name, cwd=folder, status=status, env=env, timeout=90)
    return Read(folder / "trace.sqlite", result, collections)


def record(folder, source, *, collections=False, **options):
    """Record the `main()` of `source`."""
    source = f"{textwrap.dedent(source)}\nwith profile(**{options!r}):\n    main()\n"
    return run_program(folder, source, collections=collections)
