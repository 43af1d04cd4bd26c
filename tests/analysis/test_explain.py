"""Findings: on planted causes, on healthy runs, and on real traces beside SQL and nsys."""

import csv
import io
import json
import sqlite3
from contextlib import closing

import pytest
from gpu.check import PLANTED, first_finding_is
from simulated import COMPILER, LOADER, OWN, Machine, train
from sketches import MS, TO_HOST, US

import nvtxauto
from support import cli, run, write

# Beside those of `make gpu-check`: the kind, and the function that it must lead to.
ALSO_PLANTED = {
    "exposed-communication": "update",
    "exposed-copy": "to_device",
    "held-work": "forward",
}


def explain_json(*arguments, cwd):
    return json.loads(cli("explain", "-f", "json", *arguments, cwd=cwd).stdout)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("kind", "function"), (PLANTED | ALSO_PLANTED).items())
def test_a_planted_cause_ranks_first_with_its_file_and_line(sketch, kind, function, seed):
    explained = train(sketch(), kind, seed).load().explain()
    assert first_finding_is(explained, kind, function) is None
    first, [device] = explained.findings[0], explained.devices
    assert (first.file, first.line) == ("/src/app.py", int(OWN[function][7:].partition("(")[0]))
    lost_ns = device.span_ns - device.compute_ns
    assert not first.warm_up and lost_ns / 3 < first.cost_ns <= lost_ns
    assert f"app.py:{first.line}" in str(explained) and first.advice
    assert first.start_ns < first.end_ns


@pytest.mark.parametrize("steps", [3, 20, 200])
@pytest.mark.parametrize("seed", range(3))
def test_a_healthy_run_has_no_finding_despite_its_warm_up_and_its_waits(sketch, seed, steps):
    explained = train(sketch(), None, seed, steps).load().explain()
    assert explained.findings == [] and "Nothing stands out" in str(explained)
    assert "covered-wait" in [remark.kind for remark in explained.remarks]


def test_the_check_of_a_planted_cause_can_fail(sketch):
    explained = train(sketch(), "input-wait").load().explain()
    assert first_finding_is(explained, "synchronization", "get_batch")
    assert first_finding_is(explained, "input-wait", "forward")


def test_the_first_compilation_is_told_from_later_ones(sketch):
    again, slow, first = train(sketch(), "compilation").load().explain().findings
    assert slow.kind == "slow-call" and slow.cost_ns <= again.cost_ns
    assert (again.title, first.title, first.warm_up) == ("Recompiling", "Compiling", True)
    assert again.path[-1] == COMPILER and 1200 * MS < again.cost_ns < 1760 * MS
    assert 360 * MS < first.cost_ns < 440 * MS


@pytest.mark.parametrize("steps", [3, 20])
def test_input_that_is_loaded_while_the_gpu_works_is_no_loss(sketch, steps):
    m = Machine(sketch())
    for _ in range(steps):
        with m.inside(LOADER):
            m.python(40 * MS)
        m.synchronize()
        m.launch("step", 50 * MS)
    assert m.trace.load().explain().findings == []


def test_a_synchronisation_is_blamed_for_no_more_than_it_waited(sketch):
    m = Machine(sketch())
    for _ in range(20):
        m.launch("step", 5 * MS)
        with m.inside("log_loss"):
            m.copy(4, TO_HOST, 0)
        with m.inside("save"):
            m.python(100 * MS)
    busy, waiting = m.trace.load().explain().findings
    assert (busy.kind, busy.path) == ("cpu-work", (OWN["save"],))
    assert waiting.kind == "synchronization" and waiting.cost_ns < 20 * 5.5 * MS


def test_what_fills_the_gap_after_a_synchronisation_is_named(sketch):
    m = Machine(sketch())
    for _ in range(20):
        m.launch("step", 30 * MS)
        m.synchronize()
        with m.inside("write_logs"):
            m.python(20 * MS)
    [found] = m.trace.load().explain().findings
    assert found.kind == "synchronization" and "the CPU was in write_logs" in found.evidence


def test_saving_the_result_is_paid_once(sketch):
    m = Machine(sketch())
    for _ in range(20):
        m.launch("step", 30 * MS)
    m.synchronize()
    with m.inside("save"):
        m.copy(1 << 30, TO_HOST, 0)
    [found] = m.trace.load().explain().findings
    assert (found.kind, found.warm_up) == ("pageable-copy", True)


