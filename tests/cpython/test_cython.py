"""Cython code that is built for profiling fires events itself, even while an exception is set."""

import os

import pytest
from hook.reading import lines_of, record, run_program

from support import python, write

MODULE = """
    # cython: profile=True
    def numbers():
        try:
            yield 1
        except KeyError:
            yield "caught"

    def delegate():
        yield from numbers()

    async def total(source):
        result = 0
        async for number in source:
            result += number
        return result
"""

PROGRAM = """
    import asyncio, compiled

    async def source():
        for number in 1, 2:
            yield number
            await asyncio.sleep(0)  # so the StopAsyncIteration is thrown into `total`

    def outcome(call, *arguments):
        try:
            return call(*arguments)
        except Exception as error:
            return repr(error)

    def main():
        for make in compiled.numbers, compiled.delegate:
            for steps in range(3):  # not begun, suspended, finished
                for ending in [], [KeyError(1)], [OSError(2)]:
                    generator = make()
                    [next(generator, None) for _ in range(steps)]
                    print(outcome(generator.throw if ending else generator.close, *ending))
        print(asyncio.run(compiled.total(source())))
"""


def cythonize(path, source, defines=""):
    pytest.importorskip("Cython")
    flags = {"CFLAGS": f"-O0 {defines}", "CPPFLAGS": ""}
    python(
        "-m", "Cython.Build.Cythonize", "-i", write(path, source).name, cwd=path.parent, env=flags
    )
    return path.parent


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return cythonize(tmp_path_factory.mktemp("cython") / "compiled.pyx", MODULE)


@pytest.mark.parametrize(
    "options", ["", "annotate_cfuncs=True", "exclude='*compiled*', budget='5%'"]
)
def test_generators_behave_as_untraced(built, tmp_path, options):
    env = {"PYTHONPATH": os.pathsep.join([str(built), os.environ.get("PYTHONPATH", "")])}
    script = write(tmp_path / "untraced.py", PROGRAM + "    main()\n")
    expected = python(script, cwd=tmp_path, env=env).stdout
    assert "caught" in expected and expected.endswith("\n3\n")

    trace = run_program(tmp_path, PROGRAM + f"    with profile({options}): main()\n", env=env)
    assert trace.result.stdout == expected
    assert "Traceback" not in trace.result.stderr
    assert {r.parent.name for r in trace.named("outcome")} == {"main"}


def test_patterns_name_its_module_and_its_file(tmp_path):
    """It is built from above its package, and then installed."""
    package = tmp_path / "src/pkg"
    write(package / "__init__.py", "")
    write(package / "more.pxi", "def included(): pass\n")
    write(package / "fast.pyx", "# cython: profile=True\ndef leaf(): pass\ninclude 'more.pxi'\n")
    flags = {"CFLAGS": "-O0", "CPPFLAGS": ""}
    python("-m", "Cython.Build.Cythonize", "-i", "src/pkg/fast.pyx", cwd=tmp_path, env=flags)
    (tmp_path / "src").rename(tmp_path / "site-packages")
    patterns = ["pkg", "pkg.fast", "pkg.fast:leaf", "fast.pyx", "pkg/*.pyx", "*.pyx", "pkg.fas"]
    program = f"""
        import sys, nvtxauto
        sys.path.append({str(tmp_path / "site-packages")!r})
        from pkg import fast
        def library(): fast.leaf(), fast.included()
        for pattern in {patterns}:
            with nvtxauto.Profile(exclude=pattern) as profile: library()
            print(pattern, len(profile.trace().tree().find("leaf")))
        [caller] = profile.trace().tree().find("library")
        print([node.name for node in caller.children if ".p" in node.name])
        print([len(profile.trace().tree().find(each)) for each in ("pkg.fast:leaf", "*.pyx:leaf")])
    """
    lines = python(write(tmp_path / "main.py", program), cwd=tmp_path).stdout.splitlines()
    assert lines[:-2] == [f"{pattern} {int(pattern == 'pkg.fas')}" for pattern in patterns]
    assert "'pkg/fast.pyx:2(leaf)'" in lines[-2] and "'pkg/more.pxi:1(included)'" in lines[-2]
    assert lines[-1] == "[1, 1]"


def test_it_is_not_taken_for_a_python_module_of_its_name(tmp_path):
    """Meson builds each file from its own folder, so the code does not name its package."""
    source = "# cython: profile=True\ndef leaf(): pass\n"
    write(cythonize(tmp_path / "pkg/queue.pyx", source) / "__init__.py", "")
    program = """
        import queue, nvtxauto
        from pkg.queue import leaf
        def main(): leaf()
        with nvtxauto.Profile() as profile: main()
        print(*(node.file for node in profile.trace().tree().find("leaf")))
    """
    assert python(write(tmp_path / "main.py", program), cwd=tmp_path).stdout == "queue.pyx\n"


def test_lines_go_on_after_compiled_code_that_fires_events(tmp_path):
    module = "# cython: linetrace=True\ndef add(x):\n    return x + 1\n"
    cythonize(tmp_path / "fast.pyx", module, "-DCYTHON_TRACE=1")
    source = """
        import fast
        def main():
            fast.add(1)
            x = 1
    """
    for c_functions in False, True:
        trace = record(tmp_path, source, lines="main", annotate_cfuncs=c_functions)
        texts = {fact["name"]: fact["text"] for fact in lines_of(trace)}
        ran = [texts[each.name] for each in trace.ranges if each.name in texts]
        assert ran == ["fast.add(1)", "x = 1"]
