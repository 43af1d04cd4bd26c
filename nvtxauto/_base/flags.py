"""Reads the flags of the commands that record. argparse would double the start-up time."""

from __future__ import annotations

import sys

from nvtxauto._base import VERSION, config
from nvtxauto._base.errors import OptionError
from nvtxauto._base.options import OPTIONS, PROFILE, Options, flag
from nvtxauto._base.text import closest, quoted, words_in

_SHORT = {"o": "--output", "q": "--quiet", "h": "--help", "V": "--version"}
_PYTHON_FLAGS = "bBdEiIOPsSuvWxX"
_USAGE = {
    "run": """\
usage: nvtxauto [run] [OPTIONS] (SCRIPT | -m MODULE | -c CODE) [ARGS...]

Runs a Python program as `python` would, writes its trace, and prints the top of
the call tree on stderr. SCRIPT may also be a directory, a zip file, or - for
standard input. Everything after it belongs to the program.""",
    "exec": """\
usage: nvtxauto exec [OPTIONS] -- COMMAND [ARGS...]

Runs any command, such as torchrun, pytest or a shell script, writes one trace of
the Python processes that it starts, and prints the top of the call tree on stderr.""",
    "attach": """\
usage: nvtxauto attach PID [--duration TIME] [OPTIONS]

Records a running program, writes its trace, prints the top of the call tree, and
leaves the program as it was. It ends after --duration, such as 5s, or at Ctrl-C.
The program must have been started with `nvtxauto --capture manual`, or else run
on the same Python as this command, 3.14 or later. Options that are left out are as
the program was started, but --delivery is live.""",
}
NOT_FOR_ATTACH = ("capture", "cuda_profiler", "cuda_sync", "torch", "torch_limit", "nsys_arg")
_GENERAL = """
general:
  --no-config              ignore [tool.nvtxauto] in pyproject.toml
  -h, --help               show this text
  -V, --version            show the version

Every switch has an opposite, with or without `no-`, to override the configuration."""
_STATUS = "The exit status is the program's, or 2 if it could not be started."


def parse(command: str, arguments: list[str]) -> tuple[Options, list[str]]:
    """Return the options, with the configuration beneath them, and the words after them."""
    given, words = take(command, arguments)
    if command == "exec" and words[:1] == ["--"]:
        del words[0]
    if words in ([], ["--"]):
        wanted = "a script, -m MODULE or -c CODE" if command == "run" else "a command after --"
        raise OptionError(f"nothing to run: give {wanted}. See `nvtxauto {command} --help`")
    configured = config.load() if given.pop("config", True) else {}
    return Options(**(configured | given)), words


def take(command: str, arguments: list[str]) -> tuple[dict[str, object], list[str]]:
    """Return the flags by their keywords, unchecked, and the other words."""
    words, others = list(arguments), []
    given: dict[str, object] = {}
    while words:
        is_flag = words[0].startswith("-") and words[0] not in ("-", "--")
        if command == "attach" and not is_flag:
            others.append(words.pop(0))
            continue
        if not is_flag or (command == "run" and words[0][1] in "mc"):
            break
        word, value = _take_flag(command, words)
        if word in ("--help", "--version"):
            print(describe(command) if word == "--help" else f"nvtxauto {VERSION}")
            sys.exit(0)
        if word == "--no-config":
            given["config"] = False
        else:
            _store(command, word, value, words, given)
    return given, others + words


def split(text: str) -> list[str]:
    try:
        return words_in(text, comments=True)
    except ValueError as error:
        raise OptionError(f"cannot read the flags {quoted(text)}: {str(error).lower()}") from None


