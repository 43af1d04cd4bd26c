"""Whatever the program has done to its process, a capture opens and closes without a sign of it."""

import os
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

import pytest
from tracing.reading import counts

from support import WINDOWS, python, write


class Way(NamedTuple):
    """A way to trace `captured()`, which calls `work`."""

    flags: list
    definition: str
    trace: str


LAUNCH = ["-m", "nvtxauto", "-q"]
WAYS = {
    "run": Way([*LAUNCH, "-o", "t.sqlite"], "captured = step", "t.sqlite"),
    "window": Way([*LAUNCH, "--window=step:1", "-oout"], "captured = step", "out/step_1.sqlite"),
    "region": Way(
        [*LAUNCH, "--capture=manual", "-oout"],
        "def captured():\n    with nvtxauto.region('r'): step()",
        "out/r.sqlite",
    ),
    "profile": Way(
        [],
        "profile = nvtxauto.Profile(output='t.sqlite', annotate_cfuncs=False, exclude='absent')\n"
        "def captured():\n    with profile: step()",
        "t.sqlite",
    ),
    "nsys_profile": Way(
        [],
        "def captured():\n    with nvtxauto.region('r'): step()\n"
        "main = nvtxauto.nsys_profile(capture='manual', output='out', quiet=True)(main)",
        "out/r.sqlite",
    ),
}
every_way = pytest.mark.parametrize("way", WAYS)


def run_main(folder, way, body, before="", step="pass", flags=(), **options):
    """Run a program whose `main` is `body`. Returns its result, having checked the trace."""
    source = (
        f"import os, sys, nvtxauto\n{textwrap.dedent(before)}\n"
        f"def work(): pass\ndef step():\n    work()\n    {step}\n"
        f"def main():\n{textwrap.indent(textwrap.dedent(body), '    ')}\n"
        f"{WAYS[way].definition}\nmain()\n"
    )
    write(folder / "main.py", source)
    result = python(*flags, *WAYS[way].flags, "main.py", cwd=folder, timeout=120, **options)
    assert "Traceback" not in result.stderr, result.stderr
    assert counts(folder / WAYS[way].trace)["work"] >= 1, result.stderr
    return result


# Every function of these modules is replaced by one that records its call, and then works.
SPIES = """
    import _thread, builtins, gc, io, marshal, signal, threading, time, types
    heard = []
    def spy(module, name, real):
        def call(*arguments, **keywords):
            heard.append(name)
            return real(*arguments, **keywords)
        return module.__dict__, name, real, call
    modules = [_thread, builtins, gc, io, marshal, os, os.path, signal, sys, threading]
    modules += [sys.modules[name] for name in (os.name, "_winapi", "msvcrt") if name in sys.modules]
    modules += [time, sys.monitoring] if sys.version_info >= (3, 12) else [time]
    kinds = (types.FunctionType, types.BuiltinFunctionType)
    spies = [spy(m, n, f) for m in modules for n, f in vars(m).items() if type(f) in kinds]
    def listen():
        for names, name, _, call in spies: names[name] = call
    def stop_listening():
        for names, name, real, _ in spies: names[name] = real
"""


@every_way
def test_nothing_that_can_be_patched_is_called(tmp_path, way):
    body = "listen(); captured(); stop_listening(); print(heard)"
    assert run_main(tmp_path, way, body, SPIES).stdout == "[]\n"


@pytest.mark.parametrize(
    "making", ["with Profile(output='t.sqlite', budget='5%'): work()", "decorated()"]
)
def test_nor_by_a_profile_or_a_run_that_begins_meanwhile(tmp_path, making):
    source = f"""
        from nvtxauto import Profile, nsys_profile
        def work(): pass
        decorated = nsys_profile(output="out", quiet=True)(work)
        Profile(output="first").close()  # The first one with an output imports the converter.
        listen()
        {making}
        stop_listening()
        print(heard)
    """
    write(tmp_path / "main.py", "import os, sys" + textwrap.dedent(SPIES) + textwrap.dedent(source))
    assert python("main.py", cwd=tmp_path).stdout == "[]\n"
    [trace] = tmp_path.rglob("*.sqlite")
    assert counts(trace)["work"] >= 1


