"""Each filter gives exactly the tree that it promises."""

import pytest
from hook.reading import FREE_THREADED, MONITORING, QUALIFIED, Read, record, run_program

from support import cli, write

PROGRAM = """
    import sys
    sys.path.append("site-packages")
    import lib, lib.deep, library
    def callback():
        lib.deep.leaf()
    def fail():
        raise KeyError
    def main():
        lib.run(callback)
        try:
            lib.run(fail)
        except KeyError:
            library.other()
        for _ in lib.items():
            pass
"""
ALL = "main(run(relay(callback(leaf))) run(relay(fail)) other items(leaf) ~items)"


@pytest.fixture
def folder(tmp_path):
    packages = tmp_path / "site-packages"
    write(
        packages / "lib/__init__.py",
        """
        from lib import deep
        def run(function):
            deep.relay(function)
        def items():
            yield deep.leaf()
        """,
    )
    write(packages / "lib/deep.py", "def relay(function):\n    function()\ndef leaf():\n    pass\n")
    write(packages / "library.py", "def other():\n    pass\n")
    return tmp_path


WITHOUT_LIB = "main(callback fail other)"
WITHOUT_DEEP = "main(run(callback) run(fail) other items ~items)"
WITHOUT_RUN = "main(relay(callback(leaf)) relay(fail) other items(leaf) ~items)"


@pytest.mark.parametrize(
    ("options", "outline"),
    [
        ({}, ALL),
        ({"exclude": "lib"}, WITHOUT_LIB),
        ({"exclude": "lib/"}, WITHOUT_LIB),
        ({"exclude": "./site-packages/lib"}, WITHOUT_LIB),
        ({"exclude_category": "lib"}, WITHOUT_LIB),
        ({"exclude": "lib*"}, "main(callback fail)"),
        ({"exclude": "lib.deep"}, WITHOUT_DEEP),
        ({"exclude": "deep.py"}, WITHOUT_DEEP),
        ({"exclude": "*/lib/d*.py"}, WITHOUT_DEEP),
        ({"exclude": "lib:run"}, WITHOUT_RUN),
        ({"exclude": "lib.run"}, WITHOUT_RUN),
        ({"exclude": "*:r?n"}, WITHOUT_RUN),
        ({"include": "__main__"}, "main(callback fail)"),
        ({"include": "program"}, "main(callback fail)"),
        ({"include_category": ["__main__", "library"]}, WITHOUT_LIB),
        ({"include": "lib", "exclude": "lib.deep:relay"}, "run(leaf) run items(leaf) ~items"),
        ({"collapse": "lib:run"}, "main(run run other items(leaf) ~items)"),
        ({"collapse": "lib:run", "exclude": "lib:run"}, "main(other items(leaf) ~items)"),
        ({"max_depth": 2}, "main(run run other items ~items)"),
        ({"max_depth": 2, "exclude": "lib:run"}, "main(relay relay other items ~items)"),
        ({"own_code": True}, "main(run(callback(leaf)) run(fail) other items ~items)"),
        ({"own_code": True, "max_depth": 3}, WITHOUT_DEEP),
        ({"domain": "slow=lib.deep", "exclude_domain": "slow"}, WITHOUT_DEEP),
        ({"domain": "mine=__main__", "include_domain": "mine"}, "main(callback fail)"),
    ],
    ids=str,
)
def test_exact_tree(folder, options, outline):
    trace = record(folder, PROGRAM, **options)
    assert trace.outline() == outline
    assert trace.result.stderr == ""


def test_a_path_is_matched_without_its_dots(folder):
    source = PROGRAM.replace('"site-packages"', 'sys.path[0] + "/./tests/../site-packages"')
    (folder / "tests").mkdir()
    trace = record(folder, source, exclude=["./site-packages/lib", "tests/"])
    assert trace.outline() == WITHOUT_LIB


