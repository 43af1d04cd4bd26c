"""Fixtures for what tests need from outside. With NVTXAUTO_TEST_NO_SKIPS, a skip fails."""

import lzma
import os
import signal
import tempfile
from pathlib import Path

import pytest
from sketches import Sketch

from support import SHARED, WINDOWS, find_nsys

# What Windows does not even import. A single test, or a file that imports, has the mark `linux`.
LINUX_ONLY = [
    "cpython",
    "gpu",
    "nsys",
    "plugins/test_flyte.py",
    "plugins/test_notebook.py",
    "project",
    "pytorch",
    "recorder/test_last_flush.py",
    "run/test_supervisor.py",
    "views/test_report.py",
]
collect_ignore = LINUX_ONLY if WINDOWS else ["windows"]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _forbid_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _forbid_skip((yield))


def _forbid_skip(report):
    forbidden = os.environ.get("NVTXAUTO_TEST_NO_SKIPS")
    if report.skipped and forbidden and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"a skip is a failure in CI: {report.longrepr}"
    return report


def pytest_configure(config):
    config.addinivalue_line("markers", "only_if(condition): the test applies to some Pythons only")
    config.addinivalue_line("markers", "linux: the test needs what only Linux has, such as fork")
    config.addinivalue_line("markers", "unsanitized: it caps, measures or fills memory: no ASan")


def _applies(item):
    needs_linux = {"nsys", "browser", "open_folder"}.intersection(item.fixturenames)
    given = item.callspec.params.values() if hasattr(item, "callspec") else ()
    needs_linux |= {"nsys", "nsys+hook"}.intersection(p for p in given if type(p) is str)
    if WINDOWS and (needs_linux or item.get_closest_marker("linux")):
        return False
    return all(marker.args[0] for marker in item.iter_markers("only_if"))


def pytest_collection_modifyitems(config, items):
    """Deselect tests of what this Python or system lacks. Unlike a skip, nothing is missing."""
    for item in items:
        if "browser" in item.fixturenames:  # Chromium has an allocator of its own.
            item.add_marker("unsanitized")
    other = [item for item in items if not _applies(item)]
    config.hook.pytest_deselected(items=other)
    items[:] = [item for item in items if item not in other]


@pytest.fixture(scope="session", autouse=True)
def private_temporary_folder():
    """An nsys deletes the sessions that other versions, in other test runs, keep in TMPDIR."""
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("TMPDIR", folder)
        yield


@pytest.fixture(scope="session", autouse=True)
def deliverable_signals():
    """A background job or nohup ignores these. Children inherit that, but not a handler."""
    for number in () if WINDOWS else (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture(scope="session", autouse=True)
def console_in_utf8():
    """In a console with another code page, a tree that goes into a pipe is drawn in ASCII."""
    if not WINDOWS:
        yield
        return
    from ctypes import windll

    before = windll.kernel32.GetConsoleOutputCP()
    windll.kernel32.SetConsoleOutputCP(65001)
    yield
    windll.kernel32.SetConsoleOutputCP(before)


@pytest.fixture
def sketch(tmp_path):
    """A function that begins a small trace, whose every time is known."""
    return lambda name="trace.sqlite": Sketch(tmp_path / name)


@pytest.fixture(scope="session")
def nsys():
    """The path of a real nsys 2026.1."""
    return find_nsys("2026.1")


@pytest.fixture(scope="session")
def shared_trace(tmp_path_factory):
    """A function from the name of a real GPU trace to its unpacked SQLite file."""
    if not (SHARED / "traces").is_dir():
        pytest.skip(f"the real GPU traces are not in {SHARED / 'traces'}")
    folder = tmp_path_factory.mktemp("shared")

    def unpack(name):
        path = folder / f"{name}.sqlite"
        if not path.exists():
            path.write_bytes(lzma.decompress((SHARED / f"traces/{name}.sqlite.xz").read_bytes()))
        return path

    return unpack


@pytest.fixture
def open_folder():
    """A folder that every user can reach and write to."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o777)
        yield Path(folder)
