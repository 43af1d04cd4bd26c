"""Imports and includes flow one way."""

import ast
import re
from graphlib import TopologicalSorter

import pytest

from support import ROOT, python

# From the bottom up. A module may import from its own package and from those before it. The rest
# of nvtxauto/ is the public names, which stand above all.
PACKAGES = (
    "_native _base _storage _nsys _analysis _views _results _run _tracing _plugins cli".split()
)
PUBLIC = {"__init__", "__main__", "nvtx", "colors", "nsys", "writer", "_lib"}
# What only `_base/system/` and `_base/processes/` may use.
SYSTEM_MODULES = {"posix", "fcntl", "resource", "select", "signal", "_signal", "socket", "ctypes"}
SYSTEM_MODULES |= {"nt", "ntpath", "msvcrt", "winreg", "_winapi", "_overlapped"}
SYSTEM_CALLS = re.compile(
    r"\bos\.(fork|exec|kill|wait|uname|setsid|sched_|posix_|register_at_fork|_exit)\w*\(|\"/proc/"
    r"|\bsys\.platform\b|\bos\.name\b|\bplatform\.system\b"
)

# The folders of src/ whose headers each may include, besides its own and those of support/.
C_USES = {
    "support": "",
    "system": "",
    "cuda": "",
    "recorder": "",
    "hook": "recorder system",
    "trace/model": "",
    "trace/convert": "recorder trace/model",
    "trace/torch": "trace/convert trace/model",
    "trace/read": "trace/model",
    "trace/reports": "trace/gpu trace/read trace/model",
    "trace/gpu": "trace/model",
    "trace/calltree": "trace/gpu trace/model",
    "trace/calls": "trace/calltree trace/reports trace/gpu trace/model",
    "trace/timeline": "trace/model",
}


MODULES = {
    str(path.relative_to(ROOT / "nvtxauto")): path.read_text()
    for path in sorted((ROOT / "nvtxauto").rglob("*.py*"))
    if path.suffix in (".py", ".pyi")
}
C_FILES = {str(path.relative_to(ROOT / "src")): path for path in (ROOT / "src").rglob("*.[ch]")}


def imports(source):
    """Yield every dotted name that is imported: at load, in a function, for types or by text."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), "imports are absolute"
            for alias in node.names:
                yield ".".join(filter(None, [getattr(node, "module", None), alias.name]))
        elif isinstance(node, ast.Constant) and re.fullmatch(r"nvtxauto\._[\w.]+", str(node.value)):
            yield node.value


def layer(name):
    """Of a path in nvtxauto/, or of a dotted name less `nvtxauto.`."""
    first = re.split(r"[./]", name)[0]
    return PACKAGES.index(first) if first in PACKAGES else len(PACKAGES)


def upward_imports(file, source):
    ours = [name for name in imports(source) if name.partition(".")[0] == "nvtxauto"]
    return [name for name in ours if layer(name.partition(".")[2]) > layer(file)]


def innermost(name, places, separator):
    homes = [place for place in places if (name + separator).startswith(place + separator)]
    assert homes, f"give {name} its place in {__file__}"
    return max(homes, key=len)


def includes(file):
    names = re.findall(r'^ *# *include [<"](.*)[">]', C_FILES[file].read_text(), re.MULTILINE)
    return [name for name in names if name in C_FILES or name == "Python.h"]


def test_python_imports_point_down():
    assert {re.split(r"[./]", file)[0] for file in MODULES} - set(PACKAGES) == PUBLIC
    upward = {file: upward_imports(file, source) for file, source in MODULES.items()}
    assert {file: names for file, names in upward.items() if names} == {}


@pytest.mark.parametrize(
    "source",
    [
        "def f():\n    from nvtxauto._views.html import page",
        "if TYPE_CHECKING:\n    from nvtxauto._run import start",
        "from nvtxauto import __version__",
        "import nvtxauto",
        "__import__('nvtxauto._tracing.tracer')",
    ],
)
def test_no_kind_of_import_is_exempt(source):
    assert upward_imports("_analysis/tree.py", source)


def test_two_python_packages_know_the_operating_system():
    knowing = [
        file
        for file, source in MODULES.items()
        if SYSTEM_CALLS.search(source)
        or SYSTEM_MODULES & {name.partition(".")[0] for name in imports(source)}
    ]
    places = {"/".join(file.split("/")[:2]) for file in knowing if file != "_native/_system.pyi"}
    assert places == {"_base/processes", "_base/system"}


def test_no_c_asks_which_system_it_is_for():
    pattern = re.compile(r"\b(_WIN32|_WIN64|MS_WINDOWS|__MINGW\w+|_MSC_VER|__linux__|__unix__)\b")
    assert [file for file, path in C_FILES.items() if pattern.search(path.read_text())] == []


def test_c_names_no_private_python_module():
    """They are handed in. An extension knows its own name, and public types their public ones."""
    pattern = re.compile(r'"nvtxauto\.(?:_(?!native\.|lib\.lib\.)|cli|colors)[^"]*"')
    assert [name for path in C_FILES.values() for name in pattern.findall(path.read_text())] == []


def test_c_includes_point_down():
    upward = []
    for file in C_FILES:
        folder = innermost(file, C_USES, "/")
        allowed = [folder, "support", *C_USES[folder].split()]
        ours = [name for name in includes(file) if name != "Python.h"]
        upward += [(file, name) for name in ours if innermost(name, C_USES, "/") not in allowed]
    assert upward == []


def test_only_the_hook_and_bindings_know_python():
    graph = {file: includes(file) for file in C_FILES}
    knowing = {"Python.h"}
    for file in TopologicalSorter(graph).static_order():
        if knowing.intersection(graph.get(file, ())):
            knowing.add(file)
    assert "hook/module.c" in knowing
    others = [
        file for file in knowing if not re.match(r"Python|hook/|system/|cuda/|.*/binding", file)
    ]
    assert others == []


def test_annotating_and_tracing_load_no_report_code(tmp_path):
    program = (
        "import sys, nvtxauto\n"
        "with nvtxauto.Profile(), nvtxauto.annotate('a'), nvtxauto.region('b'):\n"
        "    print(*sys.modules)\n"
        "    assert 'libsqlite3' not in open('/proc/self/maps').read()\n"
    )
    loaded = python("-c", program, cwd=tmp_path).stdout.split()
    reports = ("sqlite3", "rich", "nvtxauto._analysis", "nvtxauto._views")
    assert "nvtxauto._native._hook" in loaded
    assert [name for name in loaded if name.startswith(reports)] == []
