"""The pstats export, read by pstats and snakeviz, and compared with cProfile's own file."""

import io
import pstats

import pytest
from views.planted import SOURCE, model

from support import python


def counts(path, file):
    """Return the counts of calls and primitive calls in `file`, in all and by caller."""
    return {
        (line, name): (primitive, calls, {c[1:]: n[:2] for c, n in callers.items() if c[0] == file})
        for (where, line, name), (primitive, calls, _, _, callers) in read(path).items()
        if where == file
    }


def read(path):
    return pstats.Stats(str(path)).stats


def test_counts_equal_those_of_cprofile(recorded, export, tmp_path):
    # cProfile sees other threads on some Pythons only, and passes through built-ins on all.
    program = recorded.parent / "program.py"
    run = f"""if True:
        import cProfile
        source = open({str(program)!r}).read().partition("thread =")[0]
        profile = cProfile.Profile(builtins=False)
        profile.runctx(compile(source, {str(program)!r}, "exec"), scope := {{}}, scope)
        profile.dump_stats("theirs.prof")
    """
    python("-c", run, cwd=tmp_path)
    ours = counts(export(recorded, "ours.prof", "--thread", "MainThread"), program.as_posix())
    assert ours == counts(tmp_path / "theirs.prof", str(program))
    assert ours[3, "fib"][:2] == (1, 177)


def test_times_count_recursion_once(sketch, export):
    trace = sketch().draw("""
        100 app.py:1(main)
          60 app.py:5(walk)
            40 app.py:5(walk)
              10 step
          5 step
    """)
    main, walk, step = ("/src/app.py", 1, "main"), ("/src/app.py", 5, "walk"), ("~", 0, "step")
    assert read(export(trace.save(), "out.prof")) == {
        main: (1, 1, 0.035, 0.1, {}),
        walk: (1, 2, 0.05, 0.06, {main: (1, 1, 0.02, 0.06), walk: (1, 1, 0.03, 0.04)}),
        step: (2, 2, 0.015, 0.015, {walk: (1, 1, 0.01, 0.01), main: (1, 1, 0.005, 0.005)}),
    }


def test_each_layer_and_line_is_an_entry_of_its_own(sketch, export):
    stats = read(export(model(sketch()).save(), "out.prof"))
    assert {key: entry[1:4:2] for key, entry in stats.items() if key[0] != "~"} == {
        ("/src/app.py", 40, "collate"): (2, 0.06),
        ("/src/app.py", 42, SOURCE): (2, 0.048),
        ("/src/app.py", 43, "@timed"): (2, 0.008),
        ("/src/lib.py", 5, "encoder.layer.0.ffn (FFN)"): (2, 0.01),
        ("/src/lib.py", 5, "encoder.layer.1.ffn (FFN)"): (2, 0.1),
    }


@pytest.mark.linux
def test_snakeviz_gets_one_root_above_every_thread(sketch, export):
    snakeviz = pytest.importorskip("snakeviz.stats")
    trace = sketch().draw("30 app.py:1(main)").on(10, 11).draw("20 app.py:9(serve)")
    stats = snakeviz.json_stats(pstats.Stats(str(export(trace.save(), "out.prof"))))
    roots = [entry for entry in stats.values() if not entry["callers"]]
    assert [(sorted(root["children"]), root["stats"][3]) for root in roots] == [
        (["/src/app.py:1(main)", "/src/app.py:9(serve)"], pytest.approx(0.05))
    ]


def test_printed_names_hold_no_terminal_escape(sketch, export):
    path = export(sketch().range("\x1b[31mred", 0, 10).save(), "out.prof")
    pstats.Stats(str(path), stream=(printed := io.StringIO())).sort_stats("time").print_stats()
    assert "\\x1b[31mred" in printed.getvalue()
