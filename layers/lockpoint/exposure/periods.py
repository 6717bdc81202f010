"""Sets of moments. Each is a sorted tuple of periods that do not touch, and a period leaves out its end."""

from collections.abc import Iterable

Periods = tuple[tuple[int, int], ...]

FOREVER = 1 << 52


def joined(periods: Iterable[tuple[int, int]]) -> Periods:
    """The moments that are in any of these periods."""
    found: list[tuple[int, int]] = []
    for start, end in sorted(periods):
        if found and start <= found[-1][1]:
            found[-1] = found[-1][0], max(end, found[-1][1])
        elif start < end:
            found.append((start, end))
    return tuple(found)


def common(first: Periods, second: Periods) -> Periods:
    return tuple([(max(a, c), min(b, d)) for a, b in first for c, d in second if a < d and c < b])


def without(first: Periods, second: Periods) -> Periods:
    if not second:
        return first
    left = []
    for start, end in first:
        for gap_start, gap_end in second:
            if gap_start < end and start < gap_end:
                if start < gap_start:
                    left.append((start, gap_start))
                start = gap_end
        if start < end:
            left.append((start, end))
    return tuple(left)
