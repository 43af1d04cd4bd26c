"""In src/, a name has one meaning, and one folder knows the operating system."""

import re
from collections import defaultdict
from itertools import pairwise

from support import ROOT

FILES = {str(path.relative_to(ROOT / "src")): path for path in ROOT.glob("src/**/*.[ch]")}
STANDARD_C = "assert errno float inttypes limits math stdarg stdatomic stdbool stddef stdint stdio"
PORTABLE = f"{STANDARD_C} stdlib string wchar Python frameobject opcode sqlite3 yyjson".split()
PORTABLE += ["wctype", "internal/pycore_frame"]
# Comments, literals and the preprocessor's lines.
NOT_CODE = re.compile(
    r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|^ *#(?:\\\n|[^\n])*""", re.S | re.M
)


def declared_names(source):
    """The `na_` functions, variables and types that C source declares outside all brackets."""
    tokens = re.findall(r"\w+|\S", NOT_CODE.sub(" ", source))
    depth, names = 0, set()
    for token, following in pairwise(tokens):
        depth += (token in "({[") - (token in ")}]")
        if depth == 0 and token.startswith("na_") and following in "({[;,=":
            names.add(token)
    return names


def test_declarations_are_told_from_uses():
    source = """
        typedef struct { na_field a; } na_type; /* na_comment(); */
        extern na_used na_variable, *na_array[2];
        static na_used *na_function(na_used argument) { return na_call("na_text;"); }
    """
    assert declared_names(source) == {"na_type", "na_variable", "na_array", "na_function"}


def test_no_name_is_declared_twice():
    places = defaultdict(list)
    for file, path in sorted(FILES.items()):
        for name in declared_names(path.read_text()):
            places[name].append(file)
    assert places["na_map_put"] == ["support/map.c", "support/map.h"]

    def is_one_thing(files):
        """At most a header and a C file beside it. One backend is compiled, and one system."""
        files = {re.sub(r"backends/(monitoring|evaluator)", "backends/", file) for file in files}
        files = {re.sub(r"os/(linux|windows)/(binding/)?", "os/", file) for file in files}
        folders = {file.rpartition("/")[0] for file in files}
        return len(folders) == 1 and len({file[-1] for file in files}) == len(files)

    assert {name: files for name, files in places.items() if not is_one_thing(files)} == {}


def test_only_c_files_of_support_os_include_the_systems_headers():
    others = [
        (file, header)
        for file, path in FILES.items()
        if not re.fullmatch(r"support/os/((linux|windows)/.*\.c|windows/win32\.h)", file)
        for header in re.findall(r"^ *# *include <(.*)\.h>", path.read_text(), re.M)
        if header not in PORTABLE and not header.startswith("nvtx3/")
    ]
    assert others == []
