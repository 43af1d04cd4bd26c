"""Which NVTX tool the environment or the CUDA driver names, and what it can do."""

from __future__ import annotations

from _imp import extension_suffixes

from nvtxauto._base import system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

__builtins__ = system.UNPATCHED

RECORDER = system.real_path(f"{system.PACKAGE}/_native/_recorder{extension_suffixes()[0]}")
_VARIABLE = "NVTX_INJECTION64_PATH"
_FIRST_NSYS_WITH_BATCHES = (2026, 1)  # Earlier ones accept batches, and then lose them.
_TOOL_VARIABLES = ("NSYS_", "NVTXAUTO_NSYS_", "QUADD_", "NVTX_INJECTION", "CUDA_INJECTION")
_USERS_VARIABLES = ("NSYS_TMPDIR", "NSYS_CONFIG_DIRECTIVES")

_driver: str | None = None  # the CUDA driver's library, once it has handed this process a tool
_versions: dict[str, tuple[int, ...]] = {}


def disabled() -> bool:
    return bool(system.variable("NVTX_DISABLE"))


def outside_tool() -> str | None:
    """Return the library of someone else's NVTX tool. NVTX ignores one that does not exist."""
    library = _driver or system.variable(_VARIABLE)
    if not library or disabled():
        return None
    folder, name = system.split(library)
    if name.startswith("_recorder.") and folder.endswith(("/nvtxauto", "/nvtxauto/_native")):
        return None  # ours, if perhaps of another installation
    return library if not folder or system.kind_of(library) == "file" else None


def ask_driver(attach: Callable[[], bool]) -> None:
    """Take the CUDA driver's tool as the outside tool, if `attach` finds one.

    NVTX asks the driver last, if the variable is unset and a tool has left a file that says so. A
    traced run never gets that far, since it names the recorder in the variable.
    """
    global _driver
    is_open = system.variable(_VARIABLE) is None and not disabled()
    if is_open and system.driver_advertises_tool() and attach():
        _driver = system.CUDA_DRIVER


def is_nsys(library: str | None) -> bool:
    return system.split(library or "")[1].lower() == system.NSYS_LIBRARY.lower()


def nsys_follows_forks() -> bool:
    """Tell whether nsys has --trace-fork-before-exec=true, which it passes on in this variable."""
    return system.variable("QUADD_FORK_UNSAFE") == "1"


def offer_recorder() -> None:
    """Make other libraries' first NVTX call find the recorder, unless there is another tool."""
    if outside_tool() is None:
        system.set_variable(_VARIABLE, RECORDER)


def unprofiled_environment() -> dict[str, str]:
    """Return this process's environment without what makes an NVTX tool follow a child."""
    environment = {
        name: value
        for name, value in system.variables().items()
        if name in _USERS_VARIABLES or not name.startswith(_TOOL_VARIABLES)
    }
    if system.variable("NSYS_PROFILING_SESSION_ID") and "LD_PRELOAD" in environment:
        libraries = environment["LD_PRELOAD"].split(":")
        kept = (path for path in libraries if not path.endswith(("Proxy64.so", "Proxy.so")))
        environment["LD_PRELOAD"] = ":".join(kept)
    return environment


def takes_batches(library: str | None) -> bool:
    """Tell whether the tool is an nsys that is known to keep every batched range."""
    is_candidate = system.NSYS_MAY_BATCH and is_nsys(library)
    return is_candidate and nsys_version(library or "") >= _FIRST_NSYS_WITH_BATCHES


def nsys_version(library: str) -> tuple[int, ...]:
    """Read the version from the strings of nsys's library: `nsys --version` takes far longer.

    It has four parts. So does a bundled component's, which is spelled with three as well. If
    several remain, the lowest is the safe choice. It is empty if none is found.
    """
    if library not in _versions:
        found, data = [], b""
        try:
            for piece in system.pieces_of(library):
                data, at = data[-64:] + piece, 0
                while (at := data.find(b"\x00202", at, len(data) - 32) + 1) > 0:
                    parts = data[at : at + 32].partition(b"\0")[0].split(b"-")[0].split(b".")
                    if len(parts[0]) == 4 and all(map(bytes.isdigit, parts)):
                        found.append(tuple(map(int, parts)))
        except system.Failure:
            return ()
        whole = [version for version in found if len(version) == 4]
        own = [version for version in whole if version[:3] not in found]
        _versions[library] = min(own or whole, default=())
    return _versions[library]
