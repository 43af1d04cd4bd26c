"""Which processes and ranks a run has, and notes on those that its traces lack."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from nvtxauto._base.channel import Settings
    from nvtxauto._base.notes import Note


class Census:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._ranks: dict[int, int | None] = {}
        self.handlers: dict[str, Callable[..., object]] = {"is-rank": self._ranks.__setitem__}

    def rank_of(self, pid: int) -> int | None:
        return self._ranks.get(pid)

    def missing_beneath(self, pid: int) -> list[Note]:
        """Return notes on the living Python descendants of a process that are no members."""
        return []

    def notes(self) -> list[Note]:
        """Return what the run as a whole lacks, once it has ended."""
        return []
