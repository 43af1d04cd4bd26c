"""`pytest --nvtxauto`, on a small suite."""

import sys

import pytest

import nvtxauto
from support import cli, python, under_nsys, write

SUITE = """
    import json
    import unittest

    import pytest

    def work():
        return json.dumps([1])

    def clean_up():
        pass

    @pytest.fixture
    def resource():
        yield work()
        clean_up()

    @pytest.mark.parametrize("count", [2, 3], ids=["two", "</b> three"])
    def test_counts(count):
        for _ in range(count):
            work()

    def test_fails(resource):
        assert work() == "wrong"

    @pytest.mark.skip
    def test_skipped():
        work()

    class Case(unittest.TestCase):
        def test_method(self):
            work()
"""
WORK_PER_TEST = {
    "test_suite.py::test_counts[two]": 2,
    "test_suite.py::test_counts[</b> three]": 3,
    "test_suite.py::test_fails": 2,
    "test_suite.py::test_skipped": 0,
    "test_suite.py::Case::test_method": 1,
}
PYTEST = ["-m", "pytest", "-q", "-W", "error", "-p", "nvtxauto._plugins.pytest"]
ONLY_THESE_PLUGINS = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}


@pytest.fixture
def run_pytest(tmp_path):
    write(tmp_path / "test_suite.py", SUITE)

    def run(*arguments, status=1, **variables):
        env = ONLY_THESE_PLUGINS | variables
        return python(*PYTEST, *arguments, cwd=tmp_path, env=env, status=status)

    return run


def calls(node, qualname):
    return sum(inner.calls for inner in node.walk() if inner.qualname == qualname)


def ranges_of_tests(trace):
    tree = nvtxauto.load(trace).tree()
    return {node.name: node for node in tree.walk() if node.domain == "pytest"}


def work_per_test(trace):
    tests = ranges_of_tests(trace)
    assert {node.calls for node in tests.values()} == {1}
    return {name: calls(node, "work") for name, node in tests.items()}


def test_each_test_is_a_range_around_its_calls(run_pytest, tmp_path):
    result = run_pytest("--nvtxauto")
    assert "1 failed, 3 passed, 1 skipped" in result.stdout
    assert "test_suite.py::test_fails" in result.stderr
    assert "matched nothing" not in result.stderr
    assert work_per_test(tmp_path / "nvtxauto-1.sqlite") == WORK_PER_TEST
    failing = ranges_of_tests(tmp_path / "nvtxauto-1.sqlite")["test_suite.py::test_fails"]
    assert {"resource", "test_fails"} <= {child.qualname for child in failing.children}
    assert calls(failing, "clean_up") == 1
    assert calls(failing, "dumps") == 2
    assert not {"_pytest", "pluggy"} & {node.category for node in failing.walk()}
    assert [path.name for path in tmp_path.glob("nvtxauto*")] == ["nvtxauto-1.sqlite"]


@pytest.mark.linux
def test_workers_share_one_trace(run_pytest, tmp_path):
    result = run_pytest(
        "-p",
        "xdist.plugin",
        "-n",
        "2",
        "--nvtxauto-options=-o all.sqlite --exclude nothing_like_it",
    )
    assert work_per_test(tmp_path / "all.sqlite") == WORK_PER_TEST
    assert len(nvtxauto.load(tmp_path / "all.sqlite").tree().children) == 2
    assert result.stderr.count("matched nothing") == 1
    assert not list(tmp_path.glob("*.spool"))


def test_flags_win_over_the_configuration(run_pytest, tmp_path):
    table = 'output = "configured.sqlite"\nexclude = "json"\ncapture = "manual"'
    write(tmp_path / "pyproject.toml", f"[tool.nvtxauto]\n{table}\n")
    assert run_pytest("--nvtxauto-options=-q -o 'my tests.sqlite'").stderr == ""
    assert work_per_test(tmp_path / "my tests.sqlite") == WORK_PER_TEST
    assert calls(nvtxauto.load(tmp_path / "my tests.sqlite").tree(), "dumps") == 0


def test_under_nsys(nsys, run_pytest, tmp_path):
    command = [sys.executable, *PYTEST, "--nvtxauto"]
    trace, _ = under_nsys(nsys, *command, cwd=tmp_path, env=ONLY_THESE_PLUGINS, status=1)
    assert work_per_test(trace) == WORK_PER_TEST
    assert not list(tmp_path.glob("nvtxauto*"))


def test_within_a_run_it_adds_only_the_ranges(run_pytest, tmp_path):
    flags = ["-o", "run.sqlite", "--include", "test_suite"]
    cli(*flags, *PYTEST, "--nvtxauto", cwd=tmp_path, env=ONLY_THESE_PLUGINS, status=1)
    assert work_per_test(tmp_path / "run.sqlite") == WORK_PER_TEST
    assert not list(tmp_path.glob("nvtxauto*"))


def test_an_interrupted_session_keeps_its_trace(run_pytest, tmp_path):
    write(tmp_path / "test_z.py", "def test_stop():\n    raise KeyboardInterrupt\n")
    run_pytest("--nvtxauto", status=2)
    stopped = {"test_z.py::test_stop": 0}
    assert work_per_test(tmp_path / "nvtxauto-1.sqlite") == WORK_PER_TEST | stopped


@pytest.mark.parametrize(
    ("arguments", "status", "variables"),
    [
        ([], 1, {}),
        (["--nvtxauto", "--collect-only"], 0, {}),
        (["--nvtxauto", "--help"], 0, {}),
        (["--nvtxauto"], 1, {"NVTX_DISABLE": "1"}),
    ],
)
def test_nothing_is_written(run_pytest, tmp_path, arguments, status, variables):
    run_pytest(*arguments, status=status, **variables)
    assert not list(tmp_path.glob("nvtxauto*"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--own-cod", "did you mean --own-code"),
        ("--exclude", "needs a value"),
        ("--window step:1", "concerns a whole run"),
        ("trace.sqlite", "is not a flag"),
        ("-o 'open", "no closing quotation"),
        ("-o test_suite.py", "test_suite.py exists"),
    ],
)
def test_bad_flags_stop_pytest_before_any_test(run_pytest, flags, message):
    result = run_pytest(f"--nvtxauto-options={flags}", status=pytest.ExitCode.USAGE_ERROR)
    assert message in result.stderr
    assert "Traceback" not in result.stderr
