"""Works on threads, in asyncio and in forks, and checks every result, until `stop` exists.

At the file `measure` it prints its memory, descriptors and threads, and removes that.
"""

import asyncio
import gc
import json
import os
import sys
import threading
import time
import warnings
import zlib

warnings.simplefilter("ignore", DeprecationWarning)  # of a fork beside its own threads
sys.setswitchinterval(0.0005)
DOCUMENT = {"rows": [{"id": n, "name": f"row {n}", "tags": [n, n / 2, None]} for n in range(20)]}
DIGEST = zlib.crc32(json.dumps(DOCUMENT, indent=1).encode())
stopping = threading.Event()


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def squares(count):
    for n in range(count):
        yield n * n


def refuse(depth):
    if depth == 0:
        raise KeyError(depth)
    refuse(depth - 1)


def check():
    text = json.dumps(DOCUMENT, indent=1)
    assert zlib.crc32(text.encode()) == DIGEST and json.loads(text) == DOCUMENT
    assert fibonacci(10) == 55 and sum(squares(50)) == 40425
    try:
        refuse(5)
    except KeyError:
        return time.sleep(0.001)
    raise AssertionError("an exception was lost")


def on_thread():
    while not stopping.is_set():
        check()


def in_fork():
    if (child := os.fork()) == 0:
        try:
            check()
            os._exit(7)
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7


async def double(n):
    await asyncio.sleep(0)
    return 2 * n


def measure():
    gc.collect()
    with open("/proc/self/statm") as file:
        resident = int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    counts = [len(os.listdir(f"/proc/self/{name}")) for name in ("fd", "task")]
    print(json.dumps([resident, sys.getallocatedblocks(), *counts]), flush=True)
    os.remove("measure")


async def main():
    print("ready", flush=True)
    while not os.path.exists("stop"):
        assert await asyncio.gather(*map(double, range(10))) == list(range(0, 20, 2))
        in_fork()
        await asyncio.sleep(0.01)
        if os.path.exists("measure"):
            measure()


threads = [threading.Thread(target=on_thread) for _ in range(2)]
for thread in threads:
    thread.start()
try:
    asyncio.run(main())
finally:
    stopping.set()
