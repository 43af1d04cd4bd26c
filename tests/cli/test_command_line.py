"""Flags, configuration and the names of outputs."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from run.traces import calls

from nvtxauto import OptionError, __version__
from nvtxauto._base import flags
from nvtxauto._base.channel import Settings
from nvtxauto._base.options import OPTIONS, Options
from nvtxauto.cli import COMMANDS
from support import ROOT, WINDOWS, cli, write

CODE = ["-c", "def work(): pass\nwork()"]
TRUE = ["cmd", "/c", "exit"] if WINDOWS else ["true"]


@pytest.fixture
def parse(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words: flags.parse("run", [*words, "s.py"])[0]


def checked(options):
    return {name: getattr(options, name) for name in OPTIONS}


def refusal(*words, cwd, **options):
    result = cli(*words, cwd=cwd, status=2, **options)
    assert result.stdout == ""
    assert result.stderr.startswith("nvtxauto: ") and result.stderr.count("\n") == 1
    return result.stderr


def test_flags_in_every_spelling_and_back(parse):
    options = parse(
        *"-qot.db --include a --include=b --no-linenos --max_depth 3 --nsys-arg -t "
        "--nsys-arg=--x=1 --ranks 0,3 --ranks 5 --budget 5% --window f:1-2 --no-children".split()
    )
    expected = Options(
        quiet=True,
        output="t.db",
        include=["a", "b"],
        linenos=False,
        max_depth=3,
        nsys_arg=["-t", "--x=1"],
        ranks=[0, 3, 5],
        budget=0.05,
        window="f:1-2",
        children=False,
    )
    assert checked(options) == checked(expected)
    assert checked(Settings.decode(Settings(options).encode()).options) == checked(expected)


@pytest.mark.parametrize("name", OPTIONS)
def test_every_option_is_in_the_help_and_the_manual(name):
    flag = name.replace("_", "-")
    for text in (flags.describe("run"), (ROOT / "docs/usage.md").read_text()):
        assert f"--{flag}" in text or f"--no-{flag}" in text


def test_help_and_version(tmp_path):
    assert cli("--version", cwd=tmp_path).stdout == f"nvtxauto {__version__}\n"
    overview = cli("--help", cwd=tmp_path).stdout
    assert all(f"\n  {command} " in overview for command in COMMANDS)
    assert cli(cwd=tmp_path, status=2).stderr == overview
    assert cli("help", "exec", cwd=tmp_path).stdout.startswith("usage: nvtxauto exec")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("tre", "did you mean 'tree'"),
        ("torchrun", "nvtxauto exec"),
        ("run", "nothing to run"),
        ("exec -q --", "nothing to run"),
        ("--inclde x s.py", "did you mean --include"),
        ("--lr 3 s.py", "go after its name"),
        ("-u s.py", "python -u -m nvtxauto"),
        ("-o -q s.py", "--output needs a value"),
        ("--force=yes s.py", "takes no value"),
        ("--budget lots s.py", "such as 5%"),
        ("-m", "needs a module"),
        ("-m nowhere.x", "no module named"),
        ("missing.py", "No such file"),
        ("./", "no __main__.py"),
        ("exec -- no-such-command", "command not found"),
        ("exec -- s.py", "nvtxauto run"),
        ("-o s.py --force s.py", "is the program"),
        ("-o old.sqlite s.py", "--force"),
        ("-o old.sqlite --force missing.py", "No such file"),
        ("-o no/t.sqlite s.py", "create"),
        ("-o s.py/t.sqlite s.py", "cannot write" if WINDOWS else "Not a directory"),
        ("-o . s.py", "is a directory"),
        ("-o NUL s.py", "for a device")
        if WINDOWS
        else ("-o pipe --force s.py", "not a regular file"),
        ("-o 100%.sqlite s.py", "stray %"),
        ("-o %q{NOT_SET_HERE} s.py", "NOT_SET_HERE"),
        ("-o . --capture manual s.py", "not empty"),
    ],
)
def test_a_refusal_is_one_line_and_harms_nothing(tmp_path, words, message):
    write(tmp_path / "s.py", "print('ran')")
    write(tmp_path / "old.sqlite", "old")
    (Path.touch if WINDOWS else os.mkfifo)(tmp_path / "pipe")
    assert message in refusal(*words.split(), cwd=tmp_path)
    assert sorted(os.listdir(tmp_path)) == ["old.sqlite", "pipe", "s.py"]
    assert (tmp_path / "old.sqlite").read_text() == "old"


def test_default_names_count_up_also_in_a_race(tmp_path):
    write(tmp_path / "nvtxauto-2.sqlite", "old")
    command = [sys.executable, "-m", "nvtxauto", "-q", *CODE]
    runs = [subprocess.Popen(command, cwd=tmp_path) for _ in range(3)]
    assert [run.wait() for run in runs] == [0, 0, 0]
    assert sorted(os.listdir(tmp_path)) == [f"nvtxauto-{n}.sqlite" for n in (1, 2, 3, 4)]
    assert [calls(tmp_path / f"nvtxauto-{n}.sqlite")["work"] for n in (1, 3, 4)] == [1, 1, 1]


def test_placeholders_and_folders(tmp_path):
    code = "import os; print(os.getpid())"
    pid = cli("-qo", "%h/%p-%q{JOB}-%%.db", "-c", code, cwd=tmp_path, env={"JOB": "7%p"}).stdout
    assert calls(tmp_path / socket.gethostname() / f"{int(pid)}-7%p-%.db")
    cli("-qo", "traces/", *CODE, cwd=tmp_path)
    assert os.listdir(tmp_path / "traces") == ["nvtxauto-1.sqlite"]


def test_force_replaces_a_trace_and_a_dead_spool(tmp_path):
    write(tmp_path / "t.sqlite", "old")
    crash = "import os, time\ndef doomed(): os.kill(os.getppid(), 9), time.sleep(99)\ndoomed()"
    cli("-o", "t.sqlite", "--force", "-c", crash, cwd=tmp_path, status=9 if WINDOWS else -9)
    assert (tmp_path / "t.sqlite").read_text() == "old"
    (tmp_path / "t.sqlite").unlink()
    assert "nvtxauto recover" in refusal("-o", "t.sqlite", *CODE, cwd=tmp_path)
    write(tmp_path / "t.sqlite", "old")
    cli("-qo", "t.sqlite", "--force", *CODE, cwd=tmp_path)
    counted = calls(tmp_path / "t.sqlite")
    assert (counted["work"], counted["doomed"]) == (1, 0)


def test_force_spares_the_spool_of_a_running_program(tmp_path):
    again = [sys.executable, "-m", "nvtxauto", "-o", "t.sqlite", "--force", "-c", "pass"]
    code = f"import subprocess\ndef work(): print(subprocess.call({again}))\nwork()"
    result = cli("-qo", "t.sqlite", "-c", code, cwd=tmp_path)
    assert result.stdout == "2\n" and "still running" in result.stderr
    assert calls(tmp_path / "t.sqlite")["work"] == 1


def test_force_spares_a_folder_that_is_no_spool(tmp_path):
    write(tmp_path / "t.sqlite.spool/thesis.txt", "mine")
    assert "not a spool" in refusal("-o", "t.sqlite", "--force", *CODE, cwd=tmp_path)
    assert (tmp_path / "t.sqlite.spool/thesis.txt").exists()


def test_a_failed_conversion_keeps_the_spool_and_the_status(tmp_path):
    code = "import os, sys\ndef work(): os.mkdir('t.sqlite')\nwork(); sys.exit(5)"
    result = cli("-o", "t.sqlite", "-c", code, cwd=tmp_path, status=5)
    assert "nvtxauto recover" in result.stderr and "Traceback" not in result.stderr
    cli("recover", "t.sqlite.spool", "-o", "saved.sqlite", cwd=tmp_path)
    assert calls(tmp_path / "saved.sqlite")["work"] == 1


def test_a_run_without_ranges_says_so_and_names_near_matches(tmp_path):
    result = cli("-q", "--include", "jsno", "-c", "import json", cwd=tmp_path)
    assert "no ranges" in result.stderr
    assert "jsno" in result.stderr and "json" in result.stderr


def test_a_loss_is_told_once(tmp_path):
    code = "def f(): pass\nfor _ in range(100_000): f()"
    result = cli("--max-size", "1MB", "-c", code, cwd=tmp_path)
    assert result.stderr.count("nvtxauto: dropped") == 1


def test_nvtx_disable(tmp_path):
    result = cli("-c", "print(1)", cwd=tmp_path, env={"NVTX_DISABLE": "1"})
    assert result.stdout == "1\n" and "NVTX_DISABLE" in result.stderr
    assert os.listdir(tmp_path) == []


TABLE = '# é\n[tool.nvtxauto]\nexclude = ["a"]\nmax-depth = 3\nchildren = false\n'


@pytest.mark.parametrize(
    "data",
    [
        TABLE.encode(),
        TABLE.encode("utf-8-sig"),
        TABLE.replace("\n", "\r\n").encode(),
        b'[tool."nvtxauto"]\nexclude = "a"\nmax_depth = "3"\nno-children = true\nranks = []',
        b'[tool]\nnvtxauto = {exclude = "a", max-depth = 3, children = false}',
        b'tool = {nvtxauto = {exclude = "a", max-depth = 3, children = false}}',
    ],
)
def test_configuration_as_people_save_it(parse, tmp_path, data):
    (tmp_path / "pyproject.toml").write_bytes(data)
    assert checked(parse()) == checked(Options(exclude="a", max_depth=3, children=False))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("text", [TABLE, TABLE.replace("é", "e").replace('"a"', '"é"')])
def test_configuration_in_another_encoding_is_refused(parse, tmp_path, text, encoding):
    (tmp_path / "pyproject.toml").write_bytes(text.encode(encoding))
    with pytest.raises(OptionError, match=r"pyproject\.toml is not UTF-8 text: save it as UTF-8"):
        parse()


@pytest.mark.parametrize("text", ["1msec", "1 ms", "1000µs", "0.001s", "1e6ns", " 1MS "])
def test_times_are_spelled_as_for_reading(parse, text):
    assert parse("--min-duration", text).min_duration == 10**6


def test_flags_win_over_the_nearest_configuration(parse, tmp_path):
    write(tmp_path / "pyproject.toml", TABLE)
    write(tmp_path / "sub/s.py", "")
    os.chdir("sub")
    options = parse("--exclude", "b", "--children")
    assert (options.exclude, options.children, options.max_depth) == (("b",), True, 3)
    assert parse("--no-config").given == {}
    write(tmp_path / "sub/pyproject.toml", "not even TOML")
    assert parse().given == {}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[tool.nvtxauto]\nexlude = 'a'", "'exlude': did you mean 'exclude'"),
        ("[tool.nvtxauto]\nself = 1", "unknown option 'self'"),
        ("[tool.nvtxauto]\nquiet = 'maybe'", "true or false"),
        ("[tool.nvtxauto]\nbudget = 5%", "line 2"),
        ("[tools.nvtxauto]\nquiet = true", "write the table as"),
        ("[nvtxauto]\nquiet = true", "write the table as"),
        ("[tool.nvtxauto]\nexclude = " + "[" * 5000, "not valid TOML"),
        ("#" * 1_000_001, "limit of 1 MB"),
        ('[tool.nvtxauto]\noutput = "C:\\Users\\t.db"', "with / or in single quotes"),
        ('[tool.nvtxauto]\noutput = "D:\\data\\t.db"', "with / or in single quotes"),
    ],
    ids=range(10),
)
def test_bad_configuration_is_named(parse, tmp_path, text, message):
    write(tmp_path / "pyproject.toml", text)
    with pytest.raises(OptionError, match=message) as caught:
        parse()
    assert "pyproject.toml" in str(caught.value)


def test_configuration_reaches_the_run(tmp_path):
    write(tmp_path / "pyproject.toml", "[tool.nvtxauto]\noutput = 'c.db'\nexclude = '*:work'")
    cli(*CODE, cwd=tmp_path)
    counted = calls(tmp_path / "c.db")
    assert (counted["<module>"], counted["work"]) == (1, 0)


def test_flags_that_defeat_the_run_are_named(tmp_path):
    said = cli("exec", "--no-children", "--nsys-arg=-t=cuda", "--", *TRUE, cwd=tmp_path).stderr
    assert "no ranges: with --no-children" in said
    assert "--nsys-arg has no effect without --nsys" in said


def test_modules_in_the_current_folder_are_for_the_program_only(tmp_path):
    for name in "signal", "shutil":
        write(tmp_path / f"{name}.py", "print('mine')")
    assert cli("exec", "-q", "--", *TRUE, cwd=tmp_path).stdout == ""
    assert cli("-q", "-c", "import shutil", cwd=tmp_path).stdout == "mine\n"
