"""`nvtxauto stats` as a script or a person uses it."""

import csv
import io
import json
import os
import signal
import subprocess
import sys

import pytest
from made_traces import DOMAIN, Made, random_trace

from nvtxauto._views.terminal import progress
from support import cli, under_nsys

HOSTILE = [
    'say "hi", twice',
    "two\nlines\r\t",
    "\x1b[2J\x9b\u202e\u2028\U000e0041",
    "[bold]</script>",
    "a\\b",
    "<r>&</r>",
]
FORMULAS = ["=1+1", "+1", "-1", "@SUM(A1)"]


@pytest.fixture
def stats(tmp_path):
    random_trace(1, size=9).save(tmp_path / "run.sqlite")
    return lambda *words, **options: cli("stats", *words, cwd=tmp_path, **options)


@pytest.fixture(scope="module")
def long_trace(tmp_path_factory):
    made = Made()
    for i in range(50_000):
        made.event("r", 2 * i, 2 * i + 1, tid=i % 2)
    return made.save(tmp_path_factory.mktemp("long") / "t")


def nested_report(trace, *flags, **options):
    command = [sys.executable, "-m", "nvtxauto", "stats", trace, "-rnvtx_pushpop_trace", *flags]
    return subprocess.Popen(command, stderr=subprocess.PIPE, **options)


def hostile(path):
    made = Made().event("=cmd", 0, kind=DOMAIN, domain=1)
    made.event("top", 0, 99, domain=1).event("below", 1, 2, domain=1)
    for i, name in enumerate(HOSTILE + FORMULAS):
        made.kernel(name, 0, 100 - i, i)
    return made.save(path)


def test_default_reports_are_those_with_data(stats, tmp_path):
    assert stats("run.sqlite").stdout.count(" ** ") == 5
    Made().event("r", 0, 1).save(tmp_path / "cpu")
    result = stats("cpu")
    assert (result.stdout.count(" ** "), result.stderr) == (1, "")


def test_lists_of_reports_formats_and_outputs_pair_up(stats, tmp_path):
    result = stats(
        *("--report", "nvtx_sum,,", "--report=gpukernsum:base", "--format", "json,.,table,."),
        *("--output", ".,out,out,-", "--force-export", "run.sqlite"),
    )
    names = {path.name for path in tmp_path.iterdir()} - {"run.sqlite"}
    assert names == {"run_nvtx_sum.json", "out_nvtx_sum.csv", "out_nvtx_sum.txt"}
    assert json.loads((tmp_path / "run_nvtx_sum.json").read_text())[0]["Instances"] > 0
    assert result.stdout.startswith("\n ** CUDA GPU Kernel Summary")
    assert result.stderr.count("wrote") == 3


def test_a_file_is_replaced_only_on_request(stats, tmp_path):
    (tmp_path / "x_nvtx_sum.csv").write_text("mine")
    assert "--force-overwrite" in stats("run.sqlite", "-rnvtx_sum", "-ox", status=2).stderr
    assert (tmp_path / "x_nvtx_sum.csv").read_text() == "mine"
    assert stats("run.sqlite", "-qrnvtx_sum", "-ox", "--force-overwrite", "true").stderr == ""
    assert (tmp_path / "x_nvtx_sum.csv").read_text().startswith("Time (%)")


def test_a_missing_table_fails_and_the_other_reports_are_made(stats, tmp_path):
    Made().event("r", 0, 1).save(tmp_path / "cpu")
    result = stats("cpu", "-r", "cuda_api_sum,nvtx_sum", "-fcsv", status=2)
    assert "no CUDA API calls" in result.stderr
    assert result.stdout.endswith("PushPop,:r\n")
    assert json.loads(stats("cpu", "-rnvtx_startend_sum", "-fjson").stdout) == []


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-r nvtx_summ", "did you mean nvtx_sum?"),
        ("-r nvtx_sum:base", "takes none"),
        ("-f yaml", "unknown format"),
        ("-f csv:wide", "no option 'wide'"),
        ("-f xlsx", "needs a file"),
        ("-r nvtx_sum -f csv,json", "2 items for 1"),
        ("--timeunit m", "unknown time unit"),
        ("--start 3", "with its unit"),
        ("--sqlite other", "is for a .nsys-rep"),
        ("-r nvtx_sum -o absent/x", "cannot write absent/x_nvtx_sum.csv"),
        ("-r nvtx_sum -o @./absent", "cannot run"),
    ],
)
def test_bad_flags(stats, flags, message):
    result = stats("run.sqlite", *flags.split(), status=2)
    assert message in result.stderr
    assert "Traceback" not in result.stderr


def test_selection_flags(stats):
    flags = ["--name", "step", "--name", "lo*", "--include-domain", "default", "--end", "1s"]
    rows = json.loads(stats("run.sqlite", "-rnvtx_sum", "-fjson", "--per-domain", *flags).stdout)
    assert {row["Range"] for row in rows} == {":step", ":load"}


def test_names_stay_text(stats, tmp_path):
    hostile(tmp_path / "t")
    stats("t", "-r", "gpukernsum,,,,nvtxpptrace", "-f", "csv,json,tsv,column,csv", "-ox")

    def read(name):
        return (tmp_path / f"x_{name}").read_bytes().decode()

    def last_cells(text):
        return [row[-1] for row in csv.reader(io.StringIO(text, newline=""))][1:]

    assert last_cells(read("cuda_gpu_kern_sum.csv")) == HOSTILE + [f"'{f}" for f in FORMULAS]
    assert last_cells(read("nvtx_pushpop_trace.csv")) == ["'=cmd:top", "--=cmd:below"]
    assert [row["Name"] for row in json.loads(read("cuda_gpu_kern_sum.json"))] == HOSTILE + FORMULAS
    lines = read("cuda_gpu_kern_sum.tsv").split("\n")[:-1]
    assert [line.count("\t") for line in lines] == [8] * 11
    lines = read("cuda_gpu_kern_sum.txt").split("\n")[3:-1]
    assert all(line.isprintable() and len(line) == len(lines[0]) for line in lines)
    assert r"\x1b[2J\x9b\u202e\u2028\U000e0041" in lines[4]