@every_way
def test_nothing_is_imported_and_no_child_is_started(tmp_path, way):
    before = """
        import signal
        from nvtxauto._base.processes import child_lister
        heard = []
        if hasattr(signal, "SIGCHLD"):
            signal.signal(signal.SIGCHLD, lambda *_: print("SIGCHLD"))
        def audit(event, arguments):
            if event in ("import", "os.fork", "os.posix_spawn", "subprocess.Popen"):
                heard.append((event, arguments[:1]))
    """
    body = """
        # On Windows, the supervisor of `nsys_profile` is a child.
        earlier = child_lister()(os.getpid()) if os.name == "nt" else []
        sys.addaudithook(audit)
        captured()
        print(heard, [pid for pid in child_lister()(os.getpid()) if pid not in earlier])
    """
    assert run_main(tmp_path, way, body, before).stdout == "[] []\n"


@every_way
@pytest.mark.linux
def test_a_file_system_that_is_not_there(tmp_path, way):
    pytest.importorskip("pyfakefs")
    before = "from pyfakefs.fake_filesystem_unittest import Patcher"
    body = "with Patcher():\n    captured()\n    print(set(os.listdir('/')) - {'tmp'})"
    assert run_main(tmp_path, way, body, before, env={"TMPDIR": "/tmp"}).stdout == "set()\n"


HARDSHIPS = {
    "no descriptor": """
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
        try:
            while True: os.open(os.devnull, os.O_RDONLY)
        except OSError: pass
    """,
    "closed descriptors": "os.closerange(3, 1024)",
    "no imports": "sys.meta_path.clear(); sys.path.clear(); kept = sys.modules.copy(); "
    "sys.modules.clear()",
    "no environment": "os.environ.clear(); os.chdir('/')",
    "closed umask": "os.umask(0o777)",
    "mocks that say yes": "mock.patch('os.path.exists', return_value=True).start(); "
    "mock.patch('builtins.open').start(); "
    "mock.patch.dict(sys.modules, asyncio=mock.Mock()).start()",
}


def _marks(hardship):
    return [pytest.mark.linux] if hardship in ("no descriptor", "closed umask") else []


@every_way
@pytest.mark.parametrize("hardship", [pytest.param(each, marks=_marks(each)) for each in HARDSHIPS])
def test_a_readable_trace_after(tmp_path, way, hardship):
    body = f"{textwrap.dedent(HARDSHIPS[hardship])}\ncaptured()\nprint('finished')"
    result = run_main(tmp_path, way, body, "from unittest import mock")
    assert result.stdout == "finished\n" and not list(tmp_path.rglob("*.spool"))
    assert (tmp_path / WAYS[way].trace).stat().st_mode & 0o600 == 0o600


@pytest.mark.only_if(not WINDOWS and os.geteuid() == 0)
@pytest.mark.unsanitized
@pytest.mark.parametrize("way", ["run", "window", "region", "nsys_profile"])
def test_a_readable_trace_after_a_chroot(tmp_path, way):
    (tmp_path / "jail").mkdir()
    result = run_main(tmp_path, way, "os.chroot('jail'); os.chdir('/'); captured()")
    assert (result.stderr, os.listdir(tmp_path / "jail")) == ("", [])


@pytest.mark.only_if(not WINDOWS and os.geteuid() == 0)
@pytest.mark.unsanitized
def test_a_profile_in_a_chroot_keeps_its_spool_and_says_so(tmp_path):
    (tmp_path / "jail").mkdir()
    code = "import os, nvtxauto\ndef work(): pass\nwith nvtxauto.Profile(output='t.sqlite'):\n"
    said = python("-c", code + "    os.chroot('jail'); work()", cwd=tmp_path).stderr
    assert "nvtxauto recover" in said and "Traceback" not in said
    python("-m", "nvtxauto", "recover", "t.sqlite.spool", cwd=tmp_path)
    assert counts(tmp_path / "t.sqlite")["work"] == 1


