"""The trace file: every shape of its b-tree, and conversions that fail or are killed."""

import pytest
from recorded import Recorded, convert

from nvtxauto._base import system
from nvtxauto._base.errors import TraceError
from nvtxauto._storage import output
from nvtxauto._storage import spool as _spool
from support import WINDOWS, python

CONVERT = """
import os, signal, time
from nvtxauto._storage import spool as _spool
from nvtxauto._base.errors import TraceError
def progress(stage, done, total):
    if done > total / 2:
        {action}
    time.sleep(0.06)  # so that the next chunk reports too
{before}
try:
    _spool.convert(["run.spool"], "run.sqlite", progress=progress)
except (TraceError, KeyboardInterrupt) as error:
    print(repr(error))
"""
COUNT = "SELECT count(*) FROM NVTX_EVENTS WHERE eventType = 59 AND end > start"


# One leaf; about the first split; about the ring's size; two interior levels; large pages.
@pytest.mark.parametrize("calls", [0, 1, *range(90, 120, 3), 8191, 8192, 8193, 60_000, 300_000])
def test_any_number_of_rows(scenario, spool, calls):
    scenario("closes_cleanly", calls)
    trace, _ = convert(spool)
    assert trace.query(COUNT) == [(calls,)]
    assert trace.query(f"{COUNT} AND rowid = ?", calls // 2 + 1) == [(min(calls, 1),)]


@pytest.mark.linux  # Windows has the same code, and this writes a gigabyte.
@pytest.mark.unsanitized
def test_a_trace_beyond_sqlites_lock_page(scenario, spool):
    scenario("closes_cleanly", 26_000_000)
    trace, _ = convert(spool)  # It checks the file's integrity.
    size = trace.path.stat().st_size
    rows = trace.query("SELECT max(rowid) FROM NVTX_EVENTS WHERE eventType = 59")
    trace.path.unlink()
    assert size > 1 << 30 and rows == [(26_000_000,)]


def interrupt_conversion(spool, action="pass", before="", status=0):
    """Convert in a process that does `action` midway. The old trace and the spool must stand."""
    spool.with_suffix(".sqlite").write_text("the trace before")
    files = {path: path.read_bytes() for path in spool.iterdir()}
    result = python(
        "-c", CONVERT.format(action=action, before=before), cwd=spool.parent, status=status
    )
    assert spool.with_suffix(".sqlite").read_text() == "the trace before"
    assert files == {path: path.read_bytes() for path in spool.iterdir()}
    return result.stdout


def test_a_kill_during_conversion_loses_nothing(scenario, spool):
    scenario("closes_cleanly", 20_000)
    interrupt_conversion(spool, "os.kill(os.getpid(), 9)", status=9 if WINDOWS else -9)
    assert len(list(spool.parent.glob(".*.partial"))) == 1
    assert convert(spool)[0].query(COUNT) == [(20_000,)]
    assert [path.name for path in spool.parent.iterdir()] == ["run.sqlite"]


@pytest.mark.parametrize("name", ["quota", "1-2.events"])
def test_a_final_conversion_removes_a_file_that_comes_late(scenario, spool, monkeypatch, name):
    """A child that was forked as an attachment ended goes on recording for a moment."""
    scenario("closes_cleanly", 10)

    def after_a_late_file(folder):
        monkeypatch.undo()
        (spool / name).touch()
        system.remove_folder(folder)

    monkeypatch.setattr(system, "remove_folder", after_a_late_file)
    convert(spool, final=True)
    assert [path.name for path in spool.parent.iterdir()] == ["run.sqlite"]


def test_a_spool_with_only_its_quota_counts_as_empty(tmp_path):
    (spool := tmp_path / "t.sqlite.spool").mkdir()
    (spool / "quota").touch()
    output.claim((tmp_path / "t.sqlite").as_posix(), force=True)
    assert not list(spool.iterdir())


def test_ctrl_c_ends_a_conversion(scenario, spool):
    scenario("closes_cleanly", 20_000)
    assert "KeyboardInterrupt" in interrupt_conversion(spool, "signal.raise_signal(signal.SIGINT)")
    assert not list(spool.parent.glob(".*"))


@pytest.mark.parametrize("room", [1000, 100_000])
@pytest.mark.linux
def test_a_trace_that_does_not_fit(scenario, spool, room):
    scenario("closes_cleanly", 10_000)
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))"
    message = interrupt_conversion(spool, before=limit)
    assert "cannot write" in message and "run.sqlite" in message and "another place" in message
    assert not list(spool.parent.glob(".*"))


@pytest.mark.linux
def test_a_path_too_long_for_sqlite(scenario, spool):
    scenario("closes_cleanly", 3)
    folder = spool.parent.joinpath(*["d" * 200] * 3)
    folder.mkdir(parents=True)
    with pytest.raises(TraceError, match="name too long"):
        _spool.convert([spool], folder / "trace")
    assert convert(spool)[1].ranges == 3


@pytest.mark.parametrize(
    "name", ["a#%20 é", "追跡😀"] if WINDOWS else ["file:a?mode=ro#%20 é", "caf\udce9", "n" * 255]
)
def test_any_name(scenario, spool, name, monkeypatch):
    scenario("closes_cleanly", 3)
    monkeypatch.chdir(spool.parent)
    assert _spool.convert([spool.name], name).ranges == 3
    assert (spool.parent / name).read_bytes().startswith(b"SQLite format 3")


@pytest.mark.parametrize("room", [0, 1000, 100_000])
@pytest.mark.linux
def test_a_size_limit_raises_no_signal_in_the_program(scenario, spool, room):
    scenario("closes_cleanly", 10_000)
    default = "signal.signal(signal.SIGXFSZ, signal.SIG_DFL)"
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))"
    unblocked = "assert not signal.pthread_sigmask(signal.SIG_BLOCK, [])"
    assert "too large" in interrupt_conversion(spool, unblocked, f"{default}; {limit}")


@pytest.mark.linux
def test_the_lent_descriptors_are_enough_to_convert(scenario, spool):
    scenario("closes_cleanly", 10)
    (spool.parent / "run.sqlite").touch()
    program = """if True:
        import contextlib, importlib.util, os, resource
        from nvtxauto._native import _hook
        _hook.load_recorder(importlib.util.find_spec("nvtxauto._native._recorder").origin.encode())
        resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
        with contextlib.suppress(OSError):
            while True:
                os.dup(2)
        _hook.lend_descriptors(True)
        from nvtxauto._native import _convert
        logs = [b"run.spool/" + name for name in os.listdir(b"run.spool") if b".events" in name]
        _convert.convert(tuple(logs), b"run.sqlite", None)
        _convert.add_facts(b"run.sqlite", (b"1\\tadded\\ta=b",))
    """
    python("-c", program, cwd=spool.parent)
    trace = Recorded(spool.parent / "run.sqlite")
    assert trace.paths() == {"inner": 10} and len(trace.facts("added")) == 1
