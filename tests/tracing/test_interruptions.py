"""Signal handlers and failures that arrive in the middle of nvtxauto's own work."""

import pytest
from hook.reading import run_program

from support import python, write

# A trace function stands in for a signal handler, since it can choose its moment. Each round
# interrupts one step at another line, and then checks that the profile still does as told.
AT_EVERY_LINE = """
    import gc, itertools, linecache, sys
    from nvtxauto._native import _hook

    MODULES = "nvtxauto._tracing.tracer", "nvtxauto._tracing.profile"
    def wanted(): pass
    def unwanted(): pass
    def earlier(): pass

    def interrupt(step, moment, handler):
        lines = itertools.count()
        def tracer(frame, event, argument):
            if frame.f_globals["__name__"] not in MODULES:
                return None
            # No handler runs between a `with` block's end and its __exit__, or at a `try`.
            text = linecache.getline(frame.f_code.co_filename, frame.f_lineno).strip()
            if event == "line" and not text.startswith(("with ", "try:")) and next(lines) == moment:
                handler()
            return tracer
        sys.settrace(tracer)
        try:
            step()
        except KeyboardInterrupt:
            pass
        sys.settrace(None)
        return next(lines) > moment

    def ctrl_c():
        raise KeyboardInterrupt

    recording = profile(include="__main__:*wanted")
    enable, disable = recording.enable, recording.disable
    for moment in itertools.count():
        with nvtxauto.Profile(include="__main__:earlier") as other:
            earlier()
        if STEP is disable:
            enable()
        was_interrupted = interrupt(STEP, moment, HANDLER)
        if ENDS_FIRST:
            disable()
            unwanted()
            assert _hook.on_collection not in gc.callbacks, moment
        enable()
        wanted()
        disable()
        unwanted()
        other.close()
        if not was_interrupted:
            break
    recording.close()
    print(moment + 1)
"""


@pytest.mark.parametrize("ends_first", [False, True])
@pytest.mark.parametrize(
    ("step", "handler"),
    [("enable", "ctrl_c"), ("disable", "ctrl_c"), ("enable", "disable"), ("disable", "enable")],
)
def test_a_handler_at_any_line_leaves_the_profile_usable(tmp_path, step, handler, ends_first):
    source = AT_EVERY_LINE.replace("STEP", step).replace("HANDLER", handler)
    trace = run_program(tmp_path, source.replace("ENDS_FIRST", str(ends_first)))
    rounds = int(trace.result.stdout)
    assert rounds > 10
    assert trace.counts() == {"wanted": rounds}
    assert trace.result.stderr == ""


@pytest.mark.parametrize("exception", ["SystemExit", "KeyboardInterrupt", "TimeoutError"])
def test_a_handlers_exception_in_a_window_callback_reaches_the_program(tmp_path, exception):
    source = f"""
        import signal
        from nvtxauto._tracing import tracer as _tracer
        def handler(*_):
            print("handled")
            raise {exception}(7)
        def step():
            for _ in range(1000): pass
        signal.signal(signal.SIGINT, handler)
        # The callback gets the window's index.
        windows = (("never", 1, 1),) * signal.SIGINT + (("step", 1, 1),)
        _tracer.watch(windows, signal.raise_signal, int)
        try:
            step()
        except {exception} as error:
            print(error.args)
    """
    result = python(write(tmp_path / "program.py", source), cwd=tmp_path)
    assert (result.stdout, result.stderr) == ("handled\n(7,)\n", "")


@pytest.mark.linux  # Wine does not tell that an open file has been deleted.
@pytest.mark.parametrize("output", [None, "scratch/trace.sqlite"])
def test_the_program_may_delete_the_folder_of_the_spool(tmp_path, output):
    source = f"""
        import os, shutil, nvtxauto
        os.mkdir("scratch")
        profile = nvtxauto.Profile(output={output!r})
        for _ in range(2):
            with profile:
                shutil.rmtree("scratch", ignore_errors=True)
        print("ran")
    """
    script = write(tmp_path / "program.py", source)
    result = python(script, cwd=tmp_path, env={"TMPDIR": str(tmp_path / "scratch")})
    assert result.stdout == "ran\n"
    assert "was deleted while in use" in result.stderr and "Traceback" not in result.stderr


@pytest.mark.linux
def test_a_forked_child_leaves_the_notes_to_its_parent(tmp_path):
    source = """
        import os, sys
        def in_parent(): pass
        with profile(include="__main__:in_parent"):
            if not os.fork():
                sys.exit()
            os.wait()
            in_parent()
    """
    trace = run_program(tmp_path, source)
    assert (trace.counts(), trace.result.stderr) == ({"in_parent": 1}, "")