@pytest.mark.parametrize("format", ["csv", "tsv", "json"])
@pytest.mark.linux
def test_no_escape_reaches_a_terminal(tmp_path, format):
    ours, theirs = os.openpty()
    command = [sys.executable, "-m", "nvtxauto", "stats", hostile(tmp_path / "t"), "-f", format]
    subprocess.run([*command, "-rgpukernsum"], stdout=theirs, check=True, timeout=60)
    shown = b""
    while b"SUM" not in shown:
        shown += os.read(ours, 65536)
    assert b"[2J" in shown
    assert not {"\x1b", "\x9b", "\u202e", "\u2028"} & set(shown.decode())


def test_xlsx_has_text_cells_and_numbers(stats, tmp_path):
    pytest.importorskip("xlsxwriter")
    openpyxl = pytest.importorskip("openpyxl")
    stats(hostile(tmp_path / "t"), "-rgpukernsum", "-fxlsx", "-ox")
    header, *rows = openpyxl.load_workbook(tmp_path / "x_cuda_gpu_kern_sum.xlsx").active
    assert (header[1].value, rows[0][1].value) == ("Total Time (ns)", 100)
    assert {row[-1].data_type for row in rows} == {"s"}
    assert [row[-1].value for row in rows][3:] == HOSTILE[3:] + FORMULAS


def test_numbers_are_never_cut_and_names_only_by_default(stats, tmp_path):
    made = Made()
    for i in range(150):
        made.event("r", i, i)
    made.event("n" * 300, 10**17, 10**18).save(tmp_path / "t")
    last = stats("t", "-rnvtxpptrace").stdout.splitlines()[-2].split()
    assert (last[1], last[5]) == (str(10**18), f":{'n' * 98}\u2026")
    assert "n" * 300 in stats("t", "-rnvtxpptrace", "-fcolumn:colmax=0").stdout


@pytest.mark.parametrize("format", ["csv", "json"])
def test_rows_written_by_several_cores_stay_in_order(long_trace, format):
    text = cli("stats", long_trace, "-rnvtxpptrace", "-f", format, cwd=long_trace.parent).stdout
    rows = json.loads(text) if format == "json" else csv.DictReader(io.StringIO(text))
    assert [row["RangeStack"] for row in rows] == [f":{id}" for id in range(1, 50_001)]


def test_head_ends_it_quietly(long_trace):
    with nested_report(long_trace, "-fcsv", stdout=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"Start (ns)")
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.linux
def test_ctrl_c_while_the_reader_of_stdout_is_stuck(long_trace):
    def hear_sigint():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with nested_report(long_trace, "-fcsv", stdout=subprocess.PIPE, preexec_fn=hear_sigint) as job:
        job.stdout.read(1)
        job.send_signal(signal.SIGINT)
        assert (job.wait(60), job.stderr.read()) == (130, b"")


@pytest.mark.linux
def test_a_full_disk(long_trace):
    with open("/dev/full", "w") as full, nested_report(long_trace, "-fcsv", stdout=full) as process:
        assert b"cannot write to stdout: No space left" in process.stderr.read()
        assert process.wait() == 2


@pytest.mark.linux
def test_progress_shows_on_a_terminal_and_is_wiped(monkeypatch):
    with progress.terminal_progress() as show:
        assert show is None
    ours, theirs = os.openpty()
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0)
    with open(theirs, "w") as terminal, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", terminal)
        with progress.terminal_progress() as show:
            show("Reading", 1, 4)
        shown = b""
        while shown.count(b"\x1b[K") < 2:
            shown += os.read(ours, 1000)
    assert shown == b"\r\x1b[KReading [#####               ]  25%\r\x1b[K"


def test_an_nsys_report(nsys, tmp_path):
    code = "import nvtxauto\nwith nvtxauto.annotate('whole'): pass\nnvtxauto.push_range('open')"
    export, _ = under_nsys(nsys, sys.executable, "-c", code, cwd=tmp_path)
    export.write_text("stale")
    found = {"NVTXAUTO_NSYS": str(nsys)}
    flags = ["-rnvtx_sum", "-fjson", "--force-export=true"]
    rows = json.loads(cli("stats", "report.nsys-rep", *flags, cwd=tmp_path, env=found).stdout)
    assert {row["Range"] for row in rows} == {":whole", ":open"}
    assert export.read_bytes().startswith(b"SQLite")
    cli("stats", "report.nsys-rep", "--sqlite", "kept.db", "-o.", cwd=tmp_path, env=found)
    assert ":whole" in (tmp_path / "kept_nvtx_sum.csv").read_text()


def test_numbers_of_every_length(stats, tmp_path):
    times = sorted({s * (10**n + d) for s in (1, -1) for n in range(19) for d in (-1, 0, 23)})
    made = Made()
    for time in times:
        made.event("r", time, time)
    made.save(tmp_path / "t")
    for unit, spell in ("ns", str), ("ms", lambda time: f"{time * (1 / 1e6):.4f}"):
        lines = stats("t", "-rnvtxpptrace", f"-fcsv:nohdr:time={unit}").stdout.splitlines()
        assert [line.split(",")[0] for line in lines] == list(map(spell, times))