def test_a_relative_path_holds_after_a_change_of_folder(tmp_path):
    write(tmp_path / "app/work.py", "def work(): pass\n")
    source = """
        import os, subprocess, sys, work
        os.chdir("app")
        subprocess.run([sys.executable, "-c", "import work; work.work()"], check=True)
        if not hasattr(os, "fork"):
            work.work()
        elif os.fork() == 0:
            work.work()
            os._exit(0)
        else:
            os.wait()
    """
    write(tmp_path / "app/main.py", source)
    flags = ["-q", "-o", "trace.sqlite", "--no-linenos", "--include", "./app"]
    cli(*flags, "app/main.py", cwd=tmp_path)
    assert Read(tmp_path / "trace.sqlite").counts()["work"] == 2


def test_a_window_takes_the_name_of_a_range(tmp_path):
    write(tmp_path / "steps.py", "def step(): pass\nstep(), step(), step()\n")
    window = ["--window", "steps.py:1(step):2", "--no-linenos"]
    cli("-q", "-o", "out", *window, "steps.py", cwd=tmp_path)
    (trace,) = (tmp_path / "out").glob("*.sqlite")
    assert Read(trace).outline() == "step"


def test_domains(folder):
    trace = record(folder, PROGRAM, domain=["app", "inner=lib.deep", "outer=lib"])
    assert trace.outline() == ALL
    domains = {r.name: (r.domain, r.category) for r in trace.ranges}
    assert [domains[name] for name in ("main", "run", "leaf")] == [
        ("app", "__main__"),
        ("outer", "lib"),
        ("inner", "lib"),
    ]
    assert {fact["name"] for fact in trace.facts("domain")} == {"app", "inner", "outer"}


@pytest.mark.only_if(QUALIFIED)
def test_a_class_stands_for_its_methods(tmp_path):
    source = """
        class Model:
            def forward(self): pass
        class ModelTwo:
            def forward(self): pass
        def main():
            Model().forward(), ModelTwo().forward()
    """
    assert record(tmp_path, source, exclude="__main__:Model").outline() == "main(ModelTwo.forward)"


def test_a_collapsed_recursion_keeps_its_whole_range(tmp_path):
    source = """
        def down(n):
            if n:
                down(n - 1)
            leaf()
        def leaf(): pass
        def main():
            down(3), leaf()
    """
    assert record(tmp_path, source, collapse="__main__:down").outline() == "main(down leaf)"


def test_own_code_knows_callers_that_began_before_it(folder):
    source = f"{PROGRAM}\n    with profile(own_code=True):\n        lib.run(callback)\n"
    assert run_program(folder, source).outline() == "run(callback(leaf))"


def test_own_code_looks_past_our_wrappers_for_the_caller(folder):
    source = f"""{PROGRAM}
    decorate = profile(own_code=True)
    decorate(library.other)()
    lib.run(decorate(lib.deep.leaf))
    """
    assert run_program(folder, source).outline() == "other"


def test_c_calls_of_excluded_and_of_merely_not_included_code(folder):
    write(folder / "helper.py", "import time\ndef nap():\n    time.sleep(0)\n")
    source = "import helper\ndef main():\n    helper.nap(), len('')"
    assert record(folder, source, annotate_cfuncs=True, exclude="helper").outline() == (
        "main(builtins.len)"
    )
    assert record(folder, source, annotate_cfuncs=True, include="time").outline() == "time.sleep"


WRAPPED = """
    import asyncio, colorsys, nvtxauto
    from functools import partial
    def plain(): colorsys.rgb_to_yiq(0, 0, 0)
    def generator(): yield plain()
    async def coroutine(): plain()
    annotate = nvtxauto.annotate(domain="manual")
    plain(), annotate(plain)(), annotate(partial(plain))(), nvtxauto.region("r")(plain)()
    list(annotate(generator)()), asyncio.run(annotate(coroutine)())
"""


@pytest.mark.parametrize("program", [["wrapped.py"], ["-m", "wrapped"]], ids=str)
@pytest.mark.parametrize(
    "flags", [["--include", "colorsys"], ["--exclude", "__main__", "--annotate-cfuncs"]], ids=str
)
def test_callees_of_a_hidden_program_show_beneath_our_frames(tmp_path, program, flags):
    write(tmp_path / "wrapped.py", WRAPPED + "    __import__('time').sleep(0)\n" * 2)
    cli("-q", "-o", "trace.sqlite", "--no-linenos", *flags, *program, cwd=tmp_path)
    counts = Read(tmp_path / "trace.sqlite").counts()
    assert (counts["rgb_to_yiq"], counts["time.sleep"], counts["_run_code"]) == (6, 0, 0)


