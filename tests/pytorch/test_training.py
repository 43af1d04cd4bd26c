"""Real PyTorch programs give the same results when traced, and every process is in the trace."""

import functools
import importlib.util
import socket
import sqlite3
import sys
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
from hook.reading import EVALUATOR, SETPROFILE, Read

import nvtxauto
from support import NSYS_NO_SAMPLING, cli, python

if not importlib.util.find_spec("torch"):
    pytest.skip("PyTorch is not installed", allow_module_level=True)

PROGRAMS = Path(__file__).parent / "programs"
TRACE = ["-o", "trace.sqlite"]
EVENTS = """(
    SELECT *, coalesce(value, text) AS name, globalTid >> 24 AS process
    FROM NVTX_EVENTS LEFT JOIN StringIds ON id = textId
)"""


def query(folder, statement, *parameters):
    with closing(sqlite3.connect(folder / "trace.sqlite")) as database:
        return database.execute(statement, parameters).fetchall()


def calls(folder, glob):
    """Count the ranges whose names match, by process."""
    where = "eventType = 59 AND name GLOB ?"
    return Counter(
        pid for (pid,) in query(folder, f"SELECT process FROM {EVENTS} WHERE {where}", glob)
    )


def beneath(folder, glob):
    """Return the names of the ranges inside those whose names match."""
    found = set()
    where = "eventType = 59 AND name GLOB ?"
    for bounds in query(folder, f"SELECT globalTid, start, end FROM {EVENTS} WHERE {where}", glob):
        inside = "eventType = 59 AND globalTid = ? AND start > ? AND end < ?"
        found.update(query(folder, f"SELECT name FROM {EVENTS} WHERE {inside}", *bounds))
    return {name for (name,) in found}


def processes(folder):
    """Return each process's fields, from its facts."""
    fields = {}
    facts = f"SELECT process, name FROM {EVENTS} WHERE name GLOB '1\tprocess\t*' ORDER BY start"
    for process, fact in query(folder, facts):
        fields.setdefault(process, {}).update(item.split("=", 1) for item in fact.split("\t")[2:])
    return fields


def results(run):
    lines = [line for line in run.stdout.splitlines() if line.startswith("result ")]
    assert lines
    return lines


