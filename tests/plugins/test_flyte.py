"""`@nsys_profile` above `@env.task`, with Flyte's local runner. One process serves many tests."""

import html
import importlib.util
import json
import os
import re
import sys
from pathlib import Path

import pytest
from tracing.reading import counts

from support import ROOT, python, write

# Keeps Flyte from the network and inside the current folder, and saves what each action left.
RUNNER = """
    import atexit, json, os, sys
    def refuse_network(event, arguments):
        is_inet = event == "socket.connect" and isinstance(arguments[1], tuple)
        if is_inet or event == "socket.getaddrinfo":
            os._exit(99)
    sys.addaudithook(refuse_network)

    import flyte
    seen = {"actions": []}
    atexit.register(lambda: print(json.dumps(seen), file=open("seen.json", "w")))

    class Tracker:  # as Flyte's terminal interface is told of a run
        def __getattr__(self, name):
            return lambda *args, **kwargs: None
        def get_action(self, name):
            return True
        def record_start(self, **action):
            seen["actions"].append(json.loads(json.dumps(action, default=str)))

    def local(mode="local", make=flyte.with_runcontext):
        runner = make(mode=mode, raw_data_path=os.path.abspath("raw"), _tracker=Tracker())
        runner._metadata_path = os.path.abspath("metadata")
        return runner
    flyte.with_runcontext = local
"""

TASKS = """
    from runner import flyte, seen
    import asyncio, os, pathlib, pickle, runpy, sys
    import cloudpickle, flyte.clustered, flyte.extras, flyte.report, nvtxauto
    from flyte._internal.runtime.task_serde import translate_task_to_wire
    from nvtxauto import DEFAULT_REPORTS, capture_report_file, nsys, nsys_profile

    env = flyte.TaskEnvironment(name="e", image="image", env_vars={"MINE": "1"})
    attempts, called = [], []
    def work(): pass

    @nsys_profile
    @env.task
    def whole(n: int) -> int:
        work()
        return n + 1

    @nsys_profile(capture="manual", on_region=lambda region: called.append(region.name))
    @env.task
    async def blocking() -> None:
        with nsys.profile("<b>", reports=DEFAULT_REPORTS):  # on Flyte's own event loop
            work()
        pathlib.Path("mine.txt").touch()
        seen["file"] = (await capture_report_file("mine.txt")).name

    @nsys_profile(attach_report=False)
    @env.task(retries=1)
    async def retried() -> int:
        attempts.append(work())
        return 1 // (len(attempts) - 1)

    @nsys_profile(capture="task")
    @env.task
    async def raises() -> None:
        raise KeyError("mine")

    @nsys_profile
    @env.task
    async def first() -> None:
        began.set()
        await ended.wait()

    @nsys_profile
    @env.task
    async def second() -> None:
        work()

    @nsys_profile(output="tasks.py")
    @env.task
    def no_output() -> int:
        return 1

    @nsys_profile(on_region=lambda region: region.files[0].unlink())
    @env.task
    def no_upload() -> int:
        return 1

    @env.task(report=True)
    @nsys_profile(on_region=lambda region: flyte.report.get_tab("own").log(region.html))
    async def below() -> None:
        work()

    @nsys_profile
    @env.task
    def other_rank() -> None:
        work()

    @nsys_profile(capture="manual", quiet=True)
    @env.task
    async def parent() -> list[int]:
        global began, ended
        began, ended = asyncio.Event(), asyncio.Event()
        results = [await whole.override(short_name="other").aio(1), await retried()]
        await blocking()
        await below()
        try:
            await raises()
        except flyte.errors.RuntimeUserError as error:
            seen["raised"] = error.code
        task = asyncio.create_task(first())
        await began.wait()
        await second()
        ended.set()
        await task
        return [*results, await no_output.aio(), await no_upload.aio()]

    def variables(task):
        context = flyte.models.SerializationContext(version="1", root_dir=pathlib.Path.cwd())
        template = translate_task_to_wire(task, context).task_template
        assert template.metadata.generates_deck.value
        assert template.container.args[-3:] == ["tasks", "instance", task.func.__name__]
        return {pair.key: pair.value for pair in template.container.env}

    runpy.run_path(sys.argv[1], run_name="__main__")
    seen["results"] = flyte.with_runcontext().run(parent).outputs()[0]
    seen["called"] = called
    os.environ.update(TORCHELASTIC_RUN_ID="x", RANK="1")
    flyte.with_runcontext().run(other_rank)

    plain = whole.func.__wrapped__
    ranks = flyte.clustered.ClusteredTaskEnvironment("c", image="i", replicas=1, nproc_per_node=2)
    shared = flyte.TaskEnvironment(name="r", image="image", reusable=flyte.ReusePolicy(replicas=2))
    seen["variables"] = variables(env.tasks["e.whole"].override(retries=2)), env.env_vars
    seen["ranks"] = variables(nsys_profile(trace=["nvtx"], sample="none")(ranks.task(plain)))
    seen["reusable"] = nsys_profile(shared.task(plain)).env_vars
    seen["outside"] = whole(1), pickle.loads(cloudpickle.dumps(whole))(2)
    others = nvtxauto.region("r"), nvtxauto.annotate(), nvtxauto.Profile(record=False)
    seen["stay"] = [type(each(whole)) is type(whole) and each(whole)(1) for each in others]
    seen["disabled"] = nsys_profile(enabled=False)(below) is below
    try:
        nsys_profile(flyte.extras.ContainerTask(name="raw", image="image", command=["true"]))
    except nvtxauto.OptionError as error:
        seen["refused"] = str(error)
"""

