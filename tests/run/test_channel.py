"""The connections between a supervisor and its processes."""

import os
import socket
import subprocess
import sys
import threading

import pytest

from nvtxauto._base import channel, processes, system
from nvtxauto._base.channel import Channel
from nvtxauto._base.errors import Error
from nvtxauto._run.server import Server


def listen():
    """Any `attach` on this machine may call at an address that looks like a supervisor's."""
    address = f"test-{system.random_word()}"
    return address, system.listen(address)


@pytest.fixture
def served():
    """An address, its server, which nobody runs yet, and what that has heard."""
    address, listener = listen()
    heard = []
    handlers = {"say": lambda *message: heard.append(message), "echo": lambda pid, value: value}
    server = Server(listener, handlers)
    yield address, server, heard
    server.close()


def test_many_connect_and_send_before_anyone_answers(served):
    address, server, heard = served
    channels = [Channel(address) for _ in range(150)]
    assert all(each.tell("say", at) for at, each in enumerate(channels))
    server.catch_up()
    assert heard == [(os.getpid(), at) for at in range(150)]
    threading.Timer(0.05, channels[-1].tell, ["say", "last"]).start()
    server.serve()
    assert heard[150:] == [(os.getpid(), "last")]
    for each in channels:
        each.close()
    server.catch_up()
    assert not server.connections


def test_what_a_killed_process_has_sent_arrives(served):
    address, server, heard = served
    code = (
        "import os, sys; from nvtxauto._base.channel import Channel\n"
        f"Channel({address!r}).tell('say', 'x' * 50_000); print(os.getpid(), flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, 'a "b" \\', ""], **pipes) as child:
        pid = int(child.stdout.readline())
        assert os.getpid() in processes.ancestors_of(pid)
        assert pid in processes.descendants_of(os.getpid())
        assert processes.is_python(pid)
        assert processes.command_of(pid)[1:] == [b"-c", code.encode(), b'a "b" \\', b"", b""]
        assert processes.variables_of(pid)["PATH"] == os.environ["PATH"]
        os.kill(pid, 9)
    server.catch_up()
    assert heard == [(pid, "x" * 50_000)]
    assert processes.parent_of(pid) == 0


def test_a_message_may_be_larger_than_any_buffer(served):
    address, server, _ = served
    own, answers, value = Channel(address), [], os.urandom(3 << 20)
    asker = threading.Thread(target=lambda: answers.append(own.ask("echo", value)))
    asker.start()
    while asker.is_alive():
        server.serve(seconds=0.02)
    own.close()
    assert answers == [value]


def test_a_wait_for_an_answer_keeps_no_other_thread_from_sending():
    address, listener = listen()
    own, answers = Channel(address), []
    connection, _, _ = system.accept(listener)
    asker = threading.Thread(target=lambda: answers.append(own.ask("first")))
    asker.start()
    assert channel.unpack(system.receive(connection)) == ("first", 1)
    assert own.tell("second")
    assert channel.unpack(system.receive(connection)) == ("second", 0)
    system.send(connection, channel.pack(1, "", "answer"))
    system.disconnect(connection)
    system.disconnect(listener)
    asker.join()
    assert answers == ["answer"]
    with pytest.raises(Error, match="the run has ended"):
        own.ask("third")
    own.close()


@pytest.mark.linux
@pytest.mark.parametrize("step", ["send", "receive"])
def test_a_socket_that_takes_a_connections_number_is_left_alone(served, monkeypatch, step):
    address, server, heard = served
    own, (near, far), plain = Channel(address), socket.socketpair(), getattr(system, step)
    number = own.descriptor()
    far.send(channel.pack(1, "", "the program's"))

    def after_taking_it(*arguments):
        monkeypatch.undo()
        os.dup2(near.fileno(), number)
        return plain(*arguments)

    monkeypatch.setattr(system, step, after_taking_it)
    assert own.ask("say", "once", patience_ns=10**6) is None
    server.catch_up()
    own.close()
    os.close(number)
    with near, far:
        assert heard == [(os.getpid(), "once")]
        assert near.recv(99) == channel.pack(1, "", "the program's")
        with pytest.raises(BlockingIOError):
            far.recv(99, socket.MSG_DONTWAIT)


@pytest.mark.linux
@pytest.mark.parametrize("step", ["nap", "receive"])
def test_another_sender_may_be_the_first_to_connect_again(served, monkeypatch, step):
    """It is a signal handler during the pause, or another thread during a question."""
    address, server, heard = served
    own, plain = Channel(address), getattr(system, step)

    def after_another(*arguments):
        monkeypatch.undo()
        if step == "receive":
            os.close(own.descriptor())
        assert own.tell("say", "other")
        return plain(*arguments)

    if step == "nap":
        os.close(own.descriptor())
    monkeypatch.setattr(system, step, after_another)
    assert own.ask("say", "own", patience_ns=10**6) is None
    own.close()
    server.catch_up()
    assert sorted(word for _, word in heard) == ["other", "own"]
    assert not server.connections


@pytest.mark.linux
def test_a_socket_that_takes_a_new_connections_number_is_not_adopted(served, monkeypatch):
    near, far = socket.socketpair()
    plain, numbers = system.connect, []

    def and_lose_it(*arguments):
        made = plain(*arguments)
        numbers.append(os.dup2(near.fileno(), made[0]))
        return made

    monkeypatch.setattr(system, "connect", and_lose_it)
    own = Channel(served[0])
    with near, far:
        assert own.descriptor() == -1
        own.close()
        os.close(*numbers)  # It is still open.