@functools.cache
def untraced(program, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        return results(python(PROGRAMS / program, *arguments, cwd=folder))


def trace_and_compare(folder, program, *arguments, flags=()):
    traced = cli(*TRACE, *flags, PROGRAMS / program, *arguments, cwd=folder)
    assert results(traced) == untraced(program, *arguments)
    return traced


@pytest.mark.parametrize(
    ("method", "tool", "workers"), [("fork", "", 4), ("spawn", "", 2), ("fork", "nsys", 4)]
)
def test_data_loader_workers(method, tool, workers, tmp_path, request, monkeypatch):
    flags = ["--own-code"] if method == "spawn" else []  # each worker imports torch anew
    if tool == "nsys":
        monkeypatch.setenv("NVTXAUTO_NSYS", str(request.getfixturevalue("nsys")))
        flags = ["--own-code", "--nsys", *(f"--nsys-arg={word}" for word in NSYS_NO_SAMPLING)]
    traced = trace_and_compare(tmp_path, "loader.py", method, flags=flags)

    [(trainer, steps)] = calls(tmp_path, "loader.py:*(train_step)").items()
    samples = calls(tmp_path, "loader.py:*__getitem__)")
    assert steps == 16
    assert list(samples.values()) == [64 // workers] * workers
    assert trainer not in samples
    roles = processes(tmp_path)
    assert {roles[worker]["role"] for worker in samples} == {"DataLoader worker"}
    assert "main (pid" in traced.stderr


@pytest.mark.parametrize(("method", "flags"), [("fork", ["--own-code"]), ("spawn", [])])
def test_a_windows_wait_for_a_batch_leads_to_the_workers_function(method, flags, tmp_path):
    window = "--window=train_step:8-13", "-o", "out", *flags
    printed = cli(*window, PROGRAMS / "starved.py", method, cwd=tmp_path).stderr
    [finding, *_] = nvtxauto.load(tmp_path / "out/train_step_8-13.sqlite").explain().findings

    assert finding.kind == "input-wait" and "__next__" in finding.path[-1]
    assert finding.worker_path == ("starved.py:22(Pictures.__getitem__)", "starved.py:9(decode)")
    assert "2 workers" in finding.evidence and "decode (starved.py:9)" in finding.evidence
    assert "Make decode cheaper" in printed


@pytest.mark.parametrize("flags", [[], ["--annotate-cfuncs"]], ids=["python", "cfuncs"])
def test_compile_gives_the_same_graphs_and_one_range_each_time(flags, tmp_path):
    trace_and_compare(tmp_path, "compiled.py", "aot_eager", flags=flags)

    for name in "step", "compiled.py:*(train_step)", "compiled.py:*forward)":
        assert calls(tmp_path, name).total() == 3
    assert not calls(tmp_path, "inside compiled code")
    compiling = "torch/_dynamo/convert_frame.py:*__call__)"
    assert calls(tmp_path, compiling).total() >= 4  # the model, and `branching` in three parts
    assert beneath(tmp_path, compiling) == set()
    internals = "symbolic_convert.py output_graph.py trace_rules.py graph_compile.py fx/graph.py"
    leaked = beneath(tmp_path, "compiled.py:*(main)")
    assert {name for name in leaked if any(word in name for word in internals.split())} == set()


@pytest.mark.parametrize("flags", [[], ["--annotate-cfuncs"]], ids=["python", "cfuncs"])
def test_windows_open_and_close_inside_compiled_calls(flags, tmp_path):
    windows = [f"--window=__main__:{window}" for window in ("model:1-2", "eager:3-4", "step:5")]
    options = "-q", "--no-linenos", "--include=__main__", "-o", "out"
    traced = cli(*options, *flags, *windows, PROGRAMS / "windowed.py", cwd=tmp_path)
    assert results(traced) == untraced("windowed.py")

    traces = [Read(path) for path in sorted((tmp_path / "out").glob("*.sqlite"))]
    counts = [[trace.counts()[name] for name in ("step", "model", "leaf")] for trace in traces]
    assert counts == [[1, 1, 2], [1, 2, 2], [1, 1, 1]]
    if EVALUATOR and not flags:
        assert {f["backend"] for t in traces for f in t.facts("cost")} == {"frame evaluator"}


def test_profiles_begin_and_end_inside_compiled_calls(tmp_path):
    assert results(python(PROGRAMS / "windowed.py", "trace.sqlite", cwd=tmp_path)) == untraced(
        "windowed.py"
    )
    counts = Read(tmp_path / "trace.sqlite").counts()
    assert [counts[name] for name in ("step", "model", "leaf")] == [4, 4, 4]


def test_annotated_code_can_be_scripted(tmp_path):
    traced = trace_and_compare(tmp_path, "scripted.py", flags=["--own-code"])

    assert results(traced) == ["result True"] * 8
    # Scripted code has no ranges, except in what it leaves to Python.
    assert [calls(tmp_path, name).total() for name in ("forward", "ignored")] == [1, 2]


def test_torch_profiler_alongside(tmp_path):
    traced = trace_and_compare(tmp_path, "profiled.py")

    assert results(traced)[-1] == "result 2"  # torch.profiler saw the Python calls too
    names = "plain", "stacked", "after"
    counts = [calls(tmp_path, f"profiled.py:*({name})").total() for name in names]
    assert counts == ([2, 0, 0] if SETPROFILE else [4, 2, 1])  # with_stack takes that slot
    assert ("another profiler" in traced.stderr) == SETPROFILE


def test_two_torchrun_ranks(tmp_path):
    def train(*launcher):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        torchrun = "-m torch.distributed.run --nproc-per-node=2 --master-addr=127.0.0.1".split()
        command = [*torchrun, "--local-addr=127.0.0.1", f"--master-port={port}"]
        environment = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
        python(*launcher, *command, PROGRAMS / "ranks.py", cwd=tmp_path, env=environment)
        files = [tmp_path / f"result.{rank}" for rank in (0, 1)]
        lines = [file.read_text().splitlines() for file in files]
        for file in files:
            file.unlink()
        return lines

    expected = (losses, weights), (other_losses, other_weights) = train()
    assert losses != other_losses and weights == other_weights
    assert train("-m", "nvtxauto", "exec", *TRACE, "--", sys.executable) == expected

    steps, fields = calls(tmp_path, "ranks.py:*(train_step)"), processes(tmp_path)
    assert {fields[process]["rank"]: count for process, count in steps.items()} == {"0": 4, "1": 4}
    # One clock: no rank leaves a step's all-reduce before the other has entered that step.
    where = "eventType = 59 AND name GLOB 'ranks.py:*(train_step)' ORDER BY process, start"
    times = query(tmp_path, f"SELECT start, end FROM {EVENTS} WHERE {where}")
    for one, other in zip(times[:4], times[4:], strict=True):
        assert max(one[0], other[0]) < min(one[1], other[1])


@pytest.mark.parametrize("tool", ["", "nsys"])
def test_layers(tool, tmp_path, request, monkeypatch):
    flags = ["--layers", "--own-code", "--lines=layered.py:forward", "--no-linenos"]
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    if tool == "nsys":
        monkeypatch.setenv("NVTXAUTO_NSYS", str(request.getfixturevalue("nsys")))
        flags += ["--nsys", *(f"--nsys-arg={word}" for word in NSYS_NO_SAMPLING)]
    trace_and_compare(tmp_path, "layered.py", flags=flags)
    trace = Read(tmp_path / "trace.sqlite")

    def layers(part):
        return [
            r.name for r in trace.ranges if r.category == "layer" and f"/{part}/" in f"/{r.path}"
        ]

    def block(number):
        names = " (Block)", ".ffn (Sequential)", ".ffn.0 (Linear)"
        return [*(f"layer.{number}{name}" for name in names), "layer.0.ffn.1 (Tanh)"]

    rest = [*block(1), "heads.score (Linear)", "Sigmoid"]
    assert layers("part") == block(0)[1:]
    assert layers("whole") == ["Model", *block(0), *rest]
    assert layers("child") == ["heads.score (Linear)"]
    assert layers("wrapped") == ["DistributedDataParallel", *layers("whole")]
    assert layers("compiled") == ["Model", "layer.0 (OptimizedModule)", "layer.0 (Block)", *rest]

    [sleep] = {f["name"] for f in trace.facts("function") if "time.sleep" in f.get("text", "")}
    for line in trace.named(sleep):
        assert line.end - line.start >= 50e6 and line.parent.parent.name == "layer.1 (Block)"
    assert len(trace.named(sleep)) == 3
