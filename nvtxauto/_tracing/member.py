"""This process's part in a run: it starts tracing, follows forks, and reports at its exit."""

from __future__ import annotations

import atexit
import sys

from nvtxauto._base import system, tool
from nvtxauto._base.channel import VARIABLE, Channel, Settings
from nvtxauto._base.errors import Error
from nvtxauto._base.notes import say, say_all
from nvtxauto._run import start
from nvtxauto._run.advice import notes_on_filters
from nvtxauto._storage.spool import OTHER_HOST
from nvtxauto._tracing import roles, tracer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from nvtxauto._tracing.captures import Run

__builtins__ = system.UNPATCHED

_LONGEST_COMMAND = 500

_member: _Member | None = None


def begin(settings: Settings, command: list[str]) -> None:
    """Become the first process of a run."""
    settings.publish()
    try:
        _join(settings, roles.MAIN, command)
    except Error:
        start.refuse(settings)
        raise


def join_parent() -> None:
    """Join the run that the environment describes. A child's `sitecustomize` calls this."""
    settings = Settings.decode(system.variable(VARIABLE) or "")
    role = roles.of_interpreter()
    is_wanted = settings.options.children or system.pid() == settings.first
    is_over = settings.spool and not system.kind_of(settings.spool)
    if role == roles.TRACKER or tool.disabled() or is_over or not is_wanted:
        return
    if settings.host == system.HOST:
        _join(settings, role, sys.orig_argv)
    elif settings.spool:  # The channel does not reach that far, but a shared file system may.
        system.succeeds(system.make_file, f"{settings.spool}/{system.HOST}{OTHER_HOST}")


def leave() -> None:
    """Leave the run that this process was started in, because it starts one of its own."""
    global _member
    if _member:
        _member.end()
        if _member.channel:
            _member.channel.close()
        _member = None
    system.set_variable(VARIABLE, None)


def _join(settings: Settings, role: str, command: list[str]) -> None:
    global _member
    tracer.describe_process(command=" ".join(command)[:_LONGEST_COMMAND])
    member = _Member(settings, role)
    # A fork server only waits, and outlives the run. Its children do the work.
    if role != roles.FORK_SERVER:
        member.start(settings.spool)
    _member = member
    system.at_fork(after_in_child=member.follow_fork)
    # Registered before the program's handlers, this runs after them, and after its threads.
    atexit.register(member.exit)


class _Member:
    def __init__(self, settings: Settings, role: str) -> None:
        self._settings, self._role = settings, role
        self._is_worker = role == roles.SPAWNED
        self._tracer: tracer.Tracer | None = None
        self._run: Run | None = None
        self.channel = Channel(settings.channel) if settings.channel else None
        self._last_flush = None
        self._is_open = True
        library = tracer.prepare(settings.options)
        if tool.is_nsys(library) and (settings.has_regions or not settings.spool):
            from nvtxauto._tracing.last_flush import LastFlush

            self._last_flush = LastFlush(self.channel, self.end)

    def start(self, spool: str | None) -> None:
        settings, options, rank = self._settings, self._settings.options, roles.rank()
        named_by_user = rank is None and self._role == roles.MAIN
        if options.ranks and rank not in options.ranks and not named_by_user:
            return
        self._describe()
        if self._last_flush:
            self._last_flush.announce()
        if settings.has_regions or options.cuda_profiler or options.cuda_sync:
            from nvtxauto._tracing.captures import Run

            folder = f"pid{system.pid()}" if rank is None else f"rank{rank}"
            folder = "" if system.pid() == settings.first else folder
            directory = settings.output if settings.has_regions else None
            self._run = Run(options, self.channel, directory or "", folder)
            self._run.is_launched = settings.has_regions
            self._run.begin(watches=bool(options.window))
        if not settings.has_regions:
            tracer.fork_spool = settings.fork_spool
            self._tracer = tracer.Tracer(options, spool)
            self._tracer.start()

    def follow_fork(self) -> None:
        if self is not _member:
            return
        was_server, self._role = self._role == roles.FORK_SERVER, roles.of_fork()
        self._is_worker = self._role != roles.FORK
        try:
            if not self._settings.options.children:
                self._tracer, self._is_open = None, False  # The tracer has closed itself.
            elif was_server:
                fork_spool = None if tracer.tool_here() else self._settings.fork_spool
                self.start(self._settings.spool or fork_spool)
                if tracer.forked_workers:
                    tracer.forked_workers.report_from_fork_server(self.channel)
            elif self._tracer or self._run:
                self._describe()
                if self._last_flush:
                    self._last_flush.announce()
        except Error as error:
            say(f"process {system.pid()} is not traced: {error}")

    def end(self) -> None:
        """Stop tracing, and hand over what was seen. The program may still have a timer running,
        so nothing here waits for the supervisor."""
        if not self._is_open:
            return
        self._is_open, options, seen = False, self._settings.options, None
        if self._tracer:
            self._role = roles.at_exit(self._role)
            self._describe()
            self._tracer.close()
            seen = self._tracer.seen
        if self._run:
            seen = tracer.unwatch() if options.window else seen
            self._run.end(waits=False)
        if self.channel:
            self.channel.tell("ends", seen and vars(seen))
        elif seen and system.pid() == self._settings.first:
            say_all(notes_on_filters(options, [seen]), options.quiet)

    def exit(self) -> None:
        if self is not _member:
            return
        try:
            self.end()
            if self.channel and self._settings.is_detached and system.pid() == self._settings.first:
                start.finish_detached(self.channel)
        finally:
            if self._last_flush:
                self._last_flush.at_exit()

    def _describe(self) -> None:
        fields = {"role": self._role, "worker": "1" if self._is_worker else "0"}
        if (rank := roles.rank()) is not None:
            fields["rank"] = str(rank)
        tracer.describe_process(**fields)
