"""NVTX counters: read from odd and joined traces, folded, and drawn in a real browser."""

import math
import sqlite3
from contextlib import closing
from itertools import groupby

import pytest
from made_traces import Made, global_id

from nvtxauto._analysis.trace import COUNTERS, FOR_TREES, load
from nvtxauto._native import _timeline
from nvtxauto._storage.ranks import drop_ranges
from nvtxauto._views.html import prepare
from nvtxauto._views.html.calls import Calls
from support import cli, write

NONE = "NaN"


def with_counters(path, **filters):
    return load(path, _parts=FOR_TREES | COUNTERS, **filters)


def steps_in(trace, limit=10_000):
    """By pid and name: each step's time and value, then the low and high of a folded one."""
    origin = _timeline.fold(Calls(trace, None).numbering, 10, None)[3]
    found = {}
    for name, process, _, _, fields in _timeline.fold_counters(trace._capsule, 100, limit):
        steps = found[trace._processes[process][0], name] = []
        time, rest = origin, iter(fields)
        for later, value, count in zip(rest, rest, rest, strict=False):
            time += later
            more = [next(rest) for _ in range(4)][1:3] if count > 1 else []
            steps.append((time, value, *more))
    return found


def read(path, **filters):
    return steps_in(with_counters(path, **filters))


def alter(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)
    return path


@pytest.fixture
def made():
    made = Made().event("step", 100, 200).event("step", 300, 400).event("step", 500, 600)
    made.counter("loss", [(350, 2.5), (50, 4.0), (150, 3.0), (450, 2.0)])
    made.counter("", [(120, 1, 2)], pid=2, fields=["used", "free"])
    return made.counter("sched_switch", [(10, 5)], source="FTrace")


LOSS = {(1, "loss"): [(50, 4), (150, 3), (350, 2.5), (450, 2)]}
GROUP = {(2, "used"): [(120, 1)], (2, "free"): [(120, 2)]}


def test_only_counters_are_read_and_only_on_request(made, tmp_path):
    path = made.save(tmp_path / "t.sqlite")
    assert read(path) == LOSS | GROUP
    assert steps_in(load(path)) == {}


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"process": 2}, GROUP),
        ({"thread": "none", "name": "none", "domain": "none"}, LOSS | GROUP),
        ({"start": 200, "end": 400}, {(1, "loss"): [(200, 3), (350, 2.5)]}),
        ({"start": 150, "end": 160}, {(1, "loss"): [(150, 3)]}),
        ({"start": 700}, {}),
        ({"filter_time": "510/520"}, {(1, "loss"): [(510, 2)]}),
        ({"filter_nvtx": "step/0"}, {(1, "loss"): [(100, 4), (150, 3)]}),
        (
            {"call": ["step:1", "step:3"], "process": 1},
            {(1, "loss"): [(100, 4), (150, 3), (200, NONE), (500, 2)]},
        ),
    ],
)
def test_a_selection_begins_with_the_value_that_held(made, tmp_path, filters, expected):
    assert read(made.save(tmp_path / "t.sqlite"), **filters) == expected


def test_a_value_holds_while_its_process_samples_others(tmp_path):
    made = Made().counter("rate", [(0, 3)]).counter("loss", [(90, 1)])
    path = made.save(tmp_path / "t.sqlite")
    assert read(path, start=50) == {(1, "rate"): [(50, 3)], (1, "loss"): [(90, 1)]}


def test_odd_rows_cost_only_their_own_samples(tmp_path):
    values = [math.nan, math.inf, -math.inf, 1.7e308, -(2**63), "text"]
    made = Made().counter("odd", enumerate(values))
    made.counter("unplaced", [(None, 1), (2**63 - 1, 2), (9, 3)])
    made.add("GENERIC_EVENTS", genericEventId=99, timestamp=1, typeId=12345, globalTid=1)
    for event, field in (99, 0), (-5, 0), (None, 0), (1, 7):
        made.add("GENERIC_EVENT_DATA", genericEventId=event, fieldIdx=field, intVal=666)
    for rows in made.rows.values():
        rows.reverse()
    trace = with_counters(made.save(tmp_path / "t.sqlite"))
    shown = [NONE, "Infinity", "-Infinity", 1.7e308, -(2**63), NONE]
    assert steps_in(trace) == {(1, "odd"): list(enumerate(shown)), (1, "unplaced"): [(9, 3)]}
    assert list(map(str, trace.notes)) == ["dropped 2 counter samples without a time or a process"]


