"""Stands in for Windows's nsys, behind nsys.c. It keeps its one session in STAND_IN_FOLDER.

It takes only switches and values that NVIDIA's user guide gives for Windows. Like nsys, it pipes
the command's output, and dies at Ctrl-C without a report. It sets no variable but NVTX's own, and
prints in the ANSI code page, because nothing says that nsys.exe does better.
"""

import json
import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

FOLDER = Path(os.environ["STAND_IN_FOLDER"])
SESSION, SPOOL = FOLDER / "session.json", FOLDER / "spool"
MAGIC = b"NVIDIA Tegra Profiler Report"
SESSION_ID = "1000"

ANY, TRUTH, SCOPES = None, {"true", "false"}, {"process-tree", "system-wide", "none"}
APIS = set("cuda nvtx cublas cusolver cusparse opengl vulkan dx11 dx12 wddm none".split())
LAUNCH = {"--trace": APIS, "--wait": {"primary", "all"}, "--session-new": ANY, "--env-var": ANY}
LAUNCH |= {"--nvtx-domain-include": ANY, "--nvtx-domain-exclude": ANY}
COLLECT = {"--sample": SCOPES, "--cpuctxsw": SCOPES, "--output": ANY, "--force-overwrite": TRUTH}
SWITCHES = {
    "profile": LAUNCH | COLLECT | {"--kill": TRUTH},
    "launch": LAUNCH,
    "start": COLLECT | {"--session": ANY},
    "stop": {"--session": ANY},
    "export": {"--type": {"sqlite"}, "--output": ANY},
    "sessions": {},
}
SHORT = {"-t": "--trace", "-o": "--output", "-e": "--env-var", "-s": "--sample"}


def parse(verb, words):
    short = SHORT | ({"-t": "--type"} if verb == "export" else {})
    given = {}
    while words and words[0].startswith("-"):
        word = words.pop(0)
        name, _, value = (short[word], "", words.pop(0)) if word in short else word.partition("=")
        if name not in SWITCHES[verb]:
            sys.exit(f"unrecognised option '{word}'")
        if (allowed := SWITCHES[verb][name]) and not allowed >= set(value.split(",")):
            sys.exit(f"Illegal {name} argument '{value}'")
        given[name] = value
    return given


def launch(nsys, given, command):
    if not os.path.isfile(command[0]):
        sys.exit(f"program not found: {command[0]}")
    SPOOL.mkdir()
    SESSION.write_text(json.dumps({"name": given.get("--session-new", "unnamed")}))
    environment = os.environ | {"STAND_IN_SPOOL": SPOOL.as_posix()}
    if "nvtx" in given.get("--trace", "nvtx"):
        environment["NVTX_INJECTION64_PATH"] = str(Path(nsys).with_name("ToolsInjection64.dll"))
    environment |= [given["--env-var"].split("=", 1)] if "--env-var" in given else []
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    flags = subprocess.CREATE_NEW_PROCESS_GROUP
    return subprocess.Popen(command, env=environment, creationflags=flags, **streams)


def wait(process):
    sys.stdout.buffer.write(process.communicate()[0])
    return process.returncode


def collection(given):
    report = given["--output"].replace("%%", "%").removesuffix(".nsys-rep") + ".nsys-rep"
    if os.path.exists(report) and given.get("--force-overwrite") != "true":
        sys.exit(f"{report} exists")
    print("Collecting data...", flush=True)
    return {"report": os.path.abspath(report), "since": time.time_ns()}


def write_report(report, since):
    """A report is SQLite behind nsys's first bytes."""
    sys.path.insert(0, os.environ["STAND_IN_IMPORTS"])
    from nvtxauto._storage import spool

    trace = FOLDER / "trace.sqlite"
    spool.convert([SPOOL.as_posix()], trace.as_posix(), remove=False)
    with closing(sqlite3.connect(trace)) as database, database:
        database.execute(
            "DELETE FROM NVTX_EVENTS WHERE eventType IN (34, 59, 60) "
            "AND start + (SELECT utcEpochNs FROM TARGET_INFO_SESSION_START_TIME) < ?",
            [since],
        )
    Path(report).write_bytes(MAGIC + trace.read_bytes())
    print(f"Generating '{FOLDER}\\nsys-report-1a2b.qdstrm'")
    print(f"[1/1] [========================100%] {Path(report).name}\nGenerated:\n    {report}")


def export(report, target):
    Path(target).write_bytes(report.read_bytes().removeprefix(MAGIC))
    with closing(sqlite3.connect(target)) as database, database:
        database.execute("CREATE TABLE IF NOT EXISTS META_DATA_EXPORT (name, value)")
        row = "EXPORT_PARAM_INPUT_FILE", report.name
        database.execute("INSERT INTO META_DATA_EXPORT VALUES (?, ?)", row)


def steer(verb, given):
    session = json.loads(SESSION.read_text())
    if verb == "sessions":
        state = "Collection" if "report" in session else "Launched"
        return print(f"ID TIME STATE LAUNCH NAME\n{SESSION_ID} 00:01 {state} 1 {session['name']}")
    if given["--session"] not in (SESSION_ID, session["name"]):
        sys.exit("no such session")
    if ("report" in session) != (verb == "stop"):
        sys.exit("The request is not applicable in this state")
    if verb == "stop":
        write_report(session.pop("report"), session.pop("since"))
    SESSION.write_text(json.dumps(session | (collection(given) if verb == "start" else {})))


def main(nsys, verb, *arguments):
    sys.stdout.reconfigure(encoding="mbcs", errors="replace")
    with open(FOLDER / "calls", "a") as calls:
        print(json.dumps([verb, *arguments]), file=calls)
    if verb == "--version":
        return print("NVIDIA Nsight Systems version 2026.1.3.243-261337792075v0")
    if arguments == ("--help",):
        letters = {name: f"{letter}, " for letter, name in SHORT.items()}
        return print(*(f"\t{letters.get(name, '')}{name}=" for name in SWITCHES[verb]), sep="\n\n")
    words = list(arguments)
    given = parse(verb, words)
    if verb == "export":
        return export(Path(*words), given["--output"])
    if verb == "launch":
        process = launch(nsys, given, words)
        return 0 if "STAND_IN_RETURNS" in os.environ else wait(process)
    if verb != "profile":
        return steer(verb, given)
    collecting = collection(given)
    status = wait(launch(nsys, given, words))
    write_report(**collecting)
    return status


sys.exit(main(*sys.argv[1:]))
