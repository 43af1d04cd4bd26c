"""The exceptions of nvtxauto. Each message names the cause and the remedy."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn


UPGRADE = "Install that nvtxauto or a later one, with `pip install` of its checkout or wheel"


class Error(Exception):
    """A failure that the user can act on. The command line prints it and exits 2."""

    __module__ = "nvtxauto"


class OptionError(Error, ValueError):
    """An option or argument has a value that cannot be used."""

    __module__ = "nvtxauto"


class TraceError(Error):
    """A trace or spool cannot be read or written, or lacks what was asked of it."""

    __module__ = "nvtxauto"


def refuse(path: str, cause: str, remedy: str) -> NoReturn:
    """Raise the error for a trace that cannot be read."""
    from nvtxauto._base.text import printable

    raise TraceError(f"cannot read {printable(path)}: {printable(cause)}. {remedy}") from None


def require(module: str, purpose: str, packages: str) -> Any:
    """Import a module that only an extra installs, or raise an error that names its packages.

    The extra itself is no remedy: nvtxauto is not on PyPI.
    """
    try:
        return __import__(module, fromlist=["__name__"])
    except ImportError as error:
        raise Error(f"{purpose} needs {module}. Run: pip install {packages}") from error
