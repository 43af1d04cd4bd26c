"""Decides where a run's ranges go, claims its output, and gives the program a supervisor.

The program waits for all that is imported here, so the supervisor's own code loads once it runs.

Under `run` and `exec` the supervisor is the program's parent, and with `--nsys` it is nsys's. It is
detached, beside the program, for `@nsys_profile`, where a fork would lose threads, and for regions
under someone else's tool. `Profile`, the plugins and other runs under such a tool have none.
"""

from __future__ import annotations

import _thread
import sys

from nvtxauto._base import system, tool
from nvtxauto._base.channel import Channel, Settings
from nvtxauto._base.errors import Error, OptionError
from nvtxauto._base.notes import say
from nvtxauto._base.options import Options
from nvtxauto._storage import output

__builtins__ = system.UNPATCHED

# Holds the settings for the nvtxauto command that nsys starts on a supervisor's behalf.
_SUPERVISED = "NVTXAUTO_SUPERVISED"
_STREAMS = (sys.__stdout__, sys.__stderr__)


def start(options: Options, words: list[str], again: list[str], in_place: bool) -> Settings | int:
    """Return the settings in the process that is to become the program that `words` name.

    In the supervisor, return the program's exit status once the run has been reported. `again`
    is a command that gets here again. `in_place` says that the program is to run in this Python.
    """
    if supervised := system.variable(_SUPERVISED):
        system.set_variable(_SUPERVISED, None)
        return Settings.decode(supervised)
    if system.is_new_branch():
        return _supervise_child(options, words, in_place)
    stays_here = not options.nsys and _stays_here(options, in_place)
    if options.has_regions and not stays_here:
        system.prepare_daemon()  # The supervisor also serves processes that outlive the run.
    if options.nsys:
        return system.pass_on(_supervise_nsys(options, words, again))
    if options.nsys_arg and not options.quiet:
        say("--nsys-arg has no effect without --nsys")
    if stays_here:
        settings = prepare(options, words)
        if settings.output:
            detach(settings)
        return settings
    return _supervise_child(options, words, in_place)


def leaves_to_new_python(options: Options) -> bool:
    """Tell whether `start` is to run a program in a child that inherits nothing in memory."""
    is_child = system.variable(_SUPERVISED) or system.is_new_branch()
    return not (system.CAN_FORK or is_child or _stays_here(options, in_place=True))


def _stays_here(options: Options, in_place: bool) -> bool:
    # A tool such as nsys follows an exec, but records nothing in a child that only forks. And a
    # child would lack the threads that `sitecustomize` or a debugger has started.
    if tool.outside_tool() and (in_place or not options.has_regions):
        return True
    return in_place and bool(_thread._count() or not system.branch_keeps_caller())


def prepare(options: Options, words: list[str], pid: int = 0) -> Settings:
    """Claim the output, unless the ranges go to someone else's tool."""
    library = tool.outside_tool()
    if library and not options.has_regions:
        if options.output and not options.quiet:
            listener = "nsys" if tool.is_nsys(library) else library
            say(f"the ranges go to {listener}, so {options.output} is not written")
        return Settings(options)
    claimed = output.claim(_requested(options, words, pid), options.force, options.has_regions)
    return Settings(options, claimed, output.spool_of(claimed))


def is_disabled(options: Options) -> bool:
    if tool.disabled() and not options.quiet:
        say("NVTX_DISABLE is set, so the program runs untraced")
    return tool.disabled()


def hand_to_command(settings: Settings) -> None:
    """Make the command that this process is about to become the first of the run."""
    if not system.CAN_FORK:  # Then this process stays, as the command's parent.
        settings.stand_in = system.pid()
        if settings.channel:
            Channel(settings.channel)  # makes it a member, so that its children are looked at
    settings.publish()


def refuse(settings: Settings) -> None:
    """Tell the supervisor that the program could not be started, so that it reports nothing."""
    if settings.channel:
        Channel(settings.channel).tell("refuses")


def detach(settings: Settings) -> int:
    """Start a supervisor that serves this process. Returns it, for `reap`, or raises Error."""
    settings.first, settings.is_detached = system.pid(), True
    try:
        listener = settings.listen()
        try:
            command = system.python_command("_run.supervisor", "serve_detached", settings.encode())
            return system.spawn_detached(command, tool.unprofiled_environment(), listener)
        finally:
            system.disconnect(listener)
    except system.Failure as error:
        output.release(settings.output or "")
        raise Error(f"cannot start a second Python to write the traces: {error.strerror}") from None


def finish_detached(channel: Channel, supervisor: int = 0) -> None:
    """Have a detached supervisor report, after the program's own output, and wait for that."""
    for stream in _STREAMS:
        try:
            stream.flush()  # type: ignore[union-attr]
        except (AttributeError, OSError, ValueError) as error:
            # Python meets the same failure at its own last flush, and reports it.
            if system.is_from_signal_handler(error):
                raise
    try:
        if channel.tell("finish"):
            is_daemon = channel.wait_until_closed()
            if supervisor:
                system.reap(supervisor, is_daemon)
    finally:
        channel.close()


def _requested(options: Options, words: list[str], pid: int = 0) -> str | None:
    """Return what `-o` stands for."""
    path = options.output and output.expand(options.output, pid)
    is_file = path and system.kind_of(path) == "file"
    if is_file and system.identity(path or "") in map(system.identity, words):
        raise OptionError(f"{path} is the program or its input: give -o another name")
    return path


def _supervise_child(options: Options, words: list[str], in_place: bool) -> Settings | int:
    # The output's name may hold the program's id, so it is claimed once there is a child.
    child, pipe = system.branch()
    if child == 0:
        text = b"".join(iter(lambda: system.read(pipe, 1 << 16), b"")).decode()
        system.close(pipe)
        return Settings.decode(text) if text else system.exit_now(2)
    try:
        settings = prepare(options, words, child if in_place else 0)
        listener, settings.first = settings.listen(), child
        system.write(pipe, settings.encode().encode())
    finally:
        system.close(pipe)
    _stand_aside()
    signals = system.begin_relay()
    from nvtxauto._run.supervisor import Supervisor

    status = system.pass_on(Supervisor(settings, listener).wait_for_child(child, signals))
    # What the caller would do next, and what was registered to run at exit, is the program's.
    return system.exit_now(status) if in_place else status


def _supervise_nsys(options: Options, words: list[str], again: list[str]) -> int:
    from nvtxauto._nsys.launch import Launch
    from nvtxauto._run.supervisor import Supervisor

    launch = Launch(options)
    path = _requested(options, words)
    if path and not options.has_regions:
        path = output.beside_report(path)
    claimed = output.claim(path, options.force, options.has_regions, beside=(".nsys-rep",))
    settings = Settings(options, claimed, output.spool_of(claimed) if options.has_regions else None)
    if options.children and not options.has_regions:
        settings.fork_spool = output.spool_of(claimed)
    try:
        listener = settings.listen()
        launch.keep_inheritance(again)
        _stand_aside()
        launch.start(claimed, {_SUPERVISED: settings.encode()})
    except BaseException:
        output.release(claimed)
        raise
    return Supervisor(settings, listener).wait_under_nsys(launch, system.begin_relay())


def _stand_aside() -> None:
    """The descriptors, the import path and the flags of this Python were meant for the program."""
    system.release_inheritance()
    sys.path[:] = system.own_import_path()
    if sys.warnoptions:
        import warnings

        warnings.simplefilter("ignore")
