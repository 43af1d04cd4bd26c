"""Whatever the public interface hands out is of its public class, and displays anywhere."""

import io
import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout

import pytest
from rich.cells import cell_len

import nvtxauto
from nvtxauto._results.region import RegionReport
from nvtxauto._views.terminal.styled import Screen
from support import ROOT, python, write


@pytest.fixture
def path(sketch):
    return sketch().draw("9 app.py:1(main)\n  4 名前 e\u0301").range("job", 0, 5, True).save()


def test_every_node_and_table_is_public(path):
    trace = nvtxauto.load(path)
    region = RegionReport("r", "r", str(path), None, []).result()
    with ThreadPoolExecutor(1) as executor:
        merged = nvtxauto.merge([path], executor=executor)
    assert type(trace) is nvtxauto.Trace and type(region) is nvtxauto.RegionResult
    for root in trace.tree(), merged, region.tree, pickle.loads(pickle.dumps(merged)):
        (main,) = root.find("main")
        for node in root, main, main.parent, *main.children, *root.start_end, *root.walk():
            assert type(node) is nvtxauto.Node
            assert "Call path" in str(node) and node._repr_html_().startswith("<pre")
    assert list(region.tables) == ["nvtx_pushpop_sum"]
    for table in trace.ranges(), trace.report("nvtx_sum"), *region.tables.values():
        assert type(table) is nvtxauto.Table and table.columns[-1] in str(table)
    assert "No call path differs" in str(nvtxauto.diff(trace, path))


@pytest.mark.parametrize("name", ["load", "merge", "diff", "Node"])
def test_public_names_pickle_for_an_executor(name):
    assert pickle.loads(pickle.dumps(getattr(nvtxauto, name))) is getattr(nvtxauto, name)


def test_print_works_where_stdout_has_an_old_code_page(path):
    trace = nvtxauto.load(path)
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "cp1252")) as stream:
        print(trace.tree(), trace.report("nvtx_sum"), trace.explain(), flush=True)
    assert b"`- \\u540d\\u524d" in stream.buffer.getvalue()
    assert b":\\u540d\\u524d" in stream.buffer.getvalue()


def test_wide_characters_do_not_keep_a_regions_table_from_fitting(sketch):
    path = sketch().draw(f"9 {'名' * 50}\n1 short").save()
    text = RegionReport("r", "r", str(path), ["nvtx_sum"], []).text(Screen(80, False, False))
    assert max(map(cell_len, text.splitlines())) <= 80
    assert "StdDev" not in text and text.endswith(":short")


def test_an_error_in_the_progress_callback_is_the_callers(sketch):
    def progress(stage, done, total):
        raise ValueError("it is damaged", "mine")

    trace = sketch()
    for number in range(70_000):
        trace.range("step", number, number + 1)
    with pytest.raises(ValueError, match="mine"):
        nvtxauto.load(trace.save(), progress=progress)


def test_reading_works_beside_a_programs_own_modules_and_with_strict_warnings(path, tmp_path):
    spool = ROOT / "tests/storage/fixtures/spool-v1"
    for module in "random", "secrets", "rich":
        write(tmp_path / f"{module}.py", "raise SystemExit('imported ' + __name__)")
    source = f"""
        import nvtxauto
        from nvtxauto._results.region import RegionReport
        print(nvtxauto.load({str(spool)!r}).tree())
        print(RegionReport("r", "r", {str(path)!r}, None, []).result().report)
        print(nvtxauto.diff({str(path)!r}, {str(path)!r}))
    """
    script = write(tmp_path / "program.py", source)
    result = python("-Werror", "-Xwarn_default_encoding", "-Xutf8", script, cwd=tmp_path)
    assert result.stdout.count("Call path") == 2 and "名前" in result.stdout
    assert result.stderr == ""
