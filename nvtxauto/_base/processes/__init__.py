"""What the operating system tells of other processes, and how to start one on another machine.

It is not for use while the program opens or closes a capture.
"""

from __future__ import annotations

import sys

if sys.platform == "win32":
    from nvtxauto._base.processes.windows import *
else:
    from nvtxauto._base.processes.linux import *


def ancestors_of(process: int) -> list[int]:
    """Return the parent first."""
    found: list[int] = []
    while (process := parent_of(process)) and process not in found:
        found.append(process)
    return found


def descendants_of(process: int) -> list[int]:
    """Return parents before their children."""
    children_of = child_lister()
    found = children_of(process)
    for each in found:
        found += children_of(each)
    return found


def optional_launcher(launcher: list[str], variable: str) -> list[str]:
    """Return words that start a command on another machine under `launcher`, if that works there.

    The launcher is an `nvtxauto exec`, and gets a temporary output. It is tried on `true`. If that
    fails, the command starts plainly, with the cause in `variable`. This needs nothing of ours on
    that machine. A shell would not do: it drops variables with names such as `my-name`.
    """
    script = f"""\
import os, subprocess, sys, tempfile
at = sys.argv.index("--")
command = sys.argv[at + 1 :]
try:
    launcher = [*sys.argv[1:at], "-o", tempfile.mkdtemp(prefix="nvtxauto-"), "--"]
    subprocess.run([*launcher, "true"], input="", text=True, capture_output=True, check=True)
    os.execvp(launcher[0], launcher + command)
except Exception as error:
    os.environ["{variable}"] = getattr(error, "stderr", "").strip() or str(error)
os.execvp(command[0], command)
"""
    return ["python3", "-I", "-c", script, *launcher, "--"]
