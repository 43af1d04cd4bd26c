"""`nvtxauto exec`: runs any command, and traces the Python processes that it starts."""

from __future__ import annotations

import os

from nvtxauto._base import flags
from nvtxauto._base.errors import Error
from nvtxauto._base.system import supervising
from nvtxauto._base.text import quoted
from nvtxauto._run import start
from nvtxauto._tracing import member
from nvtxauto._tracing.program import again


def main(arguments: list[str]) -> int:
    member.leave()
    options, words = flags.parse("exec", arguments)
    name, settings = words[0], None
    if not supervising.find_command(name):
        if not os.path.isfile(name):
            raise Error(f"command not found: {quoted(name)}. Check its name and PATH")
        remedy = "`nvtxauto run`" if name.endswith(".py") else supervising.HOW_TO_START
        raise Error(f"{quoted(name)} is not an executable command: start it with {remedy}")
    if not start.is_disabled(options):
        started = start.start(options, words, again("exec", ["--", *words]), in_place=False)
        if isinstance(started, int):
            return started
        settings = started
        start.hand_to_command(settings)
    try:
        supervising.become(words)
    except OSError as error:
        if settings:
            start.refuse(settings)
        remedy = supervising.WHY_NO_START
        raise Error(f"cannot start {quoted(name)}: {error.strerror}. {remedy}") from None
