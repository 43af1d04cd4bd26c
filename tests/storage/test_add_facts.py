"""Facts that are added to a finished trace, ours or an export of nsys."""

import errno
import os
import shutil
import sys

import pytest
from recorded import Recorded

from nvtxauto._native import _convert
from support import ROOT, find_nsys, python, run, under_nsys, write

FACTS = (b"1\tprocess\trole=added", "1\tlater\ttext=é€%09".encode())
ADDED = """
SELECT mark.start, mark.text FROM NVTX_EVENTS AS mark JOIN NVTX_EVENTS AS domain USING (domainId)
WHERE mark.eventType = 34 AND mark.start = 0 AND domain.eventType = 75
AND domain.text = 'nvtxauto' AND domain.globalTid >> 24 = mark.globalTid >> 24
"""
DOMAINS = "SELECT count(*) FROM NVTX_EVENTS WHERE eventType = 75"
THREADS = "SELECT DISTINCT globalTid FROM NVTX_EVENTS WHERE eventType IN (34, 59, 60) ORDER BY 1"
NVTX_REPORTS = "nvtx_sum,nvtx_pushpop_trace"


def add(path):
    """Add FACTS in two calls, and return the trace."""
    for fact in FACTS:
        _convert.add_facts(os.fsencode(path), (fact,))
    trace = Recorded(path)
    assert trace.query(ADDED) == [(0, fact.decode()) for fact in FACTS]
    assert not list(path.parent.glob("*-journal"))
    return trace


def stats(nsys, path, reports):
    return run(nsys, "stats", "-q", "-f", "csv", "-r", reports, path, cwd=path.parent).stdout


@pytest.fixture
def ours(tmp_path):
    return shutil.copy(ROOT / "tests/storage/fixtures/trace-v1.sqlite", tmp_path / "t.sqlite")


def test_our_trace_gains_no_domain_and_no_thread(ours):
    before = [Recorded(ours).query(query) for query in (DOMAINS, THREADS)]
    trace = add(ours)
    assert [trace.query(query) for query in (DOMAINS, THREADS)] == before


@pytest.mark.parametrize("version", ["2026.1", "2025.4", "2024.3"])
@pytest.mark.linux
def test_nsys_gives_the_same_reports_of_its_export(version, tmp_path):
    nsys = find_nsys(version)
    write(tmp_path / "main.py", "def work(): pass\nwork()\n")
    export, _ = under_nsys(nsys, sys.executable, "-m", "nvtxauto", "main.py", cwd=tmp_path)
    reports, domains = stats(nsys, export, NVTX_REPORTS), Recorded(export).query(DOMAINS)
    assert "work" in reports
    assert add(export).query(DOMAINS) == domains
    assert stats(nsys, export, NVTX_REPORTS) == reports


@pytest.mark.parametrize(
    ("name", "reports"),
    [("cuda-nonvtx-2021", "cuda_api_sum"), ("mpi-saxpy-2022", NVTX_REPORTS)],
)
def test_an_export_without_our_domain_gets_one(nsys, shared_trace, tmp_path, name, reports):
    export = shutil.copy(shared_trace(name), tmp_path / "t.sqlite")
    before = stats(nsys, export, reports)
    assert before.count("\n") > 2
    add(export)
    assert stats(nsys, export, reports) == before


def test_a_failure_changes_nothing(ours):
    Recorded(ours).query(
        "CREATE TRIGGER refuse BEFORE INSERT ON NVTX_EVENTS WHEN NEW.text GLOB '*later*' "
        "BEGIN SELECT RAISE(FAIL, 'refused'); END"
    )
    before = ours.read_bytes()
    with pytest.raises(OSError):
        _convert.add_facts(os.fsencode(ours), FACTS)
    assert ours.read_bytes() == before and list(ours.parent.iterdir()) == [ours]


def test_a_missing_file_is_not_created(tmp_path):
    with pytest.raises(OSError) as raised:
        _convert.add_facts(os.fsencode(tmp_path / "t.sqlite"), FACTS)
    assert raised.value.errno == errno.ENOENT and not list(tmp_path.iterdir())


@pytest.mark.parametrize("room", [-8192, -1, 0, 5000])
@pytest.mark.linux
def test_a_size_limit_raises_no_signal_and_changes_nothing(ours, room):
    before = ours.read_bytes()
    program = f"""if True:
        import resource, signal
        from nvtxauto._native import _convert
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_FSIZE, ({len(before) + room},) * 2)
        try:
            _convert.add_facts(b"t.sqlite", (b"1\\tlong\\ttext=" + b"x" * 50_000,))
        except OSError as error:
            print(error.errno)
    """
    assert python("-c", program, cwd=ours.parent).stdout == f"{errno.EFBIG}\n"
    assert ours.read_bytes() == before and list(ours.parent.iterdir()) == [ours]
