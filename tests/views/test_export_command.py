"""What `nvtxauto export` writes where, and what it refuses."""

import json
import os
import sqlite3
import sys
from contextlib import closing

import pytest

from support import cli, run


@pytest.fixture
def trace(sketch):
    return sketch("run.sqlite").draw("10 app.py:1(main)\n  4 step").save()


@pytest.mark.parametrize(
    ("arguments", "name", "beginning"),
    [
        ([], "run.html", b"<!doctype html>"),
        (["--to", "Perfetto"], "run.pftrace", b"\n"),
        (["--to", "speedscope"], "run.speedscope.json", b'{"$schema"'),
        (["-o", "é #1.HTML"], "é #1.HTML", b"<!doctype html>"),
        (["--to", "speedscope", "-o", "x.html"], "x.html", b'{"$schema"'),
    ],
)
def test_format_and_name_follow_from_each_other(trace, tmp_path, arguments, name, beginning):
    result = cli("export", trace, *arguments, cwd=tmp_path)
    assert (tmp_path / name).read_bytes().startswith(beginning)
    assert sorted(os.listdir(tmp_path)) == sorted([name, "run.sqlite"])
    assert (result.stdout, result.stderr.count(name)) == ("", 1)


def test_parquet_holds_the_ranges(trace, export):
    parquet = pytest.importorskip("pyarrow.parquet")
    assert parquet.read_table(export(trace, "out.parquet")).num_rows == 2


def test_filters_apply_and_a_dash_means_stdout(trace, tmp_path):
    result = cli("export", trace, "--to", "speedscope", "-o", "-", "--name", "step", cwd=tmp_path)
    assert json.loads(result.stdout)["shared"]["frames"] == [{"name": "step"}]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run.sqlite", "-o", "out.txt"], "Add --to"),
        (["run.sqlite", "--to", "html", "-o", "run.sqlite"], "is a trace"),
        (["run.sqlite", "-o", "missing/out.html"], "cannot write missing/out.html"),
        (["run.sqlite", "--to", "html", "-o", "."], "it is a directory"),
        pytest.param(
            ["run.sqlite", "--to", "perfetto", "-o", "/dev/full"],
            "No space left",
            marks=pytest.mark.linux,
        ),
        (["run.sqlite", "run.sqlite", "--to", "pstats"], "holds one trace"),
        (["run.sqlite", "--to", "perfetto", "-r", "nvtx_sum"], "has no tables"),
        (["run.sqlite", "-r", "nvtx_summ"], "nvtx_sum"),
        (["run.sqlite", "--to", "pstats", "--start", "1s"], "no push/pop ranges"),
        (["run.sqlite", "--to", "speedscope", "--start", "1s"], "empty profile"),
        (["absent.sqlite"], "absent.sqlite"),
    ],
)
def test_refusal_names_its_cause_and_leaves_nothing(trace, tmp_path, arguments, message):
    before = trace.read_bytes()
    result = cli("export", *arguments, cwd=tmp_path, status=2)
    assert message in result.stderr
    assert "Traceback" not in result.stderr
    assert (os.listdir(tmp_path), trace.read_bytes()) == (["run.sqlite"], before)


@pytest.mark.linux
def test_a_write_that_fails_midway_keeps_the_earlier_file(recorded, tmp_path):
    import resource

    (tmp_path / "out.pftrace").write_text("earlier")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    options = {"env": {"PYTHONDONTWRITEBYTECODE": "1"}, "preexec_fn": limit, "status": 2}
    result = cli("export", recorded, "-o", "out.pftrace", cwd=tmp_path, **options)
    assert "cannot write out.pftrace: File too large" in result.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "out.pftrace": "earlier"
    }


@pytest.mark.parametrize("name", ["out.html", "out.pftrace", "out.speedscope.json", "out.prof"])
def test_nesting_100_000_deep_and_a_name_of_1_mb(sketch, export, name):
    trace = sketch().range("x" * 1_000_000, -1, 300_000)
    for depth in range(100_000):
        trace.range("deep", depth, 200_000 - depth)
    assert 100_000 < export(trace.save(), name).stat().st_size < 10_000_000


FULL = "nvtxauto: cannot write to stdout: No space left on device. Send it elsewhere"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("tree run.sqlite > /dev/full", FULL),
        ("diff run.sqlite run.sqlite > /dev/full", FULL),
        ("explain run.sqlite -f json > /dev/full", FULL),
        ("export run.sqlite --to speedscope -o - > /dev/full", FULL),
        ("export run.sqlite --to speedscope -o new/", "cannot write new/"),
    ],
)
@pytest.mark.linux
def test_an_output_that_takes_nothing_gets_one_line(trace, tmp_path, command, cause):
    script = f'"$0" -m nvtxauto {command}'
    said = run("sh", "-c", script, sys.executable, cwd=tmp_path, status=2).stderr
    assert cause in said and said.count("\n") == 1
    assert os.listdir(tmp_path) == ["run.sqlite"]


@pytest.mark.linux
def test_a_closed_stdout_discards_the_text(trace, tmp_path):
    script = '"$0" -m nvtxauto tree run.sqlite >&-'
    assert run("sh", "-c", script, sys.executable, cwd=tmp_path).stderr == ""


def test_sqlite_has_the_rows_that_are_still_in_the_write_ahead_log(trace, tmp_path):
    with closing(sqlite3.connect(trace, isolation_level=None)) as writer:
        writer.execute("PRAGMA journal_mode = WAL")
        writer.execute("INSERT INTO StringIds VALUES (9999, 'late')")
        cli("export", trace, "--to", "sqlite", "-o", "copy.sqlite", cwd=tmp_path)
    with closing(sqlite3.connect(tmp_path / "copy.sqlite")) as copy:
        assert copy.execute("SELECT value FROM StringIds WHERE id = 9999").fetchall() == [("late",)]
        assert copy.execute("PRAGMA journal_mode").fetchall() == [("delete",)]
