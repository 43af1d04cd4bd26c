"""Imports what only an extra installs."""

from __future__ import annotations

from typing import Any

from nvtxauto._errors import Error


def require(module: str, purpose: str, extra: str) -> Any:
    """Return the module, or raise an error that names the extra to install."""
    try:
        return __import__(module, fromlist=["__name__"])
    except ImportError as error:
        raise Error(f"{purpose} needs {module}. Run: pip install 'nvtxauto[{extra}]'") from error
