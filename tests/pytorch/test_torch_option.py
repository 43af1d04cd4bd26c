"""--torch with the real PyTorch, on a CPU. Importing it is slow, so a program shows many things."""

import importlib.metadata
import re
import sys
from collections import Counter
from pathlib import Path

import pytest
from tracing.reading import counts, listing, ranges

import nvtxauto
from support import cli, python, write

try:
    VERSION = tuple(map(int, importlib.metadata.version("torch").split(".")[:2]))
except importlib.metadata.PackageNotFoundError:
    pytest.skip("PyTorch is not installed", allow_module_level=True)

PROGRAMS = Path(__file__).parent / "programs"
ALL_THREADS = VERSION >= (2, 14)


def lacks(trace):
    return {note.subject for note in nvtxauto.load(trace).notes if note.kind == "no-operators"}


def margins(trace, function, operator="aten::mm"):
    """Return for each call of the function the least distance from its operator to its bounds."""
    found = ranges(trace)
    calls = [each for each in found if each.name == function]
    threads = {each.tid for each in calls}
    operators = [each for each in found if each.name == operator and each.tid in threads]
    # Each call makes one, and nothing else does.
    in_order = (sorted(each, key=lambda one: one.start) for each in (calls, operators))
    pairs = zip(*in_order, strict=True)
    return [min(op.start - call.start, call.end - op.end) for call, op in pairs]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    flags = "--torch", "--own-code", "-o", "trace.sqlite"
    return folder / "trace.sqlite", cli(*flags, PROGRAMS / "operators.py", cwd=folder, timeout=120)


def test_a_whole_run_leaves_the_program_as_it_is(whole):
    trace, traced = whole
    assert traced.stdout == python(PROGRAMS / "operators.py", cwd=trace.parent).stdout
    assert not re.search(r"\.cpp|Warning|Traceback", traced.stderr)
    assert listing(trace.parent) == ["trace.sqlite"]


def test_operators_show_under_the_call_that_made_them(whole):
    root = nvtxauto.load(whole[0]).tree()
    [tight] = root.find("__main__:tight")
    assert [(child.name, child.calls) for child in tight.children] == [("aten::mm", 2000)]
    [step] = root.find("__main__:train_step")
    assert [node.calls for node in step.find("forward pass")] == [4]
    assert [node.calls for node in step.find("AddmmBackward0")] == [4]
    assert not root.find("*_prepare_trace*")


def test_starting_the_profiler_counts_as_the_cost_of_tracing(whole):
    [start] = nvtxauto.load(whole[0]).tree().find("cost of --torch")
    assert start.calls == 1 and start.overhead_ns > 0


def test_what_threads_and_forks_lack_is_said(whole):
    found = counts(whole[0], "aten::cos", "aten::sin", "on_thread")
    assert found == Counter({"on_thread": 1, "aten::cos": int(ALL_THREADS)})
    assert lacks(whole[0]) == ({"forked"} if ALL_THREADS else {"forked", "one-thread"})


@pytest.fixture(scope="module")
def captured(tmp_path_factory):
    folder = tmp_path_factory.mktemp("captured")
    flags = "-q", "--torch", "--torch-limit=20000", "--capture=manual", "--window=__main__:step:2-4"
    program = PROGRAMS / "captured.py", "kill"
    result = cli(*flags, "--own-code", "-o", "out", *program, cwd=folder, status=-9, timeout=120)
    return folder / "out", result


def outcome(captured, name):
    trace = captured[0] / f"{name}.sqlite"
    return counts(trace)["multiply"], counts(trace)["aten::mm"], lacks(trace) - {"one-thread"}


def test_a_window_has_its_operators_and_imports_nothing(captured):
    assert outcome(captured, "__main___step_2-4") == (3, 3, set())
    assert outcome(captured, "empty") == (0, 0, set())
    assert "result imported set()" in captured[1].stdout
    assert not [name for name in listing(captured[0]) if "spool" in name]


def test_operators_stay_inside_their_calls_for_a_second(captured):
    found = margins(captured[0] / "spread.sqlite", "multiply")
    assert len(found) == 200 and min(found) > 0


def test_the_limit_stops_the_profiler_and_keeps_what_it_has(captured):
    assert outcome(captured, "flood") == (1, 0, {"limit"})
    assert counts(captured[0] / "flood.sqlite")["aten::neg"] > 19_000


def test_the_stop_at_the_limit_is_no_finding(captured):
    trace = nvtxauto.load(captured[0] / "flood.sqlite")
    assert trace.tree().find("cost of --torch")
    assert not [each for each in trace.explain().findings if "cost of --torch" in each.path]