def test_a_shared_gpu_and_a_filter_that_leaves_nothing_are_said(sketch):
    trace = sketch().kernel("a", 0, 10).kernel("a", 20, 30)
    path = trace.on(11).kernel("b", 10, 20).save()
    assert [note.kind for note in nvtxauto.load(path).explain().notes] == ["shared-gpu"]
    assert "passes the filters" in str(nvtxauto.load(path, start=100).explain())


def test_time_that_is_lost_on_the_autograd_thread_is_found_there(sketch):
    m = Machine(sketch())
    for _ in range(10):
        m.launch("forward", MS)
        with m.inside("backward"):
            m.trace.on(10, 11)
            with m.inside("app.py:7(hook)"):
                with m.inside("app.py:9(slow)"):
                    m.python(20 * MS)
                m.launch("gradient", MS)
            m.trace.on(10)
    [found] = m.trace.load().explain().findings
    assert found.path == ("backward", "(another thread)", "app.py:7(hook)", "app.py:9(slow)")


def test_a_gpus_time_is_split_with_nothing_counted_twice(sketch):
    trace = sketch().call("cudaLaunchKernel", 0, 1).kernel("gemm", 10, 30)
    trace.kernel("ncclKernel_AllReduce", 20, 50).kernel("ncclKernel_AllGather", 25, 45)
    trace.copy(40, 65, 8, TO_HOST).kernel("relu", 90, 100).kernel("other", 0, 7, device=3)
    first, second = trace.load().explain().to_dict()["devices"]
    assert first == {
        **{"pid": 10, "device": 0, "span_ns": 90, "compute_ns": 30},
        **{"exposed_communication_ns": 20, "copy_ns": 15, "idle_ns": 25},
        **{"communication_ns": 30, "process": "pid 10"},
    }
    assert (second["device"], second["span_ns"], second["idle_ns"]) == (3, 7, 0)


def job(trace, rank, pid, clock=0):
    """Rank 2 loads for 25 ms, and every all-reduce ends when its own does."""
    m = Machine(trace, rank, pid, rank=rank)
    for step in range(20):
        m.now = m.gpu_free = clock + step * 40 * MS
        with m.inside("get_batch"):
            m.python(25 * MS if rank == 2 else 100 * US)
        with m.inside("forward"):
            m.launch("gemm", 10 * MS)
        with m.inside("update"):
            m.launch(
                "ncclDevKernel_AllReduce", 100 * US, until=clock + (step + 1) * 40 * MS - 99 * US
            )
    return trace


@pytest.mark.parametrize("apart", [False, True])
def test_ranks_are_explained_together_and_the_late_one_is_named(sketch, tmp_path, apart):
    if apart:
        files = [job(sketch(f"{n}.sqlite"), n, 10, n * 10**12).save() for n in range(4)]
    else:
        trace = sketch()
        for rank in range(4):
            job(trace, rank, 10 + rank)
        files = [trace.save()]
    found = explain_json(*files, cwd=tmp_path)
    assert [device["process"] for device in found["devices"]] == [f"rank {n}" for n in range(4)]
    waiting, late = found["findings"]
    assert (waiting["kind"], waiting["waits_for"]) == ("exposed-communication", "rank 2")
    assert "get_batch" in waiting["evidence"]
    assert (late["kind"], late["processes"]) == ("input-wait", ["rank 2"])


def test_an_unreadable_rank_is_left_out_and_named(sketch, tmp_path):
    good, bad = train(sketch(), "input-wait").save(), write(tmp_path / "bad.sqlite", "no")
    found = explain_json(good, bad, cwd=tmp_path)
    assert found["findings"] and [note["subject"] for note in found["notes"]] == [bad.as_posix()]
    assert "none of the 2" in cli("explain", bad, "absent", cwd=tmp_path, status=2).stderr
    assert "neither a SQLite" in cli("explain", bad, cwd=tmp_path, status=2).stderr


def test_names_stay_text_and_fit_the_terminal(sketch, tmp_path):
    m = Machine(sketch())
    for _ in range(5):
        m.launch("k", MS)
        with m.inside("\x1b[2J\u202e" + "名" * 500):
            m.python(50 * MS)
    text = cli("explain", m.trace.save(), cwd=tmp_path, env={"COLUMNS": "50"}).stdout
    assert "\\x1b[2J\\u202e" in text and "\x1b" not in text and "\u202e" not in text
    assert max(map(len, text.splitlines())) <= 50


