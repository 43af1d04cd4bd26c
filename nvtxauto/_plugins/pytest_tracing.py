"""Gives each test a range, and traces the calls of its set-up, body and teardown."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import pytest

from nvtxauto._base import flags, system
from nvtxauto._base.channel import VARIABLE, Settings
from nvtxauto._base.errors import Error
from nvtxauto._base.notes import say_all
from nvtxauto._base.options import Options
from nvtxauto._run import start
from nvtxauto._run.advice import Observed, notes_on_filters
from nvtxauto._run.ending import RunRecording
from nvtxauto._storage import output
from nvtxauto._tracing import tracer
from nvtxauto._tracing.annotations import pop_range, push_range

__builtins__ = system.UNPATCHED

DOMAIN = "pytest"
_MACHINERY = ["_pytest", "pluggy", "execnet"]


def attach(config: pytest.Config, text: str) -> None:
    """Register the plugin that suits this process."""
    try:
        given = flags.parse_for_plugin(flags.split(text), configured=True)
        if start.is_disabled(Options(**given)):
            return
        if system.variable(VARIABLE):
            config.pluginmanager.register(RangePerTest())
        elif hasattr(config, "workerinput"):
            settings = Settings.decode(config.workerinput["nvtxauto"])
            config.pluginmanager.register(TracedTests(settings, config.workerinput["workerid"]))
        else:
            given["exclude"] = [*Options(**given).exclude, *_MACHINERY]
            settings = start.prepare(Options(**given), list(config.args))
            config.pluginmanager.register(TracedTests(settings, worker=None))
    except Error as error:
        raise pytest.UsageError(f"nvtxauto: {error}") from None


class RangePerTest:
    """For a pytest that `nvtxauto run` or `exec` already traces."""

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None]:
        push_range(item.nodeid, domain=DOMAIN)
        yield
        pop_range(domain=DOMAIN)


class TracedTests:
    """Tracing is off between the phases of a test, where pytest and its plugins do their work.

    The workers of pytest-xdist record into the spool of the first process, which converts it.
    """

    def __init__(self, settings: Settings, worker: str | None) -> None:
        self._settings, self._is_worker = settings, worker is not None
        tracer.prepare(settings.options)
        tracer.describe_process(role=f"pytest {worker}" if worker else "pytest")
        self._tracer = tracer.Tracer(settings.options, settings.spool)
        self._tracer.seen.matched.update(("exclude", pattern) for pattern in _MACHINERY)
        self._seen: list[Observed] = []  # by each process that ran a test
        self._has_traced = False

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["nvtxauto"] = self._settings.encode()

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        sent = getattr(node, "workeroutput", {}).pop("nvtxauto", [])
        self._seen += [Observed(**fields) for fields in sent]

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None]:
        self._start(is_brief=True)
        push_range(item.nodeid, domain=DOMAIN)
        self._tracer.stop()
        yield
        self._start(is_brief=True)
        pop_range(domain=DOMAIN)
        self._tracer.stop()

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None]:
        self._start()
        yield
        self._tracer.stop()

    pytest_runtest_setup = pytest_runtest_teardown = pytest_runtest_call

    def pytest_sessionfinish(self, session: Any) -> None:
        self._tracer.close()
        if self._has_traced and self._is_worker:
            session.config.workeroutput["nvtxauto"] = [vars(self._tracer.seen)]

    def pytest_unconfigure(self) -> None:
        self._tracer.close()
        settings, seen = self._settings, self._seen + [self._tracer.seen] * self._has_traced
        if self._is_worker:
            return
        if settings.output is None:
            say_all(notes_on_filters(settings.options, seen), settings.options.quiet)
        elif seen or not system.succeeds(system.remove_folder, output.spool_of(settings.output)):
            recording = RunRecording(settings.options, settings.output, settings.spool)
            recording.seen = seen
            recording.finish()

    def _start(self, is_brief: bool = False) -> None:
        self._has_traced = True
        try:
            self._tracer.start(is_brief)
        except Error as error:
            self._tracer.note("not-traced", str(error))
