"""Names a run's files, and reserves them before anything is recorded."""

from __future__ import annotations

from nvtxauto._base import system
from nvtxauto._base.errors import OptionError, TraceError
from nvtxauto._base.text import quoted
from nvtxauto._storage import spool as spools

__builtins__ = system.UNPATCHED

_PLACEHOLDERS = "%p (process id), %h (host), %q{VAR} (variable) or %% (a percent sign)"
_DEFAULT_STEM = "nvtxauto-"
_LONGEST_STEM = 120  # bytes; the rest of a file name's 255 is left for numbers and suffixes
_ELSEWHERE = "choose another place with -o"


def claim(
    path: str | None, force: bool = False, directory: bool = False, beside: tuple[str, ...] = ()
) -> str:
    """Return the absolute path of a trace or `directory` that is ours to write.

    A trace's spool then exists, which keeps other runs away from the name. Without a `path`, or
    with one that ends in a slash, the trace takes the next free number. `beside` lists the
    suffixes of other files that will be written next to it.
    """
    path = path and system.plain_path(path)
    try:
        if path and system.kind_of(path) != "file":
            _check_way(path)
        if path is None or (path.endswith("/") and not directory):
            system.make_folders(path or ".")
            return _claim_numbered(system.real_path(path or ".").rstrip("/"), directory, beside)
        output = system.real_path(path)
        if directory:
            _claim_directory(output, force)
        else:
            _claim_file(output, force, beside)
        return output
    except system.Failure as error:
        place = path or "a trace in the current directory"
        raise TraceError(f"cannot write {place}: {error.strerror}; {_ELSEWHERE}") from None


def spool_of(output: str) -> str:
    """Return a trace's spool. That of a directory stays empty, and marks it as in use."""
    return f"{output}/.spool" if system.kind_of(output) == "folder" else f"{output}.spool"


def stem_for(region: str) -> str:
    """Return what the files of a region or window are called. Not for use inside the program."""
    import re

    plain = re.sub(r"[^\w.+=@,-]+", "_", region).lstrip(".-")
    stem = plain.encode()[:_LONGEST_STEM].decode(errors="ignore")
    return system.legal_name(stem or "region")


def beside_report(path: str) -> str:
    """Return the trace that `-o` stands for where nsys writes a report of the same stem."""
    stem = path.removesuffix(".nsys-rep").removesuffix(".sqlite")
    return path if path.endswith("/") else f"{stem}.sqlite"


def release(output: str) -> None:
    """Give up the claim. What holds anything stays, and so does a directory that the user named."""
    system.succeeds(system.remove_folder, spool_of(output))
    if system.split(output)[1].rstrip("0123456789") == _DEFAULT_STEM:
        system.succeeds(system.remove_folder, output)


def expand(pattern: str, pid: int = 0) -> str:
    """Fill in the placeholders as nsys does. A folder that is named by one is created."""
    values = {"p": str(pid or system.pid()), "h": system.HOST, "%": "%"}
    path, percent, rest = pattern.partition("%")
    while percent:
        if rest[:1] in values:
            value, rest = values[rest[0]], rest[1:]
        elif rest.startswith("q{") and "}" in rest:
            name, _, rest = rest[2:].partition("}")
            if (found := system.variable(name)) is None:
                raise OptionError(
                    f"the output {quoted(pattern)} needs the variable {name}, which is not "
                    "set here. For a trace per rank, start nvtxauto once per rank"
                )
            value = found
        else:
            raise OptionError(f"the output {quoted(pattern)} has a stray %: write {_PLACEHOLDERS}")
        text, percent, rest = rest.partition("%")
        path += value + text
    if path.startswith("~"):
        from os.path import expanduser

        path = expanduser(path)
    path = system.plain_path(path)
    if "%" in system.split(pattern)[0]:
        # If this fails, `claim` meets the same cause, and names it.
        system.succeeds(system.make_folders, system.split(path)[0])
    return path


def _check_way(path: str) -> None:
    if obstacle := system.obstacle_to_writing(path):
        raise TraceError(f"cannot write {path}: {obstacle}")


def _companions(output: str, beside: tuple[str, ...]) -> list[str]:
    return [output, *(output.removesuffix(".sqlite") + suffix for suffix in beside)]


def _claim_numbered(folder: str, directory: bool, beside: tuple[str, ...]) -> str:
    number = 0
    while True:
        number += 1
        stem = f"{folder}/{_DEFAULT_STEM}{number}"
        output = stem if directory else f"{stem}.sqlite"
        files = _companions(f"{stem}.sqlite", beside)
        if any(map(system.is_taken, [stem, *files])):
            continue
        if not make_new(stem if directory else f"{output}.spool"):
            continue
        if directory:
            system.make_folder(spool_of(output))
        # A run may have finished under this name since the first look.
        if not any(map(system.is_taken, files)):
            return output
        release(output)


def make_new(folder: str) -> bool:
    """Make a folder. Returns False if someone else has made it first."""
    try:
        system.make_folder(folder)
    except system.Failure as error:
        if error.errno != system.EXISTS:
            raise
        return False
    return True


def _claim_directory(output: str, force: bool) -> None:
    if system.kind_of(output) not in (None, "folder"):
        raise TraceError(f"cannot write regions into {output}: it is a file; {_ELSEWHERE}")
    system.make_folders(output)
    if system.names_in(output) and not force:
        raise TraceError(f"{output} is not empty: pass --force to write into it, or {_ELSEWHERE}")
    system.make_folders(spool_of(output))


def _claim_file(output: str, force: bool, beside: tuple[str, ...]) -> None:
    for path in _companions(output, beside):
        kind = system.kind_of(path)
        if kind == "folder":
            raise TraceError(f"{path} is a directory: name a file, or end -o with a slash")
        if kind == "other":
            raise TraceError(f"{path} is not a regular file: {_ELSEWHERE}")
        if kind and not force:
            raise TraceError(f"{path} exists: pass --force to replace it, or {_ELSEWHERE}")
        if kind:
            _check_way(path)
    if not system.kind_of(folder := system.split(output)[0]):
        raise TraceError(f"cannot write {output}: create {folder} first, or {_ELSEWHERE}")
    spool = spool_of(output)
    if system.is_taken(spool):
        _discard(spool, force)
    system.make_folder(spool)


def _discard(spool: str, force: bool) -> None:
    paths = [f"{spool}/{name}" for name in system.names_in(spool) if name != spools.QUOTA]
    if paths and not any(path.endswith((spools.LOG, spools.OTHER_HOST)) for path in paths):
        raise TraceError(f"{spool} is in the way, and is not a spool: move it, or {_ELSEWHERE}")
    # The recorder holds a lock on its files for as long as its process lives.
    if any(map(system.is_locked, paths)):
        raise TraceError(
            f"{spool} belongs to a program that is still running: wait for it, or {_ELSEWHERE}. "
            "%p, %h and %q{VAR} keep ranks apart"
        )
    if not force:
        raise TraceError(
            f"{spool} is left from an earlier run: `nvtxauto recover` reads it. "
            f"Pass --force to discard it, or {_ELSEWHERE}"
        )
    system.remove_tree(spool)