@pytest.mark.parametrize("way", ["run", "window"])
@pytest.mark.linux
def test_a_timer_that_is_alive_at_exit_does_not_fire(tmp_path, way):
    """The program stops its supervisor, so it would meet the timer if it waited for anything."""
    step = (
        "global out; out = open('result', 'w'); out.write('kept'); "
        "os.system(f'(while grep -qs State:.[RSD] /proc/{os.getpid()}/status; do sleep 0.05; done; "
        "kill -CONT {os.getppid()}) >/dev/null 2>&1 &'); "
        "os.kill(os.getppid(), signal.SIGSTOP); signal.alarm(20); sys.exit()"
    )
    flags = [flag.replace("step:1", "step:1-2") for flag in WAYS[way].flags]
    write(tmp_path / "main.py", f"import os, signal, sys\ndef step():\n    {step}\nstep()")
    python(*flags, "main.py", cwd=tmp_path)
    assert (tmp_path / "result").read_text() == "kept"
    [trace] = tmp_path.rglob("*.sqlite")
    assert counts(trace)["step"] == 1


@pytest.mark.parametrize("way", ["window", "region", "profile", "nsys_profile"])
@pytest.mark.parametrize("exception", ["TimeoutError", "RuntimeError", "KeyboardInterrupt"])
@pytest.mark.linux
def test_a_handlers_exception_reaches_the_program_while_a_capture_closes(tmp_path, way, exception):
    before = f"""
        import signal, time
        def handler(*_): raise {exception}("mine")
        signal.signal(signal.SIGALRM, handler)
    """
    step = "[work() for _ in range(500_000)]; signal.setitimer(signal.ITIMER_REAL, 0.005)"
    body = f"""
        try:
            captured()
            for _ in range(500): time.sleep(0.01)
        except {exception} as error:
            print(error)
    """
    result = run_main(tmp_path, way, body, before, step)
    assert result.stdout == "mine\n" and "mine" not in result.stderr
    assert counts(tmp_path / WAYS[way].trace)["work"] == 500_001


def test_a_handler_at_any_line_of_a_region_leaves_the_next_one_whole(tmp_path):
    source = """
        import gc, itertools, linecache, sys, nvtxauto
        gc.disable()  # A collection would be one more range.
        def wanted(): pass
        for moment in itertools.count():
            lines = itertools.count()
            def tracer(frame, event, argument):
                if not frame.f_code.co_filename.endswith(("captures.py", "channel.py")):
                    return None
                # No handler runs between a `with` block's end and its __exit__, or at a `try`.
                text = linecache.getline(frame.f_code.co_filename, frame.f_lineno).strip()
                is_line = event == "line" and not text.startswith(("with ", "try:"))
                if is_line and next(lines) == moment:
                    raise TimeoutError
                return tracer
            sys.settrace(tracer)
            try:
                with nvtxauto.region("interrupted", attach=False):
                    pass
                break
            except TimeoutError:
                pass
            finally:
                sys.settrace(None)
            assert not gc.callbacks, moment
            with nvtxauto.region("next", reports=()):
                wanted()
        assert next(lines) <= moment, "an exception was swallowed"
        print(moment)
    """
    write(tmp_path / "main.py", source)
    result = python(*WAYS["region"].flags, "main.py", cwd=tmp_path)
    found = [counts(trace) for trace in tmp_path.glob("out/next*.sqlite")]
    assert len(found) == int(result.stdout) > 50
    assert all(each == {"next": 1, "wanted": 1} for each in found)


