"""--torch on a GPU, with a stand-in for PyTorch and real profiles. tests/pytorch has the CPU."""

import gzip
import json
import shutil
from pathlib import Path

import pytest
from recorded import Recorded
from tracing.reading import counts, listing, ranges

import nvtxauto
from nvtxauto._storage import spool as spools
from support import SHARED, cli, python, run, write

START, STOP = ["driver", "prepare", "enable"], ["synchronize", "disable", "save"]
OPERATOR = {"ph": "X", "cat": "cpu_op", "name": "aten::mm"}
ON_GPU = "import torch\ntorch.cuda._lazy_init()\ndef step(): pass\nstep()\n"


@pytest.fixture
def traced(tmp_path):
    """A function that runs a program beside the stand-in, and returns what it printed and lacks."""
    (tmp_path / "torch").mkdir()
    shutil.copy(Path(__file__).with_name("stand_in_torch.py"), tmp_path / "torch/__init__.py")

    def trace(program, *flags, name="out", env=None, **options):
        write(tmp_path / "main.py", program)
        env = {"CUDA_VISIBLE_DEVICES": "0", **(env or {})}
        result = cli("--torch", "-o", "out", *flags, "main.py", cwd=tmp_path, env=env, **options)
        notes = nvtxauto.load(tmp_path / name).notes
        lacks = {note.subject: note.text for note in notes if note.kind == "no-operators"}
        assert [result.stderr.count(text) for text in lacks.values()] == [1] * len(lacks)
        lacks.pop("no-limit", None)  # The stand-in has no count of its operators.
        return result.stdout.split(), lacks

    return trace


def profile(name):
    path = SHARED / f"traces/torch-profiler/{name}.json.gz"
    if not path.exists():
        pytest.skip(f"the real traces of PyTorch's profiler are not in {path.parent}")
    return path


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({}, ["imported", *START, "asked", "used"]),
        ({"PYTORCH_NVML_BASED_CUDA_CHECK": "1"}, ["imported", "asked", *START, "used"]),
        ({"CUDA_VISIBLE_DEVICES": ""}, [*START, "imported", "asked", "used"]),
    ],
)
def test_the_program_is_the_first_to_initialise_the_driver(env, expected, traced):
    program = """
        import torch; print("imported")
        torch.cuda.is_available(); print("asked")
        torch.cuda._lazy_init(); print("used")
    """
    assert traced(program, "--exclude=torch", env=env)[0] == [*expected, *STOP]


@pytest.mark.parametrize(
    ("program", "reason"), [("import json", "unloaded"), ("import torch", "no-gpu-use")]
)
def test_a_run_in_which_it_never_begins_says_why(program, reason, traced):
    printed, lacks = traced(f"{program}\nimport sys\nprint('torch' in sys.modules)")
    assert printed == [str(program == "import torch")] and list(lacks) == [reason]


@pytest.mark.linux
def test_a_forked_rank_has_its_own_and_its_launcher_no_note(traced):
    program = """
        import multiprocessing, torch
        rank = multiprocessing.get_context("fork").Process(target=torch.cuda._lazy_init)
        rank.start(); rank.join()
    """
    printed, lacks = traced(program, env={"PROFILE": str(profile("h100-bert"))})
    assert (printed, lacks) == ([*START, *STOP], {})


@pytest.mark.parametrize("fault", [*START, *STOP])
def test_a_failure_stays_out_of_the_program(fault, traced, tmp_path):
    printed, lacks = traced(f"{ON_GPU}print('done')", env={"FAULT": fault})
    assert "done" in printed and counts(tmp_path / "out")["step"] == 1
    assert lacks["failed"].endswith(f"{fault} went wrong")
    assert ("disable" in printed) == (fault in STOP)


def test_a_signal_handlers_exception_reaches_the_program(traced):
    program = """
        import nvtxauto, signal, torch
        def expire(*_): raise TimeoutError
        signal.signal(signal.SIGINT, expire)
        torch.cuda._lazy_init()
        torch.cuda.synchronize = lambda device: signal.raise_signal(signal.SIGINT)
        try:
            with nvtxauto.region("r"): pass
        except TimeoutError: print("expired")
    """
    env = {"PROFILE": str(profile("h100-bert"))}
    printed, lacks = traced(program, "--capture=manual", name="out/r.sqlite", env=env)
    assert (printed, lacks) == ([*START, "disable", "save", "expired"], {})


def test_it_makes_way_for_the_programs_profiler_without_a_wait_for_the_gpu(traced):
    program = f"{ON_GPU}import sys; sys.modules['torch.autograd.profiler']._prepare_profiler()"
    printed, lacks = traced(program, env={"PROFILE": str(profile("h100-bert"))})
    assert (printed, list(lacks)) == ([*START, "disable", "save", "theirs"], ["own-profiler"])


def test_it_does_not_stop_while_a_graph_is_recorded(traced):
    program = """
        import nvtxauto, torch
        torch.cuda._lazy_init()
        with nvtxauto.region("r"): torch.cuda.is_recording = True
        print("recorded"); torch.cuda.is_recording = False
    """
    printed, lacks = traced(program, "--capture=manual", name="out/r.sqlite")
    assert printed == [*START, "recorded", "disable"] and "no-stop" in lacks


