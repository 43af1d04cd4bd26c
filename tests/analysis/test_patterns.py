"""One table of spellings, against every option that takes a pattern."""

import sys

import pytest

import nvtxauto
from nvtxauto._native import _calltree, _hook
from support import WINDOWS, cli, python, write

pytestmark = pytest.mark.only_if(sys.version_info >= (3, 11))  # 3.10 has no qualified names

FILES = {
    "models/__init__.py": "",
    "models/enc.py": """
        class Encoder:
            def forward(self): pass
            def reset(self): pass
        def build():
            def inner(): pass
            inner()
    """,
    "tools.py": """
        class Decoder:
            def forward(self): pass
        def models(): pass
    """,
    "job.py": """
        import sys, nvtxauto, tools
        from models.enc import Encoder, build
        def step(): pass
        def job(): pass
        def main():
            Encoder().forward(), Encoder().reset(), build()
            tools.Decoder().forward(), tools.models(), step(), job()
        for name, options in eval(sys.argv[1]).items():
            with nvtxauto.Profile(annotate_cfuncs=False, output=name, quiet=True, **options):
                main()
        main()
    """,
}
FORWARD, ENCODER = {"Encoder.forward"}, {"Encoder.forward", "Encoder.reset"}
BUILD = {"build", "build.<locals>.inner"}
MODULE, SCRIPT = ENCODER | BUILD, {"main", "step", "job"}
ALL = MODULE | SCRIPT | {"Decoder.forward", "models"}
# Each pattern, what it selects, and how many calls it names for a window.
SPELLINGS = [
    ("forward", FORWARD | {"Decoder.forward"}, 2),
    ("*.forward", FORWARD | {"Decoder.forward"}, 2),
    ("forw?rd", FORWARD | {"Decoder.forward"}, 2),
    ("Encoder.forward", FORWARD, 1),
    ("Encoder.*", ENCODER, 2),
    ("models.enc:Encoder.forward", FORWARD, 1),
    ("models:forward", FORWARD, 1),
    ("models.enc.Encoder.forward", FORWARD, 1),
    ("enc.py:forward", FORWARD, 1),
    ("models/enc.py:2(Encoder.forward)", FORWARD, 1),
    ("python:models/enc.py:2(Encoder.forward)", FORWARD, 1),
    ("*(Encoder.forward)", FORWARD, 1),
    ("job:step", {"step"}, 1),
    ("job.py:step", {"step"}, 1),
    ("__main__.step", {"step"}, 1),
    ("*:models", {"models"}, 1),
    ("build", {"build"}, 1),
    ("models.enc:build", BUILD, 1),
    ("models.enc:Encoder", ENCODER, 1),  # The one call is that of the class's body.
    ("models.enc.Encoder", ENCODER, 1),
    ("Encoder", ENCODER, 1),
    ("models.enc", MODULE, 0),
    ("models.*", MODULE, 0),
    ("models/", MODULE, 0),
    ("models/*.py", MODULE, 0),
    ("./models", MODULE, 0),
    ("enc.py", MODULE, 0),
    ("__main__", SCRIPT, 0),
    ("job.py", SCRIPT, 0),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("patterns")
    for name, source in FILES.items():
        write(folder / name, source)
    runs = {"all.sqlite": {}, "short.sqlite": {"linenos": False}}
    for number, pattern in enumerate([*(row[0] for row in SPELLINGS), "models", "job"]):
        for option in "include", "exclude", "collapse":
            runs[f"{option}{number}.sqlite"] = {option: pattern}
        runs[f"domain{number}.sqlite"] = {"domain": f"chosen={pattern}"}
    assert python("job.py", repr(runs), cwd=folder).stderr == ""
    return folder


def functions(path, **selection):
    return {node.qualname for node in nvtxauto.load(path, **selection).tree().walk()} - {""}


def beneath(names):
    """What `names` call, directly or not."""
    return ALL - {"main"} if "main" in names else BUILD - {"build"} if "build" in names else set()


@pytest.mark.parametrize("number", range(len(SPELLINGS)), ids=[row[0] for row in SPELLINGS])
def test_a_spelling_selects_the_same_everywhere(folder, monkeypatch, number):
    pattern, wanted, _ = SPELLINGS[number]
    monkeypatch.chdir(folder)
    assert functions(f"include{number}.sqlite") == wanted
    assert functions(f"exclude{number}.sqlite") == ALL - wanted
    assert functions(f"collapse{number}.sqlite") == ALL - beneath(wanted)
    assert functions(f"domain{number}.sqlite", domain="chosen") == wanted
    # A name without its line number has no bracket either.
    for path in ["all.sqlite"] if "(" in pattern else ["all.sqlite", "short.sqlite"]:
        trace = nvtxauto.load(path)
        assert functions(path, name=pattern) == wanted
        assert functions(path, exclude_name=pattern) == ALL - wanted
        assert {node.qualname for node in trace.tree().find(pattern)} == wanted
        focused = {node.qualname for node in trace.tree(focus=pattern).walk()} - {""}
        assert focused == wanted | beneath(wanted)


def test_a_window_counts_only_the_functions_that_it_names(folder):
    # After each window comes one for the call that is one too many.
    for extra in 0, 1:
        rows = [(pattern, calls + extra) for pattern, _, calls in SPELLINGS if calls + extra]
        windows = [f"--window={pattern}:1-{calls}" for pattern, calls in rows]
        result = cli("-q", "-o", f"windows{extra}", *windows, "job.py", "{}", cwd=folder)
        unfinished = [
            line
            for line in result.stderr.splitlines()
            if "ended early" in line or "matched nothing" in line
        ]
        assert len(unfinished) == extra * len(rows), result.stderr


def test_a_word_that_names_a_module_and_a_function(folder):
    module, script = len(SPELLINGS), len(SPELLINGS) + 1
    whole = folder / "all.sqlite"
    assert functions(folder / f"include{module}.sqlite") == MODULE
    assert functions(folder / f"include{script}.sqlite") == SCRIPT
    assert functions(whole, name="models") == {"models"}
    assert functions(whole, name="job") == {"job"}
    root = nvtxauto.load(whole).tree()
    assert {node.qualname for node in root.find("models")} == MODULE | {"models"}
    assert {node.qualname for node in root.find("job")} == {"job"}
    # Without the function, the same word is the script.
    without = nvtxauto.load(whole, exclude_name="job").tree()
    assert {node.qualname for node in without.find("job")} == {"main", "step"}


@pytest.mark.parametrize("pattern", ["colorsys", "colors*", "app"])
def test_excluding_a_module_keeps_a_function_of_its_name(tmp_path, pattern):
    write(tmp_path / "mine.py", "def colorsys(): pass\ndef app(): pass\n")
    source = f"""
        import mine, nvtxauto
        with nvtxauto.Profile(output="t.sqlite", exclude={pattern!r}, annotate_cfuncs=False):
            import colorsys
            colorsys.rgb_to_yiq(0, 0, 0), mine.colorsys(), mine.app()
    """
    python(write(tmp_path / "app.py", source), cwd=tmp_path)
    found = functions(tmp_path / "t.sqlite")
    assert {"colorsys", "app"} <= found and ("rgb_to_yiq" in found) == (pattern == "app")


def test_manual_ranges_go_by_domain_and_without_their_suffix(sketch):
    path = sketch().draw("1 step 12\n1 aten::mm, op_id = 7\n1 batch\n1 batch[4]\n1 ./data").save()

    def kept(pattern):
        return [row[3] for row in nvtxauto.load(path, name=pattern).ranges()]

    root = nvtxauto.load(path).tree()
    for pattern, name in [
        ("step", "step 12"),
        (":step 12", "step 12"),
        ("aten::mm", "aten::mm, op_id = 7"),
        ("batch[4]", "batch[4]"),
        ("./data", "./data"),
    ]:
        assert kept(pattern) == [node.name for node in root.find(pattern)] == [name]
    assert kept("batch") == ["batch"] and len(root.find("batch")) == 2


@pytest.mark.parametrize(
    ("name", "common"),
    [
        ("aten::mm, seq = 3, op_id = 7", "aten::mm"),
        ("load, größe = 3", "load"),
        ("a, b", "a, b"),
        ("Task-3", "Task"),
        ("layer_1.2 [3](4)", "layer"),
        ("step #: 12", "step "),
        ("token_12_processing", "token_*_processing"),
        ("blocks.3.attn[7].q 4", "blocks.*.attn[*].q"),
        ("max_pool2d_fp16_4x4", "max_pool2d_fp16_4x4"),
        ("conv2", "conv2"),
        ("f()", "f()"),
        ("[12]", "[12]"),
        ("", ""),
    ],
)
def test_what_tells_instances_apart(name, common):
    assert _calltree.common_name(name) == common


@pytest.mark.parametrize(
    ("glob", "text", "matches"),
    [
        ("*", "", True),
        ("a*b*c", "a/b.b/c", True),
        ("a*b", "a/b/c", False),
        ("Zo?", "Zoë", True),
        ("Zo??", "Zoë", False),
        ("[à-ï]", "ë", True),
        ("[!a-c][^a-c]", "de", True),
        ("[!a-c]", "b", False),
        ("[]a][a-]", "]-", True),
        ("[[:digit:]x]", "7", True),
        ("[[:upper:]]", "a", False),
        ("[[.-.]]", "-", True),
        ("a[*", "a[b", True),
        ("a[1]", "a[1]", True),
        ("a\\*", "a\\b", True),
        ("a\\*", "a*", False),
        ("*a" * 40 + "b", "a" * 200, False),
    ],
)
def test_globs(glob, text, matches):
    assert _hook.glob_matches(glob, text) == matches


DRIVE, SHARE, POSIX = "C:/Work/Zoë/src/net.py", "//Host/Данные/src/net.py", "/work/Zoë/src/net.py"


@pytest.mark.parametrize(
    ("file", "pattern", "fits"),
    [
        (DRIVE, r"src\*.py", True),
        (DRIVE, r"C:\Work\Zoë\*", True),
        (DRIVE, "c:/work/ZOË", True),
        (DRIVE, r"\\?\c:\Work", True),
        (DRIVE, r"\Work\Zoë", True),
        (DRIVE, r"?:\Work\..\Work\*\NET.PY:step", True),
        (DRIVE, r"python:SRC\Net.py:3(step)", True),
        (DRIVE, r"C:\Work\*:Step", False),
        (DRIVE, "src/net.py:3(STEP)", False),
        (DRIVE, r"D:\Work", False),
        (DRIVE, r"\\Work\Zoë", False),
        (DRIVE, r"C:\Wor", False),
        (DRIVE, "SRC.NET", False),
        (SHARE, r"\\host\дАННЫЕ\*", True),
        (SHARE, r"\\?\UNC\host\Данные\src\net.py:step", True),
        (SHARE, r"\\other\Данные", False),
        (POSIX, "/work/Zoë", True),
        (POSIX, "/work/zoë", False),
        (POSIX, "NET.py", False),
        (POSIX, r"src\*.py", WINDOWS),
        (r"/work/a\b.py", r"a\b.py", True),
        (r"/work/a\b.py", "a/b.py", False),
    ],
)
def test_the_paths_of_either_system(file, pattern, fits):
    found = _calltree.fit(pattern.encode(), "src/net.py:3(step)", "python", True, "src.net", file)
    assert bool(found) == fits
