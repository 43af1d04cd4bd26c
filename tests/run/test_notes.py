"""Notes are data, and travel with the trace."""

import pickle
import re

import pytest

import nvtxauto
from nvtxauto._base.text import closest, command_line
from support import ROOT, WINDOWS, cli, python, run, write

CODE = "import json, os\ndef step(): [json.dumps(n) for n in range(20_000)]\nstep()\n"


def notes_in(text):
    lines = [line.removeprefix("nvtxauto: ") for line in text.splitlines() if "nvtxauto: " in line]
    return [line for line in lines if not line.startswith(("wrote", "for the timeline"))]


def test_a_later_tree_shows_what_the_run_showed(tmp_path):
    odd = "js%09on"
    flags = ["--exclude", odd, "--max-size=1MB", "-o", "t.sqlite"]
    ran = notes_in(cli(*flags, "-c", CODE, cwd=tmp_path).stderr)
    assert len(ran) >= 2 and notes_in(cli("tree", "t.sqlite", cwd=tmp_path).stderr) == ran
    notes = pickle.loads(pickle.dumps(nvtxauto.load(tmp_path / "t.sqlite").notes))
    assert [note.text for note in notes] == ran
    keys = {(note.kind, note.subject) for note in notes}
    assert {("unmatched", f"--exclude {odd!r}"), ("dropped", "max-size")} <= keys


def test_also_under_nsys(tmp_path, nsys):
    flags = ["--nsys", "-q", "--exclude=jsno", "--exclude-domain=cu*", "-o", "t"]
    ran = notes_in(cli(*flags, "-c", CODE, cwd=tmp_path, env={"NVTXAUTO_NSYS": str(nsys)}).stderr)
    notes = [n for n in nvtxauto.load(tmp_path / "t.sqlite").notes if n.kind != "overhead"]
    assert notes == ran and {note.kind for note in notes} == {"unmatched", "nsys"}


def test_a_regions_trace_has_its_own_notes_and_those_of_the_run(tmp_path):
    flags = ["--window=step:1-3", "--window=stpe:1", "--exclude=jsno", "-qo", "out"]
    said = cli(*flags, "-c", CODE, cwd=tmp_path).stderr
    notes = [
        n for n in nvtxauto.load(tmp_path / "out/step_1-3.sqlite").notes if n.kind != "overhead"
    ]
    assert sorted(note.kind for note in notes) == [
        "cut-short",
        "unmatched",
        "unmatched",
        "window-short",
    ]
    assert all(said.count(note) == 1 for note in notes)


def test_so_has_a_profiles(tmp_path):
    code = "import nvtxauto\nwith nvtxauto.Profile(output='t.sqlite', exclude='absent'): pass"
    said = notes_in(python("-c", code, cwd=tmp_path).stderr)
    assert nvtxauto.load(tmp_path / "t.sqlite").notes == said != []


def test_a_trace_without_ranges_keeps_its_notes(tmp_path):
    nothing = ["cmd", "/c", "exit"] if WINDOWS else ["true"]
    said = notes_in(cli("exec", "-o", "t.sqlite", "--", *nothing, cwd=tmp_path).stderr)
    [note] = nvtxauto.load(tmp_path / "t.sqlite").notes
    assert (note.kind, [note]) == ("no-ranges", said)


def test_a_pattern_that_reads_like_a_note_is_only_a_pattern(tmp_path):
    write(tmp_path / "s.py", "pass")
    patterns = ["a matched nothing", "a matched nothing either", "estimated overhead"]
    said = cli("-q", *(f"--exclude={pattern}" for pattern in patterns), "s.py", cwd=tmp_path).stderr
    assert notes_in(said) == [f"--exclude {pattern!r} matched nothing" for pattern in patterns]


@pytest.mark.linux
def test_the_manual_lists_every_kind():
    source = "".join(path.read_text() for path in (ROOT / "nvtxauto").rglob("*.py"))
    kinds = set(re.findall(r'(?:\bNote\(|\.note\(|notes\.append\(\()\s*"([a-z-]+)"', source))
    listed = set(
        re.findall(r"^\| `([a-z-]+)` ", (ROOT / "docs/notes.md").read_text(), re.MULTILINE)
    )
    assert len(kinds) > 15 and kinds <= listed
    assert [kind for kind in listed if f'"{kind}"' not in source] == []


@pytest.mark.parametrize(
    ("word", "near"),
    [("exlude", ["exclude", "include"]), ("JSNO", ["json"]), ("zzz", []), ("", [])],
)
def test_near_spellings(word, near):
    assert closest(word, ["include", "exclude", "json", "jsonschema", "quiet"]) == near


@pytest.mark.linux
def test_a_command_in_a_note_can_be_pasted(tmp_path):
    words = ["plain/a-1.sqlite", "", "a b", "it's", "$HOME;`x`", "é\n*", "~"]
    printed = run("sh", "-c", command_line("printf", "%s\\0", *words), cwd=tmp_path).stdout
    assert printed.split("\0")[:-1] == words
