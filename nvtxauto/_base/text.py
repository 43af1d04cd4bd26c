"""Text for people: made safe to show or to open in a spreadsheet, and near spellings of it."""

from __future__ import annotations

from nvtxauto._base.system import SHELL_ESCAPE, UNPATCHED, shell_word

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

__builtins__ = UNPATCHED


def printable(text: str) -> str:
    """Return `text` with control characters and lone surrogates spelled as escapes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def quoted(value: object) -> str:
    """Like `repr`, for what a user has typed. Where paths have backslashes, it doubles none."""
    return repr(value) if SHELL_ESCAPE else repr(value).replace("\\\\", "\\")


def guard_formula(text: str) -> str:
    """Return `text` with a leading apostrophe if a spreadsheet would take it for a formula."""
    return "'" + text if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


def duration(ns: float) -> str:
    """Return a time with three significant digits and its unit."""
    for unit, size in (("s", 1e9), ("ms", 1e6), ("us", 1e3)):
        value = ns / size
        if abs(value) >= 0.9995:
            digits = 0 if abs(value) >= 99.95 else 1 if abs(value) >= 9.995 else 2
            return f"{value:.{digits}f} {unit}"
    return f"{ns:.0f} ns"


def size(count: float) -> str:
    """Return a number of bytes in the same way."""
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= scale * 0.9995:
            return f"{count / scale:.3g} {unit}"
    return f"{count:.0f} B"


def listed(numbers: Iterable[int], most: int = 8) -> str:
    """Return the lowest few, and how many more there are."""
    ordered = sorted(numbers)
    more = f" and {len(ordered) - most:,} more" if ordered[most:] else ""
    return ", ".join(map(str, ordered[:most])) + more


def command_line(*words: str) -> str:
    """Return a command as it is typed in a shell."""
    return " ".join(map(shell_word, words))


def words_in(text: str, comments: bool = False) -> list[str]:
    """Split text as a shell does, or raise ValueError. Not for use while a capture is open."""
    from shlex import shlex

    words = shlex(text, posix=True)
    words.whitespace_split, words.escape, words.commenters = True, SHELL_ESCAPE, "#" * comments
    return list(words)


def closest(word: str, candidates: Iterable[str], least: float = 0.6) -> list[str]:
    """Return up to three other spellings that share the most letters with `word`, in order.

    difflib is not used here, because a traced program may have no imports left.
    """
    places: dict[str, int] = {}
    for at, letter in enumerate(word.lower()):
        places[letter] = places.get(letter, 0) | 1 << at
    everywhere, scored = (1 << len(word)) - 1, []
    for candidate in set(candidates) - {word}:
        # The longest common subsequence, with a bit for each letter of `word` that is not in it.
        unused = everywhere
        for letter in candidate.lower():
            hits = unused & places.get(letter, 0)
            unused = ((unused + hits) | (unused - hits)) & everywhere
        share = 2 * (len(word) - unused.bit_count()) / (len(word) + len(candidate))
        if share >= least:
            scored.append((-share, candidate))
    return [candidate for _, candidate in sorted(scored)[:3]]
