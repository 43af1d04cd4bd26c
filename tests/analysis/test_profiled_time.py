"""Traces of --torch: the time that its profiler did not see, the ranges it cut, and its pauses."""

import base64
import json
import random
import re
import shutil
import sqlite3
import zlib
from contextlib import closing
from itertools import combinations
from pathlib import Path

import pytest
from sketches import MS

import nvtxauto
from nvtxauto._storage import spool, torch_fitting
from support import cli, write

STEP, BEAT, MAIN = "app.py:1(step)", "app.py:5(beat)", "app.py:9(main)"
SPOOL = Path(__file__).parents[1] / "storage/fixtures/spool-v1-torch"
OFF = "PyTorch's profiler was off"


def shown(*arguments):
    return " ".join(cli(*arguments, cwd=SPOOL.parent).stdout.split())


def training(trace, steps, stall=None):
    """After 1 s of imports come 20 steps of 100 ms. These `steps` are seen to compute for 90 ms."""
    trace.function(MAIN, 0, 4000 * MS)
    for step in range(20):
        start = (1000 + 100 * step + 900 * (stall is not None and step > stall)) * MS
        trace.function(STEP, start, start + (1000 if step == stall else 100) * MS)
        if step in steps:
            trace.fact("profiled", start, ns=100 * MS)
            trace.call("cudaLaunchKernel", start, start + MS)
            trace.kernel("gemm", start + 5 * MS, start + 95 * MS)
    return trace


@pytest.mark.parametrize("steps", [(0, 1, 2, 3), (0, 1, 18, 19)])
def test_the_gpu_is_idle_only_while_it_is_profiled(steps, sketch):
    path = training(sketch(), steps).save()
    trace = nvtxauto.load(path)
    assert [node.idle_ns for node in trace.tree().find("*(*")] == [40 * MS] * 2
    explanation = trace.explain()
    assert [(each.span_ns, each.idle_ns) for each in explanation.devices] == [(390 * MS, 30 * MS)]
    assert sum(each.cost_ns for each in explanation.findings) <= 30 * MS
    assert sum(each.ns for each in explanation.remarks) <= 10 * MS
    assert f"Note: {OFF} for 3.60 s" in shown("explain", path)
    busy = "GPU busy 90.0% of the profiled time{} (360 ms of 400 ms) " + OFF + " for {} s"
    assert busy.format("", "3.60") in shown("tree", path)
    assert busy.format(" in focus", "1.60") in shown("tree", path, "--focus=step")


def test_the_html_report_says_so_too(sketch, tmp_path):
    cli("export", training(sketch(), range(4)).save(), "--to=html", "-o", "out.html", cwd=tmp_path)
    packed = max(re.findall(r"[\w+/=]+", (tmp_path / "out.html").read_text("utf-8")), key=len)
    data = zlib.decompress(base64.b64decode(packed), wbits=47).decode(errors="replace")
    assert re.search(r'"GPU busy while profiled", ?"90.0%"', data) and f"{OFF} for 3.60 s" in data


