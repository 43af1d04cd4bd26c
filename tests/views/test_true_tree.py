"""Trees of real programs that are easy to get wrong. Each must lead to the right code."""

import re

import pytest

import nvtxauto
from nvtxauto._results.region import RegionReport
from nvtxauto._views.terminal.styled import Screen
from support import WINDOWS, cli, write


def traced(folder, source, *flags, status=0):
    write(folder / "app.py", source)
    said = cli(*flags, "-o", "t.sqlite", "app.py", cwd=folder, status=status).stderr
    return said, nvtxauto.load(folder / "t.sqlite")


def test_a_worker_that_runs_an_imported_module_as_main_is_no_import(tmp_path):
    library = tmp_path / "site-packages/pool"
    write(library / "__init__.py", "from pool import worker\n")
    worker = "import time\ndef serve(): time.sleep(0.3)\nif __name__ == '__main__': serve()\n"
    write(library / "worker.py", worker)
    source = """
        import subprocess, sys
        subprocess.run([sys.executable, "-Wignore", "-m", "pool.worker"], cwd="site-packages")
        sys.path.append("site-packages")
        import pool
    """
    _, trace = traced(tmp_path, source)
    assert re.search(r"serve +pool/worker.py:2", str(trace.tree()))
    assert [node.qualname for node in trace.tree(fold_imports=True).find("serve")] == ["serve"]


def test_files_of_one_name_in_two_processes_are_told_apart(tmp_path):
    for folder in "ab":
        write(tmp_path / folder / "job.py", "def f(): pass\nf()\n")
    source = (
        "import subprocess, sys\nfor x in 'ab': subprocess.run([sys.executable, x + '/job.py'])"
    )
    traced(tmp_path, source)
    found = nvtxauto.merge([tmp_path / "t.sqlite"]).find("f")
    assert sorted((node.name, node.file) for node in found) == [
        (f"{x}/job.py:1(f)", (tmp_path / x / "job.py").as_posix()) for x in "ab"
    ]


@pytest.mark.parametrize(
    ("ending", "status"), [("pass", 0), ("os.kill(os.getpid(), 9)", 9 if WINDOWS else -9)]
)
def test_counts_under_min_duration_are_marked_as_partial(tmp_path, ending, status):
    source = f"""
        import os, time
        def handle(i): time.sleep(0.2) if i == 7 else None
        for i in range(100): handle(i)
        {ending}
    """
    said, trace = traced(tmp_path, source, "--min-duration=100ms", status=status)
    [handle] = trace.tree().find("handle")
    assert handle.partial and re.search(r" 1\+ .*handle", said) and "--min-duration dropped" in said
    assert ("dropped", "min-duration") in [(note.kind, note.subject) for note in trace.notes]


def test_no_threshold_is_above_a_hundred_percent(tmp_path):
    source = """
        import threading
        def work(): threading.Event().wait(0.5)
        threads = [threading.Thread(target=work, name=n) for n in "abcdefghijklmnop"]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
    """
    said, _ = traced(tmp_path, source)
    assert max(map(float, re.findall(r"([\d.]+)% within", said))) == 100


def test_the_users_code_comes_before_threads_that_only_wait(tmp_path):
    library = "import threading\nstop = threading.Event()\ndef monitor(): stop.wait()\n"
    write(
        tmp_path / "site-packages/bar.py", library + "def poll(): __import__('time').sleep(0.9)\n"
    )
    source = """
        import sys, threading, time
        sys.path.append("site-packages")
        import bar
        def heartbeat(): bar.stop.wait()
        def work(): time.sleep(0.5)
        targets = bar.monitor, bar.poll, heartbeat, work
        threads = [threading.Thread(target=f, name=f.__name__) for f in targets]
        for thread in threads: thread.start()
        threads[-1].join(), time.sleep(0.2), bar.stop.set()
    """
    text = str(traced(tmp_path, source)[1].tree())
    first, second, *others = re.findall(r"· (\w+)", text)
    assert (first, second, sorted(others)) == ("MainThread", "work", ["heartbeat", "poll"])
    assert "1 more thread, waiting or in the standard library (--unfold): monitor" in text


def test_numbers_within_names_are_merged(sketch):
    trace = sketch().draw("1 token_12_processing\n2 token_13_processing").load()
    [node] = trace.tree(merge_names=True).find("token*")
    assert (node.name, node.calls) == ("token_*_processing", 2)


def test_the_legend_explains_only_what_is_there(sketch):
    trace = sketch().fact("muted", name="app.py:9(tiny)", calls=5)
    text = str(trace.draw("100 app.py:1(main)\n  0.001 app.py:9(tiny)").load().tree())
    assert text.splitlines()[-1].endswith("main  app.py:1")


def test_a_regions_text_has_only_the_tables_that_add_to_its_tree(sketch):
    trace = sketch().draw("9 step").call("cudaLaunchKernel", 1, 2).kernel("gemm", 3, 4_000_003)
    report = RegionReport("r", "r", str(trace.save()), None, [])
    text = report.text(Screen(200, False, False))
    assert "cuda_gpu_kern_sum" in text and "(ms)" in text and "(ns)" not in text
    assert "nvtx_pushpop_sum" not in text and "nvtx_pushpop_sum" in report.result().tables


def test_stats_says_when_a_filter_does_not_select_kernels(shared_trace, tmp_path):
    command = "stats", shared_trace("torch-transformer-2024"), "-r", "cuda_gpu_kern_sum"
    whole, named = (
        cli(*command, *more, cwd=tmp_path) for more in ((), ("--name", "benchmark_loop"))
    )
    assert named.stdout == whole.stdout and whole.stderr == "" and "--start" in named.stderr
