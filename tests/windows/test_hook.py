"""What the hook must get right on Windows alone: paths, code pages and the thread's last error."""

import json
import os
import sys
import zipfile

import pytest
from hook.reading import lines_of, record, run_program

import nvtxauto
from support import cli, prebuilt, python, write

FILES = {
    "src/model/net.py": "def forward():\n    return 1\n",
    "Lib/Site-Packages/far.py": "def inner(): pass\ndef outer(): inner()\n",
    "train.py": """
        import json, os, sys, nvtxauto
        sys.path.append(os.path.abspath("Lib/Site-Packages"))
        import far
        from src.model.net import forward
        def step(): pass
        def main():
            forward(), step(), far.outer()
        for name, options in json.loads(sys.argv[1]).items():
            with nvtxauto.Profile(annotate_cfuncs=False, output=name, quiet=True, **options):
                main()
        main()
    """,
}
SCRIPT, LIBRARY = {"main", "step"}, {"inner", "outer"}
# `{0}` is the folder, as Windows spells it, and `{1}` the same with `/` and in the other case.
SPELLINGS = [
    (r"src\model\*.py", {"forward"}),
    (r"SRC\Model", {"forward"}),
    (r"src\model\net.py:1(forward)", {"forward"}),
    (r"{0}\*", {"forward"} | SCRIPT | LIBRARY),
    (r"\\?\{0}\src", {"forward"}),
    ("{1}/src/*", {"forward"}),
    (r"{0}\train.py:step", {"step"}),
    (r".\train.py", SCRIPT),
    (r".\Train.py:step", {"step"}),
]


def spelt(pattern, folder):
    return pattern.format(folder, folder.as_posix().swapcase())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paths") / "Work of Zoë"
    for name, source in FILES.items():
        write(folder / name, source)
    runs = {f"{at}.sqlite": {"include": spelt(row[0], folder)} for at, row in enumerate(SPELLINGS)}
    runs |= {"all.sqlite": {}, "own.sqlite": {"own_code": True}}
    assert python("train.py", json.dumps(runs), cwd=folder).stderr == ""
    return folder


def functions(path, **selection):
    return {node.qualname for node in nvtxauto.load(path, **selection).tree().walk()} - {""}


@pytest.mark.parametrize("number", range(len(SPELLINGS)), ids=[row[0] for row in SPELLINGS])
def test_a_path_selects_the_same_in_the_hook_and_the_reader(folder, monkeypatch, number):
    pattern, wanted = spelt(SPELLINGS[number][0], folder), SPELLINGS[number][1]
    monkeypatch.chdir(folder)
    assert functions(f"{number}.sqlite") == wanted
    assert functions("all.sqlite", name=pattern) == wanted
    assert {node.qualname for node in nvtxauto.load("all.sqlite").tree().find(pattern)} == wanted


def test_names_have_slashes_and_libraries_are_known(folder):
    names = {row[3] for row in nvtxauto.load(folder / "all.sqlite").ranges()}
    assert {"src/model/net.py:1(forward)", "train.py:5(step)", "far.py:2(outer)"} <= names
    assert functions(folder / "own.sqlite") == SCRIPT | {"forward", "outer"}


def test_a_window_and_lines_take_a_path(folder):
    flags = [rf"--window={folder}\train.py:main:1", r"--lines=.\src\model\net.py"]
    assert cli("-q", "-o", "window", *flags, r".\train.py", "{}", cwd=folder).stderr == ""
    [trace] = (folder / "window").glob("*.sqlite")
    assert "src/model/net.py:2" in {row[3] for row in nvtxauto.load(trace).ranges()}


