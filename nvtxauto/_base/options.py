"""The options of a run, each declared once, whether it comes as a flag, a keyword or TOML."""

from __future__ import annotations

import os

from nvtxauto._base import units
from nvtxauto._base.errors import OptionError
from nvtxauto._base.system import UNPATCHED, plain_path
from nvtxauto._base.text import closest, quoted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterable, Mapping
    from typing import Any

__builtins__ = UNPATCHED

LONGEST_GLOB = 1024
# Where an option can be given. Every one is a flag of `run` and `exec`, and a key of the TOML.
PROFILE, NSYS_PROFILE = "Profile", "nsys_profile"


def _switch(value: object) -> bool:
    if isinstance(value, int):
        return bool(value)
    raise ValueError("true or false")


def _path(value: object) -> str:
    path = value.__fspath__() if hasattr(value, "__fspath__") else value
    if path and isinstance(path, (str, bytes)):
        return os.fsdecode(path) if isinstance(path, bytes) else str.__str__(path)
    raise ValueError("a path")


def _texts(value: object) -> tuple[str, ...]:
    items = [value] if isinstance(value, str) else value
    if isinstance(items, (list, tuple, set, frozenset)) and all(isinstance(i, str) for i in items):
        return tuple(items)
    raise ValueError("a string or a list of strings")


def _globs(value: object) -> tuple[str, ...]:
    globs = tuple(text.strip() for text in _texts(value))
    if all(glob and glob.isprintable() and len(glob.encode()) <= LONGEST_GLOB for glob in globs):
        return globs
    raise ValueError(f"a pattern of 1 to {LONGEST_GLOB} printable characters, such as torch.nn.*")


def _domains(value: object) -> tuple[tuple[str, str | None], ...]:
    rules = []
    for text in _globs(value):
        name, equals, glob = (part.strip() for part in text.partition("="))
        if name in ("", "nvtxauto") or (equals and not glob):
            raise ValueError("NAME or NAME=GLOB, where NAME is not the reserved 'nvtxauto'")
        rules.append((name, glob or None))
    return tuple(rules)


def _quantity(value: object, sizes: Mapping[str, float], expected: str) -> float:
    """Return a positive number in base units."""
    amount = units.quantity(value, sizes) if isinstance(value, str) else value
    if isinstance(amount, (int, float)) and amount is not True and 0 < amount < units.LIMIT:
        return amount
    raise ValueError(expected)


def _count(value: object) -> int:
    count = _quantity(value, {"": 1}, "a whole number from 1")
    if count != int(count):
        raise ValueError("a whole number from 1")
    return int(count)


def _duration(value: object) -> int:
    # A bare number is refused: seconds and nanoseconds are both plausible.
    time = units.nanoseconds(value) if isinstance(value, str) else None
    if time is None or time < 0:
        raise ValueError("a time with its unit, such as 10us or 2ms")
    return time


def _share(value: object) -> float:
    expected = "a share below 100%, such as 5% or 0.05"
    share = _quantity(value, {"%": 0.01, "": 1}, expected)
    if share >= 1:
        raise ValueError(expected)
    return float(share)


def _size(value: object) -> int:
    expected = "a size from 1MB, such as 500MB or 4GB"
    size = _quantity(value, units.SIZES, expected)
    if size < 10**6:
        raise ValueError(expected)
    return int(size)


def _choice(*choices: str) -> Callable[[object], str]:
    def parse(value: object) -> str:
        if isinstance(value, str) and value.strip().lower() in choices:
            return value.strip().lower()
        raise ValueError(" or ".join(choices))

    return parse


def _windows(value: object) -> tuple[tuple[str, int, int], ...]:
    windows = []
    for text in _globs(value):
        function, _, calls = text.rpartition(":")
        first, dash, last = (part.strip() for part in calls.partition("-"))
        last = last if dash else first
        numbers = first.isdecimal() and last.isdecimal()
        if not (function.strip() and numbers and 1 <= int(first) <= int(last) < 2**62):
            raise ValueError("FUNC:FIRST-LAST with calls counted from 1, such as train_step:10-12")
        windows.append((function.strip(), int(first), int(last)))
    return tuple(windows)


