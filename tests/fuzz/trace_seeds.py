"""Writes seeds for the trace reader's fuzz target: python trace_seeds.py FOLDER"""

import contextlib
import sqlite3
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))
from made_traces import CATEGORY, DOMAIN, THREAD_NAME, Made, random_trace

CHOICE_OFFSET = 91  # as in trace_reader.c


def with_facts():
    made = Made().add("ANALYSIS_DETAILS", duration=1000, startTime=10**6)
    made.event("python", 0, kind=DOMAIN, domain=1).event("main", 0, kind=THREAD_NAME)
    made.event("io", 0, kind=CATEGORY, domain=1, category=2).event("late", 10**6, 10**6 + 1000)
    made.event("f", 1, 900, domain=1, category=2, color=0xFE000000, doubleValue=0.5)
    made.event('\x1b"\u00e9,\n', 200, uint64Value=-1).fact("1\tdomain\tname=python")
    made.counter("g", [(50, 1, 0.5), (250, 2, None), (150, 3, 5e-324)], fields=["a", "b"])
    made.fact("1\tcut\treason=disable", 300).fact("1\tcut\treason=exit", 800)
    made.fact("1\tcost\tcall_ps=9000\tresumption_ps=7000").fact("1\tspent\tns=40", 100)
    return made.fact("1\ttask\tname=a%09b", 2).fact("1\tprocess\trole=main")


def main(folder):
    Made().fact("1\tprocess").save(folder / "no-ranges")
    Made().kernel("k", 1, 2, 3).save(folder / "no-calls")
    for choice in 0, 1, 2, 0x20, 0x4D, 0xF6:
        for name, made in ("facts", with_facts()), ("random", random_trace(choice, size=3)):
            path = made.save(folder / f"{name}-{choice}")
            # Small pages leave less padding, so that more mutations meet a value.
            with contextlib.closing(sqlite3.connect(path)) as database:
                database.executescript("PRAGMA page_size = 512; VACUUM")
            with path.open("r+b") as file:
                file.seek(CHOICE_OFFSET)
                file.write(bytes([choice]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
