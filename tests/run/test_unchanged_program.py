"""The listener, the handlers of a fork and the watched built-ins change nothing for a program."""

import sys

import pytest
from tracing.reading import counts

from support import WINDOWS, cli, write


def output(folder, source):
    script = write(folder / "main.py", source)
    result = cli("--capture", "manual", "-o", "out", script, cwd=folder)
    assert "Exception ignored" not in result.stderr
    return result.stdout.split()


def test_finalizers_start_commands_at_shutdown(tmp_path):
    source = f"""
        import os, sys
        class Cleaner:
            def __del__(self, system=os.system, putenv=os.putenv):
                putenv("WORD", "cleaned")
                system("echo {"%WORD%" if WINDOWS else "$WORD"}")
        sys.cleaner = Cleaner()
    """
    assert output(tmp_path, source) == ["cleaned"]


@pytest.mark.linux
def test_arguments_of_a_command_are_asked_once(tmp_path):
    source = """
        import os, subprocess
        class Place:
            def __fspath__(self):
                print("fspath")
                return "/"
        class Word(str):
            def __str__(self):
                print("str")
                return ""
        subprocess.run(["true", Place(), Word("word")], cwd=Place())
        os.putenv(Word("NAME"), Place())
    """
    assert output(tmp_path, source) == ["fspath"] * 3


@pytest.mark.linux
def test_the_program_gets_its_own_sigurg(tmp_path):
    source = """
        import os, signal, time
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGURG])
        os.kill(os.getpid(), signal.SIGURG)
        time.sleep(0.1)
        print(signal.sigtimedwait([signal.SIGURG], 10) is not None)
    """
    assert output(tmp_path, source) == ["True"]


@pytest.mark.linux
def test_a_signal_handler_raises_out_of_a_fork(tmp_path):
    """The signal comes while the child asks for its orders. A later handler must not drop it."""
    source = """
        import os, signal, sys
        parent = os.getpid()
        def interrupt(event, arguments):
            if event == "marshal.dumps" and os.getpid() != parent and arguments[0][0] == "orders":
                os.kill(os.getpid(), signal.SIGTERM)
        sys.addaudithook(interrupt)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        os.register_at_fork(after_in_child=lambda: [abs(n) for n in range(9)])
        try:
            os.fork() or os._exit(1)
        except SystemExit:
            os._exit(7 if len(os.listdir("/proc/self/task")) == 2 else 2)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert output(tmp_path, source) == ["7"]


@pytest.mark.linux
@pytest.mark.only_if(sys.version_info >= (3, 12))  # Earlier ones do not warn of threads.
def test_the_listener_stays_away_until_a_fork_has_returned(tmp_path):
    """Some releases count the threads, for their warning, after the last handler."""
    source = """
        import os
        def count(): print(len(os.listdir("/proc/self/task")))
        os.register_at_fork(after_in_parent=count)
        os.fork() or os._exit(0)
        os.wait()
        count()
    """
    assert output(tmp_path, source) == ["1", "2"]


@pytest.mark.linux
def test_the_listener_of_a_new_child_sleeps(tmp_path):
    """That is when a daemon closes its descriptors, which is no news outside a capture."""
    source = """
        import os, sys, threading, time, nvtxauto
        asked = []
        def hear(event, arguments):
            if event == "marshal.dumps" and threading.get_native_id() != os.getpid():
                asked.append(os.getpid())
        def child(last):
            os.closerange(3, last)
            time.sleep(0.2)
            print(asked.count(os.getpid()), flush=True)
            os._exit(0)
        sys.addaudithook(hear)
        os.wait() if os.fork() else child(256)
        with nvtxauto.region("open"):
            os.wait() if os.fork() else child(3)
    """
    assert output(tmp_path, source) == ["0", "0"]


@pytest.mark.linux
@pytest.mark.parametrize("step", ["", "send", "receive", "watch_connection"])
def test_a_daemon_has_time_to_open_its_streams_and_stays_in_the_capture(tmp_path, step):
    """It closes its descriptors while the listener sleeps, or just before one of its steps."""
    source = f"""
        import os, threading, time, nvtxauto
        from nvtxauto._base import system
        from nvtxauto._tracing import following
        def before_next(name, action):
            def once(*arguments, plain=getattr(system, name)):
                setattr(system, name, plain)
                action()
                return plain(*arguments)
            setattr(system, name, once)
        def close():
            closed = time.monotonic()
            def connects():
                print(time.monotonic() - closed >= 0.05, flush=True)
                is_back.set()
            before_next("connect", connects)
            os.closerange(3, 256)
            for _ in range(20): os.open(os.devnull, os.O_RDONLY)
        def late(): pass
        with nvtxauto.region("open"):
            if os.fork() == 0:
                is_back = threading.Event()
                if {step!r}:
                    before_next({step!r}, close)
                    following._wake()
                else:
                    close()
                is_back.wait(60)
                with following._lock:
                    late()
                os._exit(0)
            os.wait()
    """
    assert output(tmp_path, source) == ["True"]
    [trace] = tmp_path.glob("out/**/open.sqlite")
    assert counts(trace, "late") == {"late": 1}


@pytest.mark.linux
def test_a_child_that_is_forked_while_its_parent_leaves_a_capture_leaves_too(tmp_path):
    source = """
        import gc, os, threading, time, nvtxauto
        from nvtxauto._tracing.following import _Duty
        def end_late(duty, end=_Duty.end):
            _Duty.end = end
            is_leaving.set()
            has_forked.wait()
            return end(duty)
        def fork():
            is_leaving.wait()
            if os.fork() == 0:
                print(bool(gc.callbacks), flush=True)
                os._exit(0)
            has_forked.set()
            os.wait()
        ready, set_ready = os.pipe()
        if os.fork() == 0:
            is_leaving, has_forked, _Duty.end = threading.Event(), threading.Event(), end_late
            (thread := threading.Thread(target=fork)).start()
            os.write(set_ready, b".")
            thread.join()
            os._exit(0)
        os.read(ready, 1)
        with nvtxauto.region("step"):
            time.sleep(0.2)
        os.wait()
    """
    assert output(tmp_path, source) == ["False"]


def test_an_interrupted_question_leaves_the_channel_to_other_threads(tmp_path):
    source = """
        import sys, threading
        from nvtxauto._tracing.member import _member
        def ask(): return _member.channel.ask("orders", patience_ns=10**9)
        def interrupt(frame, event, function):
            if event == "c_return" and frame.f_code.co_name == "ask":
                raise KeyboardInterrupt
        try:
            sys.setprofile(interrupt)
            ask()
        except KeyboardInterrupt:
            pass
        threading.Thread(target=lambda: print(ask())).start()
    """
    assert output(tmp_path, source) == ["{}"]


@pytest.mark.linux
def test_a_fork_with_a_handler_goes_on_under_a_profile_function(tmp_path):
    source = """
        import os, sys
        os.register_at_fork(after_in_parent=lambda: None)
        sys.setprofile(lambda *event: None)
        os.wait() if os.fork() else os._exit(0)
        print("done")
    """
    assert output(tmp_path, source) == ["done"]
