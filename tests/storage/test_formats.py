"""Stored spools and traces open forever, and damaged ones do no harm.

fixtures/spool-v1 is from the scenario `history`, and trace-v1.sqlite is its conversion.
spool-v2 is from the same scenario, and spool-v2-extensions from `unusual_arguments`.
spool-v1-torch is from two calls of `square` under `Profile(torch=True)`, with PyTorch 2.14.
spool-v2-windows is from a Python under Wine that TerminateProcess ended, with a made-up host name,
and trace-v1-windows.sqlite is its conversion there. All others are from Linux.
"""

import os
import random
import shutil
import struct
from pathlib import Path
from unittest import mock

import pytest
from recorded import Recorded, convert
from scenarios import KILLED

import nvtxauto
from nvtxauto._base.errors import TraceError
from nvtxauto._storage import spool as _spool
from support import WINDOWS, cli, run

FIXTURES = Path(__file__).parent / "fixtures"
PATHS = {
    "outer": 1,
    "outer/wide é€😀": 1,
    "outer/wide é€😀/registered": 1,
    "outer/wide é€😀/registered/inner": 1,
    "left by its thread": 1,
    "outer!": 1,
    "outer/inner": 3,
}


@pytest.fixture
def logs(spool):
    """The logs of the closed segment and of the killed one, copied into `spool`."""
    shutil.copytree(FIXTURES / "spool-v1", spool, dirs_exist_ok=True)
    return sorted(spool.glob("*.events"))


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def test_spool_version_1(spool, logs):
    trace, conversion = convert(spool)
    assert trace.paths() == PATHS and trace.cuts() == ["disable", "crash"]
    assert conversion.notes() == []
    rows = "SELECT * FROM NVTX_EVENTS WHERE eventType != 34 ORDER BY start"
    stored = Recorded(FIXTURES / "trace-v1.sqlite").query(rows)
    for new, old in zip(trace.query(rows), stored, strict=True):
        assert new == pytest.approx(old, abs=1)
    assert trace.query("PRAGMA application_id") == [(int.from_bytes(b"NVTA", "big"),)]
    assert trace.query("PRAGMA user_version") == [(1,)]


def test_spool_version_2(tmp_path):
    conversion = _spool.convert([FIXTURES / "spool-v2"], tmp_path / "t", remove=False)
    assert Recorded(tmp_path / "t").paths() == PATHS
    assert (conversion.processes, conversion.notes()) == (1, [])


def test_spool_version_2_with_counters_and_deferred_events(tmp_path):
    conversion = _spool.convert([FIXTURES / "spool-v2-extensions"], tmp_path / "t", remove=False)
    trace = Recorded(tmp_path / "t")
    assert conversion.is_whole and trace.paths() == {"began before the capture": 1}
    sums = "SELECT count(*), sum(intVal), sum(floatVal) FROM GENERIC_EVENT_DATA"
    assert trace.query(sums) == [(15, 19, 1.0)] and len(trace.facts("dropped")) == 3


def test_spool_version_1_with_a_profile_of_pytorch():
    [square] = nvtxauto.load(FIXTURES / "spool-v1-torch").tree().find("square")
    assert square.calls == 2
    assert [(node.name, node.calls) for node in square.children] == [("aten::mm", 2)]


def test_a_profile_is_kept_when_memory_runs_out_in_fitting_it(tmp_path):
    with mock.patch("nvtxauto._native._trace.read", side_effect=MemoryError):
        conversion = _spool.convert([FIXTURES / "spool-v1-torch"], tmp_path / "t", remove=False)
    assert [note.subject for note in conversion.notes()] == ["unfitted"]
    assert nvtxauto.load(tmp_path / "t").tree().find("aten::mm")[0].calls == 2


def test_trace_version_1():
    report = nvtxauto.load(FIXTURES / "trace-v1.sqlite").report("nvtx_pushpop_sum")
    calls = {row[-1]: row[report.columns.index("Instances")] for row in report}
    assert calls == {
        "python:outer": 2,
        "python:inner": 4,
        "lib:registered": 1,
        ":wide é€😀": 1,
        ":left by its thread": 1,
    }


@pytest.mark.parametrize("name", ["spool-v2-windows", "trace-v1-windows.sqlite"])
def test_a_recording_from_windows(name):
    trace = nvtxauto.load(FIXTURES / name)
    [process] = trace.tree().children
    main, helper = process.children
    assert (main.name, helper.name, len(trace.notes)) == ("MainThread", "helper", 1)
    assert [tid for _, tid, _, is_main in trace._threads if is_main] == [main.tid] != [process.pid]
    for thread in main, helper:
        [step] = thread.find("étape 😀")
        [leaf] = step.children
        assert (step.calls, leaf.calls, leaf.file) == (3, 3, "C:/Users/Zoë/train.py")


