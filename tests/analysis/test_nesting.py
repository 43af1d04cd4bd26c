"""What the reader makes of ranges: their nesting, times, names, facts and filters."""

import random
import statistics

import pytest
from made_traces import CATEGORY, DOMAIN, MARK, START_END, THREAD_NAME, Made, global_id

import nvtxauto


@pytest.fixture
def load(tmp_path):
    def load(made, **keywords):
        (tmp_path / "t").unlink(missing_ok=True)
        return nvtxauto.load(made.save(tmp_path / "t"), **keywords)

    return load


def pick(trace, *columns):
    table = trace.ranges()
    places = [table.columns.index(column) for column in columns]
    return [tuple(row[at] for at in places) if columns[1:] else row[places[0]] for row in table]


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("per_domain", [False, True])
def test_a_parent_is_the_shortest_range_that_contains_it(load, seed, per_domain):
    draw, made, spans = random.Random(seed), Made(), {}
    made.event("a", 0, kind=DOMAIN, domain=1)
    for id in range(2, 150):
        start, end = sorted(draw.choices(range(-5, [4, 30, 999][seed % 3]), k=2))
        tid, domain = draw.randint(1, 2), draw.randint(0, 1)
        made.event("r", start, end, tid=tid, domain=domain)
        spans[id] = (start, end, (tid, per_domain and domain))
    order = sorted(spans, key=lambda id: (spans[id][0], -spans[id][1], id))
    expected = {}
    for at, id in enumerate(order):
        start, end, place = spans[id]
        around = [o for o in order[:at] if spans[o][1] >= end and spans[o][2] == place]
        parent = min(reversed(around), key=lambda o: spans[o][1] - spans[o][0], default=None)
        expected[id] = (parent, expected[parent][1] + 1 if parent else 0)

    trace = load(made, per_domain=per_domain)
    assert {
        id: (up, depth) for id, up, depth in pick(trace, "id", "parent_id", "depth")
    } == expected
    assert {row[10]: (row[11], row[8]) for row in trace.report("nvtx_pushpop_trace")} == expected
    for id, self_ns in pick(trace, "id", "self_ns"):
        inside = [range(*spans[child][:2]) for child in spans if expected[child][0] == id]
        assert self_ns == len(set(range(*spans[id][:2])).difference(*inside))


