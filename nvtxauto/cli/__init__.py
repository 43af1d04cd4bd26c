"""The command line. Each subcommand is a module with `main(arguments) -> int`. Private."""

from __future__ import annotations

import sys

from nvtxauto._errors import Error

COMMANDS = ("run", "exec", "tree", "stats", "export", "diff", "recover", "doctor")


def main() -> int:
    """Run the subcommand that `sys.argv` names, and return the exit status."""
    arguments = sys.argv[1:]
    command = arguments.pop(0) if arguments and arguments[0] in COMMANDS else "run"
    try:
        return int(__import__(f"nvtxauto.cli.{command}", fromlist=["main"]).main(arguments))
    except Error as error:
        print(f"nvtxauto: {error}", file=sys.stderr)
        return 2