def test_the_spool_from_windows_converts_as_it_did_there(tmp_path):
    conversion = _spool.convert([FIXTURES / "spool-v2-windows"], tmp_path / "t", remove=False)
    here, there = Recorded(tmp_path / "t"), Recorded(FIXTURES / "trace-v1-windows.sqlite")
    assert conversion.is_whole and here.cuts() == ["crash"]
    rows = "SELECT * FROM NVTX_EVENTS"
    for new, old in zip(here.query(rows), there.query(rows), strict=True):
        assert new == pytest.approx(old, abs=1)


@pytest.mark.parametrize("name", ["spool-v2", "spool-v2-windows"])
def test_a_spool_from_elsewhere_is_dead_though_its_id_lives_here(spool, name):
    shutil.copytree(FIXTURES / name, spool, dirs_exist_ok=True)
    for log in spool.glob("*.events"):
        overwrite(log, 12, struct.pack("<I", os.getpid()))
    trace, conversion = convert(spool)
    assert conversion.running == [] and trace.cuts()[-1] == "crash" and not spool.exists()


def test_buffers_that_stayed_in_another_machines_memory_are_missed(spool, logs):
    overwrite(logs[1], 20, b"\1")
    logs[1].with_suffix(".windows").unlink()
    assert [note.kind for note in convert(spool)[1].notes()] == ["damaged"]


def test_a_newer_trace_is_refused(tmp_path):
    trace = shutil.copy(FIXTURES / "trace-v1.sqlite", tmp_path)
    Recorded(trace).query("PRAGMA user_version = 2")
    with pytest.raises(TraceError, match=r"newer.* its checkout or wheel"):
        nvtxauto.load(trace)


def test_the_real_nsys_reads_a_trace(nsys, spool, logs):
    trace, _ = convert(spool)
    command = [nsys, "stats", "-q", "-f", "csv", "-r", "nvtx_pushpop_trace,nvtx_startend_sum"]
    output = run(*command, trace.path, cwd=spool.parent).stdout
    names = [line.rpartition(",")[2] for line in output.splitlines() if line]
    assert names[:10] == [
        "NameTree",
        "python:outer",
        "--:wide é€😀",
        "----lib:registered",
        "------python:inner",
        ":left by its thread",
        "python:outer",
        *["--python:inner"] * 3,
    ]
    assert sorted(names[10:]) == [":handed over", "Range", "lib:registered"]


def test_an_empty_spool_gives_an_empty_trace(spool):
    trace, conversion = convert(spool)
    assert (trace.paths(), conversion.processes, conversion.notes()) == ({}, 0, [])
    assert not spool.exists()


def test_a_process_that_could_not_begin_is_named(spool, logs):
    (spool / "1-1.events").touch()
    [note] = convert(spool)[1].notes()
    assert note.startswith("1 of the processes recorded nothing") and not spool.exists()


def test_a_newer_spool_is_refused(spool, logs):
    overwrite(logs[0], 8, b"\3")
    with pytest.raises(TraceError, match=r"newer nvtxauto.* its checkout or wheel"):
        convert(spool)
    assert [path.name for path in spool.parent.iterdir()] == [spool.name]
    assert all(log.exists() for log in logs)


def test_strangers_in_a_spool_are_left_alone(spool, logs):
    for name in "notes.txt", "._1.events", "calendar.events":
        (spool / name).write_text("not ours")
    trace, conversion = convert(spool)
    assert trace.paths() == PATHS
    [note] = conversion.notes()
    assert "left out" in note and "calendar.events" in note
    assert len(list(spool.iterdir())) == 3
    with pytest.raises(TraceError, match="not written by the recorder"):
        convert(spool)
    assert Recorded(trace.path).paths() == PATHS


def test_a_cut_off_log_is_named_and_kept(spool, logs):
    logs[0].write_bytes(logs[0].read_bytes()[:-9])
    trace, conversion = convert(spool)
    [note] = conversion.notes()
    assert f"{logs[0].as_posix()} is damaged" in note
    assert trace.paths()["outer/inner"] == 3 and logs[0].exists()


