"""What the recorder takes from NVTX and from lanes, and how it arrives in the trace."""

import pytest
from recorded import MARK, PUSH_POP, START_END, convert
from scenarios import EMULATOR

import nvtxauto
from support import WINDOWS

PAYLOADS = ["uint64Value", "int64Value", "doubleValue", "uint32Value", "int32Value", "floatValue"]


def test_every_nvtx_call_arrives(scenario, spool):
    scenario("every_call")
    trace, conversion = convert(spool)
    assert trace.paths() == {
        "outer": 1,
        "outer/wide é€😀": 1,
        "outer/wide é€😀/registered": 1,
        "outer/wide é€😀/registered/inner": 1,
        "left by its thread": 1,
    }
    assert (conversion.ranges, conversion.processes, conversion.notes()) == (7, 1, [])
    assert trace.query("SELECT count(DISTINCT globalTid) FROM NVTX_EVENTS") == [(2,)]
    assert trace.cuts() == [] and not spool.exists()

    domains = dict(trace.query("SELECT text, domainId FROM NVTX_EVENTS WHERE eventType = 75"))
    pushed = {
        row["name"]: (row["domainId"], row["category"], row["color"])
        for row in trace.events(PUSH_POP)
    }
    assert pushed["outer"] == (domains["python"], None, 0xFF112233)
    assert pushed["inner"] == (domains["python"], None, 0xFE112233)
    assert pushed["registered"] == (domains["lib"], 3, 0xFF00FF00)
    assert pushed["wide é€😀"] == (0, None, None)
    categories = "SELECT domainId, category, text FROM NVTX_EVENTS WHERE eventType = 33"
    assert trace.query(categories) == [(domains["lib"], 3, "io")]

    fact, bad, *payloads = trace.events(MARK)[WINDOWS:]  # There a fact names the main thread.
    assert (fact["name"], fact["domainId"]) == ("1\tprocess\trole=main", domains["nvtxauto"])
    assert (bad["name"], bad["end"]) == ("bad \ufffd byte", None)
    values = [1 << 40, -(1 << 63), 2.5, 0xFFFFFFFF, -5, 0.25]
    assert [{c: row[c] for c in PAYLOADS if row[c] is not None} for row in payloads] == [
        {column: value} for column, value in zip(PAYLOADS, values, strict=True)
    ]

    own, handed = trace.events(START_END)
    assert (own["name"], own["endGlobalTid"]) == ("registered", None)
    assert own["start"] < own["end"] < handed["start"] < handed["end"]
    names = "SELECT globalTid, value FROM ThreadNames JOIN StringIds ON id = nameId"
    assert trace.query(names) == [(handed["endGlobalTid"], "ender")]


def test_names_of_any_length(scenario, spool):
    scenario("long_names")
    lengths = {len(name): count for name, count in convert(spool)[0].paths().items()}
    assert lengths == dict.fromkeys([0, 1, 7, 8, 9, 1999, 2000, 2001, 65536], 3) | {1 << 20: 4}


def test_filters_govern_nvtx_calls_but_not_lanes_or_facts(scenario, spool):
    labels = scenario("filters").stdout.splitlines()
    trace, _ = convert(spool)
    assert trace.paths() == {
        "outer": 1,
        "outer/kept": 1,
        "outer/kept/not named yet": 1,
        "outer/kept/beneath hidden": 1,
        "outer/kept/default": 1,
    }
    assert len(trace.facts("process")) == 1
    assert sorted(labels) == [
        *(f"category {name}" for name in ("1", "2", "9", "io")),
        *(f"domain {name}" for name in ("default", "lib", "noisy", "python")),
    ]


def test_a_pause_cuts_the_calls_of_every_thread(scenario, spool):
    scenario("pauses")
    trace, _ = convert(spool)
    assert trace.paths() == {
        "ends in the pause": 1,
        "ends in the pause/outer!": 1,
        "ends in the pause/outer/inner": 1,
        "after": 1,
        "blocked!": 1,
        "awake": 1,
    }
    assert trace.cuts() == ["disable"]
    assert [fields for fields, _ in trace.facts("process")] == ["role=paused"]