def test_os_exit_loses_the_profile_and_says_so(traced, tmp_path):
    assert "lost" in traced(f"{ON_GPU}import os; os._exit(4)", status=4)[1]
    assert counts(tmp_path / "out")["step"] == 1 and not (tmp_path / "out.spool").exists()


def test_under_nsys_it_does_nothing_and_says_so(traced, nsys):
    flags = "--nsys", "--nsys-arg=--trace=nvtx"
    printed, lacks = traced(ON_GPU, *flags, name="out.sqlite", env={"NVTXAUTO_NSYS": str(nsys)})
    assert printed == [] and "nsys is attached" in lacks[""]


def work_in(path):
    with gzip.open(path) as file:
        events = json.load(file)["traceEvents"]
    return [each for each in events if each.get("cat") in ("kernel", "gpu_memcpy", "gpu_memset")]


def test_gpu_work_of_three_periods_keeps_its_launches_and_nsys_reads_it(traced, tmp_path, nsys):
    """A `Profile` cuts the run into three, whose profiles have the same ids."""
    program = """
        import nvtxauto, time, torch
        torch.cuda._lazy_init(); time.sleep(0.1)
        with nvtxauto.Profile(): time.sleep(0.1)
        time.sleep(0.1)
    """
    source = profile("h100-bert")
    assert traced(program, env={"PROFILE": str(source)})[1] == {}
    merged, alone = nvtxauto.load(tmp_path / "out"), nvtxauto.load(source)
    assert "no-gpu-data" not in {note.kind for note in merged.notes}
    work = work_in(source)
    assert len(merged.gpu_work()) == 3 * len(work)
    assert merged.tree().gpu_ns == pytest.approx(3e3 * sum(each["dur"] for each in work), rel=1e-3)
    linear = [sum(n.launches for n in t.tree().find("aten::linear")) for t in (merged, alone)]
    assert linear[0] == 3 * linear[1] > 0

    (tmp_path / "out").rename(tmp_path / "out.sqlite")
    command = "stats", "-q", "-r", "cuda_gpu_kern_sum", "-f", "csv", "out.sqlite"
    kernels = run(nsys, *command, cwd=tmp_path).stdout.strip().splitlines()[1:]
    assert len(kernels) == len({each["name"] for each in work if each["cat"] == "kernel"})


@pytest.fixture
def spool(tmp_path):
    """A spool with one long call of `step`, and a function that adds a record to it."""
    program = """
        import nvtxauto, os, time
        from nvtxauto._native import _hook
        def step():
            print(os.getpid(), *_hook.read_clocks()); time.sleep(0.1)
            print(*_hook.read_clocks(), flush=True)
        nvtxauto.Profile(output="out", annotate_cfuncs=False).enable()
        step(); os._exit(0)
    """
    write(tmp_path / "main.py", program)
    printed = python("-Xutf8", "main.py", cwd=tmp_path).stdout  # Other codecs make Python calls.
    return tmp_path / "out.spool", [*map(int, printed.split())]


def add_record(folder, pid, began, ended, text):
    record = "began\t{}\t{}\t1\nended\t{}\t{}\n".format(*began, *ended)
    (folder / f"{pid}-0.torch").write_bytes(record.encode())
    write(folder / f"{pid}-0.torch.json", text)


def test_operators_stay_inside_their_call_when_utc_is_set_or_drifts(spool, tmp_path):
    folder, (pid, first_ticks, first_utc, last_ticks, last_utc) = spool
    first_utc, last_utc = first_utc - 10**9, last_utc + 60 * 10**9
    thread = nvtxauto.load(folder).tree().children[0].children[0]
    operator = OPERATOR | {"pid": pid, "tid": thread.tid, "ts": 0.001}
    events = [operator | {"dur": (last_utc - first_utc) / 1000}]
    text = json.dumps({"baseTimeNanoseconds": first_utc, "traceEvents": events})
    add_record(folder, pid, (first_ticks, first_utc), (last_ticks, last_utc), text)

    cli("recover", folder, cwd=tmp_path)
    found = {each.name: each for each in ranges(tmp_path / "out")}
    call, operator = found["step"], found["aten::mm"]
    assert call.start < operator.start < operator.start + 10**8 < operator.end < call.end
    assert nvtxauto.load(folder).tree().find("step")[0].find("aten::mm")


def test_whole_microseconds_are_noted(spool, tmp_path):
    folder, (pid, first_ticks, first_utc, *ended) = spool
    times = {"ts": first_utc // 1000 + 5, "dur": 7}
    text = json.dumps({"traceEvents": [OPERATOR | {"pid": pid, "tid": pid} | times]})
    add_record(folder, pid, (first_ticks, first_utc), ended, text)
    assert [note.subject for note in spools.convert([folder], tmp_path / "out").notes()] == [
        "rounded"
    ]


def test_a_profile_that_cannot_be_read_stays_in_the_spool(spool, tmp_path):
    folder, (pid, *clocks) = spool
    add_record(folder, pid, clocks[:2], clocks[2:], '{"traceEvents": [{"ph": ')
    write(folder / "x.torch", "began\tsoon\nlacks\tnothing\t\nlacks\n")
    [note] = spools.convert([folder], tmp_path / "out").notes()
    assert note.subject == "unmerged" and "cut off" in note
    assert Recorded(tmp_path / "out").paths() == {"main.py:3(step)": 1}
    assert listing(folder) == [f"{pid}-0.torch", f"{pid}-0.torch.json"]
