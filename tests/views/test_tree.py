"""The tree as text: what is shown, what is folded, and how it fits a terminal."""

import io
import os
import re
import struct
import subprocess
import sys

import pytest
from rich.cells import cell_len
from rich.console import Console

from nvtxauto._views.terminal import styled
from nvtxauto._views.terminal.tree import print_tree, tree_lines
from support import ROOT, calls_shown, cli, python

MS = 1_000_000
TRAINING = """
9100 app.py:1(<module>)
  9000 importlib/_bootstrap.py:1(_find_and_load)
    8000 torch/__init__.py:1(<module>)
      7000 torch/x.py:1(register)
    990 numpy.py:1(<module>)
  100 app.py:20(train)
    60 torch/nn.py:1(Module._wrapped_call_impl)
      60 torch/nn.py:5(Module._call_impl)
        59 app.py:9(Net.forward)
          0.1 torch/nn.py:30(relu)
    30 backward
    0.7 app.py:30(log)
    0.6 app.py:40(check)
"""


def render_tree(node, width=styled.FILE_WIDTH, **keywords):
    return styled.to_text(tree_lines(node, width, **keywords))


def labels(root, **keywords):
    """Return the tree's last column."""
    header, *lines = render_tree(root, **keywords).splitlines()
    start = header.index("Call path" if "Call path" in header else "Function")
    end = next(
        (i for i, line in enumerate(lines) if line.startswith(("Not shown", "Folded"))), None
    )
    return [line[start:] for line in lines[:end] if line]


def test_imports_plumbing_and_small_calls_do_not_bury_the_loop(sketch):
    root = sketch().on(10, role="main").draw(TRAINING).load().tree()
    assert render_tree(root, width=100).splitlines() == [
        "  Total      %     Self  Calls  Call path",
        " 9.10 s  100.0                  main (pid 10) · main thread",
        " 9.10 s  100.0               1  └─ <module>  app.py:1",
        " 9.00 s   98.9                     ├─ import torch, numpy  folded",
        " 100 ms    1.1  8.70 ms      1     └─ train  app.py:20",
        "59.0 ms    0.6  58.9 ms      1        ├─ Net.forward  app.py:9  via 2",
        "30.0 ms    0.3  30.0 ms      1        ├─ backward",
        "1.30 ms    0.0                        └─ … 2 smaller",
        "",
        "Not shown: callees under 1% of the time outside imports (--min-percent).",
        "Folded (--unfold): imports, library frames that pass calls on (via N).",
    ]


def test_a_launcher_that_waits_does_not_make_the_work_look_small(sketch):
    trace = sketch().on(5).draw("9500 torch/run.py:1(main)").on(10).draw(TRAINING)
    assert "Net.forward" in str(trace.load().tree())


def test_unfold_shows_every_frame(sketch):
    root = sketch().draw(TRAINING).load().tree()
    shown = labels(root, unfold=True, min_percent=0)
    assert len(shown) == 1 + len(TRAINING.strip().splitlines())
    assert "Folded" not in render_tree(root, unfold=True, min_percent=0)


def test_own_modules_show_beneath_an_import(sketch):
    outline = """
        100 app.py:1(<module>)
          99 importlib/_bootstrap.py:1(_find_and_load)
            98 mine.py:1(<module>)
              40 importlib/_bootstrap.py:1(_find_and_load)
                39 scipy.py:1(<module>)
              50 mine.py:7(work)
    """
    assert labels(sketch().draw(outline).load().tree())[2:] == [
        "   └─ import mine  folded",
        "      └─ <module>  mine.py:1",
        "         ├─ work  mine.py:7",
        "         └─ import scipy  folded",
    ]


