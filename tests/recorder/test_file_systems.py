"""Spools on a real small disk, and on one without shared mappings."""

import errno
import os
import shutil
import subprocess

import pytest
from recorded import convert, wait_until_hung

pytestmark = pytest.mark.linux
PRIVATE_MOUNTS = ["unshare", "--map-root-user", "--mount"]
CAN_MOUNT = bool(shutil.which("unshare")) and not subprocess.call(
    [*PRIVATE_MOUNTS, "mount", "-t", "tmpfs", "small", "/mnt"], stderr=subprocess.DEVNULL
)
# Runs a command with its spool on a disk of 4 MB, then copies the spool out and prints the room.
ON_SMALL_DISK = """
set -e
outside=$PWD
mount -t tmpfs -o size=4m small "$outside"
mkdir "$outside/run.spool"
"$@"
cp "$outside"/run.spool/* run.spool
df --output=avail -B1 "$outside" | tail -1
"""
SMALL_DISK = [*PRIVATE_MOUNTS, "sh", "-c", ON_SMALL_DISK, "sh"]


@pytest.mark.only_if(CAN_MOUNT)
def test_recording_stops_while_the_trace_still_fits(scenario, spool):
    error, room = map(int, scenario("small_disk", 100_000, prefix=SMALL_DISK).stdout.split())
    trace, conversion = convert(spool)
    assert error == errno.ENOSPC
    assert 1_000_000 < trace.path.stat().st_size < room
    assert conversion.ranges + conversion.dropped == 400_001
    assert {fields.split("\t")[0] for fields, _ in trace.facts("dropped")} >= {"reason=disk"}


@pytest.mark.only_if(CAN_MOUNT)
def test_a_disk_that_fills_up_raises_no_signal(scenario, spool):
    result = scenario("disk_filled_by_another", 10_000, prefix=SMALL_DISK)
    assert list(map(int, result.stdout.split())) == [errno.ENOSPC, 0]
    trace, conversion = convert(spool)
    assert trace.paths() == {"inner": 100} and conversion.dropped == 20_000


def test_without_shared_mappings_a_kill_loses_nothing(
    start_until_killed, no_shared_mappings, tmp_path
):
    process = start_until_killed(tmp_path, rounds=500, env=no_shared_mappings)
    wait_until_hung(tmp_path)
    process.kill()
    process.wait()
    assert not list(tmp_path.glob("run.spool/*.windows"))
    trace, conversion = convert(tmp_path / "run.spool")
    assert trace.paths() == {
        "outer": 1000,
        "outer/pushed": 1000,
        "outer/pushed/inner": 20_000,
        "hangs!": 2,
    }
    [segment] = conversion.segments
    assert not os.path.exists(segment.buffers) and not (tmp_path / "run.spool").exists()
