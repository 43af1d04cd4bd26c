"""Annotations follow the tool and its filters, and keep clear of automatic ranges."""

import os
import sys
import textwrap
from itertools import islice

import pytest
from hook.reading import MEMORY
from scenarios import header_folders

from support import cli, python, run, write


@pytest.mark.parametrize("outputs", [["trace.sqlite"], ["first.sqlite", "trace.sqlite"]])
def test_what_was_made_before_a_tool_comes_alive(trace, outputs):
    program = """
        import sys, nvtxauto as nvtx

        @nvtx.annotate(domain="lib", category="io")
        def step():
            pass

        domain = nvtx.get_domain("lib")
        attributes = domain.get_event_attributes("early", category="net")
        early, number = nvtx.start_range("unseen"), domain.start_range(attributes)
        assert (early, number) == (None, 0) and not domain.handle.enabled()

        shared = nvtx.annotate("shared")

        def suspended():
            with shared:
                yield

        for output in sys.argv[1:]:
            step()
            before = suspended()
            next(before)
            nvtx.push_range("unseen")
            with nvtx.annotate("unseen"), nvtx.Profile(output=output):
                step()
                domain.mark(attributes)
                with shared:
                    list(before)
                    domain.end_range(number)
                    nvtx.mark("inside")
            nvtx.pop_range()
    """
    events = trace("self", program, *outputs).manual()
    assert [event[:3] + event[4:5] for event in events] == [
        ("push", "lib", "step", "io"),
        ("mark", "lib", "early", "net"),
        ("push", None, "shared", None),
        ("mark", None, "inside", None),
    ]
    assert events.one("shared").contains(events.one("inside"))


def headers_know_the_driver():
    found = (path for folder in header_folders() for path in folder.glob("nvtx3/*/nvtxInit.h"))
    return any("cuNvtxGetInjection" in path.read_text() for path in islice(found, 1))


@pytest.mark.linux
@pytest.mark.only_if(headers_know_the_driver())
def test_the_tool_of_the_cuda_driver_counts_unless_a_run_records(printing_tool, tmp_path):
    source = """
        import sys, nvtx, nvtxauto
        nvtx.mark("theirs")
        nvtxauto.mark("ours")
        if sys.argv[1:]:
            with nvtxauto.Profile():
                nvtxauto.get_domain().get_counter("profiled", int)
    """
    program = write(tmp_path / "a.py", source)
    preloaded = f"{os.environ.get('LD_PRELOAD', '')} {printing_tool}"
    env = {"LD_PRELOAD": preloaded, "XDG_RUNTIME_DIR": str(tmp_path)}
    plain = ["env", "-u", "NVTX_INJECTION64_PATH", sys.executable]
    assert run(*plain, program, "profile", cwd=tmp_path, env=env).stdout == ""

    write(tmp_path / "nvidia/nvtx/nvtx-cuda.yaml", "")
    heard = run(*plain, program, "profile", cwd=tmp_path, env=env).stdout
    assert heard.startswith("mark theirs\nmark ours\ncounter profiled")
    traced = run(*plain, "-m", "nvtxauto", "-q", "-o", "a.sqlite", program, cwd=tmp_path, env=env)
    assert traced.stdout == "" and (tmp_path / "a.sqlite").exists()


def test_any_tool_gets_automatic_and_manual_ranges(printing_tool, tmp_path):
    source = """
        import nvtxauto as nvtx

        @nvtx.annotate("étape")
        def step():
            nvtx.mark("inside")

        step()
    """
    program = write(tmp_path / "Zoë's files/größe.py", source)
    env = {"NVTX_INJECTION64_PATH": str(printing_tool), "PRINT_RANGES": "1"}
    heard = python(program, cwd=tmp_path, env=env).stdout.splitlines()
    assert heard == ["push étape", "mark inside", "pop"]
    heard = cli("-q", "--include", "step", program, cwd=tmp_path, env=env).stdout.splitlines()
    assert heard == ["push étape", "push größe.py:3(step)", "mark inside", "pop", "pop"]


