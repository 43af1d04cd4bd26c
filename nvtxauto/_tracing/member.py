"""This process's part in a run: it starts tracing, follows forks, and reports at its exit.

A `sitecustomize` on PYTHONPATH makes each new interpreter a member. Every member, forked ones too,
connects to the supervisor as it begins, and asks it to open and close captures. It reports its rank
and the commands that it starts, for `_run/census.py`. At its exit it waits for no answer.
"""

from __future__ import annotations

import _imp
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
    from collections.abc import Callable

    from nvtxauto._tracing.captures import Run

__builtins__ = system.UNPATCHED

_LONGEST_COMMAND = 500
_FIRST_WORDS = 16  # of a child's command, which are enough to tell what it is
_PATIENCE_NS = 2 * 10**9  # with the supervisor
_JOINING_VARIABLES = (VARIABLE, "PYTHONPATH", "NVTX_DISABLE")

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
    launchers = system.launchers(settings.stand_in)
    if settings.stand_in in launchers:
        settings.stand_in = 0
        settings.publish()
    is_wanted = settings.options.children or system.pid() == settings.first
    is_over = settings.spool and system.is_missing(settings.spool)
    if role == roles.TRACKER or tool.disabled() or is_over or not is_wanted:
        return
    if settings.host == system.HOST:
        try:
            _join(settings, role, sys.orig_argv)
            if launchers and _member and _member.channel:
                _member.channel.tell("has-launchers", launchers)
        except Error as error:
            _say_not_traced(error)
    elif settings.spool:  # The channel does not reach that far, but a shared file system may.
        system.succeeds(system.make_file, f"{settings.spool}/{system.HOST}{OTHER_HOST}")


def leave() -> None:
    """Leave the run that this process was started in, because it starts one of its own."""
    global _member
    system.follow_fork()
    if _member:
        _member.end()
        if _member.channel:
            _member.channel.tell("leaves")
            _member.channel.close()
        _member = None
    system.set_variable(VARIABLE, None)


def _join(settings: Settings, role: str, command: list[str]) -> None:
    global _member
    tracer.describe_process(command=" ".join(command)[:_LONGEST_COMMAND])
    member = _Member(settings, role)
    # A fork server only waits, and outlives the run. Its children do the work.
    if role != roles.FORK_SERVER:
        member.start()
    _member = member
    system.at_fork(before=member.before_fork, after_in_child=member.follow_fork)
    _watch_program()
    # Registered before the program's handlers, this runs after them, and after its threads.
    atexit.register(member.exit)


def _say_not_traced(error: Error) -> None:
    say(f"process {system.pid()} is not traced: {error}")


def _watch_program() -> None:
    """Hear at once when the program gives itself a rank, or starts a command."""

    def on_load(_: object, module: object) -> None:
        names = vars(module)
        if names["__name__"] == "_posixsubprocess":
            watch_subprocess(names)
        elif names["__name__"] == "torch._C":
            system.watch_calls(names.get("_c10d_init"), after=watch_groups)
            watch_groups()

    def watch_groups(*_: object) -> None:
        announce = system.module_global("torch._C._distributed_c10d", "_set_global_rank")
        system.watch_calls(announce, lambda number: _learn(roles.Rank.take_group, number))

    system.watch_variables(lambda *setting: _learn(roles.Rank.take_variable, *setting))
    watch_subprocess = system.watch_commands(
        _JOINING_VARIABLES, lambda: _learn(roles.Rank.take_child), _report_child
    )
    for load in _imp.exec_builtin, _imp.exec_dynamic:
        system.watch_calls(load, after=on_load)
    for name in "_posixsubprocess", "torch._C":
        if system.module_globals(name):
            on_load(None, sys.modules[name])


def _learn(take: Callable[..., bool], *news: object) -> None:
    system.follow_fork()
    if _member and take(_member.rank, *news):
        _member.follow_rank()


def _report_child(
    pid: int, paths: list[str], words: list[str], variables: dict[str, str], folder: str
) -> None:
    """The supervisor works out whether it is a Python, and whether that can join."""
    system.follow_fork()
    if _member and _member.channel:
        first_words = [word[:_LONGEST_COMMAND] for word in words[:_FIRST_WORDS]]
        _member.channel.tell("launches", pid, paths, first_words, variables, folder)


