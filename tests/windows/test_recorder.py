"""What the recorder meets on Windows alone: its ways to exit, its paths, and files in use."""

import os
import shutil
import subprocess
import time

import pytest
from recorded import Recorded, convert, wait_until_hung
from scenarios import scenario, scenarios_environment, spool, start_until_killed  # noqa: F401

import nvtxauto
from nvtxauto._storage import spool as _spool
from support import cli, python, run, write

# ruff: noqa: F811 (fixtures)


@pytest.mark.parametrize(("calls_exit", "cut"), [(1, "exit"), (0, "crash")])
def test_a_thread_that_dies_in_the_lock_does_not_hold_up_the_end(scenario, spool, calls_exit, cut):
    assert scenario("ends_beside_the_lock", calls_exit, status=7, timeout=60).stdout == "late\n"
    trace, conversion = convert(spool)
    assert trace.paths() == {"outer!": 1, "outer/inner": 3}
    assert trace.cuts() == [cut] and conversion.notes() == []


def test_the_recorder_outlasts_free_library(scenario, spool):
    scenario("library_freed")
    assert convert(spool)[0].paths() == {"inner": 20_001}


def test_a_spool_can_be_removed_while_a_thread_has_its_buffer(scenarios_environment, spool):
    command = [scenarios_environment["SCENARIOS"], "closes_beside_a_thread", spool]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=os.environ | scenarios_environment, **pipes) as process:
        assert process.stdout.readline() == b"\n"
        assert convert(spool)[0].paths() == {"late": 600} and not spool.exists()
    assert os.listdir(spool.parent) == ["run.sqlite"]


def test_a_final_conversion_removes_the_spool_of_a_live_process(start_until_killed, tmp_path):
    process = start_until_killed(tmp_path, rounds=1)
    wait_until_hung(tmp_path)
    assert convert(tmp_path / "run.spool", final=True)[0].paths()["hangs!"] == 2
    assert not (tmp_path / "run.spool").exists()
    process.kill()
    process.wait()
    assert sorted(os.listdir(tmp_path)) == ["confirmed", "run.sqlite"]


def test_a_copy_of_a_live_spool_is_not_live(start_until_killed, tmp_path):
    process = start_until_killed(tmp_path, rounds=1)
    wait_until_hung(tmp_path)
    copy = shutil.copytree(tmp_path / "run.spool", tmp_path / "copy.spool")
    assert convert(copy)[1].running == []
    assert convert(tmp_path / "run.spool")[1].running == [process.pid]


def test_discarding_spares_an_earlier_process_with_the_same_id(spool):
    earlier, own = (f"{os.getpid()}-{ns:x}.events" for ns in (1 << 60, time.time_ns()))
    for name in earlier, own, f"{os.getpid()}-0.torch":
        (spool / name).touch()
    _spool.discard_segments(str(spool), os.getpid())
    assert os.listdir(spool) == [earlier]


@pytest.mark.parametrize("place", ["Zoë's runs/追跡 😀", "/".join(["long" * 20] * 4)])
@pytest.mark.parametrize("prefix", ["", "\\\\?\\"])
def test_any_folder_holds_a_spool_and_the_recorder(scenarios_environment, tmp_path, place, prefix):
    """Python itself needs the prefix for a long path, unless the registry says otherwise."""
    folder = tmp_path / place / "run.spool"
    os.makedirs(f"\\\\?\\{folder}")
    library = shutil.copy(scenarios_environment["NVTX_INJECTION64_PATH"], tmp_path / "é 録.dll")
    command = scenarios_environment["SCENARIOS"], "every_call", f"{prefix}{folder}"
    run(*command, cwd=tmp_path, env={"NVTX_INJECTION64_PATH": str(library)})
    assert _spool.convert([f"\\\\?\\{folder}"], tmp_path / "t").ranges == 7
    assert not os.path.exists(f"\\\\?\\{folder}")


def test_nvidias_wheel_is_recorded_up_to_terminate_process(tmp_path):
    """The thread that starts the recording is not the main one, and has the first ranges."""
    program = """
        import os, threading, nvtxauto, nvtx
        def leaf(): pass
        def work():
            for _ in range(1000):
                with nvtx.annotate("étape 😀", domain="lib"):
                    leaf()
        def begin():
            nvtxauto.Profile(False, False, output="Zoë 追跡/run.sqlite").enable()
            work()
        thread = threading.Thread(target=begin)
        thread.start()
        thread.join()
        work()
        print(threading.get_native_id(), flush=True)
        os.kill(os.getpid(), 9)
    """
    (tmp_path / "Zoë 追跡").mkdir()
    main_id = int(python(write(tmp_path / "p.py", program), cwd=tmp_path, status=9).stdout)
    said = cli("recover", "Zoë 追跡\\run.sqlite.spool\\", cwd=tmp_path).stderr
    assert "wrote Zoë 追跡/run.sqlite:" in said
    path = tmp_path / "Zoë 追跡/run.sqlite"
    paths = Recorded(path).paths()
    assert sum(n for name, n in paths.items() if name.endswith("work/étape 😀/leaf")) == 2000
    threads = nvtxauto.load(path)._threads
    assert [(tid, name) for _, tid, name, is_main in threads if is_main] == [
        (main_id, "MainThread")
    ]
    assert len(threads) == 2