def _ranks(value: object) -> tuple[int, ...]:
    items = value if isinstance(value, (list, tuple)) else [value]
    words = ",".join(map(str, items)).replace(",", " ").split()
    if words and all(word.isdecimal() for word in words):
        return tuple(map(int, words))
    raise ValueError("rank numbers, such as 0,3")


def full_pattern(pattern: str) -> str:
    """Make a pattern absolute if it is a path from the current or the home folder."""
    if not (path := plain_path(pattern)).startswith(("./", "../", "~/")):
        return pattern
    return plain_path(os.path.abspath(os.path.expanduser(path)))


def _anchored(option: str, text: str) -> str:
    """Make a path absolute before the program changes the current or the home folder."""
    pattern = (text.partition("=")[2] if option == "domain" else text).strip()
    try:
        full = full_pattern(pattern)
    except OSError:
        raise ValueError("an absolute path, since the current folder is gone") from None
    return text if full == pattern else text.rstrip().removesuffix(pattern) + full


class Option:
    """One option, for all that read or describe it.

    `value` names its value in the help, and a switch has none. `group` is a heading of the help,
    for this option and those after it. `scope` has the functions that take it as a keyword.
    """

    def __init__(
        self,
        default: object,
        parse: Callable[[object], object],
        value: str,
        help: str,
        group: str = "",
        scope: tuple[str, ...] = (PROFILE, NSYS_PROFILE),
    ) -> None:
        self.default, self.parse, self.value = default, parse, value
        self.help, self.group, self.scope = help, group, scope

    def __set_name__(self, owner: type, name: str) -> None:
        OPTIONS[name] = self
        setattr(owner, name, self.default)


OPTIONS: dict[str, Option] = {}
_option: Any = Option


