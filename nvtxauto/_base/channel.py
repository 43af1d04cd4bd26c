"""What a run's supervisor and its processes share: the settings, and the channel between them.

Each process has a connection of its own. A message is a kind, a ticket and arguments, all of
built-in types. One with a ticket gets an answer that repeats it. `_run/supervisor.py` has the
kinds.
"""

from __future__ import annotations

import _thread
import marshal

from nvtxauto._base import VERSION, system, tool
from nvtxauto._base.errors import Error
from nvtxauto._base.options import Options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Connection = tuple[int, int]  # a descriptor, and its `system.connection_identity`

__builtins__ = system.UNPATCHED

VARIABLE = "NVTXAUTO_RUN"
ADDRESS_PREFIX = "nvtxauto-"
BOOT = f"{system.PACKAGE}/_tracing/boot"  # on PYTHONPATH, for its `sitecustomize`
LENGTH_BYTES = 8  # precede each message
NO_CONNECTION = (-1, 0)
_DAEMON_NS = 50 * 10**6
# Unlike json, marshal costs no import. Every Python reads its second format.
_dumps, unpack, _new_lock = marshal.dumps, marshal.loads, _thread.RLock


def pack(*fields: Any) -> bytes:
    data = _dumps(fields, 2)
    return len(data).to_bytes(LENGTH_BYTES, "little") + data


LIVES_ON = pack(0, "", None)  # an answer to no ticket


def listen() -> tuple[str, int]:
    """Return a new address, and its listener. Processes can connect before anyone answers."""
    address = f"{ADDRESS_PREFIX}{system.random_word()}"
    return address, system.listen(address)


class Settings:
    """They travel in the environment."""

    def __init__(self, options: Options, output: str | None = None, spool: str | None = None):
        self.options = options
        self.output = output  # the trace, or the directory of regions
        self.spool = spool  # None when the ranges go to someone else's tool
        self.fork_spool: str | None = None  # for forked children, of which nsys records nothing
        self.has_regions = options.has_regions
        self.channel: str | None = None  # the supervisor's address, if there is one
        self.host = system.HOST
        self.first = 0  # the id of the run's first process
        self.stand_in = 0  # `first`, while that only waits for the command of `exec`
        self.is_detached = False  # the first process started the supervisor, and tells it to end

    def encode(self) -> str:
        return f"{VERSION}:{_dumps(vars(self) | {'options': self.options.values()}, 2).hex()}"

    @staticmethod
    def decode(text: str) -> Settings:
        fields = unpack(bytes.fromhex(text.partition(":")[2]))
        settings = Settings(Options.of(fields.pop("options")))
        vars(settings).update(fields)
        return settings

    @staticmethod
    def address_in(text: str) -> str | None:
        """Return the channel of encoded settings, which may be of any version, or none at all."""
        try:
            return str(unpack(bytes.fromhex(text.partition(":")[2]))["channel"] or "") or None
        except (EOFError, LookupError, TypeError, ValueError):
            return None

    def publish(self) -> None:
        """Make this process the first of the run, and have every Python that it starts join."""
        self.first = system.pid()
        tool.offer_recorder()
        system.set_variable(VARIABLE, self.encode())
        paths = system.variable("PYTHONPATH")
        if BOOT not in (paths or "").split(separator := system.PATH_SEPARATOR):
            system.set_variable("PYTHONPATH", f"{BOOT}{separator}{paths}" if paths else BOOT)

    def listen(self) -> int:
        """Give the supervisor an address."""
        self.channel, listener = listen()
        return listener


class Channel:
    """A process's end. It connects at once, in a forked child too, and again if it was closed.

    The other end must be of the same user, or root, or of `user`.
    """

    def __init__(self, address: str, user: int = 0) -> None:
        self._address, self._user = address, user
        self.connection: Connection = NO_CONNECTION  # which the program may have closed
        self._tickets = 0
        self._sending, self._asking = _new_lock(), _new_lock()
        _channels.append(self)
        system.succeeds(self._connect)

    def tell(self, kind: str, *arguments: object) -> bool:
        """Send a message. Returns False if the supervisor cannot be reached."""
        return system.succeeds(self._send, kind, 0, *arguments)

    def ask(self, kind: str, *arguments: object, patience_ns: int = 0) -> Any:
        """Send a message and return its answer. Raises Error.

        With patience, the result is None once that runs out, or the program closes the connection.
        """
        asking: Any = self._asking
        acquired: list[bool] = []
        used = NO_CONNECTION
        try:
            if patience_ns:  # One call, so no signal handler comes between taking and noting it.
                acquired.extend(map(asking.acquire, [True], [patience_ns / 1e9]))
                if not acquired[0]:
                    return None
            with asking:
                self._tickets = ticket = self._tickets + 1
                descriptor, identity = used = self._send(kind, ticket, *arguments)
                answered = 0
                while answered != ticket:  # The wait for an earlier answer may have been given up.
                    if not (message := system.receive(descriptor, patience_ns, identity)):
                        return None
                    answered, failure, result = unpack(message)
        except system.Failure as error:
            if patience_ns and (_was_closed(used) or _was_closed(self.connection)):
                return None
            raise Error(f"the run has ended, or cannot be reached: {error.strerror}") from None
        finally:
            if True in acquired:
                asking.release()
        if failure:
            raise Error(failure)
        return result

    def descriptor(self) -> int:
        """Return -1 if there is no connection."""
        connection = self.connection
        return -1 if _was_closed(connection) else connection[0]

    def wait_until_closed(self) -> bool:
        """Tell whether the supervisor has hung up in order to live on as a daemon."""
        last, (descriptor, identity) = None, self.connection
        if descriptor >= 0:
            while message := system.attempt(system.receive, descriptor, 0, identity):
                last = message
        return last == LIVES_ON[LENGTH_BYTES:]

    def close(self) -> None:
        _channels[:] = [channel for channel in _channels if channel is not self]
        self._disconnect()

    def _send(self, *fields: object) -> Connection:
        """Return the connection that took the message."""
        message = pack(*fields)
        with self._sending:
            try:
                return self._send_once(message)
            except system.Failure:
                if not _was_closed(self.connection):
                    raise
            return self._send_once(message)

    def _send_once(self, message: bytes) -> Connection:
        if _was_closed(self.connection):
            # A daemon that has just closed all descriptors counts on getting 0, 1 and 2 next. A new
            # socket would hold one of them for a moment.
            system.nap(_DAEMON_NS)
        if self.descriptor() < 0:  # A signal handler may have connected meanwhile.
            self._connect()
        descriptor, identity = connection = self.connection
        system.send(descriptor, message, identity)
        return connection

    def _connect(self) -> None:
        try:
            self.connection = system.connect(self._address, self._user)
        except system.Failure:
            self.connection = NO_CONNECTION
            raise

    def _disconnect(self) -> None:
        descriptor, self.connection = self.descriptor(), NO_CONNECTION
        if descriptor >= 0:
            system.disconnect(descriptor)


def _was_closed(connection: Connection) -> bool:
    """A daemon closes every descriptor, and the numbers go to its own files."""
    descriptor, identity = connection
    return system.connection_identity(descriptor) != identity


_channels: list[Channel] = []


def _follow_fork() -> None:
    for channel in _channels:
        channel._sending, channel._asking = _new_lock(), _new_lock()
        channel._disconnect()
        system.succeeds(channel._connect)


system.at_fork(after_in_child=_follow_fork)
