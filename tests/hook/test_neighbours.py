"""Living with other profilers and tracers."""

import contextlib
import json
import os
import socket
import subprocess
import sys

import pytest
from hook.reading import EVALUATOR, MONITORING, SETPROFILE, Read, record, run_program

from support import write


@pytest.mark.only_if(not SETPROFILE)
def test_cprofile_and_a_tracer_work_alongside(tmp_path):
    source = """
        import cProfile, sys
        lines = []
        def tracer(frame, event, argument):
            lines.append(event)
            return tracer
        def work(): pass
        def main():
            with cProfile.Profile() as other:
                work()
            if hasattr(sys, "monitoring"):
                sys.monitoring.restart_events()
            sys.settrace(tracer)
            work()
            sys.settrace(None)
            for entry in other.getstats():
                if entry.code is work.__code__:
                    print(entry.callcount, lines)
    """
    trace = record(tmp_path, source, include="__main__")
    assert trace.outline() == "main(work work)"
    assert trace.result.stdout == "1 ['call', 'line', 'return']\n"


@pytest.mark.linux
@pytest.mark.only_if(sys.version_info[:2] in ((3, 10), (3, 11), (3, 13)))
@pytest.mark.parametrize("core", ["ctrace", "sysmon"] if MONITORING else ["ctrace"])
def test_coverage_works_alongside(tmp_path, core):
    pytest.importorskip("coverage")
    (tmp_path / "covered.py").write_text("def work():\n    return 1\n")
    source = f"""
        import os, coverage, covered
        os.environ["COVERAGE_CORE"] = {core!r}
        def main():
            covered.work()
            other = coverage.Coverage(data_file=None)
            other.start()
            covered.work()
            other.stop()
            print(other.get_data().lines(covered.__file__))
    """
    trace = record(tmp_path, source, include=["__main__", "covered"])
    assert (trace.outline(), trace.result.stdout) == ("main(work work)", "[2]\n")


class Editor:
    """An editor's end of the Debug Adapter Protocol."""

    def __init__(self, stream):
        self.stream, self.sent, self.unread = stream, 0, []

    def send(self, command, **arguments):
        self.sent += 1
        request = {"seq": self.sent, "type": "request", "command": command, "arguments": arguments}
        body = json.dumps(request).encode()
        self.stream.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.stream.flush()

    def wait_for(self, key, value):
        while not (found := [message for message in self.unread if message.get(key) == value]):
            size = int(self.stream.readline().partition(b":")[2])
            self.stream.readline()
            self.unread.append(json.loads(self.stream.read(size)))
        self.unread.remove(found[0])
        return found[0].get("body")

    def ask(self, command, **arguments):
        self.send(command, **arguments)
        return self.wait_for("request_seq", self.sent)


DEBUGGED = """
    def leaf(): pass
    def work(number):
        leaf()
        return number
    def main():
        for number in range(2):
            work(number)
        leaf()
"""


@pytest.mark.linux
@pytest.mark.only_if(sys.version_info[:2] in ((3, 10), (3, 11), (3, 13)))
@pytest.mark.parametrize("evaluates", ["NO", "YES"] if sys.version_info < (3, 11) else ["NO"])
@pytest.mark.parametrize("first", ["debugger", "profile"])
def test_debugpy_stops_at_a_breakpoint_and_goes_on(tmp_path, first, evaluates):
    """On 3.10, debugpy can put a frame evaluator of its own in the place of ours."""
    pytest.importorskip("debugpy")
    debugged = write(tmp_path / "debugged.py", DEBUGGED)
    source = f"""
        import sys, debugpy, nvtxauto, debugged
        def attach():
            debugpy.connect(("127.0.0.1", int(sys.argv[1])))
            debugpy.wait_for_client()
        if {first == "debugger"}:
            attach()
        with nvtxauto.Profile(False, False, output="trace.sqlite", include="debugged"):
            if {first == "profile"}:
                attach()
            debugged.main()
    """
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        server.settimeout(60)
        script, port = write(tmp_path / "program.py", source), server.getsockname()[1]
        environment = os.environ | {"PYDEVD_USE_FRAME_EVAL": evaluates}
        options = {"cwd": tmp_path, "env": environment, "stderr": subprocess.PIPE, "text": True}
        program = stack.enter_context(
            subprocess.Popen([sys.executable, script, str(port)], **options)
        )
        stack.callback(program.kill)
        connection = stack.enter_context(server.accept()[0])
        connection.settimeout(60)
        editor = Editor(stack.enter_context(connection.makefile("rwb")))
        editor.ask("initialize", adapterID="test")
        editor.ask("attach")
        editor.ask("setBreakpoints", source={"path": str(debugged)}, breakpoints=[{"line": 4}])
        editor.ask("configurationDone")
        for number in "01":
            thread = editor.wait_for("event", "stopped")["threadId"]
            frame = editor.ask("stackTrace", threadId=thread)["stackFrames"][0]
            value = editor.ask("evaluate", expression="number", frameId=frame["id"])["result"]
            assert (frame["name"], frame["line"], value) == ("work", 4, number)
            editor.send("continue", threadId=thread)
        errors = program.communicate(timeout=60)[1]
    assert program.returncode == 0 and "nvtxauto:" not in errors, errors
    trace = Read(tmp_path / "trace.sqlite")
    assert trace.outline() == "main(work(leaf) work(leaf) leaf)"
    if (first, evaluates) == ("debugger", "YES"):
        assert trace.facts("cost")[0]["backend"] == "setprofile"


