"""Stalls that are planted in real programs are found: with the recorder, and under nsys."""

import json
import signal
import socket
import subprocess
import sys
from http.client import HTTPConnection

import pytest

import nvtxauto
from support import cli, on_linux, under_nsys, write

MS = 1_000_000
PROGRAM = """
    import asyncio, gc, sys, time

    class Cycle:
        def __del__(self): time.sleep(0.6)

    def setup(): time.sleep(0.6)
    def forward(): time.sleep(0.002)
    def on_step_end(number):
        if number == 13:
            cycle = Cycle(); cycle.itself = cycle
            del cycle
            gc.collect()
    def train_step(number):
        if number == 1: setup()
        forward(); on_step_end(number)

    async def cache(): await asyncio.sleep(0.002)
    async def database(number): await asyncio.sleep(0.6 if number == 4 else 0.002)
    async def gives_up():
        task = asyncio.ensure_future(asyncio.sleep(9)); task.cancel()
        try: await task
        except asyncio.CancelledError: await cache()
    async def handle(number): await cache(); await gives_up(); await database(number)
    def render(): time.sleep(0.6)
    async def report(): render()
    async def serve():
        for number in range(1, 13):
            work = [handle(number), *([report()] if number == 9 else [])]
            await asyncio.gather(*(asyncio.create_task(each, name="request") for each in work))

    gc.disable()
    for number in range(1, 21): train_step(number)
    if sys.argv[1] == "uvloop":
        import uvloop
        uvloop.run(serve())
    elif sys.argv[1] == "asyncio":
        asyncio.run(serve())
"""


def stalls(path, pattern):
    """The calls that are slow by the length of a planted stall. A busy machine makes others."""
    table = nvtxauto.load(path).calls(pattern)
    rows = [dict(zip(table.columns, row, strict=True)) for row in table]
    return {
        row["Call"]: (row["Cause"].partition("(")[2][:-1], row["Reason"], row["Warm-up"])
        for row in rows
        if row["Slow"] and row["Excess (ns)"] > 450 * MS
    }


@pytest.mark.parametrize(
    ("tool", "loop"),
    [("recorder", "asyncio"), on_linux("--own-code", "uvloop"), on_linux("nsys", "uvloop")],
)
def test_a_slow_step_a_slow_await_and_a_blocked_loop(tool, loop, tmp_path, request):
    pytest.importorskip(loop)
    write(tmp_path / "app.py", PROGRAM)
    if tool == "nsys":
        command = sys.executable, "-m", "nvtxauto", "app.py", loop
        path, _ = under_nsys(request.getfixturevalue("nsys"), *command, cwd=tmp_path)
    else:
        path = tmp_path / "t.sqlite"
        cli("-q", *[tool] * tool.startswith("-"), "-o", path, "app.py", loop, cwd=tmp_path)
    assert stalls(path, "train_step") == {
        1: ("setup", "running", 1),
        13: ("Cycle.__del__", "running", 0),
    }
    assert stalls(path, "handle") == {4: ("database", "awaiting", 0), 9: ("render", "blocked", 0)}
    trace = nvtxauto.load(path)
    root = trace.tree()
    handle = max(root.find("handle"), key=lambda node: node.calls)
    awaited = {child.qualname: child.awaited_ns for child in handle.children}
    assert handle.calls == 12 and handle.awaited_ns == sum(awaited.values())
    assert min(awaited["cache"], awaited["database"]) > 600 * MS and awaited["gives_up"] > 12 * MS
    assert [node.awaited_ns for node in root.find("train_step")] == [0]
    found = [each.path for each in trace.explain().findings if each.kind == "slow-call"]
    for function in "on_step_end", "database", "render":
        assert any(function in name for path in found for name in path), function


def test_a_window_has_the_numbers_that_it_was_asked_for(tmp_path):
    write(tmp_path / "app.py", PROGRAM.replace("number == 1:", "False:"))
    cli("-q", "--window", "train_step:11-15", "-o", "out", "app.py", "none", cwd=tmp_path)
    [path] = (tmp_path / "out").glob("*.sqlite")
    assert [row[0] for row in nvtxauto.load(path).calls("train_step")] == [11, 12, 13, 14, 15]
    assert stalls(path, "train_step") == {13: ("Cycle.__del__", "running", 0)}
    [step] = nvtxauto.load(path, call="train_step:13").tree().find("train_step")
    assert step.calls == 1 and step.total_ns > 600 * MS


SERVICE = """
    import asyncio, time
    from fastapi import FastAPI

    app = FastAPI()

    async def query(item): await asyncio.sleep(0.6 if item == 7 else 0.002)

    @app.middleware("http")
    async def middleware(request, call_next): return await call_next(request)

    @app.get("/{item}")
    async def get_item(item: int):
        await query(item)
"""


@pytest.mark.linux
def test_a_real_service_on_uvloop(tmp_path):
    for module in "fastapi", "uvicorn", "uvloop":
        pytest.importorskip(module)
    write(tmp_path / "service.py", SERVICE)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        fd = listener.fileno()
        command = [sys.executable, "-m", "nvtxauto", "-o", "t.sqlite", "-m", "uvicorn"]
        command += ["service:app", "--fd", str(fd), "--loop", "uvloop", "--log-level", "error"]
        with subprocess.Popen(
            command, cwd=tmp_path, pass_fds=[fd], stderr=subprocess.PIPE, text=True
        ) as server:
            try:
                client = HTTPConnection(*listener.getsockname(), timeout=200)
                for item in range(1, 13):
                    client.request("GET", f"/{item}", headers={"Connection": "close"})
                    assert client.getresponse().read() == b"null"
                    client.close()
            finally:
                server.send_signal(signal.SIGINT)
                report = server.communicate(timeout=200)[1]
    assert "Awaited" in report and "query  service.py" in report
    listed = cli("calls", "t.sqlite", "get_item", "-f", "json", cwd=tmp_path)
    seventh = json.loads(listed.stdout)[6]
    assert (seventh["Slow"], seventh["Cause"]) == (1, "service.py:6(query)")


@pytest.mark.linux
def test_lines_that_only_a_forked_worker_runs_are_not_called_unmatched(tmp_path):
    program = """
        import os
        def collate(): return 1
        if not os.fork(): os._exit(collate())
        os.wait()
    """
    write(tmp_path / "app.py", program)
    flags = "--lines", "collate", "--lines", "colate", "--include", "collate"
    said = cli("-q", *flags, "-o", "t.sqlite", "app.py", cwd=tmp_path).stderr
    assert "'colate' matched nothing" in said and "'collate' matched" not in said
    [line] = nvtxauto.load(tmp_path / "t.sqlite").tree().find("collate")[0].children
    assert (line.name, line.source) == ("app.py:2", "def collate(): return 1")