def test_a_trace_without_anything(sketch):
    explained = sketch().load().explain()
    assert explained.to_dict() == {
        "devices": [],
        "findings": [],
        "remarks": [],
        "notes": [],
        "overhead_ns": 0,
        "corrected": False,
    }
    assert "no GPU work" in str(explained)


# -- Real programs, without a GPU -----------------------------------------------------------------

PROGRAM = """
    import gc, time, nvtxauto
    kept = [[] for _ in range(300_000)]
    def load_batch(): time.sleep(0.05)
    def tidy(): gc.collect()
    def compute(): time.sleep(0.05)
    with nvtxauto.region("loop"):
        for _ in range(6): STEP(); compute()
"""


@pytest.mark.parametrize("flags", [[], ["--capture=manual"]])
def test_the_top_findings_end_a_run_and_head_a_region(tmp_path, flags):
    script = write(tmp_path / "app.py", PROGRAM.replace("STEP", "load_batch"))
    said = cli(*flags, script, cwd=tmp_path).stderr
    assert "load_batch  (app.py:3)" in said
    assert (said.index("Waiting for input") < said.index("Call path")) == bool(flags)


def test_collections_are_found_without_a_gpu(tmp_path):
    script = write(tmp_path / "app.py", PROGRAM.replace("STEP(); compute()", "tidy()"))
    cli("-q", "--capture=manual", "-o", "out", script, cwd=tmp_path)
    [found] = explain_json("out/loop.sqlite", cwd=tmp_path)["findings"]
    assert found["kind"] == "garbage-collection"
    assert (found["file"], found["line"]) == (script.as_posix(), 4)


def test_a_plain_program_gets_no_filler(tmp_path):
    script = write(tmp_path / "app.py", "import time\ndef compute(): time.sleep(0.1)\ncompute()")
    assert "stands out" not in cli("-o", "t.sqlite", script, cwd=tmp_path).stderr
    text = cli("explain", "t.sqlite", cwd=tmp_path).stdout
    assert "Nothing stands out" in text and "compute  (app.py:2)" in text


# -- The real traces ------------------------------------------------------------------------------

# The kind and the end of the path of each finding, in order.
REAL = {
    "cuda-graph-nodes": [("synchronization", "(no range)")],
    "cuda-nonvtx-2021": [("synchronization", "(no range)"), ("pageable-copy", "(no range)")],
    "julia-onekernel-2023": [],
    "mpi-saxpy-2022": [
        ("input-wait", "(no range)"),
        ("pageable-copy", "(no range)"),
        ("exposed-communication", "MPI_Send"),
    ],
    "tensorrt-nvtxonly-2022": [],
    "torch-2gpu-nccl-2026": [
        ("synchronization", "aten::copy_"),
        ("exposed-communication", "ncclGroupEnd"),
    ],
    "torch-graphs-2024": [],
    "torch-train-autograd": [
        ("input-wait", "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__"),
        ("input-wait", "Test"),
        ("input-wait", "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__"),
    ],
    "torch-transformer-2024": [("pageable-copy", "init_model")],
}
SPLIT = """
    WITH edges AS (
        SELECT pid, device, start AS time, class, 1 AS step FROM work UNION ALL
        SELECT pid, device, end, class, -1 FROM work),
    running AS (
        SELECT pid, device, lead(time) OVER w - time AS ns,
            sum(step * (class = 'compute')) OVER w AS compute,
            sum(step * (class = 'collective')) OVER w AS collective,
            sum(step * (class = 'copy')) OVER w AS copy
        FROM edges WINDOW w AS (PARTITION BY pid, device ORDER BY time ROWS UNBOUNDED PRECEDING))
    SELECT pid, device, sum(ns), sum(ns * (compute > 0)),
        sum(ns * (NOT compute AND collective)), sum(ns * (NOT compute AND NOT collective AND copy)),
        sum(ns * NOT (compute OR collective OR copy)), sum(ns * (collective > 0))
    FROM running GROUP BY pid, device"""