@pytest.mark.only_if(EVALUATOR)
@pytest.mark.parametrize(
    ("block", "outline"), [("main(), work()", "main work"), ("remove(*arguments), work()", "")]
)
def test_losing_the_evaluator_gets_a_message(tmp_path, block, outline):
    source = f"""
        import ctypes
        api = ctypes.pythonapi
        api.PyInterpreterState_Get.restype = ctypes.c_void_p
        remove = api._PyInterpreterState_SetEvalFrameFunc
        arguments = ctypes.c_void_p(api.PyInterpreterState_Get()), api._PyEval_EvalFrameDefault
        def work(): pass
        def main():
            remove(*arguments), work()
        with profile():
            {block}
    """
    trace = run_program(tmp_path, source)
    assert trace.outline() == outline
    assert "calls are missing" in trace.result.stderr


@pytest.mark.only_if(MONITORING)
def test_tool_ids_of_others_are_left_alone(tmp_path):
    source = """
        import sys
        def work(): pass
        sys.monitoring.use_tool_id(4, "other")
        with profile() as recording:
            work()
        sys.monitoring.use_tool_id(3, "other"), sys.monitoring.use_tool_id(5, "other")
        with recording:
            work()
        print([sys.monitoring.get_tool(tool) for tool in (3, 4, 5)])
    """
    trace = run_program(tmp_path, source)
    assert trace.outline() == "work"
    assert trace.result.stdout == "['other', 'other', 'other']\n"
    assert "tool ids 3, 4 and 5" in trace.result.stderr


@pytest.mark.only_if(not MONITORING)
def test_a_taken_profile_slot_gets_a_message(tmp_path):
    source = """
        import cProfile
        def work(): pass
        with cProfile.Profile() as other, profile(annotate_cfuncs=True):
            work()
        print([s.callcount for s in other.getstats() if s.code is work.__code__])
    """
    trace = run_program(tmp_path, source)
    assert (trace.outline(), trace.result.stdout) == ("", "[1]\n")
    assert "another profiler is active" in trace.result.stderr


@pytest.mark.only_if(not MONITORING)
def test_losing_the_profile_slot_gets_a_message(tmp_path):
    source = "import sys\ndef main():\n    sys.setprofile(None)"
    assert "took the hook's place" in record(tmp_path, source, annotate_cfuncs=True).result.stderr


IN_A_WORKER = """
    import cProfile, sys, threading
    def work(): pass
    def other(*event): pass
    def worker():
        {}
        work(), work()
        has_worked.set()
        may_end.wait()
    has_worked, may_end = threading.Event(), threading.Event()
    thread = threading.Thread(target=worker)
    with profile(include="work", annotate_cfuncs={}):
        {}
        thread.start(), has_worked.wait()
        {}
    may_end.set()
"""
ENDS = "may_end.set(), thread.join()"


@pytest.mark.only_if(not MONITORING)
@pytest.mark.parametrize("traces_c", [False, True])
@pytest.mark.parametrize(
    ("in_worker", "before", "after"),
    [
        ("with cProfile.Profile(): pass", "", ENDS),
        ("sys.setprofile(other)", "", ""),
        ("", "threading.setprofile(other)", ENDS),
        ("", "", ENDS),
    ],
)
def test_another_profiler_in_a_worker_thread(tmp_path, traces_c, in_worker, before, after):
    trace = run_program(tmp_path, IN_A_WORKER.format(in_worker, traces_c, before, after))
    is_displaced = bool(in_worker or before) and (traces_c or SETPROFILE)
    assert trace.outline() == ("" if is_displaced else "work work")
    assert ("took the hook's place" in trace.result.stderr) == is_displaced


@pytest.mark.only_if(not MONITORING)
def test_a_worker_thread_had_another_profiler_first(tmp_path):
    source = """
        import cProfile, threading
        meeting = threading.Barrier(2)
        def worker():
            with cProfile.Profile():
                meeting.wait(), meeting.wait()
        thread = threading.Thread(target=worker)
        thread.start(), meeting.wait()
        with profile(annotate_cfuncs=True):
            meeting.wait(), thread.join()
    """
    assert "took the hook's place" in run_program(tmp_path, source).result.stderr


def test_saving_and_restoring_the_profile_function(tmp_path):
    source = """
        import sys
        def work(): pass
        def main():
            saved = sys.getprofile()
            sys.setprofile(None)
            work()
            sys.setprofile(saved)
            work(), work()
    """
    trace = record(tmp_path, source, annotate_cfuncs=True, include="__main__")
    assert trace.outline() == ("main(work work work)" if MONITORING else "main(work work)")
    assert ("calls are missing" in trace.result.stderr) != MONITORING


@pytest.mark.parametrize("refusal", ["PermissionError", "Refused"])
def test_an_audit_hook_that_refuses_does_not_stop_the_program(tmp_path, refusal):
    source = f"""
        import sys
        class Refused(Exception): pass
        def refuse(event, arguments):
            if event.startswith(("sys.monitoring", "sys.setprofile")):
                raise {refusal}("not here")
        sys.addaudithook(refuse)
        def main():
            print("ran")
    """
    trace = record(tmp_path, source)
    assert trace.result.stdout == "ran\n"
    assert "cannot trace calls: not here" in trace.result.stderr


@pytest.mark.only_if(not MONITORING)
def test_a_later_user_of_extra_slots_hears_only_of_its_own_code(tmp_path):
    source = """
        import ctypes
        freed = []
        free = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(freed.append)
        def main():
            index = ctypes.c_ssize_t(ctypes.pythonapi._PyEval_RequestCodeExtraIndex(free))
            untouched, marked = eval("lambda: 1"), eval("lambda: 2")
            untouched(), marked()
            code = ctypes.py_object(marked.__code__)
            ctypes.pythonapi._PyCode_SetExtra(code, index, ctypes.c_void_p(7))
            del untouched, marked, code
            print(freed)
    """
    assert record(tmp_path, source).result.stdout == "[7]\n"