# Begins as Flyte's entry point does in a container.
CONTAINER = """
    from flyte._bin.runtime import _maybe_reexec_under_wrapper
    _maybe_reexec_under_wrapper()
    from runner import flyte, seen
    import os, sys, nvtxauto
    def work(): pass

    @nvtxauto.nsys_profile(trace=["nvtx"])
    @flyte.TaskEnvironment(name="e").task
    def train() -> None:
        work()

    flyte.init()
    flyte.with_runcontext().run(train)
    seen["nsys"] = nvtxauto.under_nsys(), nvtxauto.nsys_available(), bool(nvtxauto.session_name())
    sys.exit(int(os.environ["my-status"]))
"""
COMMAND = "import runpy; runpy.run_module('nvtxauto', run_name='__main__')"


class Outcome:
    def __init__(self, folder, program, *arguments, env=(), status=0):
        write(folder / "runner.py", RUNNER)
        offline = {"DO_NOT_TRACK": "1", "FLYTECTL_CONFIG": "", "UCTL_CONFIG": ""}
        env = {**offline, "HOME": str(folder), "TMPDIR": str(folder), **dict(env)}
        self.said = python(program, *arguments, cwd=folder, env=env, status=status).stderr
        self.seen = json.loads((folder / "seen.json").read_text())

    def _action(self, task):
        return next(a for a in self.seen["actions"] if a["task_name"].endswith(f".{task}"))

    def page(self, task):
        path = Path(self._action(task)["output_path"], "report.html")
        return path.read_text() if path.exists() else ""

    def sections(self, task):
        found = re.findall('<iframe title="(.*?)"', self.page(task))
        return list(map(html.unescape, found))

    def attached(self, task):
        parent = self._action(task)["action_id"]
        inputs = [a["inputs"] for a in self.seen["actions"] if a["parent_id"] == parent]
        return [Path(each["report_path"]) for each in inputs if "report_path" in each]


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    if importlib.util.find_spec("flyte") is None:
        pytest.skip("flyte is not installed")
    folder = tmp_path_factory.mktemp("flyte")
    return Outcome(folder, write(folder / "tasks.py", TASKS), ROOT / "examples/flyte_task.py")


def start_container(local, folder, **env):
    """Start rank 0 of a task, with the variables that were serialised for it."""
    program = write(folder / "a0", f"#!{sys.executable}\nif True:{CONTAINER}")
    program.chmod(0o755)
    command = write(folder / "bin/nvtxauto", f"#!{sys.executable}\n{COMMAND}")
    command.chmod(0o755)
    path = os.pathsep.join(map(str, [command.parent, Path(sys.executable).parent, os.defpath]))
    env = {**local.seen["ranks"], "PATH": path, "my-status": "3", **env}
    return Outcome(folder, program, env=env, status=3)


