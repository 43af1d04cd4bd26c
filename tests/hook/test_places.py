"""--layers, with a stand-in for PyTorch, so that it runs on every interpreter.

tests/pytorch/test_training.py has the real one.
"""

import textwrap

import pytest
from hook.reading import Read, record, run_program

from support import cli, write

STAND_IN = """
    class Module:
        def __init__(self, **children):
            self._modules = children
        def _wrapped_call_impl(self, *arguments):
            return self._call_impl(*arguments)
        def _call_impl(self, *arguments):
            return self.forward(*arguments)
        __call__ = _wrapped_call_impl
        def __getitem__(self, name):
            return self._modules[name]
        def forward(self):
            for child in list(self._modules.values()):
                child()
    class Sequential(Module): pass
    class DistributedDataParallel(Module): pass
"""
PRELUDE = """
from torch.nn.modules.module import DistributedDataParallel, Module, Sequential
class Net(Module): pass
class Leaf(Module): pass
"""


@pytest.fixture
def folder(tmp_path):
    package = tmp_path / "site-packages/torch/nn/modules"
    package.mkdir(parents=True)
    (package.parent.parent / "__init__.py").touch()
    write(package / "module.py", STAND_IN)
    return tmp_path


def program(source):
    return f"import sys; sys.path.insert(0, 'site-packages'){PRELUDE}{textwrap.dedent(source)}"


def layers(folder, source, **options):
    """The layers alone, in order, each as its path."""
    trace = record(folder, program(source), layers=True, include_category="layer", **options)
    return [each.path for each in trace.ranges]


def test_places_follow_changes_of_the_model(folder):
    source = """
        def main():
            model = Net(a=Leaf(), b=Net(c=Leaf()))
            model()
            model._modules["z"] = model._modules.pop("b")
            model._modules["a"] = Net()
            model["z"]["c"]()
            model()
            part = model["z"]
            del model
            part()
            DistributedDataParallel(module=Net(module=part, _orig_mod=Leaf()))()
    """
    wrapper = "DistributedDataParallel"
    assert layers(folder, source) == [
        *("Net", "Net/a (Leaf)", "Net/b (Net)", "Net/b (Net)/b.c (Leaf)"),
        "z.c (Leaf)",
        *("Net", "Net/a (Net)", "Net/z (Net)", "Net/z (Net)/z.c (Leaf)"),
        *("Net", "Net/c (Leaf)"),
        *(wrapper, f"{wrapper}/Net", f"{wrapper}/Net/module (Net)"),
        *(f"{wrapper}/Net/module (Net)/module.c (Leaf)", f"{wrapper}/Net/Leaf"),
    ]


def test_shared_modules_and_slices(folder):
    source = """
        def main():
            shared = Leaf()
            one, other = Net(a=shared, b=shared), Net(c=shared)
            for _ in range(5):
                one(), other()
            Sequential(c=shared)()
            loop = Net()
            loop._modules["again"] = loop
            loop.forward = lambda: None
            loop()
    """
    turn = ["Net", "Net/a (Leaf)", "Net/a (Leaf)", "Net", "Net/c (Leaf)"]
    assert layers(folder, source) == [*turn * 5, "Sequential", "Sequential/c (Leaf)", "Net"]


def test_addresses_are_reused_and_no_module_is_kept(folder):
    source = """
        import weakref
        def main():
            for number in range(3000):
                model = Net(**{f"part{number % 3}": Leaf()})
                model(), Leaf()()
                gone = weakref.ref(model), weakref.ref(model[f"part{number % 3}"])
                del model
                assert gone[0]() is None and gone[1]() is None
    """
    turns = [("Net", f"Net/part{number} (Leaf)", "Leaf") for number in range(3)]
    assert layers(folder, source) == [path for turn in turns for path in turn] * 1000


def test_none_of_the_programs_code_runs(folder):
    source = """
        is_armed, ran = False, []
        def trap(default):
            def method(*arguments):
                if is_armed and arguments[1:] not in [("_call_impl",), ("forward",)]:
                    ran.append(default)
                return default(*arguments)
            return method
        class Meta(type):
            __getattribute__, __hash__ = trap(type.__getattribute__), trap(type.__hash__)
            __instancecheck__ = trap(type.__instancecheck__)
        class Name(str):
            __hash__, __eq__, __str__ = trap(str.__hash__), trap(str.__eq__), trap(str.__str__)
        class Touchy(Module, metaclass=Meta):
            __getattribute__, __hash__ = trap(object.__getattribute__), trap(object.__hash__)
            __eq__, __bool__ = trap(object.__eq__), trap(id)
            __dict__ = __class__ = property(trap(id))
            def forward(self): pass
        part = Touchy()
        model = Touchy(**{Name("é\\t%"): part, "none": None})
        def main():
            global is_armed
            is_armed = True
            part(), model()
            is_armed = False
            assert not ran, ran
    """
    assert layers(folder, source) == ["é\t% (Touchy)", "Touchy"]


