"""Many ranks: `nvtxauto.merge`, and `nvtxauto tree` with several traces."""

import csv
import io
import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import nvtxauto
from nvtxauto._analysis import ranks
from nvtxauto._analysis.tree import Shape
from support import cli

MS = 1_000_000


def step(load_ms):
    """The ranks synchronise, so each takes 100 ms."""
    return f"""
        100 app.py:1(train)
          {load_ms} app.py:5(load)
          30 app.py:8(forward)
          {65 - load_ms} torch/distributed.py:1(all_reduce)
    """.rstrip(" ")


def job(sketch, *loads):
    return [
        sketch(f"rank{rank}.sqlite").on(100 + rank).draw(step(load)).save()
        for rank, load in enumerate(loads)
    ]


def test_ranks_are_compared_by_call_path(sketch):
    root = nvtxauto.merge(job(sketch, 10, 50, 12, 11))
    (train,), (load,) = root.children, root.find("load")
    assert (train.calls, train.total_ns, root.total_ns) == (4, 400 * MS, 400 * MS)
    assert load.spread() == (10 * MS, 11.5 * MS, 50 * MS, "rank1.sqlite")
    assert train.spread("self_ns")[:3] == (5 * MS,) * 3
    assert root.straggler == ("rank1.sqlite", 38.5 * MS, load.path, 38.5 * MS)


@pytest.mark.parametrize(
    ("loads", "straggler"),
    [((10, 40), "rank1.sqlite"), ((40, 10), "rank0.sqlite"), ((10, 11, 10.5), None), ((9,), None)],
)
@pytest.mark.parametrize("bottom_up", [False, True])
def test_the_straggler_is_not_the_rank_that_waits(sketch, loads, straggler, bottom_up):
    with ThreadPoolExecutor(2) as threads:
        root = nvtxauto.merge(job(sketch, *loads), executor=threads, bottom_up=bottom_up)
    assert (root.straggler and root.straggler.rank) == straggler
    assert root.total_ns == len(loads) * 100 * MS


def test_a_slow_gpu_makes_a_straggler_and_waiting_for_it_does_not(sketch):
    def rank(name, kernel_ms, wait_ms):
        trace = sketch(name).draw(f"10 forward\n{wait_ms} log")
        trace.call("cudaLaunchKernel", 1, 2).kernel("gemm", 5, 5 + kernel_ms * MS)
        return trace.call("cudaDeviceSynchronize", 10 * MS + 1, (10 + wait_ms) * MS).save()

    straggler = nvtxauto.merge([rank("a", 20, 90), rank("b", 30, 70)]).straggler
    assert straggler == ("b", 10 * MS, ("forward",), 10 * MS)


def test_of_two_ddp_ranks_the_one_that_waits_in_backward_is_not_the_straggler(sketch):
    outlines = (step(load).replace("all_reduce", "Tensor.backward") for load in (10, 40))
    traces = [sketch(f"r{rank}").draw(outline).save() for rank, outline in enumerate(outlines)]
    assert nvtxauto.merge(traces).straggler.rank == "r1"


def test_a_path_of_one_rank_counts_as_zero_in_the_others(sketch):
    traces = job(sketch, 10, 10)
    traces.insert(1, sketch("odd.sqlite").draw("100 app.py:1(train)\n  2 save").save())
    root = nvtxauto.merge(traces)
    assert root.find("save")[0].spread() == (0, 0, 2 * MS, "odd.sqlite")
    assert " save" in str(root)  # 2% of one rank, though under 1% of all


def test_the_ranks_within_one_trace(sketch, tmp_path):
    trace = sketch().on(5, role="torchrun").draw("300 app.py:1(supervise)")
    for rank, load in enumerate((10, 10, 45)):
        trace.on(10 + rank, rank=rank).draw(step(load))
    text = cli("tree", trace.save(), "--merge-ranks", cwd=tmp_path).stdout
    assert "3 ranks" in text
    assert "Straggler: rank 2\n" in text
    assert "supervise" not in text


def test_text_and_csv(sketch, tmp_path):
    traces = job(sketch, 10, 50, 12)
    assert cli("tree", *traces, cwd=tmp_path).stdout.splitlines()[:9] == [
        "    Min   Median      Max       Slowest      %     Self  Calls  Call path",
        " 100 ms   100 ms   100 ms                100.0                  3 ranks",
        " 100 ms   100 ms   100 ms                100.0  5.00 ms      1  └─ train  app.py:1",
        "15.0 ms  53.0 ms  55.0 ms  rank0.sqlite   41.0  41.0 ms      1     ├─ all_reduce  "
        "torch/distributed.py:1",
        "30.0 ms  30.0 ms  30.0 ms                 30.0  30.0 ms      1     ├─ forward  app.py:8",
        "10.0 ms  12.0 ms  50.0 ms  rank1.sqlite   24.0  24.0 ms      1     └─ load  app.py:5",
        "",
        "Straggler: rank1.sqlite",
        "Waits aside, it takes 38.0 ms more than a typical rank, 38.0 ms of that in train > load.",
    ]
    rows = csv.DictReader(io.StringIO(cli("tree", *traces, "-f", "csv", cwd=tmp_path).stdout))
    (load,) = (row for row in rows if row["NameTree"] == "--app.py:5(load)")
    cells = [load[title] for title in ("Ranks", "Min (ns)", "Med (ns)", "Max (ns)", "Slowest")]
    assert cells == ["3", "10000000", "12000000.0", "50000000", "rank1.sqlite"]


