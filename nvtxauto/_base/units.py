"""Reads quantities as users type them: `1.5 ms`, `4GB`, `5%`."""

from __future__ import annotations

from nvtxauto._base.system import UNPATCHED

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

__builtins__ = UNPATCHED

LIMIT = 2**62
TIMES = {
    **dict.fromkeys(("ns", "nsec"), 1),
    **dict.fromkeys(("us", "\u00b5s", "\u03bcs", "usec"), 10**3),
    **dict.fromkeys(("ms", "msec"), 10**6),
    **dict.fromkeys(("s", "sec"), 10**9),
    "min": 60 * 10**9,
}
SIZES = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in (("", 1000), ("b", 1000), ("ib", 1024))
}


def quantity(text: str, units: Mapping[str, float]) -> float | None:
    """Return a number with one of `units` in the base unit, or None if `text` is not one."""
    plain = "".join(text.split()).lower()
    number = plain.rstrip("".join(units))
    try:
        size = units[plain[len(number) :]]
        if not abs(float(number) * size) < LIMIT:
            return None
        whole, _, fraction = number.partition(".")
        if (whole + fraction).removeprefix("-").isdecimal():
            # A float cannot hold every nanosecond of a time since 1970.
            exact, rest = divmod(int(whole + fraction) * size, int(10 ** len(fraction)))
            if not rest:
                return exact
        return float(number) * size
    except (KeyError, ValueError):
        return None


def nanoseconds(text: str) -> int | None:
    """Return a time in nanoseconds, or None. Only zero is the same time without its unit."""
    amount = 0 if text.strip() == "0" else quantity(text, TIMES)
    return None if amount is None else round(amount)
