"""`nvtxauto run`: traces a script, a module or code, in this interpreter or a child like it."""

from __future__ import annotations

from nvtxauto._base import flags
from nvtxauto._run import start
from nvtxauto._tracing import member
from nvtxauto._tracing.program import Program, again, is_read_once

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def main(arguments: list[str]) -> int | Callable[[], None]:
    """Return the program, ready to be called; or in its supervisor, the exit status."""
    member.leave()
    options, words = flags.parse("run", arguments)
    if start.is_disabled(options):
        return Program(words).run
    # What cannot run is refused first. But a piped script is for the Python that nsys starts,
    # and a new child does its own refusing before anything is claimed.
    is_left = is_read_once(words) if options.nsys else start.leaves_to_new_python(options)
    program = None if is_left else Program(words)
    settings = start.start(options, words, again("run", words), in_place=True)
    if isinstance(settings, int):
        return settings
    assert program
    member.begin(settings, program.command())
    return program.run
