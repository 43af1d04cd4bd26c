"""`nsys_profile`, which makes each call of a function a profiling run."""

from __future__ import annotations

from nvtxauto._base import system, tool
from nvtxauto._base.channel import Channel, Settings
from nvtxauto._base.errors import Error, OptionError, TraceError
from nvtxauto._base.notes import say
from nvtxauto._base.options import NSYS_PROFILE, Options, check_scope
from nvtxauto._base.text import quoted
from nvtxauto._run.start import detach, finish_detached
from nvtxauto._storage import output as outputs
from nvtxauto._tracing import following, regions
from nvtxauto._tracing.annotations import annotate
from nvtxauto._tracing.captures import Block, Run, off_loop
from nvtxauto._tracing.decorators import is_flyte_task, kind_of, name_of

__builtins__ = system.UNPATCHED

TYPE_CHECKING = False
if not TYPE_CHECKING:
    overload = id  # The program may have a typing.py of its own.
else:
    from collections.abc import Callable, Iterable
    from os import PathLike
    from typing import Any, Literal, TypeVar, overload

    from nvtxauto._results.region import RegionResult
    from nvtxauto._tracing.captures import Callbacks

    _Function = TypeVar("_Function", bound=Callable[..., Any])
    _Callback = Callable[[RegionResult], object] | None

_KEYWORDS = ("on_region", "reports", "attach", "attach_report", "enabled", "trace", "sample")


@overload
def nsys_profile(function: _Function, /) -> _Function: ...
@overload
def nsys_profile(
    *,
    capture: Literal["all", "task", "manual"] = "all",
    output: str | PathLike[str] | None = None,
    on_region: _Callback = None,
    reports: str | Iterable[str] | None = None,
    attach: bool = True,
    attach_report: bool = True,
    enabled: bool = True,
    trace: str | Iterable[str] | None = None,
    sample: str | None = None,
    **options: object,
) -> Callable[[_Function], _Function]: ...
def nsys_profile(
    function: Callable[..., Any] | None = None,
    /,
    *,
    capture: str = "all",
    output: str | PathLike[str] | None = None,
    on_region: _Callback = None,
    reports: str | Iterable[str] | None = None,
    attach: bool = True,
    attach_report: bool = True,
    enabled: bool = True,
    trace: str | Iterable[str] | None = None,
    sample: str | None = None,
    **options: object,
) -> Callable[..., Any]:
    """Make each call of a sync or async function a profiling run.

    With `capture="all"` the call is one region, named after the function, which takes `reports`
    and `attach`. With `"manual"` only its `region` blocks collect. The run uses nsys if the
    process was launched for it, and the recorder otherwise. Traces and report.html go into the
    directory `output`. `on_region` gets a `RegionResult` as each region ends. Other keywords are
    the options of `nvtxauto run`, such as `exclude`, `quiet` and `cuda_sync`. With
    `enabled=False` the function is left as it is.

    A Flyte task stays a task, and gets each region's section in its report and its traces
    attached. Its container starts under nsys, with `trace` and `sample` as nsys's options of those
    names. As in Flyte's plugin, "task" stands for "all", and `attach_report` for `attach`.
    """
    check_scope(NSYS_PROFILE, options, _KEYWORDS)
    if on_region is not None and not callable(on_region):
        raise OptionError("on_region must be a function that takes a RegionResult")
    checked = Options(capture="all" if capture == "task" else capture, output=output, **options)
    if (checked.output or "").endswith((".sqlite", ".nsys-rep")):
        raise OptionError(
            f"output cannot be {quoted(checked.output)}: give a directory, for the trace of "
            "each region and report.html"
        )
    nsys_arguments = _nsys_arguments(trace=trace, sample=sample)
    callbacks = [on_region] if on_region else []

    def decorate(function: _Function) -> _Function:
        is_task = is_flyte_task(function)
        body = getattr(function, "func", function) if is_task else function
        if kind_of(on_region) == "coroutine" != kind_of(body):
            raise OptionError(f"{name_of(body)} is not async, so on_region cannot be")
        request = regions.make_request(name_of(body), reports, attach and attach_report)
        if tool.disabled() or not enabled:
            return function
        if is_task:
            from nvtxauto._tracing.flyte_tasks import prepare_for_cluster

            arguments = checked, request, callbacks, bool(nsys_arguments)
            task = regions.decorate(function, lambda: _TaskCall(*arguments))
            prepare_for_cluster(task, nsys_arguments, checked.quiet)
            return task
        if nsys_arguments:
            _say_once(
                f"trace= and sample= have no effect on {request['name']}: they start nsys for a "
                "Flyte task, above @env.task. Otherwise start the program with `nvtxauto --nsys "
                f"--capture manual --nsys-arg={' --nsys-arg='.join(nsys_arguments)} SCRIPT`"
            )
        return regions.decorate(function, lambda: _Call(checked, request, callbacks))

    return decorate if function is None else decorate(function)


