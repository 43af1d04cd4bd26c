"""Inputs and outputs, as people name them on Windows."""

import gzip
import os
import re
from pathlib import Path

import pytest

import nvtxauto
from nvtxauto._base import system
from nvtxauto._storage import output
from nvtxauto._views.files import replacing
from nvtxauto._views.html import prepare, render_report
from support import cli, write

CODE = ["-c", "def work(): pass\nwork()"]
IS_OPEN = "another program, such as Excel or Nsight Systems, has it open. Close it there"


@pytest.fixture
def trace(sketch):
    return sketch().draw("10 app.py:1(main)\n  4 step").save()


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return system.real_path(".")


@pytest.mark.parametrize(
    ("path", "parts"),
    [
        ("C:\\a\\b", ("C:/a", "b")),
        ("C:\\a", ("C:/", "a")),
        ("C:a", ("C:", "a")),
        ("\\\\host\\share\\a", ("//host/share/", "a")),
        ("\\\\host\\share", ("//host/share", "")),
        ("\\\\?\\UNC\\host\\share\\a\\b", ("//host/share/a", "b")),
        ("\\\\?\\C:\\a\\b", ("C:/a", "b")),
    ],
)
def test_split(path, parts):
    assert system.split(path) == parts


@pytest.mark.parametrize(
    ("given", "claimed"),
    [
        ("{drive}Zoë's run.db", "Zoë's run.db"),
        (".\\a\\..\\t.db", "t.db"),
        ("new folder\\", "new folder/nvtxauto-1.sqlite"),
        ("\\\\?\\{full}\\t.db", "t.db"),
    ],
)
def test_every_spelling_claims_its_place(here, given, claimed):
    given = given.format(drive=here[:2], full=Path(here))
    assert output.claim(output.expand(given)) == f"{here}/{claimed}"
    assert os.path.isdir(f"{claimed}.spool")


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("NUL", "for a device"),
        ("con", "for a device"),
        ("run-12:30.sqlite", "allows none of"),
        ('my folder"', "allows none of"),  # what a program gets for "my folder\"
        ("C:\temp\new.db", "no control character"),
        ("Q:\\no such drive\\", "cannot write Q:/no such drive/"),
    ],
)
def test_an_impossible_output_is_refused_by_its_cause(here, given, cause):
    with pytest.raises(nvtxauto.TraceError, match=cause):
        output.claim(given)
    assert os.listdir() == []


def test_a_path_beyond_260_characters(here, trace):
    folder = "/".join(["é" * 60] * 5)
    assert system.openable(folder).startswith("\\\\?\\") and system.openable("a") == "a"
    try:
        cli("-qo", f"{folder}/", *CODE, cwd=here)
        system.append(f"{folder}/other.sqlite.gz", [gzip.compress(trace.read_bytes())])
        cli("export", folder, "-o", f"{folder}/both.prof", cwd=here)
        assert sorted(system.names_in(folder)) == [
            "both.prof",
            "nvtxauto-1.sqlite",
            "other.sqlite.gz",
        ]
        profile = system.contents_of(f"{folder}/both.prof")
        assert b"work" in profile and b"step" in profile
    finally:
        system.remove_tree("é" * 60)
    assert os.listdir() == [trace.name]


def test_wildcards_are_expanded(sketch, tmp_path):
    (tmp_path / "a [1]").mkdir()
    for rank in 0, 1:
        sketch(f"a [1]/rank{rank}.sqlite").draw("10 step").save()
    assert "2 ranks" in cli("tree", "a [1]\\*.SQLITE", cwd=tmp_path).stdout
    assert ":step" in cli("stats", "a*\\rank0.*", cwd=tmp_path).stdout
    assert "matches 2 files" in cli("stats", "a*/rank?.sqlite", cwd=tmp_path, status=2).stderr
    assert "*.db: there is no such file" in cli("explain", "*.db", cwd=tmp_path, status=2).stderr


def test_outputs_are_named_after_a_folder_with_a_backslash(sketch, tmp_path):
    (tmp_path / "job").mkdir()
    sketch("job/rank0.sqlite").draw('10 <a|"b">').save()
    cli("stats", ".\\job\\", "-rnvtx_sum", "-o.", '--filter-nvtx=<a|"b">', cwd=tmp_path)
    assert sorted(os.listdir(tmp_path)) == ["job", "job_nvtx_sum_nvtx=-a--b--.csv"]


def test_regions_get_files_that_windows_allows_and_tells_apart(tmp_path):
    code = (
        "import nvtxauto\nfor name in 'aux.loss', 'Step', 'step':\n  with nvtxauto.region(name): 1"
    )
    cli("-q", "--capture", "manual", "--force", "-o", "out\\", "-c", code, cwd=tmp_path)
    found = sorted(path.stem for path in tmp_path.glob("out/*.sqlite"))
    assert found == ["Step", "_aux.loss", "step.2"]


def test_a_file_that_another_program_has_open_is_named_before_the_work(here):
    with open(write(Path("t.sqlite"), "earlier")):
        with pytest.raises(nvtxauto.TraceError, match=IS_OPEN):
            output.claim("t.sqlite", force=True)
    assert os.listdir() == ["t.sqlite"]


def test_a_file_that_is_opened_during_the_work_is_kept(here):
    with pytest.raises(nvtxauto.TraceError, match=IS_OPEN), replacing("t.csv"):
        held = open(write(Path("t.csv"), "earlier"))
    with held:
        assert (held.read(), os.listdir()) == ("earlier", ["t.csv"])


def test_a_file_that_is_held_for_a_moment_is_replaced(here, monkeypatch):
    with replacing("t.csv") as file:
        file.write(b"later")
        held = open(write(Path("t.csv"), "earlier"))
        monkeypatch.setattr(system.windows, "nap", lambda _: held.close())
    assert held.closed and Path("t.csv").read_text() == "later"


def test_a_trace_is_closed_once_it_is_loaded(trace):
    loaded = nvtxauto.load(trace)
    trace.unlink()
    assert len(loaded.ranges()) == 2


def test_a_page_links_a_trace_on_any_drive(trace, tmp_path):
    section = prepare(nvtxauto.load(trace), files=["C:/my runs/a/t.db", "D:/t.db", "//h/s/t.db"])
    links = re.findall(r'\["t.db", "(.*?)"\]', render_report([section], folder="C:\\pages"))
    assert links == ["../my%20runs/a/t.db", "file:///D:/t.db", "file://h/s/t.db"]


def test_only_a_folder_is_writable(trace, tmp_path):
    paths = tmp_path, trace, tmp_path / "absent"
    assert [system.is_writable(str(path)) for path in paths] == [True, False, False]
