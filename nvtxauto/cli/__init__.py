"""The command line. Each subcommand is a module with `main(arguments) -> int`. Private."""

from __future__ import annotations

import os
import sys

from nvtxauto._base import VERSION
from nvtxauto._base.errors import Error, OptionError

COMMANDS = "run exec attach explain tree calls stats export diff recover doctor".split()
_OVERVIEW = """\
usage: nvtxauto [run] [OPTIONS] (SCRIPT | -m MODULE | -c CODE) [ARGS...]
       nvtxauto COMMAND ...

Gives every Python call an NVTX range, and turns the trace into a call tree.

commands:
  run       trace a Python program (the default)
  exec      trace every Python process that a command starts
  attach    trace a program that is already running
  explain   say what keeps the GPU waiting, and what to change
  tree      print the call tree of one trace or of many ranks
  calls     show each call of a function, and why the slow ones were slow
  stats     print the reports of `nsys stats`, without nsys
  export    write a trace as HTML, Perfetto, speedscope, pstats, Parquet or SQLite
  diff      compare two traces by call path
  recover   make a trace from the spool of a crashed or running program
  doctor    check this installation, nsys and the CUDA driver

examples:
  nvtxauto train.py --lr 3             record, write a trace, print the tree
  nvtxauto --own-code train.py         only your functions and what they call
  nvtxauto --torch train.py            with PyTorch's operators and GPU time
  nvtxauto --nsys train.py             under Nsight Systems, with GPU time
  nvtxauto exec -- torchrun train.py   every rank, in one trace
  nvtxauto attach 1234 --duration 5s   five seconds of a running server

`nvtxauto COMMAND --help` lists a command's options; `--version` gives the version."""


def main() -> int:
    """Run the subcommand that `sys.argv` names, and return the exit status."""
    try:
        command, arguments = _split(sys.argv[1:])
        if command not in ("run", "exec"):  # Their streams may become the program's.
            sys.stdout = sys.stdout or open(os.devnull, "w")
            _prepare_streams()
        outcome = __import__(f"nvtxauto.cli.{command}", fromlist=["main"]).main(arguments)
        if isinstance(outcome, int):
            if sys.stdout is not None:
                sys.stdout.flush()
            return outcome
    except Error as error:
        _prepare_streams()  # No program will run after this.
        print(f"nvtxauto: {error}", file=sys.stderr)
        return 2
    except OSError as error:
        from nvtxauto._base.system import terminal

        # Python's own last flush must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        if terminal.is_broken_pipe(error):
            return 0  # The reader has left, as `head` does.
        print(f"nvtxauto: {_describe(error)}", file=sys.stderr)
        return 2
    except ImportError as error:
        is_ours = "nvtxauto._native" in (error.name or "")
        if not is_ours and f"_native{os.sep}" not in (error.path or ""):
            raise
        remedy = "Reinstall nvtxauto with this Python's pip, and --force-reinstall"
        print(f"nvtxauto: its C code does not load: {error}. {remedy}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    # `run` hands back the program, so that the handlers above never see the program's errors.
    outcome()
    sys.exit(0)  # Here, since a call in the console script's own frame would be traced.


def _prepare_streams() -> None:
    from nvtxauto._base.system import terminal  # It has C code, which may not load.

    terminal.prepare_streams()


def _describe(error: OSError) -> str:
    """Code that writes to a file of its own reports its failures, so these are of stdout."""
    from nvtxauto._base import system
    from nvtxauto._base.text import printable

    if error.filename is None and error.errno in system.NO_ROOM:
        return f"cannot write to stdout: {error.strerror}. Send it elsewhere, or make room"
    place = "" if error.filename is None else f"{printable(str(error.filename))}: "
    remedy = f"Check that the output and {system.TEMPORARY_VARIABLE} can be written and have room"
    return f"{place}{error.strerror or error}. {remedy}"


def _split(arguments: list[str]) -> tuple[str, list[str]]:
    first = arguments[0] if arguments else ""
    if first in COMMANDS:
        return first, arguments[1:]
    if first in ("-V", "--version"):
        print(f"nvtxauto {VERSION}")
        sys.exit(0)
    if first in ("", "-h", "--help", "help"):
        if first == "help" and arguments[1:]:
            return _split([arguments[1], "--help"])
        print(_OVERVIEW, file=sys.stdout if first else sys.stderr)
        sys.exit(0 if first else 2)
    if first.startswith("-") or "." in first or "/" in first or os.sep in first:
        return "run", arguments
    raise OptionError(_unknown_command(first))


def _unknown_command(word: str) -> str:
    from nvtxauto._base.text import closest

    if os.path.exists(word):
        remedy = f"to run the program of that name, write {'./' + word!r}"
    elif near := closest(word, COMMANDS):
        remedy = f"did you mean {near[0]!r}?"
    else:
        remedy = (
            f"the commands are {', '.join(COMMANDS)}. "
            "To trace an installed command, use `nvtxauto exec -- COMMAND`"
        )
    return f"unknown command {word!r}: {remedy}"
