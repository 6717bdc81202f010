"""Counts, durations and strangers' text, as messages write them."""

from lockpoint.times import DAY, HOUR

_UNITS = {"day": DAY, "hour": HOUR, "minute": 60, "second": 1}


def printable(text: str) -> str:
    """`text` with escapes for the characters that could steer a terminal or hide from a reader."""
    return "".join(each if each.isprintable() or each == "\t" else ascii(each)[1:-1] for each in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: int) -> str:
    """Rounded down, in the largest unit of which there are at least two."""
    unit = next((unit for unit, size in _UNITS.items() if seconds >= 2 * size), "second")
    return counted(max(seconds, 0) // _UNITS[unit], unit)
