"""Odd, damaged and oversized files: read correctly, or refused with one clear message."""

import contextlib
import os
import random
import sqlite3
import subprocess
import sys

import pytest
from made_traces import Made, global_id, random_trace

import nvtxauto
from nvtxauto._analysis.reports import REPORTS
from support import WINDOWS, cli


def change(path, *statements):
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.executescript(";".join(statements))
    return path


def small(path):
    return Made().event("outer", 0, 9).event("inner", 2, 5).save(path)


def generate(path, count, start, end):
    """Ranges whose times are SQL expressions of their number, i."""
    return change(
        small(path),
        "DELETE FROM NVTX_EVENTS",
        f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count}) "
        "INSERT INTO NVTX_EVENTS (start, end, eventType, text, globalTid) "
        f"SELECT {start}, {end}, 59, 'r', 1 FROM n",
    )


def capped(*arguments, cwd, **options):
    def cap():
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    return cli(*arguments, cwd=cwd, preexec_fn=None if WINDOWS else cap, **options)


NAMES = ["a#c%41.db", "caf\u00e9 'x'"] + (
    [] if WINDOWS else ["a?b", "file:x", ":memory:", "\udcff"]
)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_any_name_is_read_and_left_unchanged(tmp_path, monkeypatch, name, journal):
    path = change(small(tmp_path / "t"), f"PRAGMA journal_mode = {journal}").rename(tmp_path / name)
    path.chmod(0o444)
    tmp_path.chmod(0o555)
    before = path.read_bytes(), path.stat().st_mtime_ns, tmp_path.stat().st_mtime_ns
    monkeypatch.chdir(tmp_path)
    assert len(nvtxauto.load(name).ranges()) == 2
    assert (path.read_bytes(), path.stat().st_mtime_ns, tmp_path.stat().st_mtime_ns) == before
    tmp_path.chmod(0o755)


def test_rows_that_are_still_in_a_write_ahead_log(tmp_path):
    path = small(tmp_path / "t")
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.executescript("PRAGMA journal_mode = WAL; DELETE FROM NVTX_EVENTS WHERE end = 5")
        assert "inner" not in cli("stats", "t", cwd=tmp_path).stdout


def test_the_smallest_file_in_another_encoding_with_an_index(tmp_path):
    path = change(
        tmp_path / "t",
        "PRAGMA encoding = 'UTF-16'",
        "CREATE TABLE nvtx_events (globalTid, text, eventType, END, start)",
        "INSERT INTO nvtx_events VALUES (1, 'caf\u00e9', 59, 9, 0), (1, 'b', 59, 3, 2)",
        "CREATE INDEX by_name ON nvtx_events (text, start, end, eventType, globalTid)",
    )
    assert [row[-1] for row in nvtxauto.load(path).report("nvtxpptrace")] == [":caf\u00e9", "--:b"]


def test_what_nsys_adds_on_windows_is_passed_over(tmp_path):
    """It traces the whole machine through ETW, and so names processes that have no ranges."""
    made = random_trace(3, size=15)
    plain = nvtxauto.load(made.save(tmp_path / "plain"))
    other = global_id(4, 8)
    made.add("ThreadNames", nameId=made.string("dwm"), priority=8, globalTid=other)
    made.add("GENERIC_EVENT_SOURCES", sourceId=1, nameId=made.string("ETW"))
    made.add("GENERIC_EVENT_TYPES", typeId=1, sourceId=1, nameId=made.string("DxgKrnl"))
    made.add("GENERIC_EVENTS", genericEventId=1, timestamp=-5, typeId=1, globalTid=other)
    path = change(
        made.save(tmp_path / "windows"),
        f"CREATE TABLE PROCESSES AS SELECT {global_id(4)} globalPid, 4 pid, 'System' name",
        f"CREATE TABLE ETW_EVENTS AS SELECT -5 timestamp, {other} globalTid, '{{}}' data",
        f"CREATE TABLE WDDM_QUEUE_PACKET_START_EVENTS AS SELECT 1 start, 9 end, {other} globalTid",
    )
    trace = nvtxauto.load(path)
    assert (str(trace.tree()), trace.notes) == (str(plain.tree()), plain.notes)
    assert all(list(trace.report(name)) == list(plain.report(name)) for name in REPORTS)


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def edit(*statements):
    return lambda path: change(small(path), *statements)


