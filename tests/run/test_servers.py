"""The recipe for a server, with real ones on loopback."""

import signal
import socket
from http.client import HTTPConnection

import pytest
from run.running import MANUAL, attached, end, started
from run.traces import calls, ranges

import nvtxauto
from support import write

pytestmark = pytest.mark.linux

SERVICE = """
    import os, time
    def look_up(path):
        time.sleep(0.2 if path == "/slow" else 0.002)
        return str(os.getpid()).encode()
    def wsgi(environ, respond):
        respond("200 OK", [])
        return [look_up(environ["PATH_INFO"])]
    async def asgi(scope, receive, send):
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": look_up(scope["path"])})
"""
UVICORN = "uvicorn service:asgi --lifespan off --no-access-log --fd {}"


@pytest.mark.parametrize(
    ("command", "workers"),
    [(UVICORN, 1), (f"{UVICORN} --workers 2", 2), ("gunicorn service:wsgi -w 2 -b fd://{}", 2)],
    ids=["uvicorn", "spawned", "gunicorn"],
)
def test_a_slow_request_is_found_without_a_restart(tmp_path, command, workers):
    pytest.importorskip(command.split()[0])
    write(tmp_path / "service.py", SERVICE)

    def get(path="/"):
        client = HTTPConnection(*listener.getsockname(), timeout=60)
        client.request("GET", path)
        return int(client.getresponse().read())

    with socket.create_server(("127.0.0.1", 0)) as listener:
        words = [*MANUAL, "-m", *command.format(listener.fileno()).split()]
        options = {"pass_fds": [listener.fileno()], "env": {"HOME": str(tmp_path)}}
        with started(*words, cwd=tmp_path, **options) as server:
            pids = set()
            while len(pids) < workers:
                pids.add(get())
            with attached(server.pid, "--own-code", "-o", "t", cwd=tmp_path) as attach:
                served = [get("/slow" if number == 12 else "/") for number in range(1, 21)]
                tree, said = end(attach)
            assert get() in pids
            server.send_signal(signal.SIGINT)
            log = server.communicate(timeout=60)[1]

    assert "nvtxauto" not in log.replace(str(tmp_path), "") and "Traceback" not in log
    assert "look_up" in tree and len(said.splitlines()) == 1
    assert calls(tmp_path / "t")["look_up"] == 20
    rows = sorted(ranges(tmp_path / "t"), key=lambda row: row[2])
    assert [row[0] for row in rows if "(look_up)" in row[4]] == served
    durations = nvtxauto.load(tmp_path / "t").calls("look_up").to_pandas()["Duration (ns)"]
    assert max(durations) >= 200e6