class _Member:
    def __init__(self, settings: Settings, role: str) -> None:
        self._settings, self._role = settings, role
        self._is_worker = role == roles.SPAWNED
        self._tracer: tracer.Tracer | None = None
        self._run: Run | None = None
        self.channel = Channel(settings.channel) if settings.channel else None
        self._last_flush = None
        self._is_open, self._is_wanted = True, False
        self.rank = roles.Rank()
        self._has_had_rank = False
        self._user = system.own_user()  # for whom the spool has been checked
        self._announced_in = 0  # the process, since a fork must tell of its use of nsys again
        library = tracer.prepare(settings.options)
        if tool.is_nsys(library) and (settings.has_regions or not settings.spool):
            from nvtxauto._tracing.last_flush import LastFlush

            self._last_flush = LastFlush(self.channel, self.end)

    def start(self) -> None:
        """Raises Error. An unwanted process takes part too, because its rank may yet change."""
        settings, options = self._settings, self._settings.options
        if settings.has_regions or options.cuda_profiler or options.cuda_sync:
            from nvtxauto._tracing.captures import Run

            directory = settings.output if settings.has_regions else None
            self._run = Run(options, self.channel, directory or "")
            self._run.is_launched = settings.has_regions
            self._run.before_capture = lambda: self._is_wanted
        self._apply_rank(is_late=False)
        if self._run:
            self._run.begin(watches=bool(options.window))

    def follow_rank(self) -> None:
        if self._is_open and self._role != roles.FORK_SERVER:
            try:
                self._apply_rank(is_late=True)
            except Error as error:
                _say_not_traced(error)

    def before_fork(self) -> None:
        """The recorder starts in a forked child before our code does, and needs its spool then."""
        if self is not _member or not self._is_open:
            return
        _learn(roles.Rank.take_child)
        if self._tracer and self._user != system.own_user() and self._settings.options.children:
            self._user = system.own_user()
            self._get_spool()

    def _get_spool(self) -> bool:
        """Have the supervisor hand it over to another user than its own. Tell if it can be used."""
        spool = self._settings.spool or self._settings.fork_spool
        if not (spool and self.channel) or self._settings.has_regions or system.is_writable(spool):
            return True
        try:
            self.channel.ask("needs-spool", patience_ns=_PATIENCE_NS)
        except Error:
            return True  # The recorder says what is the matter.
        if not (is_writable := system.is_writable(spool)):
            text = (
                f"children of user {self._user} were not traced, because they cannot write to the "
                "spool. Give -o a folder that this user can reach"
            )
            self.channel.tell("note", "untraced-child", "user", text)
        return is_writable

    def follow_fork(self) -> None:
        if self is not _member:
            return
        was_server, self._role = self._role == roles.FORK_SERVER, roles.of_fork()
        self._is_worker = self._role != roles.FORK
        self.rank.follow_fork()
        try:
            if not self._settings.options.children:
                self._tracer, self._is_open = None, False  # The tracer has closed itself.
            elif was_server:
                self.start()
                if tracer.forked_workers:
                    tracer.forked_workers.report_from_fork_server(self.channel)
            elif self._is_open:
                self._apply_rank(is_late=False)
                self._announce_nsys()
        except Error as error:
            _say_not_traced(error)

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
            self.channel.tell("ends", vars(seen) if seen and self._is_wanted else None)
        elif seen and system.pid() == self._settings.first:
            say_all(notes_on_filters(options, [seen]), options.quiet)

    def exit(self) -> None:
        if self is not _member:
            return
        try:
            system.follow_fork()
            self.end()
            if self.channel and self._settings.is_detached and system.pid() == self._settings.first:
                start.finish_detached(self.channel)
        finally:
            if self._last_flush:
                self._last_flush.at_exit()

    def _apply_rank(self, is_late: bool) -> None:
        """State the rank, and start or stop tracing if --ranks says so."""
        settings, rank = self._settings, self.rank.number
        was_wanted, wanted = self._is_wanted, settings.options.ranks
        self._has_had_rank |= rank is not None
        is_named_by_user = self._role == roles.MAIN and not self._has_had_rank
        self._is_wanted = not wanted or rank in wanted or is_named_by_user
        if self.channel and self._has_had_rank:
            self.channel.tell("is-rank", rank, self.rank.job_size, self.rank.spans_hosts())
        self._describe()
        if self._run:
            folder = f"pid{system.pid()}" if rank is None else f"rank{rank}"
            self._run.folder = "" if system.pid() == settings.first else folder
        if self._is_wanted == was_wanted:
            return
        if self._is_wanted:
            self._begin_tracing(is_late)
        elif self._tracer:
            unwanted, self._tracer = self._tracer, None
            unwanted.discard()
            if self.channel and unwanted.spool is None:
                self.channel.tell("discards")
        if self._run and self._run.follower:
            self._run.follower.reconsider()

    def _begin_tracing(self, is_late: bool) -> None:
        settings = self._settings
        self._announce_nsys()
        if not settings.has_regions and (tracer.tool_here() or self._get_spool()):
            tracer.fork_spool = settings.fork_spool
            spool = settings.spool or (None if tracer.tool_here() else settings.fork_spool)
            self._tracer = tracer.Tracer(settings.options, spool, shows_running=is_late)
            self._tracer.start()

    def _announce_nsys(self) -> None:
        if self._last_flush and self._is_wanted and self._announced_in != system.pid():
            self._announced_in = system.pid()
            self._last_flush.announce()

    def _describe(self) -> None:
        fields = {"role": self._role, "worker": "1" if self._is_worker else "0"}
        if self._has_had_rank:
            fields["rank"] = "" if self.rank.number is None else str(self.rank.number)
        tracer.describe_process(**fields)
