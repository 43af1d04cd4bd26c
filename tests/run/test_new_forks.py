"""Our code can be entered in a forked child before Python has called our handler of the fork."""

import sys

import pytest
from hook.reading import FREE_THREADED
from run.running import HAS_REMOTE_EXEC, MANUAL, ask, attached, end, ends_quietly, started, until
from run.traces import callers, calls, ranges

from support import cli, python, write

pytestmark = pytest.mark.linux
# Without the GIL, Python itself runs no pending call in a child that a second thread has forked.
WITH_PENDING_CALLS = pytest.mark.only_if(not FREE_THREADED)

# `early` runs in a child before our handlers, and `c_fork` makes a child that runs none.
PRELUDE = """
    import ctypes, os, select, signal, sys, threading, time, warnings
    warnings.simplefilter("ignore", DeprecationWarning)
    os.register_at_fork(after_in_child=lambda: early())
    c_fork = ctypes.PyDLL(None).fork
    def in_child(): pass
    def in_parent(): pass
    def wait(): assert os.wait()[1] == 0
"""
# It evaluates each line of its input. A child stays in `hold` until the file `go` exists.
SERVER = f"""{PRELUDE}
    def early(): pass
    def hold():
        os.mkdir("held")
        while not os.path.exists("go"): time.sleep(0.005)
    def fork():
        if child := os.fork(): return child
        while not os.path.exists("stop"):
            in_child()
            os.makedirs("works", exist_ok=True)
            time.sleep(0.005)
        os._exit(0)
    while True:
        if select.select([0], [], [], 0.01)[0]:
            if not (line := sys.stdin.readline()): break
            print(eval(line), flush=True)
"""


def run(folder, source):
    result = python(write(folder / "main.py", PRELUDE + source), cwd=folder, timeout=60)
    assert not result.stderr
    return result.stdout.split()


@pytest.mark.parametrize(
    "early",
    [
        "profile.enable()",
        "thread = threading.Thread(target=profile.enable); thread.start(); thread.join()",
    ],
)
def test_a_handler_enables_a_profile(tmp_path, early):
    source = f"""
    import nvtxauto
    profile = nvtxauto.Profile(quiet=True)
    def early(): {early}
    if os.fork() == 0:
        in_child()
        print(len(profile.trace().calls("in_child")), flush=True)
        os._exit(0)
    wait()
    """
    assert run(tmp_path, source) == ["1"]


def test_a_handler_replaces_the_parents_profile(tmp_path):
    source = """
    import nvtxauto
    def early():
        global own
        parents.disable()
        own = nvtxauto.Profile(output="child.sqlite", quiet=True)
        own.enable()
    with nvtxauto.Profile(output="parent.sqlite", quiet=True) as parents:
        if os.fork() == 0:
            in_child()
            own.close()
            os._exit(0)
        wait()
        in_parent()
    """
    run(tmp_path, source)
    for own, other in ("parent", "child"), ("child", "parent"):
        found = calls(tmp_path / f"{own}.sqlite")
        assert (found[f"in_{own}"], found[f"in_{other}"]) == (1, 0)


def test_a_handler_opens_a_region(tmp_path):
    source = """
    import nvtxauto
    def early(): block.__enter__()
    block = nvtxauto.region("early")
    @nvtxauto.nsys_profile(capture="manual", output="out", quiet=True)
    def main():
        if (child := os.fork()) == 0:
            in_child()
            block.__exit__()
            os._exit(0)
        wait()
        print(child)
    main()
    """
    (child,) = run(tmp_path, source)
    assert calls(tmp_path / f"out/pid{child}/early.sqlite")["in_child"] == 1


@pytest.mark.parametrize("fork", ["os.fork", "c_fork"])
def test_a_child_that_leaves_a_region_does_not_close_its_parents(tmp_path, fork):
    source = f"""
    import nvtxauto
    def early(): block.__exit__()
    block = nvtxauto.region("open")
    @nvtxauto.nsys_profile(capture="manual", output="out", quiet=True)
    def main():
        with block:
            if {fork}() == 0:
                sys.exit()
            wait()
            in_parent()
    main()
    """
    run(tmp_path, source)
    assert calls(tmp_path / "out/open.sqlite")["in_parent"] == 1


def test_a_child_of_c_code_does_not_end_its_parents_part_in_a_run(tmp_path):
    source = f"""{PRELUDE}
    if c_fork() == 0:
        sys.exit()
    wait()
    print(os.getpid(), flush=True)
    input()
    in_parent()
    print(flush=True)
    sys.stdin.read()
    """
    with started(*MANUAL, write(tmp_path / "main.py", source), cwd=tmp_path) as program:
        with attached(int(program.stdout.readline()), "-o", "t", cwd=tmp_path) as attach:
            ask(program)
            end(attach)
    assert calls(tmp_path / "t")["in_parent"] == 1


def test_a_child_of_c_code_takes_a_rank_for_itself(tmp_path):
    source = f"""{PRELUDE}
    if c_fork() == 0:
        os.environ["RANK"] = "3"
        in_child()
        sys.exit()
    wait()
    in_parent()
    """
    cli("-o", "t.sqlite", write(tmp_path / "main.py", source), cwd=tmp_path)
    (child,), (parent,) = (callers(tmp_path / "t.sqlite", f"in_{w}") for w in ("child", "parent"))
    assert (child["role"], child["rank"]) == ("fork", "3") and "rank" not in parent