@pytest.mark.parametrize(
    ("written", "cleared"), [(0, 0), (7, 0), (60, 0), (96, 0), (96, 24), (96, 56)]
)
def test_a_kill_inside_a_drain_counts_each_record_once(spool, logs, written, cleared):
    """The buffer's 7 records go to the log as a block of 96 bytes, and are then cleared."""
    windows = logs[1].with_suffix(".windows")
    buffer = windows.read_bytes()
    block = struct.pack("<II16x", 1, 56) + buffer[:16] + buffer[24:80]
    logs[1].write_bytes(logs[1].read_bytes() + block[:written])
    overwrite(windows, 80 - cleared, bytes(cleared))
    trace, conversion = convert(spool)
    assert trace.paths() == PATHS and conversion.notes() == []


def test_a_copy_without_its_windows_is_named(spool, logs):
    logs[1].with_suffix(".windows").unlink()
    assert f"{logs[1].as_posix()} is damaged" in convert(spool)[1].notes()[0]


def ranges_and_damage(spool):
    conversion = _spool.convert([spool], spool.with_suffix(".sqlite"), remove=False)
    is_damaged = any(note.kind == "damaged" for note in conversion.notes())
    assert not (is_damaged and conversion.is_whole)
    return conversion.ranges, is_damaged


def ends_of_blocks(log):
    end = 216
    while end < len(log):
        yield end
        end += 40 + -(-struct.unpack_from("<I", log, end + 4)[0] // 8) * 8


def test_every_cut_of_a_spool_is_named(scenario, spool):
    """The killed segment has a thread that exited, and two that still had buffers."""
    scenario("killed_in_three_threads", status=KILLED)
    ranges, is_damaged = ranges_and_damage(spool)
    assert (ranges, is_damaged) == (3 + 1 + 600 + 1, False)
    for path in sorted(spool.glob("*-*")):
        whole = path.read_bytes()
        if path.suffix == ".events":
            sizes = [5, 100, 210, len(whole) - 1, *ends_of_blocks(whole)]
        else:
            sizes = [0, 10, 32, 60_000, 65_536, len(whole) - 1]
        for size in sizes:
            path.write_bytes(whole[:size])
            assert ranges_and_damage(spool)[1], (path, size)
        path.write_bytes(whole)
    [windows] = spool.glob("*.windows")
    log = windows.with_suffix(".events")
    for path in windows, log:
        path.rename(spool / "away")
        assert ranges_and_damage(spool)[1]
        (spool / "away").rename(path)
    whole = windows.read_bytes()
    windows.write_bytes(whole[:65_536].ljust(len(whole), b"\0"))  # as a copy that reserves room
    assert ranges_and_damage(spool)[1]
    log.write_bytes(b"")
    assert ranges_and_damage(spool) == (3, True)


def test_recover_keeps_what_it_can_of_cut_buffers(spool, logs):
    windows = logs[1].with_suffix(".windows")
    windows.write_bytes(windows.read_bytes()[:60_000])
    message = cli("recover", spool, cwd=spool.parent).stderr
    assert f"{logs[1].as_posix()} is damaged" in message and "delete" not in message
    assert Recorded(spool.with_suffix("")).paths() == PATHS


def test_random_damage_gives_a_sound_trace(spool, logs):
    chance = random.Random(1)
    whole = logs[0].read_bytes()
    for _ in range(30 if WINDOWS else 200):
        logs[0].write_bytes(whole)
        for _ in range(3):
            overwrite(logs[0], chance.randrange(12, len(whole)), chance.randbytes(1))
        trace, conversion = convert(spool, remove=False)
        ranges = "SELECT count(*) FROM NVTX_EVENTS WHERE end >= start AND start >= 0"
        assert trace.query(ranges) == [(conversion.ranges,)]


def test_machines_are_aligned_by_utc_and_kept_apart(spool, logs):
    utc = int.from_bytes(logs[1].read_bytes()[128:136], "little")
    overwrite(logs[1], 24, b"another machine")
    overwrite(logs[1], 128, (utc + 60 * 10**9).to_bytes(8, "little"))
    query = "SELECT globalTid >> 48, round(min(start) / 1e9) FROM NVTX_EVENTS GROUP BY 1 ORDER BY 2"
    [(first, zero), (second, minute)] = convert(spool)[0].query(query)
    assert ({first, second}, zero, minute) == ({1, 2}, 0, 60)


def test_linked_segments_outlive_their_source(spool, logs, tmp_path):
    target = tmp_path / "target.spool"
    target.mkdir()
    for _ in range(2):
        _spool.link_segments(spool, target)
    convert(spool)
    assert convert(target)[0].paths() == PATHS
