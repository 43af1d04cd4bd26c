"""Counts stay exact with the JIT at work. Each program first shows that its loops are compiled."""

import _opcode
import textwrap

import pytest
from hook.reading import Read, run_program

from support import cli, write


def has_jit():
    try:
        _opcode.get_executor(has_jit.__code__, 0)
    except (AttributeError, RuntimeError, ValueError) as error:
        return isinstance(error, ValueError)  # It could have had an executor there.
    return True


pytestmark = pytest.mark.only_if(has_jit())

JIT = {"PYTHON_JIT": "1"}
TURNS = 9000  # A loop is compiled after some 4,000.
LOOPS = f"""
import _opcode, sys
TURNS = {TURNS}
def hidden_is_compiled(function):
    for offset in range(0, len(function.__code__.co_code), 2):
        try:
            return _opcode.get_executor(function.__code__, offset).is_valid()
        except ValueError:
            pass
    return False
def leaf(number):
    return number + 1
def hidden_helper(number):
    return number + 1
def numbers():
    while True:
        yield 1
def hidden_loop(actions):
    for turn in range(3 * TURNS):
        if turn in actions:
            actions[turn]()
        leaf(hidden_helper(turn))
def hidden_check(function=hidden_loop):
    is_paused = sys.version_info < (3, 14) and is_tracing
    assert is_paused or hidden_is_compiled(function)
is_tracing = False
"""


def run_hot(folder, source):
    return run_program(folder, LOOPS + textwrap.dedent(source), env=JIT)


@pytest.mark.parametrize("has_outer", [False, True])
def test_tracing_begins_and_ends_inside_a_compiled_loop(tmp_path, has_outer):
    """The outer profile has switched the loop's events off."""
    source = f"""
        outer = profile(None, exclude=["hidden_*", "leaf"])
        inner = profile(include=["leaf", "hidden_helper"])
        if is_tracing := {has_outer}:
            outer.enable()
        hidden_loop({{TURNS - 1: hidden_check, TURNS: inner.enable, 2 * TURNS: inner.disable}})
        inner.close(), outer.close()
    """
    assert run_hot(tmp_path, source).paths() == {"leaf": TURNS, "hidden_helper": TURNS}


def test_excluded_code_between_traced_calls_and_the_jit_afterwards(tmp_path):
    source = """
        def fails():
            for number in range(TURNS, -1, -1):
                1 // number
        def later():
            for _ in range(TURNS):
                pass
        hidden_loop({TURNS: hidden_check})
        with profile(exclude="hidden_*"):
            try:
                fails()
            except ZeroDivisionError:
                hidden_loop({})
        later()
        hidden_check(later)
    """
    assert run_hot(tmp_path, source).paths() == {"fails": 1, "leaf": 3 * TURNS}


def test_another_thread_is_in_a_compiled_loop(tmp_path):
    source = """
        import threading, time
        turns = calls = is_traced = 0
        def spin():
            global turns, calls
            while calls < TURNS:
                turns = hidden_helper(turns)
                if is_traced:
                    calls = leaf(calls)
        thread = threading.Thread(target=spin, daemon=True)
        thread.start()
        while not hidden_is_compiled(spin):
            time.sleep(0.001)
        with profile(include="leaf"):
            is_traced = True
            thread.join()
    """
    assert run_hot(tmp_path, source).paths() == {"leaf": TURNS}


def test_generators_that_a_hot_loop_is_the_first_to_resume(tmp_path):
    """Left alone, the JIT of 3.13 hides one in 65 of them."""
    source = """
        def hidden_take_one_each(generators):
            for generator in generators:
                for _ in generator:
                    break
        make = type(numbers)
        generators = [make(numbers.__code__.replace(), globals())() for _ in range(TURNS)]
        with profile(exclude="hidden_*"):
            hidden_take_one_each(generators)
            list(map(next, generators))
    """
    assert run_hot(tmp_path, source).paths() == {"numbers": 2 * TURNS}


def test_a_window_sees_what_was_compiled_while_it_was_awaited(tmp_path):
    source = """
        def descend(depth):
            return depth and descend(depth - 1)
        def take(generator):
            for turn, _ in zip(range(TURNS), numbers()):
                descend(2)
            for _ in generator:
                turn -= 1
                if turn < 0:
                    break
        def step(generator=numbers()):
            hidden_loop({}), take(generator), sum(map(leaf, range(TURNS)))
        step(), step(), hidden_check(), step()
    """
    write(tmp_path / "program.py", LOOPS + textwrap.dedent(source))
    flags = ["--window", "step:3", "--no-linenos", "--exclude", "hidden_*", "-o", "out"]
    cli("run", *flags, "program.py", cwd=tmp_path, env=JIT)
    counts = Read(tmp_path / "out/step_3.sqlite").counts()
    assert counts.pop("numbers") - 2 * TURNS in (0, 1)  # Some versions report a generator's close.
    assert counts == {"step": 1, "take": 1, "descend": 3 * TURNS, "leaf": 4 * TURNS}


def test_the_budget_mutes_and_the_next_profile_sees_all(tmp_path):
    source = """
        is_tracing = True
        with profile("muted.sqlite", budget="1%", exclude="hidden_*"):
            hidden_loop({3 * TURNS - 1: hidden_check})
        with profile(exclude="hidden_*"):
            hidden_loop({})
    """
    assert run_hot(tmp_path, source).paths() == {"leaf": 3 * TURNS}
    muted = Read(tmp_path / "muted.sqlite")
    [fact] = muted.facts("muted")
    assert muted.paths() == {"leaf": int(fact["calls"])}


def test_lines_of_a_compiled_loop(tmp_path):
    source = """
        def lined():
            for number in range(TURNS):
                hidden_helper(number)
        lined()
        hidden_check(lined)
        with profile(lines="lined", exclude="hidden_*"):
            lined()
    """
    assert list(run_hot(tmp_path, source).paths().values()) == [1, TURNS + 1, TURNS]


def test_annotate_reads_compiled_bytecode(tmp_path):
    """Only a block that does not suspend is a push/pop range. The code is first read once hot."""
    source = """
        def blocks():
            for _ in range(TURNS):
                pass
            for _ in range(TURNS):
                with nvtxauto.annotate("runs through"):
                    pass
            for _ in range(TURNS):
                with nvtxauto.annotate("suspends"):
                    yield
        is_tracing = True
        with profile(exclude=["blocks", "hidden_*"]):
            list(blocks())
            hidden_check(blocks)
    """
    assert run_hot(tmp_path, source).paths() == {"runs through": TURNS}
