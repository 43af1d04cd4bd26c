"""The process that outlives the program: it relays signals, serves captures, and ends the run."""

from __future__ import annotations

from nvtxauto._base import VERSION, processes, system
from nvtxauto._base.channel import Settings
from nvtxauto._base.notes import Note, distinct, say, say_all
from nvtxauto._base.system import supervising, terminal
from nvtxauto._run.advice import Observed, notes_on_windows
from nvtxauto._run.census import Census
from nvtxauto._run.ending import RunRecording, notes_on_gpu
from nvtxauto._run.server import Server
from nvtxauto._storage import output
from nvtxauto._storage import spool as spools

TYPE_CHECKING = False  # The program starts meanwhile, perhaps on the same core.
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from nvtxauto._nsys.launch import Launch
    from nvtxauto._run.attachment import Attachments
    from nvtxauto._run.regions import Regions


class Supervisor:
    def __init__(self, settings: Settings, listener: int) -> None:
        self._settings, self._options = settings, settings.options
        self._output = settings.output or ""
        self._seen: list[Observed] = []
        self._notes: list[Note] = []
        self._said: list[Note] = []  # by processes themselves, and still to be stored
        self._unflushed: list[int] = []  # ids that began sending to nsys, and have not ended
        self._flushed: set[int] = set()  # those that have
        self._was_refused = self._is_asked_to_finish = False
        self._regions: Regions | None = None
        self._attachments: Attachments | None = None
        self._program = settings.first
        self._census = Census(settings, lambda pid: pid in self._server.pids)
        # The kinds of message. Each handler gets the id of the process first.
        handlers: dict[str, Callable[..., object]] = {
            "note": lambda pid, *fields: self._notes.append(Note(*fields)),
            "said": lambda pid, *fields: self._said.append(Note(*fields)),
            "sends-to-nsys": self._sends_to_nsys,
            "ends": self._process_ends,
            "refuses": lambda pid: setattr(self, "_was_refused", True),
            "finish": lambda pid: setattr(self, "_is_asked_to_finish", True),
            "has-launchers": self._has_launchers,
            "describe": self._describe,
            **self._census.handlers,
        }
        if settings.has_regions:
            handlers |= self._prepare_captures()
        self._server = Server(listener, handlers)

    def _prepare_captures(self) -> dict[str, Callable[..., object]]:
        from nvtxauto._run.attachment import Attachments
        from nvtxauto._run.followers import Followers
        from nvtxauto._run.regions import Regions

        followers = Followers()
        self._regions = regions = Regions(self._options, self._output, followers, self._census)
        self._attachments = attachments = Attachments(followers, regions, self._census)
        self._notes = regions.notes

        def hung_up(pid: int) -> None:
            attachments.hung_up(pid)
            regions.descendants.hung_up(pid)

        handlers: dict[str, Callable[..., object]] = {
            "window": lambda pid, index: regions.opened_windows.add(index),
            "has-tool": regions.has_tool,
            "open": followers.excusing(regions.open),
            "observe": regions.observe,
            "close": followers.excusing(regions.close),
            "hung-up": hung_up,
        }
        return handlers | followers.handlers | attachments.handlers

    def _describe(self, visitor: int, target: int) -> dict[str, Any]:
        """Tell `nvtxauto attach` about the run, if `target` is a process of it."""
        self._server.pids.discard(visitor)
        own = {system.pid(), *self._server.pids}
        if own.isdisjoint([target, *processes.ancestors_of(target)]):
            return {}
        tool = self._regions and self._regions.nsys_tool
        return {
            "version": VERSION,
            "settings": self._settings.encode(),
            "is_member": target in own,
            "program": self._program if target == system.pid() else target,
            "nsys_library": tool[0] if tool else "",
        }

    def wait_for_child(self, child: int, signals: int) -> int:
        """Return the exit status of the program, or minus the signal that killed it."""
        while (status := supervising.status_of(child)) is None:
            if self._server.serve([signals], self._census.look_around()):
                supervising.relay_signals(child, False)
        self._finish()
        self._serve_survivors(status)
        return status

    def wait_under_nsys(self, launch: Launch, signals: int) -> int:
        """The same for a program that nsys starts. Raises Error if it does not."""
        launch.relay_signals()  # nsys may have ended before we listened for SIGCHLD.
        while launch.is_running:
            ready = self._server.serve([*launch.awaited, signals], self._census.look_around())
            if launch.link in ready:
                launch.read_news()
                self._program = launch.program or 0
            elif ready:
                launch.relay_signals()
        if launch.status is None and not launch.has_started:
            launch.end()
            output.release(self._output)
            raise launch.why_not_started()
        self._finish(launch)
        self._serve_survivors(launch.status or 0)
        return launch.status or 0

    def serve_detached(self) -> None:
        """Serve until the first process, which is no child of this one, asks to end, or dies."""
        while not self._is_asked_to_finish and system.is_alive(self._settings.first):
            self._census.look_around()
            self._server.serve(seconds=0.5)
        self._finish()
        self._serve_survivors(0)

    def _has_launchers(self, pid: int, launchers: list[int]) -> None:
        self._census.launchers.update(launchers)
        if self._program in launchers:
            self._program = pid

    def _sends_to_nsys(self, pid: int) -> None:
        self._unflushed.append(pid)
        if pid in self._flushed and not self._regions:
            text = (
                "nsys lacks the ranges of a process whose id was used again: it keeps only the "
                "last with each id. Without --nsys, all are kept"
            )
            self._notes.append(Note("lost-in-nsys", "reused-id", text))

    def _process_ends(self, pid: int, seen: dict[str, Any] | None) -> None:
        if pid in self._unflushed:
            self._unflushed.remove(pid)
            self._flushed.add(pid)
        self._seen += [Observed(**seen)] if seen else []

    def _finish(self, launch: Launch | None = None) -> None:
        """Nothing here changes the exit status."""
        if not self._settings.is_detached:
            supervising.end_relay()
        terminal.prepare_streams()  # No sooner, because the program shares the console.
        try:
            self._server.catch_up()
            if self._attachments:
                self._attachments.end()
            if launch:
                self._end_nsys(launch)
            self._notes += spools.take_other_hosts(output.spool_of(self._output))
            self._notes += self._census.notes()
            if self._was_refused:
                system.remove_tree(output.spool_of(self._output))
            elif self._regions:
                self._end_regions(self._regions)
            else:
                self._server.close()
                self._end_whole_run(launch)
        except KeyboardInterrupt:
            say(f"interrupted. What was recorded is kept in {self._output}")
        except Exception as error:
            say(f"the run has no report: {error}. What was recorded is kept in {self._output}")
        output.release(self._output)

    def _end_nsys(self, launch: Launch) -> None:
        if self._regions:
            self._regions.stop_nsys()
        launch.end()
        self._notes += launch.notes
        for report in launch.reports:
            if self._regions:
                self._regions.adopt(report, launch.nsys)

    def _end_whole_run(self, launch: Launch | None) -> None:
        settings = self._settings
        recordings = [RunRecording(self._options, self._output, settings.spool)]
        if launch:
            forks = settings.fork_spool if len(launch.reports) == 1 else None
            traces = [f"{report.removesuffix('.nsys-rep')}.sqlite" for report in launch.reports]
            recordings = [RunRecording(self._options, t, forks, launch.nsys) for t in traces]
            self._notes += self._lost_in_nsys(set(self._unflushed))
        if not recordings:
            say_all(self._notes, self._options.quiet)
            say("nsys wrote no report: no capture took place, or it was ended by force")
        for recording in recordings:
            recording.seen, recording.notes = self._seen, list(self._notes)
            recording.unwanted = self._census.unwanted()
            recording.finish()
            spools.add_notes(recording.trace, distinct(self._said))

    def _lost_in_nsys(self, pids: set[int]) -> list[Note]:
        lost = [pid for pid in pids if self._unflushed.count(pid) > system.is_alive(pid)]
        who = f"{len(lost)} processes" if lost[1:] else "a process"
        text = (
            f"nsys lacks the last ranges of {who} that crashed, was killed or called exec, because "
            "it buffers them. Without --nsys, every finished call is kept"
        )
        return [Note("lost-in-nsys", "", text)] if lost else []

    def _end_regions(self, regions: Regions) -> None:
        for pid in self._unflushed:
            if (region := regions.open_in(pid)) and region.nsys:
                region.notes += self._lost_in_nsys({pid})
        regions.write_all()
        notes = [*notes_on_windows(self._options, self._seen, regions.opened_windows), *self._notes]
        notes += notes_on_gpu(self._options, regions.all)
        was_attached = self._attachments and self._attachments.has_had_any
        if regions.all:
            from nvtxauto._run.region_report import report

            report(regions.all, self._output, self._options)
        elif not notes and not was_attached and system.kind_of(self._output) == "folder":
            remedy = (
                "Check that the command starts a Python that has nvtxauto, and that --ranks and "
                "--no-children let it be traced"
                if self._options.window
                else "Put `with nvtxauto.region(NAME):` around the code of interest, or use "
                "`nvtxauto attach` while the program runs"
            )
            say(f"no region was captured, so there is no trace. {remedy}")
        say_all(notes, self._options.quiet)
        for region in regions.all:
            spools.add_notes(region.trace, distinct(notes + self._said))

    def _has_survivors(self) -> bool:
        """A daemon may have closed its connection, and a new child still has its parent's."""
        connected = {connection.pid for connection in self._server.connections.values()}
        self._server.pids = set(filter(system.is_alive, self._server.pids))
        waiting = {self._settings.first} if self._settings.is_detached else set()
        return bool((connected | self._server.pids) - waiting)

    def _serve_survivors(self, status: int) -> None:
        """Processes that outlive the run still get their regions' traces, from a daemon."""
        if not (regions := self._regions):
            return
        self._server.catch_up()
        if self._has_survivors() and supervising.become_daemon(status):
            try:
                if self._settings.is_detached:
                    self._server.hang_up_on(self._settings.first)  # which waits for that
                while self._has_survivors():
                    self._server.serve(seconds=1)
                self._server.catch_up()
                regions.write_all()
            finally:
                system.exit_now(0)
        self._server.close()


def serve_detached(settings: str) -> None:
    """The entry point of a supervisor that `start.detach` has started."""
    decoded = Settings.decode(settings)
    Supervisor(decoded, supervising.begin_detached(decoded.channel or "")).serve_detached()
