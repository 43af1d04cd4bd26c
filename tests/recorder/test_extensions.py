"""NVTX's extensions under the recorder, and under nsys: native/extensions.c makes the calls."""

from collections import defaultdict

import pytest
from recorded import MARK, PUSH_POP, START_END, Recorded, convert
from scenarios import EMULATOR, KILLED, compile_c

import nvtxauto
from support import WINDOWS, prebuilt, run, under_nsys

GREEN = 0xFF00FF00
EVENTS = """
SELECT ifnull(domains.text, ''), coalesce(value, e.text, ''), e.eventType, e.category, e.color,
    e.start, ifnull(e.end, e.start)
FROM NVTX_EVENTS e LEFT JOIN StringIds ON id = e.textId
LEFT JOIN NVTX_EVENTS domains ON domains.eventType = 75 AND domains.domainId = e.domainId
WHERE e.eventType IN (34, 59, 60) AND domains.text IS NOT 'nvtxauto' ORDER BY e.start, e.rowid
"""
VALUES = """
SELECT field.value, type, size, offset, intVal, uintVal, floatVal, doubleVal, source.value,
    timeSourceId, typeId, globalTid >> 24 & 0xFFFFFF = globalTid & 0xFFFFFF,
    counter.value, timestamp, globalTid
FROM GENERIC_EVENTS JOIN GENERIC_EVENT_DATA USING (genericEventId)
JOIN GENERIC_EVENT_TYPE_FIELDS USING (typeId, fieldIdx) JOIN GENERIC_EVENT_TYPES t USING (typeId)
JOIN GENERIC_EVENT_SOURCES s USING (sourceId) JOIN StringIds source ON source.id = s.nameId
JOIN StringIds field ON field.id = fieldNameId JOIN StringIds counter ON counter.id = t.nameId
ORDER BY timestamp, fieldIdx
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    if WINDOWS:
        return prebuilt("extensions.exe")
    output = tmp_path_factory.mktemp("native") / "extensions"
    return compile_c(output, "tests/recorder/native/extensions.c")


@pytest.fixture
def record(program, scenarios_environment, spool):
    def run_program(name, **options):
        command = *EMULATOR.split(), program, name, spool
        run(*command, cwd=spool.parent, env=scenarios_environment, **options)
        trace, conversion = convert(spool)
        assert not any(segment.damaged for segment in conversion.segments)
        return trace

    return run_program


def events(trace):
    """Each event's domain, name, type, category, colour, and the ranges that it lies in."""
    rows = trace.query(EVENTS)
    return [
        (*row[:5], "/".join(r[1] for r in rows[:i] if r[2] != MARK and r[6] >= row[6]))
        for i, row in enumerate(rows)
    ]


def series(trace):
    """The times and values of each field."""
    found = defaultdict(list)
    for field, kind, _, _, *values, counter, time, _ in trace.query(VALUES):
        found[field if field == counter else f"{counter}.{field}"].append((time, values[kind]))
    return found


def values(trace):
    return {name: [value for _, value in samples] for name, samples in series(trace).items()}


def test_every_call(record):
    trace = record("every_call")
    around = ("lib", "around", PUSH_POP, None, None, "")
    attached = "attributes with a payload"
    assert events(trace) == [
        ("", "outer", PUSH_POP, None, None, ""),
        ("", "wide", PUSH_POP, None, None, "outer"),
        ("", "mark", MARK, None, None, "outer/wide"),
        ("", "start", START_END, None, None, "outer"),
        ("lib", "popped with a payload", PUSH_POP, None, None, ""),
        ("lib", attached, PUSH_POP, None, None, ""),
        ("lib", attached, MARK, None, None, attached),
        ("lib", attached, START_END, None, None, ""),
        *(around, ("lib", "pushed", PUSH_POP, 3, GREEN, "around")),
        *(around, ("lib", "started", START_END, 3, GREEN, "around")),
        *(around, ("lib", "no kind", PUSH_POP, 3, GREEN, "around")),
        *(around, ("lib", "registered clock", PUSH_POP, 3, GREEN, "around")),
        ("lib", "parent", PUSH_POP, 3, GREEN, ""),
        ("lib", "child", PUSH_POP, 3, GREEN, "parent"),
        ("lib", "deferred mark", MARK, 3, GREEN, ""),
        ("beyond", "from a payload", PUSH_POP, 3, GREEN, ""),
        ("beyond", "from a payload", MARK, 3, GREEN, "from a payload"),
        ("beyond", "from a payload", START_END, 3, GREEN, "from a payload"),
        *(("beyond", *around[1:]), ("beyond", "UTC", PUSH_POP, 3, GREEN, "around")),
    ]
    assert values(trace) == {
        "integer": [-5],
        "real": [0.5, 1.5, 2.5],
        "group.small": [-1],
        "group.single": [0.25],
        "group.large": [-1],  # SQLite has no unsigned integers
    }
    assert trace.facts("dropped") == trace.facts("cut") == []


