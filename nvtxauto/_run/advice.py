"""Notes on the options of a run: patterns and windows that matched nothing, and high overhead."""

from __future__ import annotations

from nvtxauto._base import system
from nvtxauto._base.notes import Note
from nvtxauto._base.options import Options, flag
from nvtxauto._base.text import closest, quoted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterator, Sequence
    from typing import Any

__builtins__ = system.UNPATCHED

LABEL_FILTERS = ("include_domain", "exclude_domain", "include_category", "exclude_category")
_HIGH_SHARE, _HIGH_NS = 0.2, 50e6
_NEAR = 0.7
_KEPT_QUOTES = " (its single quotes are part of it: in cmd.exe, use double ones)"


class Observed:
    """What the hook saw in one process. `vars()` of it can be sent, and makes it again."""

    def __init__(self, **fields: Any) -> None:
        self.matched: set[tuple[str, str]] = set()  # an option's name, and one of its patterns
        # These three are for suggestions, and stay empty while every pattern matches.
        self.functions: set[tuple[str, str]] = set()  # module and qualified name
        self.modules: set[str] = set()
        self.labels: set[tuple[str, str]] = set()  # "domain" or "category", and a name
        self.ranges: dict[str, int] = {}  # by category
        self.live_ranges = self.calls_without_range = self.traced_ns = self.overhead_ns = 0
        self.used_gpu = False
        self.window_calls: list[int] = []
        self.notes: list[tuple[str, str, str]] = []
        vars(self).update(fields)


def rules(options: Options) -> list[tuple[str, str, str]]:
    """Return the option's name, the pattern and the domain of each filter on functions."""
    names = ("include", "exclude", "collapse", "lines")
    return [(name, pattern, "") for name in names for pattern in getattr(options, name)] + [
        ("domain", pattern, domain) for domain, pattern in options.domain if pattern
    ]


def notes_on_filters(options: Options, seen: Sequence[Observed], processes: int = 0) -> list[Note]:
    """A pattern is unmatched if none of the processes that were `seen` matched it."""
    notes = [Note(*fields) for each in seen for fields in each.notes]
    unheard = processes - len(seen)
    doubt = f" (not checked in {unheard} of {processes} processes)" if unheard > 0 else ""
    wanted = [(name, glob) for name in LABEL_FILTERS for glob in getattr(options, name)]
    for name, pattern in [*(rule[:2] for rule in rules(options)), *wanted] if seen else []:
        if any((name, pattern) in each.matched for each in seen):
            continue
        if name in LABEL_FILTERS:
            known = {text for each in seen for kind, text in each.labels if name.endswith(kind)}
            near = closest(pattern, known, _NEAR) or sorted(known)[:3]
        else:
            near = _near_places(pattern, seen)
        hint = _KEPT_QUOTES if pattern.startswith("'") else ""
        notes.append(_unmatched(f"{flag(name)} {quoted(pattern)}", near, hint + doubt))
    return notes + [note for each in seen for note in _overhead(options, each)]


def rules_met_in(trace: str, options: Options, seen: Sequence[Observed]) -> set[tuple[str, str]]:
    """Return the unmatched rules that fit a function in the trace. Only for a supervisor.

    A forked worker ends without a word of what it matched, but its functions are in the trace.
    """
    wanted = {rule[:2] for rule in rules(options)}.difference(*(each.matched for each in seen))
    if not wanted:
        return set()
    from nvtxauto._native import _calltree
    from nvtxauto._storage.database import first_value

    query = "SELECT group_concat(value, char(10)) FROM StringIds WHERE value GLOB '1?function?*'"
    functions = [
        dict(pair.partition("=")[::2] for pair in fact.split("\t"))
        for fact in str(first_value(trace, query) or "").split("\n")
    ]
    return {
        (name, pattern)
        for name, pattern in wanted
        for each in functions
        if {"name", "module", "file"} <= each.keys()
        and _calltree.fit(
            system.encode(pattern), each["name"], "", True, each["module"], each["file"]
        )
    }


def notes_on_windows(
    options: Options, seen: Sequence[Observed], opened: Collection[int]
) -> Iterator[Note]:
    """A killed process reports no calls, so the indexes of the windows that `opened` count too."""
    for index, (function, first, last) in enumerate(options.window if seen else ()):
        subject = f"--window {quoted(f'{function}:{first}-{last}')}"
        counts = [calls for each in seen for calls in each.window_calls[index : index + 1] if calls]
        if not counts and index not in opened:
            names = {name for each in seen for _, name in each.functions} - {"<module>"}
            wanted = function.rpartition(":")[2]
            same = sorted(name for name in names if _last_part(name) == _last_part(wanted))
            yield _unmatched(subject, same[:3] or closest(wanted, names, _NEAR))
        for calls in counts:
            if calls < last:
                outcome = "never opened" if calls < first else "ended early"
                text = f"{subject} {outcome}: the function was called {calls} time(s)"
                yield Note("window-unopened" if calls < first else "window-short", subject, text)


def _unmatched(subject: str, near: list[str], remark: str = "") -> Note:
    hint = f". Did you mean {' or '.join(map(repr, near))}?" if near else ""
    return Note("unmatched", subject, f"{subject} matched nothing{hint}{remark}")


def _last_part(name: str) -> str:
    return name.rpartition(".")[2]


def _near_places(pattern: str, seen: Sequence[Observed]) -> list[str]:
    pattern = system.plain_path(pattern)
    if pattern[1:3] == ":/":  # A drive's colon stands before no function.
        pattern = pattern[2:]
    functions = {function for each in seen for function in each.functions}
    name = _last_part(pattern.rpartition(":")[2])
    same_name = sorted(":".join(pair) for pair in functions if _last_part(pair[1]) == name)
    if ":" in pattern:
        return same_name[:3] or closest(pattern, map(":".join, functions), _NEAR)
    modules = {module for module, _ in functions}.union(*(each.modules for each in seen))
    stem = pattern.removesuffix(".py").replace("/", ".").strip("*.")
    return (closest(stem, modules, _NEAR) + same_name)[:3]


def _overhead(options: Options, seen: Observed) -> Iterator[Note]:
    ranges = sum(seen.ranges.values())
    calls = ranges + seen.calls_without_range
    if options.budget or calls < 100_000:
        return
    added = seen.overhead_ns
    if added < _HIGH_NS or added < _HIGH_SHARE * seen.traced_ns:
        return
    remedies = ["--budget 5%"]
    if options.delivery == "live" and seen.live_ranges:
        remedies.append("--delivery auto")
    if options.annotate_cfuncs:
        remedies.append("leave C functions out")
    busiest = max(seen.ranges, key=seen.ranges.__getitem__)
    if busiest != "__main__" and seen.ranges[busiest] > 0.25 * ranges:
        share = seen.ranges[busiest] / ranges
        remedies.append(f"--exclude-category {busiest!r} ({share:.0%} of the calls)")
    text = (
        f"estimated overhead: {added / 1e9:.2f} s for {calls:,} calls, "
        f"{added / max(seen.traced_ns, added / 0.9):.0%} of the run. "
        f"To cut that: {', or '.join(remedies)}"
    )
    yield Note("overhead", "", text)