def test_the_example_has_a_section_for_each_region_and_its_trace_attached(local):
    assert local.sections("fit") == ["training", "evaluation"]
    assert ">GPU Profile</li>" in local.page("fit")
    assert "trace= and sample= have no effect" in local.page("fit")
    (trace,) = local.attached("fit")
    assert counts(trace, "update", "step") == {"update": 20, "step": 20}


def test_tasks_that_a_task_calls_have_reports_of_their_own(local):
    assert local.seen["results"] == [2, 1, 1, 1]
    assert local.sections("whole") == ["whole"]
    assert counts(*local.attached("whole"), "work") == {"work": 1}
    assert local.sections("parent") == [] and "No region was captured" in local.page("parent")


def test_a_plain_with_in_an_async_task_and_the_plugins_other_names(local):
    assert local.sections("blocking") == local.seen["called"] == ["<b>"]
    assert "<b>" not in local.page("blocking")
    assert {path.name for path in local.attached("blocking")} == {"_b_.sqlite", "mine.txt"}
    assert local.seen["file"] == "mine.txt"


def test_a_task_that_raises_keeps_its_error_and_its_section(local):
    assert local.seen["raised"] == "KeyError"
    assert local.sections("raises") == ["raises"] and len(local.attached("raises")) == 1


def test_a_retry_has_the_last_attempts_section(local):
    assert local.sections("retried") == ["retried (#2)"] and local.attached("retried") == []


def test_a_task_that_overlaps_another_says_whose_trace_it_is_in(local):
    assert local.sections("second") == []
    assert "is in the trace of 'first'" in html.unescape(local.page("second"))
    assert counts(*local.attached("first"), "work") == {"work": 1}


def test_our_failures_are_said_and_the_task_succeeds(local):
    for text in local.said, local.page("no_output") + local.page("no_upload"):
        assert "it is a file" in text and "no_upload.sqlite was not attached" in text
    assert local.sections("no_upload") == ["no_upload"]


def test_below_the_task_only_on_region_writes_the_report(local):
    assert ">own</li>" in local.page("below") and "GPU Profile" not in local.page("below")


def test_a_task_stays_a_task(local):
    variables, environments = local.seen["variables"]
    assert (sorted(variables), environments) == (["MINE", "_F_EXEC_WRAPPER"], {"MINE": "1"})
    assert local.seen["outside"] == [2, 3] and local.seen["stay"] == [2, 2, 2]
    assert local.seen["disabled"] and local.seen["reusable"] is None
    assert "raw is a ContainerTask" in local.seen["refused"]


def test_a_container_starts_again_under_nsys(local, nsys, tmp_path):
    outcome = start_container(local, tmp_path, NVTXAUTO_NSYS=str(nsys))
    assert outcome.seen["nsys"] == [True, True, True]
    trace, report = outcome.attached("train")
    assert counts(trace, "work") == {"work": 1}
    assert report.name == "train.nsys-rep" and report.exists()
    assert not re.search("without nsys|no effect", outcome.page("train"))


def test_without_nsys_rank_0_is_recorded_and_its_report_names_the_trace(local, tmp_path):
    outcome = start_container(local, tmp_path, NVTXAUTO_NSYS="/absent", TORCHELASTIC_RUN_ID="x")
    page = html.unescape(outcome.page("train"))
    assert outcome.seen["nsys"] == [False, False, False]
    assert "Only rank 0" in page and "NVTXAUTO_NSYS is '/absent'" in page
    assert outcome.attached("train") == []  # A rank has no controller to record an output with.
    assert counts(Path(re.search(">Trace: (.*?)</p>", page)[1]), "work") == {"work": 1}


def test_other_ranks_leave_the_report_alone(local):
    assert local.page("other_rank") == "" and local.attached("other_rank") == []