@WITH_PENDING_CALLS
def test_a_signal_handler_raises_out_of_a_fork_that_overlaps_another(tmp_path):
    source = """
    from nvtxauto._base import system
    def early(): pass
    def fork_on_thread():
        signal.pthread_sigmask(signal.SIG_SETMASK, [])  # It has inherited the handler's.
        try:
            if os.fork() == 0:
                for _ in range(1000): time.sleep(0.01)
                os._exit(1)
        except KeyboardInterrupt:
            os._exit(0)
        print(os.wait()[1], flush=True)
    def before():
        if threading.get_native_id() == os.getpid():
            thread = threading.Thread(target=fork_on_thread)
            thread.start()
            thread.join()
            os._exit(0)
    signal.signal(signal.SIGUSR1, signal.default_int_handler)
    system.at_fork(before=before, after_in_child=lambda: os.kill(os.getpid(), signal.SIGUSR1))
    os.fork()
    """
    assert run(tmp_path, source) == ["0"]


@pytest.mark.only_if(sys.version_info >= (3, 12))  # Earlier, no turn interrupts such a thread.
@WITH_PENDING_CALLS
def test_pending_calls_work_in_a_child_that_was_forked_during_the_listeners_turn(tmp_path):
    """The main thread lets go of the GIL only for that turn, so the other one forks just then."""
    source = """
    from nvtxauto._tracing import following
    def early(): pass
    ran, is_spinning, is_done = [], False, False
    callback = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(lambda _: ran.append(1) or 0)
    def fork():
        global is_done
        while not is_spinning: time.sleep(0.001)
        sys.setswitchinterval(0.005)
        if os.fork() == 0:
            ctypes.pythonapi.Py_AddPendingCall(callback, None)
            for _ in range(1000): ran or time.sleep(0.01)
            os._exit(not ran)
        is_done = True
        print(os.wait()[1])
    answering, answered = threading.Event(), threading.Event()
    following.on_listener(lambda: answering.set() or answered.wait())
    answering.wait()
    sys.setswitchinterval(100)
    threading.Thread(target=fork).start()
    is_spinning = True
    while not is_done: pass
    answered.set()
    """
    assert run(tmp_path, source) == ["0"]


@pytest.mark.parametrize("other_fork", ["ends", "never ends"])
def test_the_listener_comes_back_after_forks_that_overlap(tmp_path, other_fork):
    """The main thread is blocked when the other fork ends. One that does not holds up no exit."""
    source = f"""
    def early(): pass
    def hold():
        if threading.get_native_id() != os.getpid():
            is_held.set()
            go.wait()
    def listens():
        return len(os.listdir("/proc/self/task")) > threading.active_count()
    def fork_and_look():
        os.fork() or os._exit(0)
        for _ in range(1000): listens() or time.sleep(0.01)
        print(listens())
    is_held, go = threading.Event(), threading.Event()
    os.register_at_fork(before=hold)  # It runs after ours.
    from nvtxauto._base.channel import Channel
    from nvtxauto._tracing import following
    following.Follower(Channel("test-of-nobody")).listen(asks=False)
    other = threading.Thread(target=fork_and_look, daemon=True)
    other.start()
    is_held.wait()
    os.fork() or os._exit(0)
    if {other_fork == "ends"}:
        go.set()
        other.join()
    """
    assert run(tmp_path, source) == ["True"] * (other_fork == "ends")


def test_the_last_flush_can_be_set_up_off_the_main_thread(tmp_path):
    """Under nsys, the thread that follows a fork does that."""
    source = """
    from nvtxauto._tracing.last_flush import follow_fork
    thread = threading.Thread(target=follow_fork, args=[lambda: print("flushed", flush=True)])
    thread.start()
    thread.join()
    os._exit(0)
    """
    assert run(tmp_path, source) == ["flushed"]


@pytest.mark.only_if(HAS_REMOTE_EXEC)
def test_attach_reaches_a_child_in_an_earlier_handler(tmp_path):
    with started(write(tmp_path / "main.py", SERVER), cwd=tmp_path) as server:
        ask(server, "(early := hold)")
        cli("attach", server.pid, "--duration=1ms", cwd=tmp_path)  # It leaves our handlers there.
        child = int(ask(server, "fork()"))
        until((tmp_path / "held").exists)
        with attached(child, "-o", "t", cwd=tmp_path) as attach:
            (tmp_path / "go").touch()
            until((tmp_path / "works").exists)
            end(attach)
        (tmp_path / "stop").touch()
        ask(server, "wait()")
        ends_quietly(server)
    assert calls(tmp_path / "t")["in_child"] > 0


def test_a_request_inside_our_own_handler_is_kept(tmp_path):
    """The script of `attach` can run at any line of the main thread."""
    source = """
    from nvtxauto._base import system
    def early(): pass
    system.at_fork(after_in_child=lambda: guest.invite("somewhere"))
    from nvtxauto._tracing import guest
    entered = threading.Event()
    guest._enter = lambda address: print(address, flush=True) or entered.set()
    if os.fork() == 0:
        os._exit(not entered.wait(20))
    wait()
    """
    assert run(tmp_path, source) == ["somewhere"]


@pytest.mark.only_if(HAS_REMOTE_EXEC)
def test_a_window_opens_in_an_earlier_handler(tmp_path):
    with started(write(tmp_path / "main.py", SERVER), cwd=tmp_path) as server:
        ask(server, "(early := hold)")
        with attached(server.pid, "--window=hold:1", "-o", "t.sqlite", cwd=tmp_path) as attach:
            child = int(ask(server, "fork()"))
            until((tmp_path / "held").exists)
            (tmp_path / "go").touch()
            end(attach, None)
        (tmp_path / "stop").touch()
        ask(server, "wait()")
        ends_quietly(server)
    assert [row[0] for row in ranges(tmp_path / "t.sqlite") if "(hold)" in row[4]] == [child]
