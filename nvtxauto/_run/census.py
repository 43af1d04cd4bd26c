"""Which processes and ranks a run has, and notes on those that its traces lack."""

from __future__ import annotations

from nvtxauto._base import processes, system
from nvtxauto._base.notes import Note
from nvtxauto._base.text import listed
from nvtxauto._run.commands import Command, note_on

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from nvtxauto._base.channel import Settings

_UNJOINED = "unjoined"  # a file in the spool, which _tracing/boot/sitecustomize.py makes
_FIRST_PAUSE_NS, _LONGEST_PAUSE_NS = 10**8, 2 * 10**9  # between two looks at the processes
_MOST_SUSPECTS = 64  # of one cause


class Census:
    """`is_member` tells whether a process has ever connected to the supervisor."""

    def __init__(self, settings: Settings, is_member: Callable[[int], bool]) -> None:
        self._settings, self._options, self._is_member = settings, settings.options, is_member
        self._spool = settings.spool or settings.fork_spool  # None if no new Python can join
        self._ranks: dict[int, int | None] = {}
        self._job_sizes: dict[int, int] = {}  # as each process knows it, or 0
        # A launcher that has a rank itself is one of many, and the others have other ranks.
        self._is_one_of_many = any(n.endswith(("RANK", "_PROCID")) for n in system.variables())
        self._discarding: set[int] = set()  # were traced, and then had another rank
        self._left: set[int] = set()  # for a run of their own
        self.launchers: set[int] = set()  # only started a member, and may look like a Python
        # By cause and then by id: the note on a child, unless it joins after all.
        self._suspects: dict[str, dict[int, Note]] = {}
        self._wanted_causes: set[str] = set()  # those that a child of a wanted rank had
        self._given: set[str] = set()  # those that a capture has a note on
        self._pause_ns = _FIRST_PAUSE_NS
        self._next_look = system.now_ns() + self._pause_ns
        self.handlers: dict[str, Callable[..., object]] = {
            "is-rank": self._is_rank,
            "launches": self._launches,
            "discards": self._discarding.add,
            "leaves": self._left.add,
            "needs-spool": self._hand_over_spool,
        }

    def rank_of(self, pid: int) -> int | None:
        return self._ranks.get(pid)

    def unwanted(self) -> set[int]:
        """Return the processes that were traced for a while, although --ranks excludes them."""
        return {pid for pid in self._discarding if not self._is_wanted(pid)}

    def look_around(self) -> float | None:
        """Find the Pythons that other programs have started, such as a shell script.

        Returns the seconds until the next look. Where there are regions, each of those looks.
        """
        if self._settings.has_regions or not self._options.children:
            return None
        if system.now_ns() >= self._next_look:
            top = self._settings.first if self._settings.is_detached else system.pid()
            for pid, command in self._strangers_beneath(top):
                self._suspect(pid, command.note())
            self._pause_ns = min(self._pause_ns * 3 // 2, _LONGEST_PAUSE_NS)
            self._next_look = system.now_ns() + self._pause_ns
        return max(self._next_look - system.now_ns(), 0) / 1e9

    def missing_beneath(self, pid: int) -> list[Note]:
        """Return notes on the living Python descendants of a process that are no members."""
        if not self._options.children or not self._is_wanted(pid):
            return []
        notes: dict[str, Note] = {}
        for child, command in self._strangers_beneath(pid):
            if self._spool:
                note = command.note() or (self._unjoined() if command.is_program else None)
            elif processes.is_python(child) and not command.is_helper:
                note = note_on("no-launcher", command.text)
            else:
                continue
            if note:
                notes.setdefault(note.subject, note)
        self._given.update(notes)
        return list(notes.values())

    def notes(self) -> list[Note]:
        """Return what the run as a whole lacks, once it has ended."""
        self._suspect(0, self._unjoined())
        if self._spool:
            system.succeeds(system.remove, f"{self._spool}/{_UNJOINED}")
        notes = self._notes_on_ranks()
        # With --ranks, any other child matters only if it may have been the missing rank.
        causes = self._wanted_causes if self._options.ranks and not notes else self._suspects
        for cause in sorted(set(causes) - self._given) if self._options.children else ():
            suspects = self._suspects[cause].items()
            notes += [note for pid, note in suspects if not self._has_joined(pid)][:1]
        return notes

    def _has_joined(self, pid: int) -> bool:
        return self._is_member(pid) or pid in self.launchers

    def _is_rank(self, pid: int, rank: int | None, job_size: int, spans_hosts: bool) -> None:
        self._ranks[pid], self._job_sizes[pid] = rank, job_size
        self._is_one_of_many |= spans_hosts

    def _hand_over_spool(self, pid: int) -> None:
        """For a process that has dropped root's privileges, or its children."""
        if self._spool:
            for path in f"{self._spool}/quota", self._spool:
                processes.give(path, pid)

    def _is_wanted(self, pid: int) -> bool:
        return not self._options.ranks or self.rank_of(pid) in self._options.ranks

    def _launches(
        self,
        pid: int,
        child: int,
        programs: list[str],
        words: list[str],
        variables: dict[str, str],
        folder: str,
    ) -> None:
        note = Command.predict(programs, words, variables, folder).note()
        # Only another sitecustomize may yet run ours. Having connected proves less: a child does
        # that before its exec too, if it runs a `preexec_fn`.
        self._suspect(child if note and note.subject == "sitecustomize" else 0, note)
        if note and self._is_wanted(pid):
            self._wanted_causes.add(note.subject)

    def _suspect(self, pid: int, note: Note | None) -> None:
        if note and len(suspects := self._suspects.setdefault(note.subject, {})) < _MOST_SUSPECTS:
            if pid not in suspects:
                suspects[pid] = note
                processes.reserve(pid)

    def _unjoined(self) -> Note | None:
        """Return a note if some Python has found our `sitecustomize`, but not nvtxauto."""
        python = self._spool and system.start_of_file(f"{self._spool}/{_UNJOINED}")
        return note_on("not-installed", system.decode(python)) if python else None

    def _strangers_beneath(self, top: int) -> Iterator[tuple[int, Command]]:
        """Yield the descendants that are no members, apart from those of other runs."""
        parents, children_of = [top], processes.child_lister()
        for parent in parents:
            for pid in children_of(parent):
                command = None if self._has_joined(pid) else Command.of_process(pid)
                if pid in self._left or (command and command.is_nvtxauto and self._spool):
                    continue
                parents.append(pid)
                # A fork of a member is about to connect, and does not start a Python.
                if command and not (self._spool and command.words == Command.words_of(parent)):
                    yield pid, command

    def _notes_on_ranks(self) -> list[Note]:
        found = sorted({rank for rank in self._ranks.values() if rank is not None})
        missing = [rank for rank in self._options.ranks if rank not in found]
        size = max(self._job_sizes.values(), default=0)
        if self._is_one_of_many:
            missing = [rank for rank in missing if 0 < size <= rank]
        if not missing:
            return []
        if self._is_one_of_many:
            remedy = f"The job's ranks are 0 to {size - 1}"
        elif found:
            remedy = f"Those that appeared are {listed(found, 16)}"
        else:
            remedy = "None had any: set RANK in each, or leave --ranks out"
        text = f"--ranks asks for rank {listed(missing, 16)}, which no process had. {remedy}"
        return [Note("missing-rank", "", text)]
