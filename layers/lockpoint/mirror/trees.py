"""Which crate files differ between pairs of git trees."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate

from lockpoint.cargo.names import crate_at
from lockpoint.git.upstream import Place, Places, Upstream
from lockpoint.history.model import Commit
from lockpoint.history.notes import Change

_ENTRY = re.compile(rb"[0-7]+ [^\0]+\0.{20}", re.DOTALL)
_PAIRS_PER_FETCH = 2_500
_PAIRS_FROM_DISK = 10_000  # a larger batch has more versions of each folder, which are deltas of each other
_MAX_DEPTH = 2
_FOLDER, _FILE = b"40000 ", b"100"  # how their modes start. Links and submodules are left out

# An entry's name, whether it is a folder, and its ids before and after. A plain tuple, since a sync makes millions.
_Difference = tuple[str, bool, str | None, str | None]


def _name(entry: bytes) -> str:
    return entry[:-21].partition(b" ")[2].decode("latin-1")


def _by_name(entries: set[bytes]) -> dict[tuple[str, bool], str]:
    """The entries' ids, by their name and whether they are folders."""
    return {
        (_name(entry), entry.startswith(_FOLDER)): entry[-20:].hex()
        for entry in entries
        if entry.startswith((_FOLDER, _FILE))
    }


class _Differ:
    """Compares raw trees.

    Most commits change one id in a root of a thousand entries. So this remembers where the last tree's entries end,
    and finds the changed one by bisection.
    """

    def __init__(self, upstream: Upstream) -> None:
        self._upstream = upstream
        self._id: str | None = None
        self._raw = b""
        self._ends: list[int] = []

    def differences(self, old_id: str | None, new_id: str | None) -> list[_Difference]:
        """In order of name."""
        if old_id != self._id:
            self._raw, self._ends = self._upstream.read(old_id) if old_id else b"", []
        old, ends = self._raw, self._ends
        new = self._upstream.read(new_id) if new_id else b""
        self._id, self._raw = new_id, new
        if ends and len(old) == len(new):
            view = memoryview(old)
            index = bisect_left(ends, True, hi=len(ends) - 1, key=lambda end: not new.startswith(view[:end]))
            start, end = ends[index - 1] if index else 0, ends[index]
            entry = old[start:end]
            if new.startswith(entry[:-20], start) and new.endswith(view[end:]) and entry.startswith((_FOLDER, _FILE)):
                return [(_name(entry), entry.startswith(_FOLDER), entry[-20:].hex(), new[end - 20 : end].hex())]
        before, after = set(_ENTRY.findall(old)), _ENTRY.findall(new)
        self._ends = list(accumulate(map(len, after)))
        gone, come = _by_name(before.difference(after)), _by_name(set(after) - before)
        return [(*key, gone.get(key), come.get(key)) for key in sorted(gone.keys() | come.keys())]


def changed_files(upstream: Upstream, trees: list[Change], places: Places, depth: int = 0) -> Iterator[Change]:
    """The crate files that differ between each pair of trees.

    It descends level by level, so that a remote repository is asked for many trees at once.
    """
    differ = _Differ(upstream)
    trees = sorted(tree for tree in trees if tree.old != tree.new)
    size = _PAIRS_FROM_DISK if upstream.is_local else _PAIRS_PER_FETCH
    for start in range(0, len(trees), size):
        batch = trees[start : start + size]
        upstream.load("trees", (wanted for tree in batch for wanted in objects_of(tree, places)))
        folders = []
        for tree in batch:
            for name, is_folder, old, new in differ.differences(tree.old, tree.new):
                if is_folder and depth < _MAX_DEPTH and len(name) <= 2:
                    folders.append(Change(f"{tree.path}{name}/", tree.commit, old, new))
                elif not is_folder and old != new and crate_at(tree.path + name):
                    yield Change(tree.path + name, tree.commit, old, new)
            if len(folders) >= size:
                yield from changed_files(upstream, folders, places, depth + 1)
                folders = []
        if folders:
            yield from changed_files(upstream, folders, places, depth + 1)


def list_files(upstream: Upstream, commit: Commit, place: Place) -> Iterator[Change]:
    """A listing of every crate file at `commit`."""
    upstream.load("commits", [(commit.id, place)])
    root = Change("", Commit(commit.position, "", 0), None, upstream.commit(commit.id).tree)
    return changed_files(upstream, [root], lambda _: place)


def objects_of(change: Change, places: Places) -> Iterator[tuple[str, Place]]:
    """The change's two objects, and where to fetch each. The old one of a root belongs to the segment before."""
    if change.old:
        yield change.old, places(change.commit.position - 1)
    if change.new:
        yield change.new, places(change.commit.position)