def test_library_frames_that_do_work_stay(sketch):
    outline = """
        100 app.py:1(main)
          99 lib.py:1(_slow)
            50 lib.py:5(_loop)
              13 lib.py:9(item)
              13 lib.py:9(item)
              24 lib.py:12(end)
    """
    shown = [label.strip(" │├└─") for label in labels(sketch().draw(outline).load().tree())[2:5]]
    assert shown == ["_slow  lib.py:1", "_loop  lib.py:5", "item  lib.py:9"]


def test_a_library_s_inner_calls_must_be_larger_unless_they_lead_to_own_code(sketch):
    outline = """
        100 app.py:1(main)
          2 lib.py:1(direct)
          90 lib.py:5(fit)
            4 lib.py:9(large)
            2 lib.py:12(minor)
            2 lib.py:15(notify)
              1.5 app.py:9(callback)
            0.1 lib.py:20(tiny)
    """
    shown = {
        label.strip(" │├└─").split()[0] for label in labels(sketch().draw(outline).load().tree())
    }
    assert shown >= {"direct", "large", "callback"}
    assert "minor" not in shown


def test_recursion_is_one_line(sketch):
    outline = "9 app.py:1(f)\n  1 leaf\n  7 app.py:1(f)\n    5 app.py:1(f)\n      2 leaf"
    lines = str(sketch().draw(outline).load().tree()).splitlines()
    assert [" ".join(line.split()) for line in lines[2:4]] == [
        "9.00 ms 100.0 6.00 ms 3 └─ f app.py:1 3 deep",
        "3.00 ms 33.3 3.00 ms 2 └─ leaf",
    ]


def test_depth_and_max_lines(sketch):
    outline = "1000 main\n" + "".join(f"  {10 + i} part{i}\n    9 inner\n" for i in range(30))
    root = sketch().draw(outline).load().tree()
    assert labels(root, depth=1)[1:] == ["└─ main  +30"]
    assert len(labels(root)) > 30
    fitted = labels(root, max_lines=15)
    assert len(fitted) < 15
    assert any("part29" in line for line in fitted)


def test_threads_that_are_alike_or_small_are_folded(sketch):
    trace = sketch().on(10, name="MainThread", role="main").draw("100 main")
    for index in range(6):
        trace.on(10, 20 + index, f"Worker-{index}").draw("10 job")
    root = trace.on(10, 40, "timer").draw("0.1 tick").load().tree()
    text = render_tree(root)
    assert re.search(r"60.0 ms .* 6 threads Worker-\*\n.* 6  └─ job", text)
    assert "… 1 more thread under 1%" in text
    assert render_tree(root, unfold=True, min_percent=0).count("(tid ") == 7


def test_marks_for_cut_muted_and_resumed(sketch):
    trace = sketch().function("app.py:1(main)", 0, 100).fact("cut", at=100, reason="crash")
    trace.function("app.py:5(hot)", 1, 20).fact("muted", at=21, name="app.py:5(hot)", calls=1)
    trace.function("app.py:9(rows)", 30, 40).function("app.py:9(rows)", 50, 60, resumed=True)
    root = trace.range("download", 5, 45, start_end=True).load().tree()
    assert [(node.cut, node.partial) for node in root.walk()][3:] == [(1, 0), (0, 0), (0, 1)]
    lines = [" ".join(line.split()) for line in str(root).splitlines()]
    assert lines[0] == "Total % Self Calls Resumed Call path"
    assert lines[2:8] == [
        "100 ns 100.0 61 ns 1 └─ main app.py:1 [cut]",
        "20 ns 20.0 20 ns 1 1 ├─ rows app.py:9",
        "19 ns 19.0 19 ns 1+ └─ hot app.py:5",
        "",
        "Total Mean Count Start/end ranges",
        "40 ns 40 ns 1 download",
    ]
    assert "[cut]: running when recording began or ended" in lines[9]
    assert "partial" in lines[10]


HOSTILE = [
    "\x1b[2J\x07",
    "two\nlines\r",
    "[bold]x[/]",
    "</pre><script>",
    "深度学习" * 40,
    "x" * 10**6,
]


