"""Every state that a crate's index file has had, byte for byte.

The file is kept whole at position 0. Later commits are edits forward from there, and earlier ones are edits
backward. So writers at either end only ever add edits, two writers' work merges as a union, and a backfill leaves
alone the crates that its segments do not touch.
"""

import hashlib
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from lockpoint.cargo.index_file import joined_files
from lockpoint.history.codec import Decoder, damaged, encode
from lockpoint.history.model import Commit

# Lines are text only so that JSON can hold them: Latin-1 maps any byte to a character and back.
ENCODING = "latin-1"


# The three records below are stored as JSON arrays, so the order of their fields is part of the stored format.
class Hunk(Struct, array_like=True, gc=False):
    """Replace the lines from `start` to `end` with `added`."""

    start: int
    end: int
    added: list[str]


class Edit(Struct, array_like=True, gc=False):
    """What one commit did to one file. At position 0 and before, it is what undoes that."""

    position: int
    path: str
    commit: str
    time: int
    blob: str | None  # git's id for the file once the hunks are applied, which proves the result
    hunks: list[Hunk]


class BaseFile(Struct, array_like=True, gc=False):
    """A file as it was at position 0."""

    path: str
    blob: str
    lines: list[str]


_decode = Decoder(tuple[list[BaseFile], list[Edit]])


def split(content: bytes | None) -> list[str]:
    """An absent file has no lines; an empty one has one empty line."""
    return [] if content is None else content.decode(ENCODING).split("\n")


def join(lines: list[str]) -> bytes | None:
    return "\n".join(lines).encode(ENCODING) if lines else None


def blob_id(content: bytes | None) -> str | None:
    if content is None:
        return None
    digest = hashlib.sha1(b"blob %d\0" % len(content), usedforsecurity=False)
    digest.update(content)
    return digest.hexdigest()


def _line_feeds(content: bytes) -> int:
    """`replace` searches with memchr, which on lines this long is ten times faster than `count`."""
    return len(content) - len(content.replace(b"\n", b""))


def diff(old: bytes | None, new: bytes | None) -> list[Hunk]:
    """Hunks that turn `old` into `new` when applied in order."""
    if old and new:  # a publish or its undoing, without splitting a file of many megabytes
        if old.endswith(b"\n") and new.startswith(old):
            count = _line_feeds(old)
            return [Hunk(count, count + 1, split(new[len(old) :]))]
        if new.endswith(b"\n") and old.startswith(new):
            count = _line_feeds(new)
            return [Hunk(count, count + _line_feeds(old[len(new) :]) + 1, [""])]
    before, after = split(old), split(new)
    places = {line: index for index, line in enumerate(before)}
    hunks: list[Hunk] = []
    taken = done = 0  # how much of `before` is accounted for, and how much of `after` is in place
    for index, line in enumerate([*after, None]):
        if line is None:
            kept = len(before)
        elif taken < len(before) and before[taken] == line:
            kept = taken
        elif (kept := places.get(line, -1)) < taken:
            continue
        if kept > taken or index > done:
            hunks.append(Hunk(done, done + kept - taken, after[done:index]))
        taken, done = kept + 1, index + 1
    return hunks


def apply(lines: list[str], hunks: list[Hunk]) -> list[Hunk]:
    """Change `lines` in place, and return the hunks that change them back."""
    inverse = []
    for hunk in hunks:
        inverse.append(Hunk(hunk.start, hunk.start + len(hunk.added), lines[hunk.start : hunk.end]))
        lines[hunk.start : hunk.end] = hunk.added
    return inverse[::-1]


Files = dict[str, list[str]]  # by path: early crates sat at mixed-case paths, some at two at once
_BlobIds = dict[str, str | None]  # by path


class LinesState(NamedTuple):
    """A crate's files after a commit, or before the oldest edit if `commit` is None."""

    commit: Commit | None
    files: Files
    touched: list[str]  # the lines that the commit added or removed


class _Step(NamedTuple):
    edit: Edit
    hunks: list[Hunk]  # what the edit's commit did, going forward in time


