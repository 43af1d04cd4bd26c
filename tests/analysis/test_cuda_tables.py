"""Which CUDA tables are read, and how workers share them."""

import sqlite3
from contextlib import closing

import pytest
from made_traces import Made, random_trace

import nvtxauto
from nvtxauto._analysis.reports import REPORTS
from support import cli


@pytest.mark.parametrize(
    ("table", "readers"),
    [
        ("NVTX_EVENTS", "nvtx"),
        ("CUPTI_ACTIVITY_KIND_RUNTIME", "api exec nvtx_kern proj nvtx-name"),
        ("CUPTI_ACTIVITY_KIND_KERNEL", "kern proj gpu_sum gpu_trace"),
        ("CUPTI_ACTIVITY_KIND_MEMCPY", "mem proj gpu_sum gpu_trace"),
    ],
)
def test_a_report_reads_only_the_tables_that_it_needs(tmp_path, table, readers):
    path = random_trace(3, size=9).save(tmp_path / "t.sqlite")
    specs = [*REPORTS, "cuda_gpu_kern_sum:nvtx-name"]
    others = ",".join(spec for spec in specs if not any(word in spec for word in readers.split()))
    before = cli("stats", path, "-q", "-r", others, cwd=tmp_path).stdout
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(f"UPDATE {table} SET start = {2**63 - 1}")
    assert cli("stats", path, "-q", "-r", others, cwd=tmp_path).stdout == before
    assert "damaged" in cli("stats", path, cwd=tmp_path, status=2).stderr


@pytest.mark.parametrize("gap", [1, 3, 10**12])
def test_workers_that_share_the_cuda_tables_keep_every_row_in_order(tmp_path, gap):
    """The row ids have gaps. Threads and grids first appear in another order in each share."""
    count, path = 45_000, tmp_path / "t.sqlite"
    made = Made().call("launch", 0, 1, 0).kernel("k", 0, 1, 0).work("MEMSET", 0, 1, None, bytes=1)
    numbers = f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT {count})"
    pid, tid = "1 + i / 30000", "i / 10000"
    with closing(sqlite3.connect(made.save(path))) as database, database:
        for table, columns, values in (
            ("RUNTIME", "globalTid, nameId", f"({pid}) << 24 | {tid}, 0"),
            ("KERNEL", "globalPid, gridX", f"({pid}) << 24, i / 7000"),
        ):
            database.execute(f"DELETE FROM CUPTI_ACTIVITY_KIND_{table}")
            database.execute(
                f"{numbers} INSERT INTO CUPTI_ACTIVITY_KIND_{table} (rowid, start, end, "
                f"correlationId, {columns}) SELECT i * {gap}, 5, 6, i, {values} FROM n"
            )
    trace, numbers = nvtxauto.load(path), range(1, count + 1)
    calls = [row[4:7] for row in trace.report("cuda_api_trace")]
    assert calls == [(i, 1 + i // 30000, i // 10000) for i in numbers]
    work = [row[2:4] for row in trace.report("cuda_gpu_trace")]
    assert work == [(None, None), *((i, i // 7000) for i in numbers)]
    assert [row[11] for row in trace.gpu_work()] == [None, *(i // 10000 for i in numbers)]