def test_each_segment_stands_alone(scenario, spool):
    scenario("segments")
    second, _ = convert(spool / "second")
    assert second.paths() == {"registered": 1, "registered/inner": 1}
    assert second.events(START_END) == [] and second.cuts() == []
    namings = second.query("SELECT text FROM NVTX_EVENTS WHERE text NOT NULL ORDER BY text")
    assert namings == [("io",), ("lib",), ("main",), ("nvtxauto",), ("python",)]

    first, _ = convert(spool)
    assert first.paths() == {"registered!": 1}
    [(reason, cut)] = first.facts("cut")
    assert reason == "reason=exit"
    assert [row["end"] for row in first.events(START_END)] == [cut["start"]]


def test_deep_and_discarded_ranges(scenario, spool):
    scenario("deep", 100_000)
    trace, conversion = convert(spool)
    *nested, other_thread = trace.events(PUSH_POP)
    if other_thread["name"] == "outer":  # A later thread may have a lower id.
        nested = [*nested[1:], other_thread]
    assert [row["name"] for row in nested] == ["outer"] * 100_000
    times = [row["start"] for row in nested] + [row["end"] for row in reversed(nested)]
    assert times == sorted(set(times))
    [long] = trace.events(START_END)
    assert long["end"] > times[-1] and long["endGlobalTid"]
    assert conversion.ranges == 100_002


def test_nesting_survives_a_coarse_clock_and_its_wrapping(scenario, spool):
    scenario("odd_times", env={"NVTXAUTO_CLOCK": "monotonic"})
    trace, _ = convert(spool)
    assert trace.paths() == {"outer": 1, "outer/inner": 2, "lengthy": 3}
    lengths = [row["end"] - row["start"] for row in trace.events(PUSH_POP)[3:]]
    assert lengths == [1 << 32, 2 << 32, 3 << 32]


def test_a_call_from_before_a_resume_or_a_new_segment_is_left_out(scenario, spool):
    scenario("late_records")
    assert convert(spool)[0].paths() == {"outer!": 1, "in time": 1}


@pytest.mark.parametrize("clock", ["", "monotonic"])
def test_times_are_nanoseconds(scenario, spool, clock):
    least, most = map(int, scenario("sleeps", env={"NVTXAUTO_CLOCK": clock}).stdout.split())
    [row] = convert(spool)[0].events(PUSH_POP)
    assert least * 0.999 < row["end"] - row["start"] < most * 1.001


@pytest.mark.linux
def test_fork_and_exec(scenario, spool):
    scenario("forks")
    trace, conversion = convert(spool)
    assert trace.paths() == {
        "outer": 1,
        "outer/parent's": 1,
        "outer/parent's/inner": 2,
        "child's!": 1,
        "child's/in child": 5000,
        "before exec!": 1,
        "before exec/in child": 5000,
        "outer!": 1,
        "outer/parent's!": 1,
        "outer/parent's/after exec": 1,
    }
    pids = {segment.pid for segment in conversion.segments}
    assert len(pids) == 3, "a child that records nothing leaves nothing"
    if not EMULATOR:  # qemu reports an exec as the start of the process.
        assert (conversion.processes, trace.cuts()) == (3, ["crash", "exit", "exit"])
    rows = sorted(trace.events(PUSH_POP), key=lambda row: row["start"])
    order = list(dict.fromkeys(row["name"] for row in rows))
    assert order[2:] == ["child's", "in child", "before exec", "after exec", "inner"]


def test_toggling_while_threads_call_fork_and_exit(scenario, spool):
    scenario("stress", 200)
    trace, conversion = convert(spool)
    assert conversion.notes() == [] and not spool.exists()
    paths = trace.paths()
    assert paths["in child"] == 800 and paths["outer/inner"] > 0
    assert trace.cuts().count("disable") == 200
    assert not [path for path in paths if "inner/" in path or "outer/outer" in path]


def test_short_threads_leak_nothing(scenario, spool):
    threads = 400 if WINDOWS else 3000  # Wine gives ids out again after 256.
    scenario("short_threads", threads)
    sizes = {path.suffix: path.stat().st_size for path in spool.iterdir()}
    assert sizes[".windows"] == 2 * 65536 and sizes[".events"] < threads * 200
    assert convert(spool)[0].paths() == {"outer": threads + 1, "outer/inner": 2 * threads}
    assert len(nvtxauto.load(spool.with_suffix(".sqlite"))._threads) == threads + 1


def test_closing_leaves_only_the_log(scenario, spool):
    scenario("closes_cleanly", 10)
    assert sorted(path.suffix for path in spool.iterdir()) == ["", ".events"]