FILTERED = """
    import nvtxauto as nvtx

    nvtx.push_range("outer", category="keep")
    nvtx.push_range("dropped", category="noisy")
    with nvtx.annotate("dropped", category=77), nvtx.annotate("dropped", domain="chatty"):
        nvtx.end_range(nvtx.start_range("dropped", category="noisy"))
        nvtx.mark("dropped", domain="chatty")
    nvtx.pop_range()
    nvtx.mark("inside")
    nvtx.pop_range()
"""


@pytest.mark.parametrize("tool", ["nsys+hook", "recorder"])
def test_a_filtered_push_takes_its_pop_along(trace, tool):
    flags = "--exclude-category noisy --exclude-category 77 --exclude-domain chat*".split()
    outer, inside = trace(tool, FILTERED, flags=flags).manual()
    assert (outer.message, inside.message) == ("outer", "inside")
    assert outer.contains(inside)


def test_a_later_profile_has_its_own_filters(trace):
    program = """
        import nvtxauto as nvtx

        def work():
            nvtx.mark("io", category="io")
            nvtx.mark("net", category="net")

        with nvtx.Profile(output="first.sqlite", exclude_category="io"):
            work()
        with nvtx.Profile(output="trace.sqlite", exclude_category="net"):
            work()
    """
    assert [(e.message, e.category) for e in trace("self", program).manual()] == [("io", "io")]


@pytest.mark.parametrize("tool", ["nsys+hook", "recorder"])
def test_manual_and_automatic_ranges_never_pop_each_other(trace, tool):
    program = """
        import nvtxauto as nvtx

        DOMAINS = None, "python", "renamed"

        def begin():
            for domain in DOMAINS:
                nvtx.push_range(f"in {domain}", domain=domain)

        def end():
            nvtx.mark("still open")
            for domain in DOMAINS * 2:
                nvtx.pop_range(domain)
            nvtx.mark("still in end")

        begin()
        nvtx.mark("between")
        end()
    """
    for flags in [], ["--domain", "renamed"]:
        events = trace(tool, program, flags=flags)
        begin, end = events.one("program.py:5(begin)"), events.one("program.py:9(end)")
        assert begin.end <= events.one("between").start
        assert end.contains(events.one("still in end"))
        for domain in None, "python", "renamed":
            manual = events.one(f"in {domain}")
            assert manual.domain == domain
            assert events.one("still open").start <= manual.end <= events.one("still in end").start


@pytest.mark.linux
def test_a_forked_child_names_its_ranges_rightly(trace):
    program = """
        import os, nvtxauto as nvtx

        @nvtx.annotate(domain="lib", category="io")
        def step():
            pass

        step()
        with nvtx.annotate("around"):
            child = os.fork()
        step()
        if child == 0:
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
    """
    steps = trace("recorder", program).named("step")
    assert [(step.domain, step.category) for step in steps] == [("lib", "io")] * 3
    assert len({step.thread for step in steps}) == 2


@pytest.mark.linux
def test_a_message_triggers_an_nsys_capture(trace):
    program = """
        import nvtxauto as nvtx
        nvtx.mark("before")
        with nvtx.range("hot", domain="lib"):
            nvtx.mark("during")
        nvtx.mark("after")
    """
    trigger = ["-c", "nvtx", "-p", "hot@lib", "--capture-range-end=stop"]
    events = trace("nsys", program, nsys_arguments=trigger)
    assert [event.message for event in events] == ["hot", "during"]