def test_the_programs_own_profiler_works_and_the_rest_is_recorded(captured):
    assert captured[1].stdout.splitlines()[1:] == [
        *["result during ['aten::cos']"] * 2,
        "result before ['aten::mm']",
    ]
    assert outcome(captured, "during") == (2, 1, {"own-profiler"})
    assert outcome(captured, "warming") == (0, 0, {"own-profiler"})
    assert outcome(captured, "before") == (1, 0, {"own-profiler"})
    beside = (1, 1, {"own-profiler"}) if ALL_THREADS else (1, 0, {"own-profiler", "no-stop"})
    assert outcome(captured, "beside") == beside


def test_a_block_that_is_open_across_two_profilers_harms_no_memory(tmp_path):
    """The buffers take the memory that the first profiler has freed."""
    program = """
        import torch
        matrix = torch.ones(8, 8)
        with torch.profiler.record_function("epoch"):
            for _ in range(2000): matrix @ matrix
            profiler = torch.profiler.profile(); profiler.start()
            buffers = [bytearray(b"1" * size) for size in range(20000, 200000, 500) for _ in "abc"]
        profiler.stop()
        print(sum(each.count(b"1") != len(each) for each in buffers))
    """
    flags = "-q", "--torch", "--own-code", "-o", "out"
    assert cli(*flags, write(tmp_path / "main.py", program), cwd=tmp_path).stdout == "0\n"
    found = counts(tmp_path / "out", "epoch", "aten::matmul")
    assert found == Counter({"epoch": 1, "aten::matmul": 2000})


def test_an_interrupt_during_the_stop_loses_nothing(captured):
    assert outcome(captured, "interrupted") == (1, 1, set())


def test_a_loaders_spawned_worker_is_not_profiled(tmp_path):
    program = """
        import torch
        def collate(batch): return torch.sin(batch[0])
        if __name__ == "__main__":
            options = {"num_workers": 1, "multiprocessing_context": "spawn", "collate_fn": collate}
            for batch in torch.utils.data.DataLoader(torch.ones(3), **options): torch.cos(batch)
    """
    cli("--torch", "--own-code", "-o", "out", write(tmp_path / "main.py", program), cwd=tmp_path)
    found = counts(tmp_path / "out", "collate", "aten::sin", "aten::cos")
    assert found == Counter({"collate": 3, "aten::cos": 3})
    assert lacks(tmp_path / "out") - {"one-thread"} == {"forked"}


def test_a_capture_may_cross_threads_or_lie_in_a_backward_pass(captured):
    whole = 1, 1, set()
    assert outcome(captured, "crossing") == (whole if ALL_THREADS else (1, 0, {"no-stop"}))
    assert outcome(captured, "backward") == (whole if ALL_THREADS else (1, 0, {"no-start"}))


def test_what_is_lost_is_said(captured):
    assert outcome(captured, "early") == (0, 0, {"unloaded"})
    assert outcome(captured, "killed") == (1, 0, {"lost"})
    assert captured[1].stderr.count("--torch lost the operators") == 1


def test_each_rank_has_its_own_even_if_it_exits_inside_a_window(tmp_path):
    write(
        tmp_path / "rank.py",
        """
        import os, torch
        def step(): torch.mm(torch.ones(2, 2), torch.ones(2, 2))
        for _ in range(2 + int(os.environ["RANK"])): step()
        """,
    )
    ranks = f"RANK=0 {sys.executable} rank.py & RANK=1 {sys.executable} rank.py && wait $!"
    flags = "--torch", "--window=__main__:step:2-9", "-o", "out"
    cli("exec", *flags, "--", "sh", "-c", ranks, cwd=tmp_path)
    traces = sorted((tmp_path / "out").glob("rank*/*.sqlite"))
    assert [counts(trace)["aten::mm"] for trace in traces] == [1, 2]


def test_profiles_and_the_pytest_plugin_take_it(tmp_path):
    write(tmp_path / "pyproject.toml", "[tool.nvtxauto]\ntorch = true")
    write(
        tmp_path / "test_it.py",
        """
        import nvtxauto, torch
        def multiply(): torch.mm(torch.ones(2, 2), torch.ones(2, 2))
        def test_plain(): multiply()
        def test_profile():
            profile = nvtxauto.Profile(torch=True, output="inner.sqlite")
            for _ in range(2):
                profile(multiply)()
                multiply()
            profile.close()
        def test_compiled():
            torch.compile(lambda x: x.sin() + 1, backend="eager")(torch.ones(2))
        """,
    )
    python("-m", "pytest", "--nvtxauto-options=-o tests.sqlite --own-code", cwd=tmp_path)
    assert min(margins(tmp_path / "tests.sqlite", "multiply")) > 0
    found = counts(tmp_path / "tests.sqlite", "aten::mm", "aten::sin")
    assert found["aten::mm"] == 5 and found["aten::sin"] > 0
    assert counts(tmp_path / "inner.sqlite")["aten::mm"] == 2
    assert not [name for name in listing(tmp_path) if "spool" in name]