def _nsys_arguments(**given: Any) -> list[str]:
    """Which names are valid depends on the version of nsys, so only their form is checked."""
    arguments = []
    for keyword, value in given.items():
        try:
            text = value if isinstance(value, str) else ",".join(() if value is None else value)
        except TypeError:
            text = "?"
        names = text.replace(",", " ").split()
        if not all(name.replace("-", "").isalnum() for name in names):
            example = '["cuda", "nvtx"]' if keyword == "trace" else '"process-tree"'
            raise OptionError(f"{keyword} cannot be {value!r}: give nsys's names, as in {example}")
        arguments += [f"--{keyword}={','.join(names)}"] * bool(names)
    return arguments


_said: set[str] = set()


def _say_once(text: str) -> None:
    if text not in _said:
        _said.add(text)
        say(text)


class _OwnSupervisor(Channel):
    """The channel to a supervisor of a call's own, which ends with the last call that uses it.

    Calls that run at once mostly share the first one's capture, so theirs start only if needed.
    """

    def __init__(self, settings: Settings, is_new: bool) -> None:
        self._settings, self._is_new, self._supervisor = settings, is_new, 0
        if not any(isinstance(run.channel, _OwnSupervisor) for run in regions.runs):
            self._start()

    def _start(self) -> None:
        self._supervisor = detach(self._settings)
        Channel.__init__(self, self._settings.channel or "")

    def tell(self, kind: str, *arguments: object) -> bool:
        if not self._supervisor and kind == "note":
            say(str(arguments[-1]))
        return bool(self._supervisor) and Channel.tell(self, kind, *arguments)

    def ask(self, kind: str, *arguments: object, patience_ns: int = 0) -> Any:
        if not self._supervisor:
            self._start()
        return Channel.ask(self, kind, *arguments, patience_ns=patience_ns)

    def finish(self) -> None:
        if self._supervisor and self._settings.first == system.pid():
            finish_detached(self, self._supervisor)
        if self._is_new and self._settings.first == system.pid():
            system.succeeds(system.remove_folder, self._settings.output)  # if it is empty