def test_threads_share_objects_while_the_tool_comes_and_goes(trace):
    program = """
        import sys, threading
        import nvtxauto as nvtx

        sys.setswitchinterval(1e-5)
        shared, domain = nvtx.annotate("shared"), nvtx.get_domain("lib")
        attributes = domain.get_event_attributes()

        def steps():
            with shared:
                yield

        def work():
            for number in range(300):
                with shared, nvtx.annotate(f"m{number}", None, f"d{number % 7}", f"c{number}"):
                    list(steps())
                    domain.mark(attributes, message=f"a{number}", payload=number)

        def start():
            threads = [threading.Thread(target=work) for _ in range(4)]
            for thread in threads:
                thread.start()
            return threads

        threads = start()
        for _ in range(5):
            with nvtx.Profile(exclude="*"):
                pass
        for thread in threads:
            thread.join()
        with nvtx.Profile(output="trace.sqlite", exclude="*"):
            for thread in start():
                thread.join()
        assert "t" not in getattr(sys, "abiflags", "") or not sys._is_gil_enabled()
    """
    events = trace("self", program)
    assert len(events) == 4 * 300 * 4
    assert all(event.end for event in events if event.kind != "mark")
    named = {(e.message, e.domain, e.category) for e in events if e.message[0] == "m"}
    assert named == {(f"m{n}", f"d{n % 7}", f"c{n}") for n in range(300)}
    assert all(e.message == f"a{e.payload}" for e in events if e.kind == "mark")


MANY = textwrap.indent(MEMORY, "    ")
MANY += """
    import nvtxauto as nvtx

    def annotate(numbers):
        for number in numbers:
            with nvtx.annotate(f"request {number}", category=number, payload=number):
                pass

    domain = nvtx.get_domain()
    annotate(range(30_000))
    before = private_memory()
    annotate(range(30_000, COUNT))
    for number in range(COUNT):
        domain.get_registered_string(f"registered {number}")
    print(private_memory() - before)
"""


@pytest.mark.unsanitized
def test_a_million_messages_take_bounded_memory_without_a_tool(tmp_path):
    program = write(tmp_path / "many.py", MANY.replace("COUNT", "1_000_000"))
    assert int(python(program, cwd=tmp_path).stdout) < 5000  # kB


@pytest.mark.unsanitized
def test_messages_past_the_bound_are_still_recorded(trace):
    events = trace("recorder", MANY.replace("COUNT", "150_000"), flags=["--exclude", "*"])
    assert int(events.stdout) < 1000  # kB
    assert [event.message for event in events] == [f"request {n}" for n in range(150_000)]


def test_no_call_leaks_an_object(trace):
    program = """
        import gc, sys, warnings
        import nvtxauto as nvtx

        warnings.simplefilter("ignore")
        domain = nvtx.get_domain("lib")
        shared = nvtx.annotate("shared")

        def steps():
            with shared:
                yield

        def work(number):
            options = dict(color=[0, 0, 1], category=b"io", payload=[number])
            with shared, shared, nvtx.annotate(b"bytes", domain=b"lib", **options) as entered:
                entered.attributes.payload = number + 0.5
                nvtx.annotate(*entered.init_args)(lambda: [*steps()])()
            nvtx.mark(b"odd", color=object(), category=0.5, payload={})
            nvtx.end_range(nvtx.start_range(b"span", **options))
            attributes = domain.get_event_attributes(b"kept", **options)
            domain.end_range(domain.start_range(attributes, message=b"new", **options))
            nvtx.push_range(payload=2**80 + number)
            nvtx.pop_range()
            for dtype in int, float, "f4":
                counter = domain.get_counter("counter", dtype, scope="scope")
                counter.sample(number + 0.5)
                counter.sample(f"unfit {number}")
                counter.batch_submit([number], timestamps=[domain.get_timestamp()])

        def blocks_after(rounds):
            for number in range(rounds):
                work(number)
            gc.collect()
            return sys.getallocatedblocks()

        print(-blocks_after(2000) + blocks_after(2000))
    """
    assert int(trace("recorder", program, flags=["--exclude", "*"]).stdout) < 500


def test_a_destructor_can_annotate_during_shutdown(tmp_path):
    program = """
        import os, nvtxauto as nvtx

        class Late:
            def __del__(self, annotate=nvtx.annotate, write=os.write):
                with annotate("late", color="teal"):
                    write(1, b"ran")

        os.late = Late()
    """
    result = python(write(tmp_path / "late.py", program), cwd=tmp_path)
    assert (result.stdout, result.stderr) == ("ran", "")