def test_a_handler_at_any_line_of_the_tracers_end_leaves_a_whole_trace(tmp_path):
    source = """
        import itertools, linecache, sys, nvtxauto
        def wanted(): pass
        for moment in itertools.count():
            lines = itertools.count()
            def tracer(frame, event, argument):
                if not frame.f_code.co_filename.endswith("tracer.py"):
                    return None
                text = linecache.getline(frame.f_code.co_filename, frame.f_lineno).strip()
                is_line = event == "line" and not text.startswith(("with ", "try:"))
                if is_line and next(lines) == moment:
                    raise TimeoutError
                return tracer
            try:
                with nvtxauto.region("interrupted", reports=()):
                    wanted()
                    sys.settrace(tracer)
                break
            except TimeoutError:
                pass
            finally:
                sys.settrace(None)
        print(moment + 1)
    """
    write(tmp_path / "main.py", source)
    result = python(*WAYS["region"].flags, "--include=__main__:wanted", "main.py", cwd=tmp_path)
    found = [counts(trace)["wanted"] for trace in tmp_path.glob("out/*.sqlite")]
    assert found == [1] * int(result.stdout) and len(found) > 30
    assert result.stderr == ""


@pytest.mark.parametrize("resets", ["", "signal.signal(signal.SIGINT, signal.SIG_DFL); "])
def test_a_handlers_exception_is_no_failure_of_on_region(tmp_path, resets):
    source = f"""
        import signal, nvtxauto
        def handler(number, frame): {resets}raise TimeoutError
        signal.signal(signal.SIGINT, handler)
        interrupted = lambda result: signal.raise_signal(signal.SIGINT)
        try:
            nvtxauto.nsys_profile(on_region=interrupted, quiet=True)(lambda: None)()
        except TimeoutError:
            print("checkpoint")
    """
    result = python(write(tmp_path / "main.py", source), cwd=tmp_path)
    assert (result.stdout, result.stderr) == ("checkpoint\n", "")


@every_way
def test_the_program_has_files_named_like_standard_modules(tmp_path, way):
    # Those that Python itself loads, before it looks beside the script, cannot be replaced.
    listing = "import runpy, sys, __future__; print(*sys.modules)"
    taken = {name.partition(".")[0] for name in python("-c", listing, cwd=tmp_path).stdout.split()}
    names = {name for name in sys.stdlib_module_names if name[0] != "_"}
    names -= taken | set(sys.builtin_module_names)
    for name in names:
        write(tmp_path / f"{name}.py", f"print('imported {name}')")
    imports = "import json, random, threading"
    untraced = python(write(tmp_path / "untraced.py", imports), cwd=tmp_path).stdout
    assert untraced.startswith("imported json\nimported random\n")
    assert run_main(tmp_path, way, f"captured()\n{imports}").stdout == untraced


def test_a_profile_prints_its_tree_beside_the_programs_own_random(tmp_path):
    write(tmp_path / "random.py", "SEED = 1")
    source = "import nvtxauto, random\ndef work(): pass\nwith nvtxauto.Profile() as p: work()\n"
    write(tmp_path / "main.py", source + "p.print_tree(min_percent=0)")
    assert "work" in python("main.py", cwd=tmp_path).stdout


@every_way
def test_warnings_as_errors(tmp_path, way):
    flags = ["-W", "error", "-X", "warn_default_encoding", "-X", "dev", "-bb"]
    said = run_main(tmp_path, way, "captured()", flags=flags).stderr
    assert said.count("\n") == (way == "profile")  # of its pattern that matches nothing
    assert way in ("run", "profile") or Path(tmp_path, "out/report.html").exists()


@pytest.mark.parametrize("way", ["run", "window", "region"])
@pytest.mark.linux
def test_a_limit_on_the_size_of_files_stops_the_recording_only(tmp_path, way):
    before = """
        import resource, signal
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
    """
    result = run_main(tmp_path, way, "captured()", before, "[work() for _ in range(100_000)]")
    assert "recording stopped" in result.stderr and "ulimit -f" in result.stderr


@pytest.mark.linux
def test_a_note_to_a_closed_pipe_raises_no_signal(tmp_path):
    source = """
        import os, signal, nvtxauto
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        reading, writing = os.pipe()
        os.dup2(writing, 2), os.close(reading)
        with nvtxauto.Profile(exclude="absent"): pass
        print("finished")
    """
    assert python(write(tmp_path / "main.py", source), cwd=tmp_path).stdout == "finished\n"