class CrateLines(Struct):
    """One crate's stored object: its files at position 0, and every edit to them."""

    key: str
    base: dict[str, BaseFile] = {}  # by path
    edits: dict[tuple[int, str], Edit] = {}  # by position and path

    @classmethod
    def from_bytes(cls, key: str, data: bytes | None) -> "CrateLines":
        if data is None:
            return cls(key)
        base, edits = _decode(key, data)
        return cls(key, {file.path: file for file in base}, {(edit.position, edit.path): edit for edit in edits})

    def to_bytes(self) -> bytes:
        base = [self.base[path] for path in sorted(self.base)]
        return encode(self.key, [base, [self.edits[at] for at in sorted(self.edits)]])

    @property
    def size(self) -> int:
        """The number of base files and edits, which no sync lowers."""
        return len(self.base) + len(self.edits)

    def absorb(self, other: "CrateLines") -> None:
        self.base.update(other.base)
        self.edits.update(other.edits)

    def mentions(self, text: str) -> bool:
        """Whether `text` is part of any line that the crate has had."""
        groups = [file.lines for file in self.base.values()]
        groups += [hunk.added for edit in self.edits.values() for hunk in edit.hunks]
        return any(text in line for lines in groups for line in lines)

    def _start(self) -> tuple[Files, _BlobIds]:
        files = {path: list(file.lines) for path, file in self.base.items()}
        return files, {path: file.blob for path, file in self.base.items()}

    def _proved(self, files: Files, blobs: _BlobIds) -> dict[str, bytes]:
        """The contents of the files that exist, checked against git's ids for them."""
        contents = {path: join(files[path]) for path in blobs}
        if any(blob_id(contents[path]) != blob for path, blob in blobs.items()):
            raise damaged(self.key, "it is missing, or its lines differ from git's")
        return {path: content for path, content in contents.items() if content is not None}

    def _walk_to(self, at: float) -> tuple[Files, _BlobIds, list[_Step]]:
        """The files at `at`, the ids that they should have, and the steps back to position 0, the last one first."""
        files, blobs = self._start()
        route = [e for e in self.edits.values() if 0 < e.position <= at or at < e.position <= 0]
        undone = []
        for edit in sorted(route, key=lambda edit: (abs(edit.position), edit.path)):
            undone.append(_Step(edit, apply(files.setdefault(edit.path, []), edit.hunks)))
            blobs[edit.path] = edit.blob
        return files, blobs, undone

    def prove_every_state(self) -> None:
        """Check each state against git's id for it. Reading checks only the state that it arrives at."""
        for direction in (1, -1):
            files, blobs = self._start()
            self._proved(files, blobs)
            for (at, path), edit in sorted(self.edits.items())[::direction]:
                if (at > 0) == (direction > 0):
                    apply(files.setdefault(path, []), edit.hunks)
                    self._proved(files, {path: edit.blob})

    def files_at(self, at: int) -> dict[str, bytes]:
        files, blobs, _ = self._walk_to(at)
        return self._proved(files, blobs)

    def content_at(self, at: int) -> bytes | None:
        """The crate's file. Where it had two, the one at the lower-case path comes last and so wins."""
        parts = [content for _, content in sorted(self.files_at(at).items())]
        return joined_files(parts) if parts else None

    def replay(self) -> Iterator[LinesState]:
        """The state before every edit, then the state after each commit that touched the crate, oldest first."""
        files, blobs, undone = self._walk_to(float("-inf"))
        self._proved(files, blobs)
        yield LinesState(None, files, [line for lines in files.values() for line in lines])
        later = [_Step(edit, edit.hunks) for _, edit in sorted(self.edits.items()) if edit.position > 0]
        steps = undone[::-1] + later
        touched: list[str] = []
        for index, (edit, hunks) in enumerate(steps):
            inverse = apply(files.setdefault(edit.path, []), hunks)
            touched += [line for hunk in (*hunks, *inverse) for line in hunk.added]
            if index + 1 == len(steps) or steps[index + 1].edit.position != edit.position:
                yield LinesState(Commit(edit.position, edit.commit, edit.time), files, touched)
                touched = []
        self._proved(files, {step.edit.path: step.edit.blob for step in later})