def test_every_spelling_of_a_file_gives_one_name(tmp_path):
    source = r"""
        import os
        here, library = os.path.abspath("Zoë.py"), os.path.dirname(os.__file__).swapcase()
        files = [here, "\\\\?\\" + here, here[0].lower() + here[1:], library + "\\made.py"]
        files += [r"\\host\share\far.py", r"\\?\UNC\host\share\far.py", r"<a\b>"]
        codes = [compile(open(here).read(), file, "exec") for file in files]
        with profile(linenos=True, lines="zoë.py"):
            for code in codes:
                exec(code, {"__name__": "made"})
    """
    file = write(tmp_path / "Zoë.py", "size = 1\n").as_posix()
    trace = run_program(tmp_path, source)
    library = os.path.dirname(os.__file__).swapcase().replace("\\", "/")
    facts = [fact for fact in trace.facts("function") if fact not in lines_of(trace)]
    assert {(fact["name"], fact["file"]) for fact in facts if fact["module"] == "made"} == {
        ("Zoë.py:1(<module>)", file),
        ("made.py:1(<module>)", f"{library[0].upper()}{library[1:]}/made.py"),
        ("far.py:1(<module>)", "//host/share/far.py"),
        (r"<a\b>:1(<module>)", r"<a\b>"),
    }
    assert trace.named("made.py:1(<module>)")[0].category == "stdlib"
    assert {fact["text"] for fact in lines_of(trace)} == {"size = 1"}


def test_a_console_script_goes_by_its_own_name(tmp_path):
    source = "import nvtxauto\ndef step(): pass\n"
    source += "with nvtxauto.Profile(output='t.sqlite', include='tool', own_code=True): step()\n"
    with zipfile.ZipFile(tmp_path / "tool.exe", "w") as script:
        script.writestr("__main__.py", source)
    python(tmp_path / "tool.exe", cwd=tmp_path)
    names = [row[3] for row in nvtxauto.load(tmp_path / "t.sqlite").ranges()]
    assert names == ["tool.exe/__main__.py:2(step)"]


def test_lines_in_code_pages(tmp_path):
    texts = {"cp1251": "да", "Shift_JIS": "表", "iso-8859-15": "€", "latin2": "ł", "gbk": "中"}
    for at, (encoding, text) in enumerate(texts.items()):
        source = f"# coding: {encoding}\r\ndef f():\r\n    return '{text}'\r\n"
        (tmp_path / f"m{at}.py").write_bytes(source.encode(encoding))
    source = "import m0, m1, m2, m3, m4\ndef main(): m0.f(), m1.f(), m2.f(), m3.f(), m4.f()"
    found = [fact["text"] for fact in lines_of(record(tmp_path, source, lines="f"))]
    assert found == [f"return '{text}'" for text in texts.values()]


def test_the_last_error_outlasts_a_tool_that_clears_it(tmp_path):
    source = """
        import ctypes, gc, sys, nvtxauto
        fail, last = ctypes.windll.kernel32.SetLastError, ctypes.GetLastError

        @nvtxauto.annotate()
        def failing(number):
            fail(number)

        def steps():
            yield last()

        def main():
            for number in 5, 6:
                with nvtxauto.annotate("block"):
                    failing(number)
                print(ctypes.WinError().winerror, *steps(), last(), file=sys.stderr)

        for options in {}, {"annotate_cfuncs": True}, {"lines": "main"}:
            with nvtxauto.Profile(**{"annotate_cfuncs": False, "quiet": True} | options):
                main()
    """
    env = {"NVTX_INJECTION64_PATH": str(prebuilt("printing_tool.dll")), "PRINT_RANGES": "1"}
    result = python(write(tmp_path / "a.py", source), cwd=tmp_path, env=env)
    assert result.stdout.count("(WinError)") == 6
    assert result.stderr.splitlines() == ["5 5 5", "6 6 6"] * 3


def test_a_recursion_that_fits_untraced_fits_traced(tmp_path):
    depth = 30_000 if sys.version_info >= (3, 11) else 1500  # 3.10 uses the C stack itself.
    source = f"""
        import sys, threading
        sys.setrecursionlimit(10**6)
        def dive(depth):
            return depth and dive(depth - 1)
        def main():
            dive({depth})
            thread = threading.Thread(target=dive, args=[{depth}])
            thread.start(), thread.join()
        main()
    """
    assert record(tmp_path, source).counts()["dive"] == 2 * (depth + 1)


def test_an_unmatched_pattern_is_shown_as_it_was_typed(tmp_path):
    said = cli("--include", r"src\a.py", "--include", "'b.*'", "-c", "0", cwd=tmp_path).stderr
    assert r"--include 'src\a.py' matched nothing" in said
    assert said.count("in cmd.exe, use double ones") == 1