def test_a_rank_is_reduced_to_a_small_tree_that_keeps_its_time(sketch):
    trace = sketch().range("main", 0, 10**9).range("large", 0, 10**8)
    for index in range(4 * ranks.PATH_LIMIT):
        trace.range(f"r{index}", 10**8 + index * 30_000, 10**8 + index * 30_001 + 1)
    reduced = ranks.reduce_trace(str(trace.save()), Shape(), {})
    assert len(pickle.dumps(reduced)) < 240 * ranks.PATH_LIMIT
    nodes = list(nvtxauto.Node(reduced.trees[""], 0).walk())
    assert len(nodes) == ranks.PATH_LIMIT
    assert sum(node.self_ns for node in nodes) == 10**9


def test_real_gpu_processes_are_ranks(shared_trace):
    path = shared_trace("torch-2gpu-nccl-2026")
    merged, plain = nvtxauto.merge(path, merge_names=True), nvtxauto.load(path).tree()
    gpu = sorted(process.gpu_ns for process in plain.children)
    assert merged.spread("gpu_ns")[:3] == (gpu[0], sum(gpu) / 2, gpu[1])


def test_bad_input(sketch, tmp_path):
    with pytest.raises(nvtxauto.OptionError, match="no traces"):
        nvtxauto.merge([])
    with pytest.raises(TypeError, match="'focsu'"):
        nvtxauto.merge(["a"], focsu="x")
    with pytest.raises(nvtxauto.OptionError, match="matches no range"):
        nvtxauto.merge(job(sketch, 1, 2), focus="absent")
    assert "none of the 2 traces" in cli("tree", "a", "b", cwd=tmp_path, status=2).stderr


@pytest.mark.parametrize("files", [("idle", "busy"), ("busy", "busy1", "busy2", "busy3")])
@pytest.mark.linux
def test_ctrl_c_ends_busy_and_idle_workers_without_a_word(files):
    program = """if True:
        import os, signal, sys, time
        from nvtxauto import cli
        from nvtxauto._analysis import ranks

        def reduce_trace(path, *rest):
            os.write(1, b".")
            while not path.endswith("idle"):
                time.sleep(0.01)
            return "left out"

        signal.signal(signal.SIGINT, signal.default_int_handler)
        ranks.reduce_trace, ranks.system.cores = reduce_trace, lambda: 2
        sys.exit(cli.main())
    """
    with subprocess.Popen(
        [sys.executable, "-c", program, "tree", *files],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as job:
        try:
            assert job.stdout.read(2) == b".."
            os.killpg(job.pid, signal.SIGINT)
            assert (job.communicate(timeout=60)[1], job.returncode) == (b"", 130)
        finally:
            if job.poll() is None:
                os.killpg(job.pid, signal.SIGKILL)


@pytest.mark.linux
def test_a_malformed_dask_address(tmp_path):
    pytest.importorskip("distributed")
    result = cli("tree", "a", "--dask", "tcp://127.0.0.1:port", cwd=tmp_path, status=2)
    assert len(result.stderr.splitlines()) == 1
    assert "tcp://HOST:8786" in result.stderr


@pytest.mark.linux
def test_64_traces_on_a_dask_cluster(sketch, tmp_path):
    distributed = pytest.importorskip("distributed")
    traces = job(sketch, *(55 if rank == 37 else 10 + rank % 3 for rank in range(64)))
    traces[20].write_bytes(traces[20].read_bytes()[:5000])
    names = [trace.name for trace in traces]
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        worker_dashboard_address="127.0.0.1:0",
        local_directory=str(tmp_path),
    ) as cluster:
        result = cli("tree", *names, "--dask", cluster.scheduler_address, cwd=tmp_path)
        assert cluster.scheduler.n_tasks == 64
    assert "rank20.sqlite" in result.stderr
    assert "63 ranks" in result.stdout
    assert "Straggler: rank37.sqlite" in result.stdout
    assert "Left out, unreadable: rank20.sqlite" in result.stdout
    assert result.stdout == cli("tree", *names, cwd=tmp_path).stdout
