"""setup.py, on a source tree that is small enough to build many times."""

import re
import shutil

import pytest

from support import ROOT, python, write


@pytest.fixture
def build(tmp_path):
    """A function that builds the extensions, which share a file, and returns the result."""
    shutil.copy(ROOT / "setup.py", tmp_path)
    write(tmp_path / "setup.cfg", "[metadata]\nname = small\n[options]\npackages = nvtxauto\n")
    write(tmp_path / "nvtxauto/_native/__init__.py", "")
    write(tmp_path / "src/support/common.c", "int common;\n")
    write(tmp_path / "src/hook/hook.c", "int hook;\n")
    write(tmp_path / "src/recorder/recorder.h", "extern int recorder;\n")
    write(tmp_path / "src/recorder/recorder.c", '#include "recorder/recorder.h"\nint recorder;\n')
    return lambda **options: python("setup.py", "build_ext", "-i", cwd=tmp_path, **options)


def compiled(result):
    return sorted(re.findall(r" -c src/\w+/(\w+)\.c ", result.stdout + result.stderr))


def test_only_what_changed_is_compiled(build, tmp_path):
    assert compiled(build()) == ["common", "hook", "recorder"]
    built = {path.name.partition(".")[0] for path in tmp_path.glob("nvtxauto/_native/*.so")}
    assert built >= {"_hook", "_recorder"}
    assert compiled(build()) == []
    write(tmp_path / "src/recorder/recorder.h", "#error broken\n")
    assert "broken" in build(status=1).stderr
    write(tmp_path / "src/recorder/recorder.h", "")
    assert compiled(build()) == ["recorder"]
    assert compiled(build(env={"CFLAGS": "-O0"})) == ["common", "hook", "recorder"]


@pytest.mark.parametrize(
    ("variables", "remedy"),
    [
        ({"CPPFLAGS": "-Iwithout"}, "apt-get install libsqlite3-dev"),
        ({"CC": "no-such-compiler"}, "apt-get install gcc"),
        ({"NVTX_INCLUDE_DIR": "without"}, "pip install nvidia-nvtx"),
        ({"YYJSON_SOURCE_DIR": "without"}, "pip install yyjson"),
    ],
)
def test_what_is_missing_is_named(build, tmp_path, variables, remedy):
    write(tmp_path / "without/sqlite3.h", "#include <absent.h>\n")
    result = build(env=variables, status=1)
    assert remedy in result.stderr
    assert "Traceback" not in result.stderr
