"""Derives nsys's arguments from our options, and routes the user's own."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from nvtxauto._base.errors import Error, OptionError
from nvtxauto._base.notes import Note
from nvtxauto._base.options import Options
from nvtxauto._base.system import nvidia
from nvtxauto._base.text import closest, quoted, words_in
from nvtxauto._nsys import command

_DEFAULTS = {"--trace": "cuda,nvtx", "--sample": "none", "--cpuctxsw": "none", "--wait": "primary"}
_START_DEFAULTS = ("--sample", "--cpuctxsw")
_RESERVED = {
    "--output": "name the trace with nvtxauto's -o",
    "--force-overwrite": "use nvtxauto's --force",
    "--export": "the SQLite export is always made; use `nsys export` for other formats",
    "--session-new": "nvtxauto names the session",
    "--inherit-environment": "the program always gets this environment",
    "--help": "run `nsys profile --help`",
}
# With one of these the user says when nsys collects.
_TRIGGERS = {"--capture-range", "--delay", "--duration", "--start-later", "--duration-frames"}
_DOMAIN_OPTIONS = ("--nvtx-domain-include", "--nvtx-domain-exclude")


class Plan(NamedTuple):
    """`nsys VERB *launch PROGRAM`; with the verb `launch`, each region runs `nsys start *start`."""

    verb: str
    launch: list[str]
    start: list[str]
    notes: list[Note]


def plan(nsys: str, options: Options, has_regions: bool) -> Plan:
    """Decide how to run nsys. Raises OptionError for an argument that cannot be used."""
    given = _parse(nsys, options.nsys_arg)
    names = {name for name, _ in given}
    defaults = dict(_DEFAULTS)
    notes: list[Note] = []
    if names.isdisjoint(_DOMAIN_OPTIONS):
        defaults |= _domain_filter(options, notes)
    if any("sampl" in name or "backtrace" in name for name in names):
        del defaults["--sample"], defaults["--cpuctxsw"]
    chosen = [(name, value) for name, value in defaults.items() if name not in names] + given

    if has_regions and names.isdisjoint(_TRIGGERS):
        for_start = {*_START_DEFAULTS, *(_known_options(nsys, "start").values() if given else ())}
        for_launch = _known_options(nsys, "launch").values() if given else ()
        if misfits := sorted(names - for_start - set(for_launch)):
            raise OptionError(
                f"--nsys-arg {misfits[0]} cannot be used with regions or windows: neither "
                "`nsys launch` nor `nsys start` takes it. Leave it out."
            )
        launch = _words(pair for pair in chosen if pair[0] not in for_start)
        start = _words(pair for pair in chosen if pair[0] in for_start)
        if not names.isdisjoint(for_start):
            _check_values(nsys, start)
        return Plan("launch", launch, start, notes)

    # Left to itself, nsys ends the program together with the first capture.
    if names.isdisjoint({"--kill", "--duration", "--capture-range-end"}):
        chosen.append(("--kill", nvidia.NO_KILL))
    if "--capture-range" in names and "--capture-range-end" not in names:
        chosen.append(("--capture-range-end", "repeat" if has_regions else "stop"))
    return Plan("profile", _words(chosen), [], notes)


def start_arguments() -> list[str]:
    """Return the arguments of `nsys start` in a session that nvtxauto did not launch."""
    return _words((name, _DEFAULTS[name]) for name in _START_DEFAULTS)


def _check_values(nsys: str, words: list[str]) -> None:
    """Find a bad value now, and not hours later when a region opens.

    nsys checks its options before it looks for the program, so one that is absent is a dry run.
    """
    try:
        command.call(nsys, "profile", *words, "/nvtxauto/no-such-program")
    except Error as error:
        if not re.search("Executable .*not found|no-such-program", str(error)):
            raise OptionError(f"--nsys-arg cannot be used: {error}") from None


def _words(pairs: Iterable[tuple[str, str]]) -> list[str]:
    return [f"{name}={value}" for name, value in pairs]


def _known_options(nsys: str, verb: str) -> dict[str, str]:
    """Map each spelling of a command's options to the long one. They differ by version."""
    known = {name: name for name in _DOMAIN_OPTIONS if verb != "start"}
    pattern = r"^\t(?:(-\w), )?(--[\w-]*\w)(?:=|$)"
    for short, long in re.findall(pattern, command.call(nsys, verb, "--help"), re.MULTILINE):
        known[short or long] = known[long] = long
    return known


def _parse(nsys: str, arguments: Sequence[str]) -> list[tuple[str, str]]:
    """Return (long option, value) pairs. Every option of `nsys profile` takes one value."""
    known = _known_options(nsys, "profile") if arguments else {}
    words = iter([word for argument in arguments for word in _split(argument)])
    pairs = []
    for word in words:
        if word.startswith("--"):
            spelling, _, value = word.partition("=")
        else:
            spelling, value = word[:2], word[2:].removeprefix("=")
        name = _long_name(spelling, word, known)
        if name in _RESERVED:
            raise OptionError(f"--nsys-arg cannot be {quoted(word)}: {_RESERVED[name]}")
        value = value or next(words, "")
        if not value or value.startswith("--"):
            raise OptionError(f"--nsys-arg {spelling} needs a value: --nsys-arg={name}=VALUE")
        if name == "--trace" and "nvtx" not in value.split(","):
            value = "nvtx" if value == "none" else f"{value},nvtx"
        pairs.append((name, value))
    return pairs


def _split(argument: str) -> list[str]:
    """Take "-t cuda -s none" as four words, but leave the spaces in "--env-var=A=b c" alone."""
    if not re.match(r"\s*(-[\w-]+\s|-\S+\s+-)", argument):
        return [argument.strip()]
    try:
        return words_in(argument)
    except ValueError as error:
        cause = str(error).lower()
        raise OptionError(f"--nsys-arg cannot be {quoted(argument)}: {cause}") from None


def _long_name(spelling: str, word: str, known: dict[str, str]) -> str:
    if spelling in known:
        return known[spelling]
    longer = {name for name in known.values() if name.startswith(spelling)}
    if spelling.startswith("--") and len(longer) == 1:
        return longer.pop()
    near = closest(spelling, known.values())
    remedy = f"did you mean {near[0]}?" if near else "see `nsys profile --help`"
    raise OptionError(f"--nsys-arg {quoted(word)} is not an option of `nsys profile`: {remedy}")


def _domain_filter(options: Options, notes: list[Note]) -> dict[str, str]:
    """Return the option that holds other libraries to our domain filters, as far as nsys can."""

    def is_name(glob: str) -> bool:
        return not set(glob) & set("*?[")

    def listed(names: Iterable[str]) -> str:
        return ",".join(name.replace(",", "\\,") for name in names)

    include, exclude = options.include_domain, options.exclude_domain
    if include and all(map(is_name, include)):
        kept = [name for name in include if not any(fnmatchcase(name, glob) for glob in exclude)]
        return {"--nvtx-domain-include": listed([*kept, "nvtxauto"])}
    if include or not all(map(is_name, exclude)):
        text = (
            "nsys selects domains by exact name, so a domain pattern with a wildcard did not "
            "filter other libraries' ranges. Name the domains, or filter when you read the trace."
        )
        notes.append(Note("nsys", "domain-filter", text))
    dropped = [name for name in exclude if is_name(name) and name != "nvtxauto"]
    return {"--nvtx-domain-exclude": listed(dropped)} if dropped else {}