class Options:
    """Checked options. `given` keeps them as they were passed."""

    output: str | None = _option(
        None,
        _path,
        "PATH",
        "the trace, or a directory for regions and windows (default: nvtxauto-N.sqlite); %p, %h "
        "and %q{VAR} stand for the process id, the host and a variable",
        group="output",
    )
    force: bool = _option(False, _switch, "", "replace an existing trace")
    quiet: bool = _option(False, _switch, "", "print warnings only")

    include: tuple[str, ...] = _option(
        (),
        _globs,
        "GLOB",
        "trace only these functions",
        group="which calls (GLOB is a function, a module or a path; all can be repeated)",
    )
    exclude: tuple[str, ...] = _option((), _globs, "GLOB", "hide these; what they call still shows")
    collapse: tuple[str, ...] = _option((), _globs, "GLOB", "keep these, and drop all beneath them")
    include_category: tuple[str, ...] = _option((), _globs, "GLOB", "keep only these categories")
    exclude_category: tuple[str, ...] = _option((), _globs, "GLOB", "hide these categories")
    include_domain: tuple[str, ...] = _option((), _globs, "GLOB", "keep only these NVTX domains")
    exclude_domain: tuple[str, ...] = _option((), _globs, "GLOB", "hide these NVTX domains")
    own_code: bool = _option(False, _switch, "", "your functions and their calls into libraries")
    annotate_cfuncs: bool = _option(False, _switch, "", "trace C functions too")
    collapse_compiler: bool = _option(True, _switch, "", "trace inside torch.compile's compiler")
    layers: bool = _option(False, _switch, "", "name PyTorch modules by their place in the model")
    lines: tuple[str, ...] = _option((), _globs, "GLOB", "give each line of these a range")

    linenos: bool = _option(
        True, _switch, "", "Model.forward instead of train.py:12(Model.forward)", group="names"
    )
    domain: tuple[tuple[str, str | None], ...] = _option(  # (name, glob)
        (), _domains, "NAME[=GLOB]", "rename the domain `python`, or give modules their own"
    )

    # 0 is no bound. The units are calls, nanoseconds, a fraction of the run, and bytes.
    max_depth: int = _option(0, _count, "N", "drop calls nested deeper than N", group="bounds")
    min_duration: int = _option(0, _duration, "TIME", "drop shorter calls, such as 10us")
    budget: float = _option(
        0.0, _share, "SHARE", "mute hot, short functions to keep overhead within, say, 5%"
    )
    max_size: int = _option(0, _size, "SIZE", "stop recording at this size, such as 4GB")

    capture: str = _option(
        "all",
        _choice("all", "manual"),
        "all|manual",
        "record everything (default), or only region() blocks",
        group="when",
        scope=(NSYS_PROFILE,),
    )
    window: tuple[tuple[str, int, int], ...] = _option(  # (function, first call, last call)
        (), _windows, "FUNC:10-12", "record only these calls; can be repeated", scope=()
    )
    cuda_profiler: bool = _option(
        False, _switch, "", "captures start and stop the CUDA profiler", scope=(NSYS_PROFILE,)
    )
    cuda_sync: bool = _option(
        False, _switch, "", "wait for the GPU before a capture ends", scope=(NSYS_PROFILE,)
    )

    children: bool = _option(
        True, _switch, "", "trace the first process only", group="processes", scope=(PROFILE,)
    )
    ranks: tuple[int, ...] = _option((), _ranks, "0,3", "trace these ranks only", scope=())

    torch: bool = _option(
        False, _switch, "", "add operators and GPU work, from PyTorch's profiler", group="PyTorch"
    )
    torch_limit: int = _option(
        500_000, _count, "N", "stop that profiler after N operators (default: 500000, up to 1 GB)"
    )

    nsys: bool = _option(
        False, _switch, "", "start under nsys, and export its report", "Nsight Systems", scope=()
    )
    nsys_arg: tuple[str, ...] = _option(
        (), _texts, "ARG", "an argument of `nsys profile`; can be repeated", scope=()
    )
    delivery: str = _option(
        "auto", _choice("auto", "live"), "auto|live", "send hot calls in batches (default), or not"
    )

    def __init__(self, /, **given: object) -> None:
        self.given = {name: value for name, value in given.items() if value is not None}
        _check_names(given, OPTIONS)
        for name, value in self.given.items():
            try:
                if name in ("include", "exclude", "collapse", "lines", "domain", "window"):
                    self.given[name] = [_anchored(name, text) for text in _texts(value)]
                setattr(self, name, OPTIONS[name].parse(self.given[name]))
            except ValueError as expected:
                raise OptionError(
                    f"{flag(name)[2:]} cannot be {quoted(value)}: give {expected}"
                ) from None

    def values(self) -> dict[str, Any]:
        """Return the given options in their checked form, which has built-in types only."""
        return {name: value for name, value in vars(self).items() if name in OPTIONS}

    @staticmethod
    def of(values: Mapping[str, object]) -> Options:
        options = Options()
        vars(options).update(values)
        return options

    def changed(self, **values: object) -> Options:
        return Options.of(self.values() | values)

    @property
    def has_regions(self) -> bool:
        """Whether the run captures regions or windows only."""
        return self.capture == "manual" or bool(self.window)


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def window_name(window: tuple[str, int, int]) -> str:
    function, first, last = window
    return f"{function}:{first}" if first == last else f"{function}:{first}-{last}"


def check_scope(function: str, given: Mapping[str, object], own: Iterable[str] = ()) -> None:
    """Refuse a keyword that `function` does not take. Its `own` keywords are no options."""
    taken = [name for name, option in OPTIONS.items() if function in option.scope]
    _check_names(given, [*own, *taken])
    for name, value in given.items():
        if value is not None and name not in taken:
            others = "".join(f"give it to {other}, or " for other in OPTIONS[name].scope)
            raise OptionError(
                f"{function} does not take {name}: {others}start the program with "
                f"`nvtxauto run {_as_flags(name, value)} SCRIPT`"
            )


def _check_names(given: Iterable[str], offered: Collection[str]) -> None:
    for name in given:
        if name not in OPTIONS:
            near = closest(name.replace("-", "_"), offered)
            remedy = f"did you mean {near[0]!r}?" if near else f"try {', '.join(offered)}"
            raise OptionError(f"unknown option {name!r}: {remedy}")


def _as_flags(name: str, value: object) -> str:
    """Return what stands for a keyword in a shell."""
    if not OPTIONS[name].value:
        return flag(name if value else f"no_{name}")
    items = value if isinstance(value, (list, tuple, set, frozenset)) else [value]
    words = [f"{flag(name)}='{item}'" for item in items]
    return " ".join(["--nsys"] * (name == "nsys_arg") + words)