@pytest.mark.parametrize(
    "damage",
    [
        "DROP TABLE GENERIC_EVENT_DATA",
        "DROP TABLE GENERIC_EVENT_TYPE_FIELDS",
        "DELETE FROM GENERIC_EVENTS",
        "ALTER TABLE GENERIC_EVENTS RENAME genericEventId TO other",
        "ALTER TABLE GENERIC_EVENTS RENAME timestamp TO other",
        "ALTER TABLE GENERIC_EVENT_SOURCES RENAME nameId TO data",
    ],
)
def test_broken_tables_leave_the_ranges_alone_and_in_a_folder(made, tmp_path, damage):
    path = alter(made.save(tmp_path / "rank0.sqlite"), damage)
    assert (read(path), load(path)._counts["ranges"]) == ({}, 3)
    Made().counter("queue", [(7, 1)], pid=5).save(tmp_path / "rank1.sqlite")
    joined = with_counters(tmp_path)
    assert (steps_in(joined), joined._counts["ranges"]) == ({(5, "queue"): [(7, 1)]}, 3)


def test_ranks_keep_their_counters_on_one_clock(made, tmp_path):
    made.add("TARGET_INFO_SESSION_START_TIME", utcEpochNs=10**9).save(tmp_path / "rank0.sqlite")
    later = Made().add("TARGET_INFO_SESSION_START_TIME", utcEpochNs=10**9 + 1000)
    later.counter("queue", [(1, 9)], pid=3).counter("loss", [(2, 0.5)], pid=3)
    later.save(tmp_path / "rank1.sqlite")
    assert read(tmp_path) == LOSS | GROUP | {(3, "queue"): [(1001, 9)], (3, "loss"): [(1002, 0.5)]}


def test_unwanted_ranks_lose_their_counters_too(made, tmp_path):
    path = made.save(tmp_path / "t.sqlite")
    drop_ranges(str(path), [1])
    assert read(path) == GROUP


def test_each_holder_of_a_pid_has_its_own_counters(tmp_path):
    made = Made()
    for time in 1000, 5000:
        made.fact(f"1\tpid\tsince={time}\tborn={time}", time).counter("n", [(time + 1, time)])
    trace = with_counters(made.save(tmp_path / "t.sqlite"))
    folded = _timeline.fold_counters(trace._capsule, 10, 10)
    assert [(name, process, fields[1]) for name, process, *_, fields in folded] == [
        ("n", 0, 1000),
        ("n", 1, 5000),
    ]


PROGRAM = """
    import os
    import numpy
    import nvtxauto as nvtx

    Reason = nvtx.CounterNoValueReason
    train, test = nvtx.get_domain("train"), nvtx.get_domain("test")
    loss = train.get_counter("loss", float)
    loss.sample(1.5)
    for reason in Reason.UNCHANGED, Reason.UNAVAILABLE, Reason.ZERO:
        loss.sample_no_value(reason)
    test.get_counter("loss", float).sample(float("inf"))
    group = train.get_counter("memory", numpy.dtype([("share", "f4"), ("used", "u8")]))
    group.sample((0.25, 2**64 - 1))
    group.sample_no_value(Reason.UNAVAILABLE)
    if os.fork() == 0:
        train.get_counter("queue", int).sample(-3)
        os._exit(0)
    os.wait()
    loss.sample(7)
"""
SAMPLED = [[1.5, NONE, 0, 7], ["Infinity"], [0.25, NONE], [2.0**64, NONE], [-3]]


def values_of_a_run(folder, *arguments, **options):
    """By name, without repeats. The forked child's sample lies between its parent's last two."""
    program = write(folder / "p.py", PROGRAM)
    cli("-q", "-o", "t.sqlite", *arguments, program, cwd=folder, **options)
    found = read(folder / "t.sqlite")
    (parent, _), *_, (child, _) = names = sorted(found, key=lambda key: "queue" in key[1])
    assert parent != child
    assert found[names[0]][-2][0] < found[names[-1]][0][0] < found[names[0]][-1][0]
    values = {key[1]: [value for _, value in found[key]] for key in names}
    return {name: [value for value, _ in groupby(each)] for name, each in values.items()}