@pytest.mark.parametrize(
    ("words", "outline"),
    [
        (["--own-code", "app/script.py"], "rgb_to_yiq"),
        (["--own-code", "-m", "app.script"], "rgb_to_hls rgb_to_yiq"),
        (["-m", "app.script"], "rgb_to_hls rgb_to_yiq rgb_to_hsv"),
    ],
    ids=str,
)
def test_the_launcher_masks_no_hidden_top_level(tmp_path, words, outline):
    write(tmp_path / "app/__init__.py", "import colorsys\ncolorsys.rgb_to_hls(0, 0, 0)\n")
    script = """
        import colorsys, contextlib
        colorsys.rgb_to_yiq(0, 0, 0)
        with contextlib.ExitStack() as library:
            library.callback(colorsys.rgb_to_hsv, 0, 0, 0)
    """
    write(tmp_path / "app/script.py", script)
    flags = ["-q", "-o", "trace.sqlite", "--no-linenos", "--include", "colorsys:rgb*"]
    cli(*flags, *words, cwd=tmp_path)
    assert Read(tmp_path / "trace.sqlite").outline() == outline


def test_what_libraries_do_for_nvtxauto_does_not_show(folder):
    write(folder / "site-packages/finder.py", "def find_spec(*arguments): pass\n")
    source = f"""{PROGRAM}
    import finder
    sys.meta_path.insert(0, finder)
    with profile():
        with profile("inner.sqlite") as inner:
            callback()
        inner.print_tree(), nvtxauto.load("inner.sqlite").report("nvtx_sum")
    """
    assert run_program(folder, source).outline() == "profile callback(leaf)"


def test_a_later_profile_sees_what_an_earlier_one_excluded(folder):
    source = f"""{PROGRAM}
    first, second = profile("first.sqlite", exclude="lib"), profile()
    for recording in first, second, first:
        with recording:
            main()
    """
    assert run_program(folder, source).outline() == ALL
    assert Read(folder / "first.sqlite").outline() == f"{WITHOUT_LIB} {WITHOUT_LIB}"


@pytest.mark.only_if(MONITORING)
def test_excluded_and_finished_code_is_not_instrumented(folder):
    source = f"""{PROGRAM}
    import dis
    def instrumented(function):
        names = [i.opname for i in dis.get_instructions(function, adaptive=True)]
        return any(name.startswith("INSTRUMENTED") for name in names)
    with profile(exclude=["lib", "dis"], annotate_cfuncs=True):
        main()
        print(instrumented(lib.deep.leaf), instrumented(callback))
    main()
    print(instrumented(callback), [sys.monitoring.get_tool(tool) for tool in (3, 4, 5)])
    """
    expected = f"{FREE_THREADED} True\nFalse [None, None, None]\n"
    assert run_program(folder, source).result.stdout == expected


@pytest.mark.parametrize(
    ("options", "note"),
    [
        ({"exclude": "lib.depe"}, "--exclude 'lib.depe' matched nothing. Did you mean 'lib.deep'"),
        ({"collapse": "library:relay"}, "'lib.deep:relay'"),
        ({"include": "lib:runn"}, "--include 'lib:runn' matched nothing. Did you mean 'lib:run'"),
        ({"exclude_category": "Lib"}, "'Lib' matched nothing. Did you mean 'lib'"),
        ({"exclude_domain": "pyton"}, "'pyton' matched nothing. Did you mean 'python'"),
    ],
    ids=str,
)
def test_a_pattern_that_matched_nothing_is_reported(folder, options, note):
    assert note in record(folder, PROGRAM, **options).result.stderr


def test_python_can_match_as_the_label_filters_do():
    from nvtxauto._native._hook import glob_matches

    assert glob_matches("a*", "a/b") and glob_matches("x[0]", "x[0]") and glob_matches("x[0]", "x0")
    assert glob_matches("*", "\udc80") and not glob_matches("a", "ab")
