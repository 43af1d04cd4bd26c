"""Linux. src/support/os/linux/inheritance.h describes the link."""

from __future__ import annotations

import sys

assert sys.platform == "linux"

from nvtxauto._base import system
from nvtxauto._base.system import supervising
from nvtxauto._native import _system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PROGRAM = "nsys"
# Where it lies in a CUDA Toolkit, a conda environment or a folder of NVIDIA's installs.
LAYOUTS = (
    "bin/nsys",
    "nsight-systems*/bin/nsys",
    "nsight-systems*/*/bin/nsys",
    "nsight-systems*/target-linux-*/nsys",
    "nsight-compute*/host/target-linux-*/nsys",
    "nsight-compute*/*/host/target-linux-*/nsys",
)
# From the program's folder to its library's. The Toolkit's bin/nsys is a script that starts the
# nsys in a sibling folder.
LIBRARY_PLACES = ("", "../target-linux-*/", "../nsight-systems*/target-linux-*/")
NO_KILL = "none"  # for --kill
LONGEST_WAIT: float | None = None  # in seconds, for a process, before Ctrl-C has to be looked for
NSYS_REMEDY = "check that /tmp is writable and has room"
DRIVER_REMEDY = "In a container, start it with the GPUs (docker run --gpus all)."


def install_folders() -> list[str]:
    """Return globs."""
    return ["/usr/local/cuda", "/usr/local/cuda-*", "/opt/nvidia", "/opt/cuda", "/usr/lib"]


def variables_for_nsys(private_folder: str | None) -> dict[str, str]:
    """In a shared TMPDIR, any nsys of another version deletes a running session's events."""
    return {"TMPDIR": private_folder} if private_folder else {}


def apart(*passed: int) -> dict[str, Any]:
    """Return the keywords of `Popen` that keep Ctrl-C from a child."""
    return {"pass_fds": passed, "start_new_session": True}


def status_at_signal(number: int) -> int:
    return -number


class Link:
    """The supervisor's end. It holds what the program is to inherit, so that nsys does not."""

    def __init__(self, program: list[str]) -> None:
        self.descriptor, self._far_end = _system.send_inheritance()
        self.passed = (self._far_end,)  # to nsys
        self._is_taken = False
        words = str(self._far_end), system.variable("TMPDIR") or "", *program
        self.parent = system.python_command("_base.system.nvidia", "be_parent", *words)

    def watch(self, nsys: int) -> list[int]:
        """Return what shows the end of this child of ours, apart from the relay's descriptor."""
        return []

    def news(self) -> int | None:
        """Return the program's id, then its status, or None if the parent is gone."""
        number = _system.news_from_parent(self.descriptor)
        if number is not None and not self._is_taken:
            self._is_taken = True
            system.close(self._far_end)
        return number

    def outlives(self, status: int) -> bool:
        """Tell whether the parent is coming, although nsys has ended with this status."""
        return False

    def is_untouched(self) -> bool:
        return supervising.readable([self.descriptor, self._far_end], 0) == [self._far_end]

    def close(self) -> None:
        """The parent ends at this, and with it nsys's session."""
        system.close(self.descriptor)
        if not self._is_taken:
            # An agent that nsys leaves behind holds the link, and so the user's streams in it.
            system.succeeds(system.read, self._far_end, 1 << 16)
            system.close(self._far_end)


def be_parent(link: str, temporary_folder: str, *command: str) -> None:
    """It takes back what was changed in the environment for nsys."""
    # nsys appends to an unset path too, and an empty entry means the current directory.
    if (libraries := system.variable("LD_LIBRARY_PATH") or "").startswith(":"):
        system.set_variable("LD_LIBRARY_PATH", libraries[1:])
    system.set_variable("TMPDIR", temporary_folder or None)
    _system.be_parent(int(link), tuple(map(system.encode, command)))