@pytest.fixture
def hostile(sketch):
    trace = sketch().on(10, name=HOSTILE[0], role=HOSTILE[0])
    for index, name in enumerate(HOSTILE):
        trace.range(name, index, 100 - index).range(name, 0, 5, start_end=True)
    trace.call("cudaDeviceSynchronize", 10, 20).kernel(HOSTILE[0], 12, 18)
    return trace.load().tree(kernels=True)


@pytest.mark.parametrize("width", [40, 60, 80, 120])
def test_names_stay_text_and_lines_fit(hostile, width):
    lines = render_tree(hostile, width=width).split("\n")
    assert all(line.isprintable() and cell_len(line) <= width for line in lines)
    assert any("[bold]x[/]" in line for line in lines)
    assert any("深度" in line for line in lines)


def test_rich_and_html_displays(hostile):
    console = Console(file=io.StringIO(), width=100)
    console.print(hostile)
    printed = [line.rstrip() for line in console.file.getvalue().splitlines()]
    assert printed == render_tree(hostile, width=100).splitlines()
    assert "&lt;/pre&gt;&lt;script&gt;" in hostile._repr_html_()
    assert len(repr(hostile.find("xx*")[0])) < 300


def test_a_deep_tree_moves_back_left(sketch):
    trace = sketch()
    for level in range(80):
        trace.range(f"level{level}", level, 1000 - level)
    lines = render_tree(trace.load().tree(), width=80).splitlines()
    assert [line.split()[-1] for line in lines[2:]] == [f"level{level}" for level in range(80)]


def test_an_ascii_stream_gets_ascii(hostile):
    stream = io.TextIOWrapper(io.BytesIO(), "ascii")
    print_tree(hostile, stream)
    stream.seek(0)
    assert "`- [bold]x[/]" in stream.read()


def on_terminal(*arguments, columns, **env):
    import fcntl
    import termios

    ours, theirs = os.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    kept = {k: v for k, v in os.environ.items() if k not in ("COLUMNS", "NO_COLOR", "FORCE_COLOR")}
    command = [sys.executable, "-m", "nvtxauto", *arguments]
    subprocess.run(command, stdout=theirs, env=kept | {"TERM": "xterm"} | env, check=True)
    os.close(theirs)
    with open(ours, "rb", buffering=0) as screen:
        return screen.read(65536).decode()


@pytest.mark.linux
def test_a_terminal_gets_colour_and_its_width(sketch):
    path = sketch().draw(TRAINING).save()
    painted = on_terminal("tree", path, columns=60)
    assert "\x1b[1;36mNet.forward\x1b[0m" in painted
    plain = on_terminal("tree", path, columns=60, NO_COLOR="1")
    assert plain == re.sub(r"\x1b\[[\d;]+m", "", painted)
    assert 50 < max(map(len, plain.splitlines())) <= 60


def test_a_real_program(tmp_path):
    cli("-q", "-o", "run.sqlite", ROOT / "examples/train.py", "--steps", 5, cwd=tmp_path)
    tree = cli("tree", "run.sqlite", cwd=tmp_path).stdout
    assert calls_shown(tree, r"train_step  train.py:\d+") == 5
    callers = cli("tree", "run.sqlite", "--bottom-up", "--focus=load_batch", cwd=tmp_path).stdout
    assert re.search(r"└─ load_batch .*\n.*└─ main ", callers)
    assert calls_shown(callers, "load_batch") == calls_shown(callers, "main  train.py") == 6


def test_the_command_loads_no_slow_modules(sketch, tmp_path):
    result = python(
        "-X", "importtime", "-m", "nvtxauto", "tree", sketch().draw(TRAINING).save(), cwd=tmp_path
    )
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "nvtxauto._views.terminal.tree" in loaded
    assert not loaded & {"rich", "inspect", "multiprocessing", "concurrent.futures", "json"}