@pytest.mark.parametrize("name", REAL)
def test_real_traces_equal_plain_sql_and_lead_to_their_cause(shared_trace, name):
    path = shared_trace(name)
    explained = nvtxauto.load(path).explain()
    classes = {
        "KERNEL": "(SELECT iif(value LIKE 'nccl%', 'collective', 'compute') FROM StringIds "
        "WHERE id = shortName)",
        "GRAPH_TRACE": "'compute'",
        "MEMCPY": "'copy'",
        "MEMSET": "'copy'",
    }
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database:
        tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
        database.execute("CREATE TEMP TABLE work (pid, device, start, end, class)")
        for kind, class_ in classes.items():
            if (table := f"CUPTI_ACTIVITY_KIND_{kind}") in tables:
                columns = f"globalPid >> 24 & 0xFFFFFF, deviceId, start, end, {class_}"
                database.execute(f"INSERT INTO work SELECT {columns} FROM {table}")
        expected = database.execute(SPLIT).fetchall()
    assert [tuple(device.values())[:8] for device in explained.to_dict()["devices"]] == expected
    assert [(each.kind, each.path[-1]) for each in explained.findings] == REAL[name]
    assert len(str(explained).splitlines()) <= 32


def test_a_real_loader_has_two_problems(shared_trace):
    steady, _, first = nvtxauto.load(shared_trace("torch-train-autograd")).explain().findings
    assert "Data loading" in steady.path and "145 ms in the median" in steady.evidence
    assert first.warm_up and not steady.warm_up and "first call took 2.77 s" in first.evidence
    assert round((steady.cost_ns + first.cost_ns) / 1e9, 1) == 11.1


def test_real_ranks_synchronise_after_tiny_copies_and_one_comes_last(shared_trace):
    copies, exchange = nvtxauto.load(shared_trace("torch-2gpu-nccl-2026")).explain().findings
    assert "17 times" in copies.evidence and "copies of 8 B to it" in copies.evidence
    assert sorted(copies.processes) == ["pid 144", "pid 145"] and copies.cost_ns < 33 * MS
    assert (round(exchange.cost_ns / MS, 1), exchange.waits_for) == (17.2, "pid 145")


def test_a_real_model_is_uploaded_once_and_its_loop_is_healthy(shared_trace):
    explained = nvtxauto.load(shared_trace("torch-transformer-2024")).explain()
    [upload] = explained.findings
    assert upload.warm_up and "292 copies" in upload.evidence
    assert round(upload.cost_ns / 1e9, 2) == 3.22
    largest = {remark.kind: remark.path[-1] for remark in reversed(explained.remarks)}
    assert (largest["start-up"], largest["covered-wait"]) == ("init_model", "benchmark_loop")


def analyze(nsys, path, rule):
    """Return the start and the duration of each row that a rule of nsys finds."""
    text = run(
        nsys, "analyze", "-q", "-r", f"{rule}:rows=-1", "-f", "csv", path, cwd=path.parent
    ).stdout
    table = text[max(text.rfind("\n", 0, text.find("Duration (ns)")), 0) :].strip()
    rows = csv.DictReader(io.StringIO(table)) if "Duration (ns)" in text else []
    return [(int(row["Start (ns)"]), int(row["Duration (ns)"])) for row in rows]


def test_what_nsys_analyze_finds_we_find_with_a_path(shared_trace, nsys):
    """A wait on a busy GPU is a remark here, and not a finding."""
    kinds = {
        "cuda_memcpy_async": {"pageable-copy", "synchronization"},
        "cuda_memcpy_sync": {"pageable-copy", "synchronization"},
        "cuda_api_sync": {"synchronization", "covered-wait"},
    }
    compared = set()
    for name in set(REAL) - {"tensorrt-nvtxonly-2022"}:
        path = shared_trace(name)
        trace = nvtxauto.load(path)
        explained = trace.explain()
        ours = {each.kind for each in (*explained.findings, *explained.remarks) if each.path}
        run_ns = trace.tree()._tree.gpu_use[0].span_ns
        for rule, wanted in kinds.items():
            if sum(ns for _, ns in analyze(nsys, path, rule)) * 100 > run_ns:
                assert ours & wanted, (name, rule)
                compared.add(rule)
        for start, ns in analyze(nsys, path, "gpu_gaps"):
            if name == "torch-graphs-2024":  # nsys overlooks graphs that were traced as a whole.
                assert explained.devices[0].idle_ns < ns / 100
                continue
            spans = [(each.start_ns, each.end_ns) for each in explained.findings if each.path]
            assert (start, start + ns) in spans, name
            compared.add("gpu_gaps")
    assert compared >= {"cuda_memcpy_async", "cuda_api_sync", "gpu_gaps"}