def parse_for_plugin(words: list[str], configured: bool) -> dict[str, object]:
    """Return flags as keywords of `Profile`. With `configured`, pyproject.toml adds the rest."""
    if {"-h", "--help", "-V", "--version"} & set(words):
        raise OptionError("`nvtxauto run --help` lists the flags")
    options, rest = parse("run", ["--no-config", *words, "--", "program"])
    if rest != ["--", "program"]:
        raise OptionError(f"{rest[0]!r} is not a flag: `nvtxauto run --help` lists them")
    for name in options.given:
        if PROFILE not in OPTIONS[name].scope:
            raise OptionError(
                f"{flag(name)} concerns a whole run: give it to `nvtxauto run` or `exec`"
            )
    given = (config.load() if configured else {}) | options.given
    return {name: value for name, value in given.items() if PROFILE in OPTIONS[name].scope}


def describe(command: str) -> str:
    """Return the text of `--help`."""
    from textwrap import fill

    lines, heading = [_USAGE[command]], ""
    short = {long: f"-{letter}, " for letter, long in _SHORT.items()}
    for name, option in OPTIONS.items():
        word = flag(f"no_{name}" if option.default is True else name)
        start = f"  {short.get(word, '')}{word} {option.value}".ljust(27)
        heading = f"\n{option.group}:\n" if option.group else heading
        if command != "attach" or name not in (*NOT_FOR_ATTACH, "nsys"):
            text = fill(option.help, 88, initial_indent=start, subsequent_indent=" " * 27)
            lines.append(heading + text)
            heading = ""
    return "\n".join([*lines, _GENERAL, *[_STATUS] * (command != "attach")])


def _is_switch(name: str) -> bool:
    return name in OPTIONS and not OPTIONS[name].value


def _take_flag(command: str, words: list[str]) -> tuple[str, str | None]:
    """Remove the first flag. Return its long form, and the value that was attached to it."""
    word = words.pop(0)
    if word.startswith("--"):
        long, equals, value = word.partition("=")
        return long, value if equals else None
    letter, rest = word[1], word[2:]
    if letter in _PYTHON_FLAGS and command == "run":
        raise OptionError(
            f"-{letter} is a flag of Python: put it first, as in `python -{letter} -m nvtxauto ...`"
        )
    if letter not in _SHORT:
        raise OptionError(f"unknown option {word!r}: see `nvtxauto {command} --help`")
    if letter == "o":
        return _SHORT[letter], rest.removeprefix("=") or None
    if rest:
        words.insert(0, f"-{rest}")
    return _SHORT[letter], None


def _store(
    command: str, word: str, value: str | None, words: list[str], given: dict[str, object]
) -> None:
    name = word[2:].replace("-", "_")
    switch = name.removeprefix("no_")
    if command == "attach" and switch in NOT_FOR_ATTACH:
        raise OptionError(f"{word} acts when a program starts, so `attach` does not take it")
    if _is_switch(switch):
        if value is not None:
            on = switch.replace("_", "-")
            raise OptionError(f"{word} takes no value: write --{on} or --no-{on}")
        given[switch] = name == switch
        return
    if name not in OPTIONS and (command, name) != ("attach", "duration"):
        raise OptionError(_unknown_flag(command, word))
    if value is None:
        if not words or (words[0].startswith("-") and name != "nsys_arg"):
            raise OptionError(f"{word} needs a value: see `nvtxauto {command} --help`")
        value = words.pop(0)
    if name in OPTIONS and isinstance(OPTIONS[name].default, tuple):
        earlier = given.get(name)
        given[name] = [*earlier, value] if isinstance(earlier, list) else [value]
    else:
        given[name] = value


def _unknown_flag(command: str, word: str) -> str:
    names = [*OPTIONS, "no_config", *(f"no_{name}" for name in OPTIONS if _is_switch(name))]
    names += ["duration"] * (command == "attach")
    if near := closest(word[2:], [flag(name)[2:] for name in names]):
        return f"unknown option {word!r}: did you mean --{near[0]}?"
    hint = ": the program's own options go after its name" * (command != "attach")
    return f"unknown option {word!r}{hint}. See `nvtxauto {command} --help`"