class _Call:
    """The run of one call. Unless it is part of another run, it gets a supervisor of its own."""

    def __init__(self, options: Options, request: dict[str, Any], on_region: Callbacks) -> None:
        system.follow_fork()
        self._outer_context = regions.run_of_context.get()
        self._run: Run | None = None
        if following.is_free() or any(run.directory for run in regions.runs):
            self._run = self._make_run(options, on_region)
        else:
            self._explain(
                f"{request['name']} runs inside a run that captures everything, so its regions are "
                "plain ranges there. For a trace per region, pass --capture manual",
                options.quiet,
            )
        is_region = options.capture == "all"
        self._block = Block(self._run, request, annotate(request["name"])) if is_region else None

    def _make_run(self, options: Options, on_region: Callbacks) -> Run | None:
        launched = [run for run in regions.runs[:1] if run.is_launched]
        outer = self._outer_context or (launched[0] if launched else None)
        path = options.output and system.real_path(outputs.expand(options.output))
        if outer and not outer.is_finished:
            force, options = options.force, outer.options.changed(**options.values())
            if path in (None, outer.directory, f"{outer.directory}/{outer.folder}"):
                return outer.inner(options, on_region)
            options.force, options.window = force, ()
            text = f"@nsys_profile has an output of its own, so its regions are in {path}"
            outer.note("other-output", path or "", text)
        is_new = not (path and system.kind_of(path))
        directory = outputs.claim(path or self._default_output(), force=True, directory=True)
        if path and not system.is_writable(directory):
            raise TraceError(f"cannot write into {path}: Permission denied; choose another output")
        system.succeeds(system.remove_folder, outputs.spool_of(directory))
        settings = Settings(options, directory)
        settings.has_regions, settings.first = True, system.pid()
        try:
            return Run(options, _OwnSupervisor(settings, is_new), directory, "", on_region)
        except Error as error:
            self._explain(f"@nsys_profile captures nothing: {error}")
            return None

    def _default_output(self) -> str | None:
        return None  # the next free number in the current directory

    def _explain(self, text: str, quiet: bool = False) -> None:
        """Say why the call has no run."""
        if not quiet:
            _say_once(text)

    def __enter__(self) -> None:
        self._begin()
        try:
            if self._block:
                self._block.enter()
        except BaseException:
            self._end()
            raise

    def __exit__(self, *exception: object) -> None:
        try:
            if self._block:
                self._block.exit()
        finally:
            self._end()

    async def __aenter__(self) -> None:
        self._begin()
        try:
            if self._block:
                await self._block.enter_async()
        except BaseException:
            self._end()
            raise

    async def __aexit__(self, kind: object, *details: object) -> None:
        if kind is GeneratorExit:
            return self.__exit__()  # a coroutine that is being closed may not wait
        try:
            if self._block:
                await self._block.exit_async()
        finally:
            if self._run:
                regions.run_of_context.set(self._outer_context)  # the thread has another context
                await off_loop(self._end)
                await self._run.await_callbacks()

    def _begin(self) -> None:
        if self._run:
            regions.run_of_context.set(self._run)
            self._run.begin()

    def _end(self) -> None:
        if self._run is None:
            return
        regions.run_of_context.set(self._outer_context)
        try:
            self._run.end()
        finally:
            channel = self._run.channel
            is_last = not any(run.channel is channel for run in regions.runs)
            if isinstance(channel, _OwnSupervisor) and is_last:
                channel.finish()


class _TaskCall(_Call):
    """A call of a Flyte task's function. It is profiled only where Flyte runs it as a task."""

    def __init__(
        self,
        options: Options,
        request: dict[str, Any],
        on_region: Callbacks,
        has_nsys_arguments: bool,
    ) -> None:
        from nvtxauto._tracing import flyte_report

        self._run = self._block = self._report = None
        if flyte_report.is_wanted():
            self._report = flyte_report.TaskReport(request["name"], has_nsys_arguments)
            _Call.__init__(self, options, request, [*on_region, self._report.add_region])
        if self._run and self._report:
            self._run.on_loss = self._report.add_note

    def _default_output(self) -> str:
        return system.temporary_folder()  # A container's current directory may be read-only.

    def _make_run(self, options: Options, on_region: Callbacks) -> Run | None:
        try:
            return _Call._make_run(self, options, on_region)
        except Error as error:
            self._explain(f"@nsys_profile captures nothing: {error}")
            return None

    def _explain(self, text: str, quiet: bool = False) -> None:
        _Call._explain(self, text, quiet)
        if self._report:
            self._report.add_note(text)

    def __exit__(self, *exception: object) -> None:
        try:
            _Call.__exit__(self)
        finally:
            # A sync function can be on an event loop, as with `task.forward()` in an async task.
            if self._report and (writing := self._report.end()):
                writing.write_in_background()

    async def __aexit__(self, kind: object, *details: object) -> None:
        try:
            await _Call.__aexit__(self, kind)
        finally:
            if self._report and kind is not GeneratorExit and (writing := self._report.end()):
                await writing
