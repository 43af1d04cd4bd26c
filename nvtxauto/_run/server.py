"""The supervisor's end of the channel: a connection to each process of the run."""

from __future__ import annotations

import threading

from nvtxauto._base import processes, system
from nvtxauto._base.channel import LENGTH_BYTES, LIVES_ON, pack, unpack
from nvtxauto._base.errors import Error
from nvtxauto._base.system import supervising

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping

# These kinds run on threads, so that they keep neither a signal nor another process waiting.
_SLOW = ("open", "close", "attach", "detach", "window-opens", "window-closes")
# These name files or programs, or steer the run. A descendant that has given up root's privileges
# may send all others.
_GUARDED = ("open", "close", "has-tool", "attach", "describe", "refuses", "finish", "hung-up")


class Connection:
    def __init__(self, descriptor: int, pid: int, is_trusted: bool) -> None:
        self.descriptor, self.pid, self.is_trusted = descriptor, pid, is_trusted
        self.received = bytearray()
        self.worker: threading.Thread | None = None  # of its latest slow message


class Server:
    """Calls `handlers[kind](pid, *arguments)` for each message, in the order of its process.

    When the last connection of a process has closed, that counts as a message "hung-up".
    """

    def __init__(self, listener: int, handlers: Mapping[str, Callable[..., object]]) -> None:
        self._listener, self._handlers = listener, handlers
        self.connections: dict[int, Connection] = {}
        self.pids: set[int] = set()  # of all that have ever connected
        self._workers: list[threading.Thread] = []

    def serve(self, others: Iterable[int] = (), seconds: float | None = None) -> list[int]:
        """Handle what comes next. Return those of the `others` that have become readable."""
        ready = supervising.readable([self._listener, *self.connections, *others], seconds)
        self._read([descriptor for descriptor in ready if descriptor in self.connections])
        if self._listener in ready:
            self._accept()
        return [descriptor for descriptor in others if descriptor in ready]

    def catch_up(self) -> None:
        """Handle all that has been sent so far, to its end."""
        self._accept()
        self._read(list(self.connections))
        while self._workers:
            self._workers.pop().join()

    def hang_up_on(self, pid: int) -> None:
        """Tell a process that it need not wait for this one, which goes on serving others."""
        for connection in [each for each in self.connections.values() if each.pid == pid]:
            system.succeeds(system.send, connection.descriptor, LIVES_ON)
            system.disconnect(self.connections.pop(connection.descriptor).descriptor)

    def close(self) -> None:
        for descriptor in self._listener, *self.connections:
            system.disconnect(descriptor)

    def _accept(self) -> None:
        while accepted := system.attempt(system.accept, self._listener):
            descriptor, pid, is_trusted = accepted
            if is_trusted or not self.pids.isdisjoint([pid, *processes.ancestors_of(pid)]):
                self.connections[descriptor] = Connection(*accepted)
                self.pids.add(pid)
                processes.reserve(pid)
            else:
                system.disconnect(descriptor)

    def _read(self, descriptors: list[int]) -> None:
        for descriptor in descriptors:
            while descriptor in self.connections and supervising.readable([descriptor], 0):
                connection = self.connections[descriptor]
                data = system.attempt(supervising.receive_some, descriptor, 1 << 20) or b""
                connection.received += data
                self._take_messages(connection)
                if not data:
                    del self.connections[descriptor]
                    self._in_turn(
                        connection, "hung-up" in self._handlers, self._hang_up, connection
                    )

    def _hang_up(self, connection: Connection) -> None:
        system.disconnect(connection.descriptor)
        is_last = all(each.pid != connection.pid for each in list(self.connections.values()))
        if is_last and (handle := self._handlers.get("hung-up")):
            handle(connection.pid)

    def _take_messages(self, connection: Connection) -> None:
        data = connection.received
        while len(data) >= (end := LENGTH_BYTES + int.from_bytes(data[:LENGTH_BYTES], "little")):
            message = unpack(data[LENGTH_BYTES:end])
            del data[:end]
            self._in_turn(connection, message[0] in _SLOW, self._answer, connection, *message)

    def _in_turn(
        self, connection: Connection, is_slow: bool, work: Callable[..., object], *arguments: object
    ) -> None:
        earlier = connection.worker

        def after_earlier() -> None:
            if earlier:
                earlier.join()
            work(*arguments)

        if is_slow or (earlier and earlier.is_alive()):
            connection.worker = threading.Thread(target=after_earlier, daemon=True)
            connection.worker.start()
            self._workers = [*filter(threading.Thread.is_alive, self._workers), connection.worker]
        else:
            work(*arguments)

    def _answer(self, connection: Connection, kind: str, ticket: int, *arguments: object) -> None:
        failure, result = "", None
        try:
            if kind in _GUARDED and not connection.is_trusted:
                raise Error("this process is of another user than the run's supervisor")
            result = self._handlers[kind](connection.pid, *arguments)
        except Exception as error:
            failure = str(error) if isinstance(error, (Error, OSError)) else repr(error)
        if ticket:
            system.succeeds(system.send, connection.descriptor, pack(ticket, failure, result))
