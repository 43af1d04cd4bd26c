"""What a console, a pipe and a file get to see, and the commands that are printed to be typed."""

import json
import subprocess
import sys

import pytest

from nvtxauto._base import flags
from nvtxauto._base.text import command_line
from support import cli, python, write

NVTXAUTO = [sys.executable, "-m", "nvtxauto"]
NAME = "größe_Ω_ж"
# Runs commands in a console with an old code page, and prints what is on its screen afterwards.
IN_CONSOLE = """
    import ctypes, json, msvcrt, os, subprocess, sys
    from nvtxauto._base.system import terminal

    kernel = ctypes.windll.kernel32
    kernel.SetConsoleOutputCP(437)
    console = os.open("CONOUT$", os.O_RDWR)
    handle = ctypes.c_void_p(msvcrt.get_osfhandle(console))
    kernel.SetConsoleScreenBufferSize(handle, 400 | 300 << 16)
    for command in json.loads(sys.argv[1]):
        subprocess.run(command, stdout=console, stderr=console)
    text, count = ctypes.create_unicode_buffer(120_001), ctypes.c_ulong()
    kernel.ReadConsoleOutputCharacterW(handle, text, 120_000, 0, ctypes.byref(count))
    print(json.dumps([text.value, terminal.takes_escapes(console)]))
"""


@pytest.fixture
def trace(sketch):
    return sketch().draw(f"10 app.py:1(main)\n  4 {NAME}").save()


def in_console(folder, *commands):
    script = write(folder / "console.py", IN_CONSOLE)
    options = {"creationflags": subprocess.CREATE_NO_WINDOW, "env": {"NO_COLOR": "1"}}
    return json.loads(python(script, json.dumps(commands), cwd=folder, **options).stdout)


def test_a_console_shows_every_character_whatever_its_code_page(trace, tmp_path):
    # The last splits a character between two writes, as a full buffer does.
    by_halves = (
        "from nvtxauto._native._system import write_error as w; w(b'<\\xe2\\x82'); w(b'\\xac>')"
    )
    screen, takes_escapes = in_console(
        tmp_path,
        [*NVTXAUTO, "tree", trace.name],
        [*NVTXAUTO, "stats", trace.name, "-fcsv"],
        [*NVTXAUTO, "-o", "Zoë.sqlite", "-c", "def é(): __import__('time').sleep(0.2)\né()"],
        [sys.executable, "-c", by_halves],
    )
    for text in f"└─ {NAME}", f"PushPop,:{NAME}", "─ é", "wrote Zoë.sqlite", "<€>":
        assert text in screen
    assert takes_escapes


def test_a_pipe_that_is_read_in_an_old_code_page_gets_a_tree_of_ascii(trace, tmp_path):
    script = f"""
        import subprocess
        tree = {[*NVTXAUTO, "tree", trace.name]}
        open("piped", "wb").write(subprocess.check_output(tree))
        subprocess.run(tree, stdout=open("redirected", "wb"))
    """
    in_console(tmp_path, [sys.executable, write(tmp_path / "shell.py", script).name])
    assert f"`- {NAME}" in (tmp_path / "piped").read_text("utf-8")
    assert f"└─ {NAME}" in (tmp_path / "redirected").read_text("utf-8")


@pytest.mark.parametrize("words", ["tree", "tree -fcsv", "stats", "calls -fcsv gr*"])
def test_a_file_gets_utf8_and_the_line_ends_of_linux(trace, tmp_path, words):
    command, *rest = words.split()
    with open(tmp_path / "out", "wb") as file:
        subprocess.run([*NVTXAUTO, command, trace, *rest], stdout=file, check=True)
    data = (tmp_path / "out").read_bytes()
    assert NAME.encode() in data and b"\r" not in data


def test_a_refused_run_is_told_in_utf8(tmp_path):
    assert NAME in cli("-o", f"{NAME}/t.db", "-c", "pass", cwd=tmp_path, status=2).stderr


def test_the_streams_of_a_traced_program_stay_as_they_are(tmp_path):
    code = "import sys\ndef é(): print(sys.stdout.encoding, sys.stderr.encoding)\né()"
    plain = subprocess.run([sys.executable, "-c", code], capture_output=True)
    traced = subprocess.run([*NVTXAUTO, "-c", code], capture_output=True, cwd=tmp_path)
    assert traced.stdout == plain.stdout and plain.stdout.endswith(b"\r\n")
    assert "└─ <module>" in traced.stderr.decode()


@pytest.mark.parametrize("words", ["tree", "stats", "export --to speedscope -o -"])
def test_a_reader_that_has_left_is_no_error(trace, words):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*NVTXAUTO, *words.split(), trace], **streams) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_nul_is_no_terminal(trace, tmp_path):
    subprocess.run([*NVTXAUTO, "export", trace, "-o", "-"], stdout=subprocess.DEVNULL, check=True)
    assert "wrote NUL" in cli("export", trace, "--to", "html", "-o", "NUL", cwd=tmp_path).stderr


def test_cmd_takes_the_words_that_we_print():
    words = ["C:/a b/Zoe's.sqlite", "<module>:3", "a.py:1(f)", "a&b|c^", "x,y", "@z", "", "a b\\"]
    words += ["//host/c$/t", 'say "hi"', "100%"]
    echo = command_line(sys.executable, "-c", "import sys; print(sys.argv[1:])", *words)
    assert subprocess.check_output(echo, shell=True, text=True) == f"{words}\n"


def test_what_powershell_would_expand_is_in_single_quotes():
    assert command_line("$x", "it's `a`", "a b", "C:/t.db") == "'$x' 'it''s `a`' \"a b\" C:/t.db"


def test_flags_in_a_text_keep_their_backslashes():
    words = flags.split(r'-o C:\runs\new.db --include "\\host\my code\" # why')
    assert words == ["-o", r"C:\runs\new.db", "--include", "\\\\host\\my code\\"]
