"""Handles in a wait, command lines, and the supervisor that runs beside a program."""

import _thread
import _winapi
import subprocess
import sys
import threading

import pytest
from run.running import started

import nvtxauto
from nvtxauto._base import channel, processes, system
from nvtxauto._base.system import supervising
from support import python, write


@pytest.fixture
def connected():
    """A listener, a client's end of a connection, and the server's."""
    address, listener = channel.listen()
    ends = listener, system.connect(address)[0], system.accept(listener)[0]
    yield ends
    for each in ends:
        system.disconnect(each)


def test_a_process_is_readable_once_it_has_ended(connected):
    with subprocess.Popen([sys.executable, "-Sc", "input()"], stdin=subprocess.PIPE) as child:
        handle = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, child.pid)
        assert supervising.readable([*connected, handle], 0.01) == []
        threading.Timer(0.05, child.kill).start()
        assert supervising.readable([*connected, handle]) == [handle]
        _winapi.CloseHandle(handle)


@pytest.mark.parametrize("wait", [supervising.readable, lambda ends: system.receive(ends[1])])
def test_ctrl_c_ends_a_wait_and_loses_nothing(connected, wait):
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, _thread.interrupt_main).start()
        wait(connected)
    system.send(connected[2], channel.pack("after"))
    assert channel.unpack(system.receive(connected[1])) == ("after",)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (r'"C:\a b\" "c d" e', ["C:\\a b\\", "c d", "e"]),
        (r'p a\\b d"e f"g  ""', ["p", r"a\\b", "de fg", ""]),
        (r'p a\\\"b a\\\\"b c" d', ["p", r"a\"b", r"a\\b c", "d"]),
        ('p a"b"" c d', ["p", 'ab" c d']),
    ],
)
def test_a_command_line_is_split_as_the_c_library_does(line, words):
    assert processes.words_of_line(line) == words


def test_a_detached_supervisor_holds_no_pipe_of_the_program_open(tmp_path):
    source = """
        import os, nvtxauto
        reading, writing = os.pipe()
        os.set_inheritable(writing, True)
        @nvtxauto.nsys_profile(output="out", quiet=True)
        def task():
            os.close(writing), os.close(1)
            assert os.read(reading, 1) == b""
            os.read(0, 1)
        task()
    """
    with started(write(tmp_path / "main.py", source), cwd=tmp_path) as program:
        assert program.stdout.read() == ""
        [supervisor] = filter(processes.is_python, processes.descendants_of(program.pid))
        program.stdin.close()
        assert (program.wait(), program.stderr.read()) == (0, "")
    assert not system.is_alive(supervisor)
    assert nvtxauto.load(tmp_path / "out/task.sqlite").tree().find("task")


def test_a_program_does_not_wait_for_a_supervisor_that_stays_on_for_another(tmp_path):
    source = """
        import subprocess, sys, nvtxauto
        from nvtxauto._base import channel, system
        system.windows._EXIT_MS = 10**9
        @nvtxauto.nsys_profile(output="out", quiet=True)
        def task():
            connect = f"Channel({channel._channels[-1]._address!r}).ask('needs-spool')"
            code = f"from nvtxauto._base.channel import *; {connect}; print(flush=True); input()"
            child = subprocess.Popen([sys.executable, "-c", code], stdin=-1, stdout=-1)
            child.stdout.readline()
            return child
        task().communicate(b"end")
    """
    assert python(write(tmp_path / "main.py", source), cwd=tmp_path, timeout=60).stderr == ""


def test_the_names_of_flytes_plugin_import():
    from nvtxauto._tracing import flyte_report, flyte_tasks  # noqa: F401

    assert (nvtxauto.under_nsys(), nvtxauto.session_name()) == (False, "")
