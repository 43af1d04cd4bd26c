"""Kills, limits, failing disks, and programs that take our descriptors or change their root."""

import errno
import os
import random
import time

import pytest
from recorded import confirmed_rounds, convert, wait_until_hung
from scenarios import EMULATOR

from support import WINDOWS

ROUND = {"outer": 1, "outer/pushed": 1, "outer/pushed/inner": 20}


def assert_holds(trace, least, most):
    """The trace is a valid tree with `least` finished rounds, and not more than were begun."""
    paths = trace.paths()
    assert {path.rstrip("!") for path in paths} <= {*ROUND, "hangs"}
    for path, calls in ROUND.items():
        assert least * calls <= paths.get(path, 0) <= (most + 2) * calls
        assert paths.get(f"{path}!", 0) <= 2


def test_a_kill_at_any_moment_loses_no_finished_range(start_until_killed, tmp_path):
    moments = random.Random(1)
    for _ in range(20 if WINDOWS else 200):
        process = start_until_killed(tmp_path, rounds=200)
        time.sleep(moments.random() * 0.001)
        process.kill()
        process.wait()
        trace, conversion = convert(tmp_path / "run.spool")
        assert_holds(trace, confirmed_rounds(tmp_path), confirmed_rounds(tmp_path))
        assert trace.cuts() == ["crash"] and conversion.notes() == []
        assert not (tmp_path / "run.spool").exists()


def test_a_running_program_can_be_read(start_until_killed, tmp_path):
    for attempt in range(4 if WINDOWS else 10):
        folder = tmp_path / str(attempt)
        process = start_until_killed(folder, rounds=2000)
        least = confirmed_rounds(folder)
        trace, conversion = convert(folder / "run.spool")
        assert_holds(trace, least, confirmed_rounds(folder))
        assert conversion.running == [process.pid] and trace.cuts() == ["running"]
        assert not any(segment.damaged for segment in conversion.segments)
        process.kill()


def test_a_hung_program_shows_its_open_calls_until_now(start_until_killed, tmp_path):
    process = start_until_killed(tmp_path, rounds=1)
    wait_until_hung(tmp_path)
    time.sleep(0.2)
    trace, conversion = convert(tmp_path / "run.spool")
    assert trace.paths() == {path: 2 * calls for path, calls in ROUND.items()} | {"hangs!": 2}
    assert trace.query("SELECT count(*) FROM NVTX_EVENTS WHERE end - start > 0.19e9")[0][0] >= 2
    [note] = conversion.notes()
    assert f"process {process.pid} still runs" in note

    process.kill()
    process.wait()
    trace, conversion = convert(tmp_path / "run.spool")
    assert trace.paths()["hangs!"] == 2 and trace.cuts() == ["crash"]


def test_max_size_bounds_the_trace_of_all_processes(scenario, spool):
    assert scenario("max_size", 50_000).stdout == "0\n"
    trace, conversion = convert(spool)
    assert 400_000 < trace.path.stat().st_size <= 1_000_000
    assert conversion.ranges + conversion.dropped == 200_001
    assert sum(trace.paths().values()) == conversion.ranges and trace.paths()["outer!"] == 1
    assert trace.cuts() == ["limit", "limit"]
    dropped = [fields.split("\tcount=") for fields, _ in trace.facts("dropped")]
    assert ["reason=min-duration", "7"] in dropped
    assert sum(int(n) for why, n in dropped if why == "reason=max-size") == conversion.dropped
    [note] = conversion.notes()
    assert f"dropped {conversion.dropped:,} ranges" in note and "--max-size" in note


@pytest.mark.linux
def test_failing_writes_stop_the_recording_and_not_the_program(scenario, spool):
    assert scenario("failing_writes", 50_000).stdout == f"{errno.EFBIG}\n"
    trace, conversion = convert(spool)
    assert conversion.ranges > 20_000 and conversion.ranges + conversion.dropped == 200_001
    assert sum(trace.paths().values()) == conversion.ranges
    [note] = conversion.notes()
    assert "disk" in note and not spool.exists()


@pytest.mark.parametrize("calls", [10, 20_000])
@pytest.mark.linux
def test_descriptors_that_the_program_took_are_left_alone(scenario, spool, calls):
    scenario("closes_descriptors", calls)
    assert convert(spool)[0].paths() == {"inner": 3 * calls}


def assert_recorded_everywhere(spool, times=1):
    quota = (spool / "quota").stat().st_size
    assert quota * 4096 >= 4 * sum(log.stat().st_size for log in spool.glob("*.events")) * 0.9
    assert not list(spool.glob("*.windows"))
    trace, conversion = convert(spool)
    assert trace.paths() == {"inner": times * 80_000, "in child": times * 40_000}
    assert {segment.state for segment in conversion.segments} == {"closed"}
    assert trace.query("SELECT count(DISTINCT globalTid >> 48) FROM NVTX_EVENTS") == [(1,)]


@pytest.mark.linux
def test_segments_open_and_close_with_no_free_descriptor(scenario, spool):
    scenario("no_free_descriptor", 20_000)
    assert_recorded_everywhere(spool, times=2)


@pytest.mark.only_if(not WINDOWS and os.geteuid() == 0 and not EMULATOR)  # qemu has its own `/`.
def test_segments_open_and_close_after_chroot(scenario, spool):
    scenario("changed_root", 20_000)
    [log] = spool.glob("jail/inside/*.events")
    with open("/proc/sys/kernel/random/boot_id", "rb") as boot_id:
        assert boot_id.read() in log.read_bytes()
    assert convert(log.parent)[0].paths() == {"inner": 1}
    assert_recorded_everywhere(spool)


@pytest.mark.linux
def test_the_owner_can_read_the_spool_whatever_the_umask(scenario, spool):
    scenario("closed_umask", 20_000)
    assert {path.stat().st_mode & 0o777 for path in spool.iterdir()} == {0o600}
    assert_recorded_everywhere(spool)


@pytest.mark.parametrize("limit", [0, 100, 500_000])
@pytest.mark.linux
def test_a_size_limit_below_the_log_stops_the_recording_and_not_the_program(scenario, spool, limit):
    scenario("size_limit_falls", limit)
    trace, conversion = convert(spool)
    [segment] = conversion.segments
    assert (segment.state, segment.damaged) == ("closed", False)
    assert conversion.ranges >= 100_000 and conversion.ranges + conversion.dropped == 300_000
    assert [fields for fields, _ in trace.facts("dropped")] == [
        f"reason=disk\tcount={conversion.dropped}"
    ]
