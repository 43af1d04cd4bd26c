"""Reads `[tool.nvtxauto]` from the nearest pyproject.toml."""

from __future__ import annotations

import os
import sys

from nvtxauto._base.errors import OptionError
from nvtxauto._base.options import Options

LARGEST_FILE = 10**6
_BYPASS = "or pass --no-config"


def load() -> dict[str, object]:
    """Return the checked options of the table, by their keyword names."""
    path = _nearest()
    if path is None:
        return {}
    text = _read(path)
    if not _may_have_table(text):
        return {}
    given = _keywords(_table(path, text))
    try:
        Options(**given)
    except OptionError as error:
        raise OptionError(f"[tool.nvtxauto] in {path}: {error}") from None
    return given


def _nearest() -> str | None:
    try:
        folder = os.getcwd()
    except OSError:
        return None
    while not os.path.isfile(path := os.path.join(folder, "pyproject.toml")):
        folder, name = os.path.split(folder)
        if not name:
            return None
    return path


def _read(path: str) -> str:
    try:
        if os.path.getsize(path) > LARGEST_FILE:
            raise OptionError(f"{path} is larger than the limit of 1 MB: shorten it, {_BYPASS}")
        with open(path, encoding="utf-8") as file:
            text = file.read().removeprefix("\ufeff")
    except OSError as error:
        raise OptionError(f"cannot read {path}: {error.strerror}. Fix that, {_BYPASS}") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise OptionError(f"{path} is not UTF-8 text: save it as UTF-8, {_BYPASS}")
    return text


def _may_have_table(text: str) -> bool:
    """Tell a key from a mere mention, such as a dependency: the parser is slow to import."""
    for line in text.lower().split("\n"):
        key = line.partition("=")[0].strip()
        if "nvtxauto" in (line if key == "tool" else key) and not key.startswith("#"):
            return True
    return False


def _table(path: str, text: str) -> dict[str, object]:
    if sys.version_info >= (3, 11):
        from tomllib import loads
    else:
        from tomli import loads

    try:
        document = loads(text)
    except (ValueError, RecursionError) as error:
        remedy = "Fix it"
        if "\\" in text and ("scape" in str(error) or "hex" in str(error)):
            remedy = "Write a path with / or in single quotes"
        raise OptionError(f"{path} is not valid TOML: {error}. {remedy}, {_BYPASS}") from None
    for tool, tools in document.items():
        if tool.lower() in ("tool", "tools") and isinstance(tools, dict):
            for name, table in tools.items():
                if name.lower() != "nvtxauto":
                    continue
                if (tool, name) == ("tool", "nvtxauto") and isinstance(table, dict):
                    return table
                raise OptionError(f"{path} has {tool}.{name}: write the table as [tool.nvtxauto]")
    if "nvtxauto" in document:
        raise OptionError(f"{path} has [nvtxauto]: write the table as [tool.nvtxauto]")
    return {}


def _keywords(table: dict[str, object]) -> dict[str, object]:
    """Take keys as flags are spelled too: `max-depth`, and `no-children = true`."""
    given: dict[str, object] = {}
    for key, value in table.items():
        name = key.removeprefix("--").replace("-", "_")
        if name.startswith("no_") and isinstance(value, bool):
            name, value = name.removeprefix("no_"), not value
        if value != [] or name != "ranks":
            given[name] = value
    return given
