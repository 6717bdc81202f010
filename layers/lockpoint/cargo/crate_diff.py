"""Showing how the contents of two crates differ."""

import difflib
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from io import BytesIO

from lockpoint.cargo.crate_file import ArchiveMember, Contents
from lockpoint.text import printable

_MAX_COMPARED_BYTES = 4 << 20  # of one file
_STEPS = 4_000_000  # for one diff. A step is one pair of equal lines that difflib looks at
_STEPS_PER_LINE = 15  # the work of splitting and listing it
_MAX_SHOWN_LINES = 120
_MAX_LINE_LENGTH = 300
_MAX_SHOWN_FILES = 50
_CONTEXT_LINES = 3


def differing_paths(published: Contents, rebuilt: Contents) -> list[str]:
    return sorted(path for path in published.keys() | rebuilt.keys() if published.get(path) != rebuilt.get(path))


def _summary(entries: Sequence[ArchiveMember]) -> str:
    def describe(entry: ArchiveMember) -> str:
        if entry.kind.endswith("link"):
            return f"a {entry.kind} to {entry.data.decode()}"
        return f"a {entry.kind} of {len(entry.data):,} bytes with SHA-256 {hashlib.sha256(entry.data).hexdigest()}"

    return ", and again as ".join(map(describe, entries[:3])) or "nothing"


def _text(entries: Sequence[ArchiveMember]) -> bytes | None:
    """The bytes of a text file of a size to compare, or None for anything else. A missing file is empty."""
    match entries:
        case []:
            return b""
        case [ArchiveMember(kind="file", data=data)] if len(data) <= _MAX_COMPARED_BYTES and b"\0" not in data:
            return data
    return None


class _Matcher(difflib.SequenceMatcher[bytes]):
    """Compares files until its steps are used up, since difflib's time can grow with the cube of their lines.

    After that it finds no more equal lines, which makes a diff longer but not wrong.
    """

    steps = _STEPS
    a: Sequence[bytes]
    b2j: dict[bytes, list[int]]  # the places of each of the second file's lines

    def spend(self, steps: int) -> bool:
        """False, with nothing spent, if there are not so many left."""
        if is_affordable := steps <= self.steps:
            self.steps -= steps
        return is_affordable

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> difflib.Match:
        if self.spend(sum(2 + len(self.b2j.get(line, ())) for line in self.a[alo:ahi])):
            return super().find_longest_match(alo, ahi, blo, bhi)
        return difflib.Match(alo, blo, 0)


def _range(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"


def _hunks(matcher: _Matcher, old: list[bytes], new: list[bytes]) -> Iterator[bytes]:
    """A unified diff without its header."""
    matcher.set_seqs(old, new)
    for group in matcher.get_grouped_opcodes(_CONTEXT_LINES):
        yield f"@@ -{_range(group[0][1], group[-1][2])} +{_range(group[0][3], group[-1][4])} @@\n".encode()
        for change, old_start, old_end, new_start, new_end in group:
            yield from ((b" " if change == "equal" else b"-") + line for line in old[old_start:old_end])
            yield from (b"+" + line for line in new[new_start:new_end] if change != "equal")


def _file_diff(
    matcher: _Matcher, path: str, rebuilt: Sequence[ArchiveMember], published: Sequence[ArchiveMember]
) -> Iterator[str]:
    yield f"--- rebuilt/{path}" if rebuilt else "--- /dev/null"
    yield f"+++ published/{path}" if published else "+++ /dev/null"
    old, new = _text(rebuilt), _text(published)
    if old and new and old.replace(b"\r\n", b"\n") == new.replace(b"\r\n", b"\n"):
        yield "Only the line endings differ."
    elif (
        old is None or new is None or not (old or new) or not matcher.spend(_STEPS_PER_LINE * (old + new).count(b"\n"))
    ):
        yield f"-{_summary(rebuilt)}"
        yield f"+{_summary(published)}"
    else:
        lines = list(_hunks(matcher, BytesIO(old).readlines(), BytesIO(new).readlines()))
        for line in (each.decode(errors="replace") for each in lines[:_MAX_SHOWN_LINES]):
            yield line[:-1] if line.endswith("\n") else f"{line} (no line feed)"
        if len(lines) > _MAX_SHOWN_LINES:
            yield f"... and {len(lines) - _MAX_SHOWN_LINES:,} more lines."


def _shortened(lines: Iterable[str]) -> Iterator[str]:
    for line in lines:
        more = len(line) - _MAX_LINE_LENGTH
        yield printable(f"{line[:_MAX_LINE_LENGTH]} ... and {more:,} more characters" if more > 0 else line)


def crate_diff(published: Contents, rebuilt: Contents, paths: Sequence[str]) -> str:
    """A unified diff for people, in which `+` marks what the published crate has and the source does not give."""
    lines: list[str] = []
    matcher = _Matcher()
    for path in paths[:_MAX_SHOWN_FILES]:
        lines += _shortened(_file_diff(matcher, path, rebuilt.get(path, ()), published.get(path, ())))
    if len(paths) > _MAX_SHOWN_FILES:
        lines.append(f"... and {len(paths) - _MAX_SHOWN_FILES:,} more files.")
    return "".join(f"{line}\n" for line in lines)
