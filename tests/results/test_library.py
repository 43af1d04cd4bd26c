"""`nvtxauto.load`, and its tables in Python, Arrow, pandas, Polars and DuckDB."""

import gc
import html
import io
import re
import signal
import sys
import threading

import pytest
from made_traces import Made, random_trace
from rich.console import Console

import nvtxauto
from nvtxauto._analysis.reports import REPORTS
from support import WINDOWS, cli, write


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return random_trace(2, size=20).save(tmp_path_factory.mktemp("library") / "t.sqlite")


@pytest.fixture(scope="module")
def long_path(tmp_path_factory):
    made = Made()
    for i in range(70_000):
        made.event(f"r{i % 3}", i // 2 * 9 + i % 2, i // 2 * 9 + 5)
    return made.save(tmp_path_factory.mktemp("library") / "long.sqlite")


def test_a_table_is_a_sequence_of_rows(path):
    table = nvtxauto.load(path).report("nvtx_pushpop_trace")
    rows = list(table)
    assert len(rows) == len(table) > 30
    assert (table[0], table[-1], table[3:9], table[::-7]) == (
        rows[0],
        rows[-1],
        rows[3:9],
        rows[::-7],
    )
    with pytest.raises(IndexError):
        table[len(table)]


def test_time_units(path):
    trace = nvtxauto.load(path)
    nanoseconds, table = trace.report("nvtx_sum")[0], trace.report("nvtx_sum", timeunit="ms")
    assert table.columns[:4] == ("Time (%)", "Total Time (ms)", "Instances", "Avg (ms)")
    assert table[0][1:3] == (pytest.approx(nanoseconds[1] / 1e6, rel=1e-12), nanoseconds[2])


@pytest.mark.parametrize("name", [*REPORTS, "ranges"])
def test_arrow_holds_the_same_cells(path, name):
    pytest.importorskip("pyarrow")
    trace = nvtxauto.load(path, payloads=True)
    table = trace.ranges() if name == "ranges" else trace.report(name)
    arrow = table.to_arrow()
    arrow.validate(full=True)
    assert arrow.to_pylist() == [dict(zip(table.columns, row, strict=True)) for row in table]


def test_a_stream_outlives_its_trace(long_path):
    arrow = pytest.importorskip("pyarrow")
    batches = arrow.RecordBatchReader.from_stream(nvtxauto.load(long_path).ranges())
    gc.collect()
    whole = batches.read_all()
    del batches
    assert whole["id"].num_chunks == 2
    assert whole["id"].to_pylist() == list(range(1, 70_001))


@pytest.mark.linux
def test_pandas_polars_and_duckdb(long_path):
    polars, duckdb = pytest.importorskip("polars"), pytest.importorskip("duckdb")
    pytest.importorskip("pandas")
    trace = nvtxauto.load(long_path)
    ranges, frame = trace.ranges(), trace.to_pandas()
    assert (str(frame.parent_id.dtype), frame.parent_id.isna().sum()) == ("Int64", 35_000)
    assert frame.self_ns.sum() == polars.DataFrame(ranges)["self_ns"].sum() == 5 * 35_000
    pairs = "SELECT count(*) FROM ranges a JOIN ranges b ON a.parent_id = b.id"
    assert duckdb.sql(pairs).fetchall() == [(35_000,)]


@pytest.mark.linux
def test_an_empty_table_keeps_its_columns(long_path):
    pytest.importorskip("pandas")
    frame = nvtxauto.load(long_path).report("nvtx_startend_sum").to_pandas()
    assert frame.shape == (0, 9)


def test_parquet(path, tmp_path):
    parquet = pytest.importorskip("pyarrow.parquet")
    cli("export", path, "--to", "parquet", "-o", "r.parquet", cwd=tmp_path)
    assert (
        parquet.read_table(tmp_path / "r.parquet") == nvtxauto.load(path, payloads=True).to_arrow()
    )


def test_a_missing_extra_is_named(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(nvtxauto.Error, match=r"pip install pyarrow$"):
        nvtxauto.load(path).to_arrow()


def test_displays_keep_names_as_text(tmp_path):
    made = Made().event("[bold]<script>\x1b[2J", 0, 100)
    for i in range(40):
        made.event(f"r{i}", i, i + 1)
    trace = nvtxauto.load(made.save(tmp_path / (name := "&b" if WINDOWS else "<b>")))
    table = trace.report("nvtx_sum")
    for shown in table, trace:
        console = Console(file=io.StringIO(), width=250)
        console.print(shown)
        assert "[bold]<script>\\x1b[2J" in console.file.getvalue()
        assert "&lt;script&gt;" in shown._repr_html_()
        assert "<script>" not in shown._repr_html_()
    assert f"{html.escape(name)}: 41 ranges, 1 thread" in trace._repr_html_()
    assert "first 30 of 41 rows" in table._repr_html_()
    assert str(table).endswith("... 11 more rows")


def test_loading_answers_ctrl_c(long_path):
    stages = []

    def interrupt(stage, done, total):
        stages.append((stage, total))
        signal.raise_signal(signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        nvtxauto.load(long_path, progress=interrupt)
    signal.signal(signal.SIGINT, previous)
    assert stages == [("Reading ranges", 70_000)]


def test_threads_share_a_table(long_path):
    table, totals = nvtxauto.load(long_path).report("nvtx_pushpop_trace"), []
    threads = [
        threading.Thread(target=lambda: totals.append(sum(len(row[12]) for row in table)))
        for _ in range(3)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert totals == [sum(len(f":{id}") * (1 + id % 2) for id in range(1, 70_001))] * 3


def test_the_spool_of_a_killed_run(tmp_path):
    # Only the death of the supervisor leaves a spool behind. The program dies with it.
    work = "def work(): os.kill(os.getppid(), 9), time.sleep(60)"
    write(tmp_path / "job.py", f"import os, time\n{work}\nwork()")
    cli("-o", "t.sqlite", "job.py", cwd=tmp_path, status=None)
    spool = tmp_path / "t.sqlite.spool"
    before = sorted(spool.iterdir())
    trace = nvtxauto.load(spool)
    last = dict(zip(trace.ranges().columns, trace.ranges()[-1], strict=True))
    assert (last["name"], last["cut"]) == ("job.py:2(work)", True)
    assert "ended abruptly" in trace.notes[0]
    assert sorted(spool.iterdir()) == before
    with pytest.raises(nvtxauto.TraceError, match=r"name .*\.spool instead"):
        nvtxauto.load(tmp_path / "t.sqlite")


@pytest.mark.parametrize("name", REPORTS)
def test_a_narrow_console_leaves_columns_out_and_cuts_no_number(path, name):
    table, console = nvtxauto.load(path).report(name), Console(file=io.StringIO(), width=80)
    console.print(table)
    lines = console.file.getvalue().splitlines()
    shown = min(len(table), 30)
    assert "do not fit" in " ".join(" ".join(lines[: -shown - 1]).split())
    for line, row in zip(lines[-shown:], table, strict=False):
        numbers = [float(word) for word in re.findall(r"(?<!\S)-?\d[\d.]*(?!\S)", line)]
        grid = dict(zip(table.columns, row, strict=True)).get("GridXYZ", "")
        assert numbers and set(numbers) <= {*row, *map(float, grid.split())}