def test_each_process_has_its_own_profiled_time(sketch):
    trace = training(training(sketch(), range(2)).on(11), range(10)).on(12)
    trace.function(MAIN, 0, 4000 * MS).call("cudaLaunchKernel", 0, 1).kernel("gemm", 0, 1000 * MS)
    assert [each.idle_ns // MS for each in trace.load().tree().children] == [20, 100, 3000]


@pytest.mark.parametrize(
    ("selection", "idle_ms"),
    [({"start": 1150 * MS}, 25), ({"call": "step:3-9"}, 20), ({"call": "step:9"}, 0)],
)
def test_a_selection_keeps_the_time_that_is_profiled_too(selection, idle_ms, sketch):
    trace = nvtxauto.load(training(sketch(), range(4)).save(), **selection)
    assert trace.tree().idle_ns == idle_ms * MS
    assert bool(trace.explain().devices) == bool(idle_ms)


def test_work_outside_the_stated_time_is_still_busy_time(sketch):
    trace = sketch().function(MAIN, 0, 100).fact("profiled", 10, ns=10)
    trace = trace.call("cudaLaunchKernel", 11, 12).kernel("gemm", 50, 60).load()
    assert trace.tree().idle_ns == 10 and trace.explain().devices[0].compute_ns == 10


def test_calls_does_not_say_what_the_gpu_did_unseen(sketch):
    text = shown("calls", training(sketch(), range(4), stall=10).save(), "step")
    assert "a typical call launches 90.0 ms of GPU work" in text
    assert "its GPU work is unknown" in text and "stayed busy" not in text


def test_advice_fits_a_trace_that_was_made_with_torch(sketch):
    plain = sketch("plain.sqlite").function(MAIN, 0, MS).save()
    profiled = sketch().function(MAIN, 0, MS).fact("profiled", ns=MS).save()
    assert "record with" in shown("explain", plain)
    assert "record with" not in shown("explain", profiled)


def fitted(trace, merged=()):
    """Add ranges of (category, start, end) as the merge does. Return the trace, and their times."""
    path = trace.save()
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        last, thread = database.execute("SELECT max(rowid), globalTid FROM NVTX_EVENTS").fetchone()
        numbers = {"annotation": 1, "operator": 2}
        rows = [(0, None, 33, number, name, thread) for name, number in numbers.items()]
        rows += [(start, end, 59, numbers[name], name, thread) for name, start, end in merged]
        database.execute("BEGIN")
        database.executemany("INSERT INTO NVTX_EVENTS VALUES (?,?,?,?,0,?,NULL,?,NULL,0)", rows)
        database.execute("COMMIT")
        torch_fitting.fit(database, str(path), last, [], None)
        query = "SELECT start, end FROM NVTX_EVENTS WHERE eventType = 59 AND rowid > ?"
        return nvtxauto.load(path), database.execute(query, (last,)).fetchall()


@pytest.mark.parametrize(
    ("merged", "expected"),
    [
        (("annotation", 125, 290), (200, 210)),
        (("annotation", 205, 290), (205, 210)),
        (("annotation", 50, 350), (50, 350)),
        (("operator", 98, 115), (100, 115)),
        (("operator", 285, 302), (285, 300)),
        (("operator", 50, 102), (50, 100)),
    ],
)
def test_a_merged_range_is_clipped_to_nest(merged, expected, sketch):
    trace = sketch().function(MAIN, 0, 400).function("torch.py:1(__enter__)", 100, 200)
    trace.function("torch.py:9(__call__)", 120, 130).function("torch.py:5(__exit__)", 210, 300)
    assert fitted(trace, [merged])[1] == [expected]


@pytest.mark.parametrize("seed", range(10))
def test_no_ranges_cross_after_the_clipping(seed, sketch):
    draw = random.Random(seed)

    def nested(start, end):
        if end - start > 20:
            first, last = sorted(draw.sample(range(start, end + 1), 2))
            yield first, last
            for part in (start, first), (first, last), (last, end):
                yield from nested(*part)

    trace, calls = sketch(), list(nested(0, 3000))
    for call in calls:
        trace.function(STEP, *call)
    merged = [(draw.choice(["annotation", "operator"]), *each) for each in nested(0, 3000)]
    trace, clipped = fitted(trace, merged)
    assert all(
        s <= start <= end <= e for (_, s, e), (start, end) in zip(merged, clipped, strict=True)
    )
    assert not [
        (a, b) for a, b in combinations(sorted(calls + clipped), 2) if a[0] < b[0] < a[1] < b[1]
    ]
    for node in trace.tree().walk():
        assert sum(child.total_ns for child in node.children) <= node.total_ns


def paused(sketch, more_ms=0):
    """Two threads make 40 calls of 10 ms. The 21st hold a stop of 300 ms, and `more_ms` of work."""
    trace = sketch()
    for name, tid in (BEAT, 11), (STEP, 10):
        trace.on(10, tid)
        for call in range(40):
            start = (10 * call + (300 + more_ms) * (call > 20)) * MS
            trace.function(name, start, start + (10 + (300 + more_ms) * (call == 20)) * MS)
    trace.range(spool.TORCH_RANGE, 205 * MS, 505 * MS).spent(300 * MS, 504 * MS)
    trace.function("app.py:20(save)", 505 * MS, (505 + more_ms) * MS)
    return fitted(trace)[0]


def test_no_call_on_any_thread_is_slow_for_a_stop_of_the_profiler(sketch):
    trace = paused(sketch)
    assert not trace.explain().findings and not trace.explain(raw=True).findings
    for name in "step", "beat":
        [node] = trace.tree().find(name)
        assert (node.total_ns, node.overhead_ns, node.longest_ns) == (700 * MS, 300 * MS, 10 * MS)
        text = shown("calls", trace.path, name)
        assert "No call is much slower" in text and "held up the longest for 300 ms" in text


def test_a_call_that_is_slow_besides_has_its_own_cause(sketch):
    trace = paused(sketch, more_ms=100)
    assert "call 21: 100 ms more, in save" in shown("calls", trace.path, "step")
    assert {finding.cost_ns for finding in trace.explain().findings} == {100 * MS}


def test_the_merge_states_its_time_ends_its_ranges_and_counts_its_operators(tmp_path):
    folder = shutil.copytree(SPOOL, tmp_path / "out.spool")
    [record], [profile] = folder.glob("*.torch"), folder.glob("*.json")
    began, ended = (int(line.split("\t")[2]) for line in record.read_text().splitlines())
    record.write_bytes(record.read_bytes() + b"lacks\tlimit\t500,000\n")
    event = {"ph": "X", "cat": "cpu_op", "name": "open", "pid": 1, "tid": 1, "dur": 1e6}
    events = [event | {"ts": ts} for ts in (1, 2, 3)]
    write(profile, json.dumps({"baseTimeNanoseconds": began, "traceEvents": events}))
    notes = spool.convert([folder], tmp_path / "out").notes()
    assert [note.subject for note in notes if "after 3 operators" in note] == ["limit"]

    with closing(sqlite3.connect(tmp_path / "out")) as database:
        query = "SELECT start, text FROM NVTX_EVENTS WHERE text GLOB '1?profiled*'"
        [(start, text)] = database.execute(query)
        [(end,)] = database.execute(
            "SELECT DISTINCT end FROM NVTX_EVENTS WHERE globalTid & 0xFFFFFF = 1 AND end"
        )
    assert int(text.partition("ns=")[2]) == end - start == pytest.approx(ended - began, rel=0.01)
    assert nvtxauto.load(tmp_path / "out")._facts.has_torch_option