def test_nsys_gives_the_same(record, program, nsys, tmp_path):
    ours = record("every_call")
    theirs = Recorded(under_nsys(nsys, program, "every_call", cwd=tmp_path)[0])
    shared = [event for event in events(ours) if event[0] != "beyond"]
    assert [event for event in events(theirs) if event[0] != "beyond"] == shared
    # nsys names a group after its schema, and we after the counter.
    assert [row[:12] for row in theirs.query(VALUES)] == [row[:12] for row in ours.query(VALUES)]
    command = nsys, "stats", "-q", "-f", "csv", "-r", "nvtx_sum", ours.path
    assert "lib:registered clock" in run(*command, cwd=tmp_path).stdout


def test_unusual_arguments_are_read_or_counted(record):
    trace = record("unusual_arguments")
    assert [(name, category) for _, name, _, category, _, _ in events(trace)] == [
        ("began before the capture", 3),
        *((name, None) for name in ("embedded", "copied", "refer")),
        *(("é😀", 7), ("counted", None), ("nested", 3)),
        *[("", None)] * 5,
        *(("dynamic", None), ("d", None)),
    ]
    assert values(trace) == {
        "gaps": [None, 4, 4, None, 0],
        "from the start": [1, 2, 3],
        "to the end": [1, 2, 3],
        "timed.half": [-1.5],
        "timed.brain": [2.5],
        "timed.array[0]": [7],
        "timed.array[1]": [-8],
    }
    found = series(trace)
    first, last = ([time for time, _ in found[name]] for name in ("from the start", "to the end"))
    assert [first[2] - first[0], last[2] - last[0]] == pytest.approx([200_000] * 2, abs=1)
    assert first[0] == pytest.approx(last[2], abs=50_000)
    assert [fields for fields, _ in trace.facts("dropped")] == [
        f"reason=timestamp\tcount={4 + 3}",
        f"reason=payload\tcount={5 + 1 + 3 + 1}",
        "reason=extension\tcount=1",
    ]
    notes = {note.subject: note for note in nvtxauto.load(trace.path).notes}
    assert "left out 7 NVTX events" in notes["timestamp"] and len(notes) == 3


def test_types_and_clocks_are_those_of_the_system(record):
    trace = record("native_types")
    expected = {"long": -3, "ulong": 4, "short": 5, "long double": 6.5, "char": 7}
    assert values(trace) == {f"c.{name}": [value] for name, value in expected.items()}
    clocks = {"around": 2, "around/counter": 1, "around/file time": 1}
    assert trace.paths() == (clocks if WINDOWS else {})


def test_a_counter_outlasts_segments_forks_and_a_kill(record):
    trace = record("lasting_counters", status=KILLED)
    forked = [] if WINDOWS else [4]
    assert values(trace) == {"lasts": [1, 2, 3, *forked, *[1000] * 6000, 5]}
    owners = "SELECT count(DISTINCT typeId), count(DISTINCT globalTid) FROM GENERIC_EVENTS"
    assert trace.query(owners) == [(1 + len(forked), 2 + len(forked))]
    assert trace.facts("dropped") == []


def test_a_destroyed_domain_gives_up_its_ids(record):
    assert values(record("destroyed_domain")) == {"first": [1], "second": [2.0]}


@pytest.mark.parametrize(("name", "value"), [("too_many_samples", 0), ("too_many_gaps", None)])
def test_samples_stop_at_the_size_limit(record, name, value):
    trace = record(name)
    kept = values(trace)["many.wide[199]"]
    assert 100 < len(kept) < 1000 and set(kept) == {value}
    assert trace.path.stat().st_size <= 1_000_000 and trace.cuts() == ["limit"]


def test_a_trace_without_samples_has_no_tables_for_them(scenario, spool):
    scenario("closes_cleanly", 1)
    assert convert(spool)[0].query("SELECT * FROM sqlite_master WHERE name LIKE 'GENERIC%'") == []