@pytest.mark.parametrize("count", [1, 2, 25, 26, 600, 3001])
@pytest.mark.parametrize("spread", [1, 3, 5000, 10**15])
def test_statistics(load, count, spread):
    draw, made = random.Random(count), Made()
    values = [draw.randrange(spread) // draw.choice([1, 1, 1000]) for _ in range(count)]
    for tid, value in enumerate(values):
        made.event("r", 0, value, tid=tid)
    [(_, total, instances, mean, median, low, high, deviation, _)] = load(made).report("nvtxppsum")
    assert (total, instances, low, high) == (sum(values), count, min(values), max(values))
    assert median == statistics.median(values)
    assert mean == pytest.approx(statistics.mean(values), abs=0.051, rel=1e-12)
    spread_of_values = statistics.stdev(values) if count > 1 else 0
    assert deviation == pytest.approx(spread_of_values, abs=0.051, rel=1e-9)


def test_identical_ranges_are_all_kept(load):
    made = Made().event("outer", 0, 9).event("inner", 0, 9).event("leaf", 9, 9)
    rows = load(made).report("nvtx_pushpop_trace")
    assert [row[-1] for row in rows] == [":outer", "--:inner", "----:leaf"]


def test_several_cores_read_what_one_would(load):
    """Enough rows for several workers, in the order in which the ranges ended."""
    made = Made()
    for step in range(12_000):
        for tid in 1, 2:
            made.event(f"inner {step % 7}", step * 10 + 2, step * 10 + 5, tid=tid)
            made.event("outer", step * 10, step * 10 + 9, tid=tid)
    made.event("all", -1, 10**6).event("late", 0, kind=DOMAIN)
    trace = load(made)
    counts = {row[-1]: row[2] for row in trace.report("nvtx_sum")}
    assert (counts["late:outer"], counts["late:inner 0"], len(counts)) == (24_000, 3430, 9)
    for id, parent, name, tid in pick(trace, "id", "parent_id", "name", "tid"):
        assert parent == {"all": None, "outer": 48_001 if tid == 1 else None}.get(name, id + 1)


def test_domains_created_twice_or_never(load):
    made = Made().event("lib", -5, kind=DOMAIN, domain=1).event("lib", -4, None, DOMAIN, 1, 2, 1)
    made.event("a", -3, 5, domain=1).event("b", 6, 8, domain=2).event("a", 0, 1, pid=2, domain=1)
    rows = [(row[-1], row[1], row[2]) for row in load(made).report("nvtx_sum")]
    assert rows == [("lib:a", 8, 1), (":b", 2, 1), (":a", 1, 1)]


def test_text_that_is_not_utf8(load):
    made = Made().event(b"caf\xe9 \xed\xa0\x80", 0, 1).event("a\0b \U0001f600", 2, 3)
    assert pick(load(made), "name") == ["caf\ufffd \ufffd\ufffd\ufffd", "a\ufffdb \U0001f600"]


@pytest.mark.parametrize("offset", [10**12, 700])
def test_ranges_that_nsys_closed_on_another_clock(load, offset):
    made = Made().add("ANALYSIS_DETAILS", duration=1000, startTime=offset)
    made.event("open", offset + 10, offset + 1000).event("child", 20, 30)
    made.event("started", 15, offset + 1000, START_END).event("just late", 900, 1010, tid=2)
    trace = load(made)
    assert pick(trace, "start_ns", "end_ns", "depth", "cut") == [
        (10, 1000, 0, True),
        (20, 30, 1, False),
        (15, 1000, 0, True),
        (900, 1010, 0, False),
    ]
    assert "clock of 2 ranges" in trace.notes[0]


def test_those_of_a_blocked_thread_last_until_tracing_stopped(load):
    """nsys ends them at some earlier event, which may even lie before their start."""
    offset = 10**12
    made = Made().add("ANALYSIS_DETAILS", duration=1000, startTime=offset)
    made.event("loop", offset + 10, offset + 25).event("job", 20, 30)
    made.event("wait", offset + 40, offset + 25)
    trace = load(made.fact("1\tcut\treason=exit", 800).fact("1\tcut\treason=disable", 800))
    assert pick(trace, "start_ns", "end_ns", "depth") == [(10, 800, 0), (20, 30, 1), (40, 800, 1)]
    assert trace.notes == []
    assert "clock of 1 range " in load(made.event("other", 5, offset + 1000, pid=2)).notes[0]


def test_missing_and_backward_ends(load):
    trace = load(Made().event("open", 1).event("back", 9, 4).event("mark", 20, kind=MARK))
    assert pick(trace, "end_ns", "cut") == [(20, True), (9, False)]
    assert [note[:15] for note in trace.notes] == ["stopped 1 range", "gave no duratio"]


def test_a_trace_of_marks_alone(load):
    trace = load(Made().event("mark", 20, kind=MARK))
    assert (list(trace.ranges()), trace._counts["marks"], trace.notes) == ([], 1, [])


def test_cuts_end_ranges(load):
    made = Made().event("auto", 0, kind=DOMAIN, domain=1).fact("1\tdomain\tname=auto")
    made.event("inner", 2, 80, domain=1, color=0xFE112233).event("outer", 1, 90, domain=1)
    made.event("manual", 3, 70).event("later", 55, 58, domain=1).event("other", 1, 90, pid=2)
    made.fact("1\tcut\treason=disable", 50).fact("1\tcut\treason=crash", 60)
    trace = load(made)
    assert pick(trace, "name", "end_ns", "cut", "resumed") == [
        ("outer", 50, True, False),
        ("inner", 50, True, True),
        ("manual", 60, True, False),
        ("later", 58, False, False),
        ("other", 90, False, False),
    ]
    assert trace.notes[0].startswith("a process ended abruptly")
    assert load(made.fact("1\tprocess\tworker=1")).notes == []


def test_facts(load):
    made = Made().event("r", 0, 1).fact("1\tprocess\trole=worker").fact("1\tprocess\trank=3\tnew=x")
    made.fact("1\tfunction\tname=a%09%250A=\tline=7\tflags=own,c").fact("1\tfuture\tx=1")
    made.fact("2\tdropped\treason=disk\tcount=9").fact("1\tmuted\tname=hot\tcalls=x\tjunk")
    made.fact("1\tdropped\treason=held\tcount=2").fact("1\tdropped\treason=held\tcount=3")
    trace = load(made)
    assert trace._processes == [(1, "worker, rank 3")]
    assert trace._facts.functions == {"a\t%0A=": ("", "", "", 7, {"own", "c"}, "")}
    assert trace._counts["marks"] == 0
    assert [note[:16] for note in trace.notes] == ["dropped 5 ranges", "counts are parti"]


def test_payloads_are_read_on_request(load):
    made = Made().event("a", 0, 1, int64Value=-3).event("b", 2, 3, doubleValue=0.1).event("c", 4, 5)
    assert "payload_int" not in load(made).ranges().columns
    rows = pick(load(made, payloads=True), "payload_int", "payload_float")
    assert rows == [(-3, None), (None, 0.1), (None, None)]


def mixed():
    made = Made().event("lib", 0, kind=DOMAIN, domain=1).event("loader", 0, None, THREAD_NAME, 1, 2)
    made.event("io", 0, kind=CATEGORY, domain=1, category=4).fact("1\tprocess\trole=worker", pid=2)
    made.event("main", 0, 9000).event("read [1]", 1000, 4000, domain=1, category=4)
    made.event("parse", 2000, 3000, category=4).event("wait", 5000, 6000, tid=2)
    made.event("work", 7000, 8000, pid=2)
    made.call("launch", 2100, 2200, 1).kernel("first", 8000, 8500, 1)
    return made.call("launch", 7100, 7200, 1, pid=2).kernel("second", 7300, 7400, 1, pid=2)


@pytest.mark.parametrize(
    ("filters", "names", "kernels"),
    [
        ({"name": "*a*"}, "main -read --parse wait", "first second"),
        ({"name": ["read [1]", "work"]}, "read work", "first second"),
        ({"exclude_name": "read*"}, "main -parse wait work", "first second"),
        ({"domain": "lib"}, "read", "first second"),
        ({"exclude_domain": "default"}, "read", "first second"),
        ({"category": ["io", 4]}, "read -parse", "first second"),
        ({"exclude_category": "io", "process": 1}, "main -parse wait", "first"),
        ({"process": "work*"}, "work", "second"),
        ({"thread": "loader"}, "wait", ""),
        ({"thread": 1}, "main -read --parse work", "first second"),
        ({"start": "4.5 us"}, "main wait work", "second"),
        ({"end": 2500}, "main -read --parse", "first"),
    ],
)
def test_filters(load, filters, names, kernels):
    trace = load(mixed(), **filters)
    rows = pick(trace, "depth", "name")
    assert " ".join("-" * depth + name.split()[0] for depth, name in rows) == names
    found = trace.report("cuda_gpu_kern_sum") if trace._counts["kernels"] else []
    assert " ".join(row[-1] for row in found) == kernels


def test_a_span_clips_ranges_and_keeps_their_nesting(load):
    made = Made().event("inner", 2, 8).event("outer", 1, 9, endGlobalTid=global_id())
    rows = pick(load(made, start=4, end="6ns"), "name", "depth", "start_ns", "end_ns")
    assert rows == [("outer", 0, 4, 6), ("inner", 1, 4, 6)]


def test_filters_that_leave_nothing_say_so(load):
    trace = load(mixed(), name="absent")
    assert trace.notes == ["none of the 5 ranges passes the filters"]
    with pytest.raises(nvtxauto.TraceError, match="no NVTX ranges that pass the filters"):
        trace.report("nvtx_sum")


@pytest.mark.parametrize(
    "filters",
    [{"start": "5"}, {"end": "1e999999s"}, {"end": "nans"}, {"start": 2, "end": 1}, {"name": 1.5}],
)
def test_bad_filters(load, filters):
    with pytest.raises(nvtxauto.OptionError, match=next(iter(filters))):
        load(mixed(), **filters)