DAMAGE = {
    "no such file": lambda path: None,
    "it is empty": lambda path: path.touch(),
    "directory": lambda path: path.mkdir(),
    **({} if WINDOWS else {"not a regular file": os.mkfifo}),
    "neither a SQLite": lambda path: path.write_text("Time (%),Total Time (ns)\n"),
    "UTF-16": lambda path: path.write_text('{"traceEvents": []}', "utf-16"),
    "unzstd": lambda path: path.write_bytes(b"\x28\xb5\x2f\xfd" + bytes(99)),
    "database of nvprof": lambda path: change(
        path,
        "CREATE TABLE StringTable (_id_ INTEGER PRIMARY KEY, value TEXT)",
        "CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (_id_, cbid, start, end, correlationId)",
    ),
    "git lfs pull": lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\n"),
    "cut off after 9 bytes": lambda path: os.truncate(small(path), 9),
    "cut off after 8,000 of 12,288": lambda path: os.truncate(small(path), 8000),
    "damaged": lambda path: overwrite(small(path), 4096, b"\xff" * 99),
    "but not a trace": lambda path: change(path, "CREATE TABLE people (name)"),
    "has no column start": edit("ALTER TABLE NVTX_EVENTS RENAME start TO begun"),
    "no NVTX ranges": edit("DROP TABLE NVTX_EVENTS"),
    "has no NVTX": edit(
        "DROP TABLE NVTX_EVENTS",
        "CREATE VIEW NVTX_EVENTS AS WITH RECURSIVE n(start) AS "
        "(SELECT 1 UNION ALL SELECT start FROM n) SELECT * FROM n",
    ),
    "past 2^62": edit("UPDATE NVTX_EVENTS SET end = 9e18"),
    "row ids": edit("UPDATE NVTX_EVENTS SET rowid = rowid << 40"),
    "newer nvtxauto": edit("PRAGMA application_id = 1314280513", "PRAGMA user_version = 2"),
    "limit of 16 MB": edit("UPDATE NVTX_EVENTS SET text = hex(zeroblob(9000000)) WHERE end = 5"),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_one_message_names_the_cause(tmp_path, cause):
    DAMAGE[cause](tmp_path / "t")
    before = sorted(tmp_path.iterdir())
    result = cli("stats", "t", cwd=tmp_path, status=2)
    [message] = result.stderr.splitlines()
    assert cause in message
    assert (result.stdout, sorted(tmp_path.iterdir())) == ("", before)


def test_random_damage_is_read_or_refused(tmp_path):
    whole = random_trace(3, size=15).save(tmp_path / "t").read_bytes()
    draw, outcomes = random.Random(0), set()
    for _ in range(150):
        damaged = bytearray(whole)
        for at in draw.sample(range(16, len(whole)), 12):
            damaged[at] = draw.randrange(256)
        (tmp_path / "t").write_bytes(damaged)
        try:
            trace = nvtxauto.load(tmp_path / "t")
            outcomes.add(all(list(trace.report(name)) for name in REPORTS))
        except nvtxauto.TraceError:
            outcomes.add("refused")
    assert {True, "refused"} <= outcomes


@pytest.mark.unsanitized
def test_nesting_100_000_deep(tmp_path):
    path = generate(tmp_path / "t", 100_000, "i", "1000000 - i")
    assert nvtxauto.load(path).ranges()[-1][:3] == (100_000, 99_999, 99_999)
    assert ",100000," in capped("stats", "t", "-fcsv", cwd=tmp_path).stdout
    refusal = capped("stats", "t", "-r", "nvtx_pushpop_trace", cwd=tmp_path, status=2)
    assert "limit of 10000 levels" in refusal.stderr


@pytest.mark.unsanitized
def test_ranges_that_all_overlap_are_refused(tmp_path):
    generate(tmp_path / "t", 200_000, "i", "1000000 + 2 * i")
    assert "overlap without nesting" in capped("stats", "t", cwd=tmp_path, status=2).stderr


@pytest.mark.unsanitized
def test_too_many_launches_in_too_many_ranges_are_refused(tmp_path):
    made = Made()
    for i in range(40_000):
        made.event("r", -i, 10**6 + i).call("launch", i, i + 1, i).kernel("k", i, i + 1, i)
    made.save(tmp_path / "t")
    refusal = capped("stats", "t", "-r", "nvtx_kern_sum", cwd=tmp_path, status=2)
    assert "pairs of a range and a launch" in refusal.stderr


@pytest.mark.unsanitized
def test_a_name_of_one_megabyte(tmp_path):
    made = Made()
    for i in range(1500):
        made.event(None, 2 * i, 2 * i + 1, textId=made.string("n" * 2**20))
    made.save(tmp_path / "t")
    assert "n" * 2**20 in capped("stats", "t", "-fcsv", cwd=tmp_path).stdout
    assert len(capped("stats", "t", cwd=tmp_path).stdout) < 1000
    head = f"@{sys.executable} -c __import__('sys').stdout.write(open(0).read(9))"
    piped = capped("stats", "t", "-rnvtxpptrace", "-o", head, cwd=tmp_path)
    assert piped.stdout == "Start (ns"


@pytest.mark.unsanitized
@pytest.mark.parametrize("report", ["nvtx_sum", "nvtx_pushpop_trace"])
@pytest.mark.linux
def test_a_range_takes_64_bytes_or_fewer(tmp_path, report):
    """The rows are in reverse, which is the most that sorting can need."""
    code = (
        "import sys, nvtxauto\n"
        "assert nvtxauto.load(sys.argv[1]).report(sys.argv[2])[0]\n"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    peaks = []
    for count in 100_000, 600_000:
        path = generate(tmp_path / str(count), count, "-3 * i", "-3 * i + 2")
        peaks.append(
            1024 * int(subprocess.check_output([sys.executable, "-c", code, path, report]))
        )
    assert 24 < (peaks[1] - peaks[0]) / 500_000 <= 64


def test_text_that_can_name_no_file_is_refused():
    with pytest.raises(nvtxauto.TraceError, match="not a valid file name"):
        nvtxauto.load("a\0b")