def test_filters_leave_the_layers_and_the_users_forward(folder):
    source = """
        class Mine(Module):
            def forward(self): self["leaf"]()
        model = Sequential(mine=Mine(leaf=Leaf()))
        cases = dict(
            trace={}, own=dict(own_code=True), excluded=dict(exclude="torch"),
            included=dict(include="__main__"), shallow=dict(max_depth=1),
            collapsed=dict(collapse="__main__:forward", exclude="torch"),
        )
        for name, options in cases.items():
            with profile(name + ".sqlite", layers=True, **{"exclude": "__getitem__"} | options):
                model()
        with profile("plain.sqlite"):
            model()
    """
    [fact] = [
        f for f in run_program(folder, program(source)).facts("function") if "Mine)" in f["name"]
    ]
    assert (fact["qualname"], fact["module"], fact["flags"]) == ("mine (Mine)", "__main__", "layer")
    text = (folder / "program.py").read_text().splitlines()[int(fact["line"]) - 1]
    assert "def forward" in text and fact["file"].endswith("program.py")

    def deepest(name):
        last = Read(folder / f"{name}.sqlite").ranges[-1]
        return last.path.replace("Module.", "").replace("Mine.", "")

    assert deepest("trace") == "Sequential/forward/mine (Mine)/forward/mine.leaf (Leaf)/forward"
    for name in "own", "excluded", "included":
        assert deepest(name) == "Sequential/mine (Mine)/forward/mine.leaf (Leaf)"
    assert deepest("collapsed") == "Sequential/mine (Mine)/forward"
    assert deepest("shallow") == "Sequential"
    assert deepest("plain").count("_wrapped_call_impl/_call_impl") == 3


def test_a_window_that_opens_inside_a_forward(folder):
    source = """
        class Block(Module):
            def forward(self): attend(self)
        def attend(block): block["leaf"]()
        model = Net(first=Block(leaf=Leaf()), second=Block(leaf=Leaf()))
        model(), model()
    """
    flags = "-q", "--layers", "--include-category=layer", "--window=attend:2-3", "-o", "out"
    cli(*flags, write(folder / "p.py", program(source)), cwd=folder)
    [trace] = map(Read, folder.glob("out/*.sqlite"))
    assert [each.name for each in trace.ranges if each.category == "layer"] == [
        "second.leaf (Leaf)",
        *("Net", "first (Block)", "first.leaf (Leaf)"),
    ]


def test_threads_errors_and_a_budget(folder):
    source = """
        import threading
        sys.setswitchinterval(1e-5)
        class Broken(Module):
            def forward(self): raise ValueError
        shared = Net(ours=Leaf())
        def work(name):
            for _ in range(500):
                shared()
                try: Net(**{name: Broken()})()
                except ValueError: pass
        def main():
            threads = [threading.Thread(target=work, args=name) for name in "abc"]
            [thread.start() for thread in threads], [thread.join() for thread in threads]
    """
    paths = layers(folder, source, budget="1%")
    broken = [f"Net/{name} (Broken)" for name in "abc"]
    assert sorted(paths) == sorted(["Net"] * 3000 + ["Net/ours (Leaf)"] * 1500 + broken * 500)


def test_a_shared_module_after_a_call_of_its_other_model(folder):
    source = """
        class Student(Module):
            def forward(self): teacher(), self["mine"]()
        shared = Leaf()
        teacher, student = Net(theirs=shared), Student(mine=shared)
        def main():
            for _ in range(5): student()
    """
    turn = ["Student", "Student/Net", "Student/Net/theirs (Leaf)", "Student/mine (Leaf)"]
    assert layers(folder, source) == turn * 5


def test_modules_that_are_made_for_one_call(folder):
    source = """
        class Maker(Module):
            def forward(self):
                for _ in range(200): Leaf()()
                self._modules["new"] = Leaf()
                self["new"]()
        def main():
            model = Maker(new=None, rest=Net(**{str(number): Leaf() for number in range(2000)}))
            for _ in range(5): model()
    """
    assert set(layers(folder, source)) == {"Maker", "Maker/Leaf", "Maker/new (Leaf)"}


def test_a_module_that_has_moved_among_many(folder):
    source = """
        class Last(Module):
            def forward(self): self["last"]()
        def main():
            model = Last(**{str(number): Leaf() for number in range(2000)}, last=Leaf())
            model()
            del model._modules["0"]
            model._modules = {name: child for name, child in model._modules.items()}
            model()
            model()
    """
    assert layers(folder, source) == ["Last", "Last/last (Leaf)"] * 3


def test_a_shared_module_that_has_moved_has_its_first_place(folder):
    source = """
        def main():
            shared = Leaf()
            model = Net(a=Leaf(), b=Leaf(), c=shared, d=Leaf(), e=Leaf(), f=shared)
            shared()
            model._modules = {name: model[name] for name in "cdef"}
            shared()
    """
    assert layers(folder, source) == ["c (Leaf)"] * 2
