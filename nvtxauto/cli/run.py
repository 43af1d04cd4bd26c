"""`nvtxauto run`: traces a script, a module or code, in this interpreter."""

from __future__ import annotations

from nvtxauto import _tool
from nvtxauto._launch import flags, plan, process
from nvtxauto._launch.program import Program

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def main(arguments: list[str]) -> int | Callable[[], None]:
    """Return the program, ready to be called, or the exit status if it has run under nsys."""
    process.leave()
    options, words = flags.parse("run", arguments)
    program = Program(words)
    if _tool.disabled():
        plan.explain_disabled(options)
        return program.run
    if options.nsys:
        from nvtxauto._launch.with_nsys import relaunch

        return relaunch("run", options, words)
    process.begin(plan.prepare(options, words, converts=True), program.command())
    return program.run
