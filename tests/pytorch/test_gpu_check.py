"""What can be tried of `make gpu-check` without a GPU: its programs, and some findings."""

import sys

import pytest
from gpu import check

from support import ROOT, run

pytest.importorskip("torch", reason="PyTorch is not installed")


def test_without_a_gpu_it_says_so_and_fails(tmp_path):
    command = "make", "-C", ROOT, "gpu-check", f"PYTHON={sys.executable}"
    result = run(*command, cwd=tmp_path, env={"CUDA_VISIBLE_DEVICES": ""}, status=2)
    assert "needs an NVIDIA GPU" in result.stderr and "passed" not in result.stdout


def test_its_checks_pass_or_fail_on_what_a_cpu_shows(tmp_path, capsys):
    runs = check.Runs(tmp_path, "cpu")
    names = "training gives the same loss", "input-wait is found without GPU data"
    assert check.run_all({name: check.WITH_RECORDER[name] for name in names}, runs) == 0
    assert check.run_all({"graphs": check.WITH_RECORDER["CUDA graphs give the same result"]}, runs)
    assert "FAILED  graphs" in capsys.readouterr().out
    assert check.window_has_its_work(runs).startswith("the window has no GPU work")


def test_real_recompilation_is_found_and_running_compiled_code_is_not(tmp_path):
    trace = check.Runs(tmp_path, "cpu").traced("compilation")[1]
    explained = trace.explain()
    assert check.first_finding_is(explained, "compilation", "forward") is None
    [again] = [each for each in explained.findings if each.title == "Recompiling"]
    [compiler] = trace.tree(focus="torch._dynamo.convert_frame").children
    assert compiler.total_ns / 10 < again.cost_ns < compiler.total_ns