@pytest.mark.linux
def test_the_recorder_keeps_domains_and_the_names_of_groups(tmp_path):
    names = "train:loss test:loss train:memory.share train:memory.used train:queue".split()
    assert values_of_a_run(tmp_path) == dict(zip(names, SAMPLED, strict=True))
    assert [name for _, name in read(tmp_path / "t.sqlite", domain="test")] == ["test:loss"]
    assert len(read(tmp_path / "t.sqlite", exclude_domain="test")) == 4


def test_nsys_gives_the_same_values_also_for_a_forked_child(tmp_path, nsys):
    names = "loss", "loss (2)", "share", "used", "train:queue"
    found = values_of_a_run(tmp_path, "--nsys", env={"NVTXAUTO_NSYS": str(nsys)})
    assert found == dict(zip(names, SAMPLED, strict=True))


MANY = """
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 200000)
INSERT INTO GENERIC_EVENTS SELECT 100 + i, 1000 * i, {kind}, {thread} FROM n;
INSERT INTO GENERIC_EVENT_DATA (genericEventId, fieldIdx, doubleVal)
SELECT genericEventId, 0, CASE timestamp / 1000 WHEN 70001 THEN 50 WHEN 130001 THEN -9
    ELSE timestamp / 1000 * 7919 % 10007 / 10007.0 END
FROM GENERIC_EVENTS WHERE genericEventId > 100;
"""


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """A trace of nothing but counters, of which one has 200,000 samples and two spikes."""
    made = Made().counter("<img src=x onerror=alert(1)>", [(0, 0.5)])
    made.counter("loss", [(0, 0.25), (50_000_000, math.nan), (100_000_000, 1234567)])
    made.counter("loss", [(0, -1.7e308), (200_000_000, 1.7e308)], pid=2)
    script = MANY.format(kind=global_id(0, 0), thread=global_id(1, 1))
    return alter(made.save(tmp_path_factory.mktemp("busy") / "t.sqlite"), script)


def test_folding_is_bounded_and_loses_no_spike(busy):
    trace = with_counters(busy)
    for limit in 40, 1000:
        fast, slow, _ = counters = steps_in(trace, limit).values()
        assert limit * 0.9 < sum(map(len, counters)) <= limit
        assert len(slow) == 3
        assert (min(step[2] for step in fast), max(step[3] for step in fast)) == (-9, 50)
    sizes = [len(version) for version in prepare(trace).versions]
    assert sizes[0] < 2_000_000
    assert sizes[-1] < 3_000


def test_timeline_tells_the_value_under_the_pointer(busy, export, open_report):
    expect = pytest.importorskip("playwright.sync_api").expect
    page = open_report(export(busy, "report.html"))
    expect(page.locator("#folding")).to_contain_text("folded into a band")
    canvas = page.locator("canvas")
    width, tooltip = page.locator("#panel > div").bounding_box()["width"], page.locator("#tooltip")

    def point_at(share, track, depth=5):
        canvas.hover(position={"x": share * width, "y": 58 + 67 * track + depth})
        return expect(tooltip)

    point_at(0.35, 0).to_contain_text("<img src=x onerror=alert(1)>Values0.")
    expect(tooltip).to_contain_text(" to 50Folded")
    point_at(0.65, 0, depth=40).to_contain_text("Values-9 to ")
    point_at(0.1, 1).to_contain_text("lossValue0.25Since0")
    point_at(0.4, 1).to_contain_text("Valuenone (NaN or unavailable)")
    point_at(0.9, 1).to_contain_text("Value1,234,567")
    point_at(0.5, 2).to_contain_text("Value-1.7e+308")

    page.fill("#search", "loss")
    expect(page.locator("#matches")).to_have_text("2 matches")
    for key in "Enter", "Enter", "ArrowDown", "ArrowRight", "ArrowRight":
        page.keyboard.press(key)
    expect(page.locator("#details")).to_contain_text("lossValue1,234,567Since100")
