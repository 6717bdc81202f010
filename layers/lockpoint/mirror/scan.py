"""A job's first phase: read commits and trees, and note which files each commit changed.

Where git has lost one side of a squash, the files on that side come from the store.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from itertools import accumulate

from lockpoint.cargo.names import crate_at
from lockpoint.git.upstream import Place, Places, Upstream
from lockpoint.history.head import ScanUnit
from lockpoint.history.model import Commit
from lockpoint.history.objects.lines import blob_id
from lockpoint.history.objects.scratch import Change, crate_of
from lockpoint.history.store import StoreSnapshot

_ENTRY = re.compile(rb"[0-7]+ [^\0]+\0.{20}", re.DOTALL)
_PAIRS_PER_FETCH = 2_500
_PAIRS_FROM_DISK = 10_000  # a larger batch has more versions of each folder, which are deltas of each other
_MAX_DEPTH = 2
_STORED = "stored"  # stands for a file's id until the merge looks it up in the store
_CRATES_PER_READ = 256
_SAMPLE_CRATES, _FEW_CRATES = 1_000, 5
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


def scan(upstream: Upstream, unit: ScanUnit, places: Places) -> tuple[list[Commit], Iterator[Change]]:
    """A unit's commits, and the files that they change."""
    if unit.size == 0:
        return [], list_files(upstream, Commit(unit.position, unit.commit, 0), places(unit.position))
    if unit.size > 1:
        upstream.load_history(unit.commit, unit.before, places(unit.position).archived, with_trees=True)
    ends = [(unit.commit, unit.position), (unit.before, unit.position - unit.size)]
    upstream.load("commits", [(commit, places(at)) for commit, at in ends if commit])

    commits, trees = [], []
    commit_id = unit.commit
    for at in range(unit.position, unit.position - unit.size, -1):
        tree, parent, time = upstream.commit(commit_id)
        commits.append(Commit(at, commit_id, time))
        trees.append(tree)
        commit_id = parent or ""
    if unit.before is None:
        return commits, iter(())
    trees.append(upstream.commit(unit.before).tree)
    pairs = [Change("", commit, trees[index + 1], trees[index]) for index, commit in enumerate(commits)]
    return commits, changed_files(upstream, pairs, places)


def is_same_index(upstream: Upstream, stored: StoreSnapshot, commit: Commit, place: Place) -> bool:
    """Whether `commit` still has most of the store's crates, or lacks only a few."""
    sample = set(stored.some_crates(_SAMPLE_CRATES))
    missing = sample.difference(map(crate_of, list_files(upstream, commit, place)))
    return len(missing) <= max(len(sample) / 2, _FEW_CRATES)


def scan_against_store(
    upstream: Upstream, stored: StoreSnapshot, root: Commit, before: str, places: Places
) -> Iterator[Change]:
    """What may differ between a root and the commit before it. One of the two is an end of the store's history.

    It lists every file on git's side, with `_STORED` for the other id. The merge then looks those ids up.
    """
    is_newer = root.position > stored.newest.position
    in_git = root if is_newer else Commit(root.position - 1, before, 0)

    def change(path: str, blob: str | None) -> Change:
        return Change(path, root, _STORED, blob) if is_newer else Change(path, root, blob, _STORED)

    unlisted = set(stored.some_crates(None))
    for file in list_files(upstream, in_git, places(in_git.position)):
        unlisted.discard(crate_of(file))
        yield change(file.path, file.new)
    yield from (change(crate, None) for crate in sorted(unlisted))


def _is_open(change: Change) -> bool:
    return _STORED in (change.old, change.new)


def fill_in_stored_side(
    stored: StoreSnapshot, changes: Mapping[str, list[Change]]
) -> tuple[dict[str, list[Change]], dict[str, bytes]]:
    """The changes with real ids, less those that change nothing. Also the stored files that they name, by id."""
    filled = {crate: [each for each in changes[crate] if not _is_open(each)] for crate in changes}
    waiting, contents = [crate for crate in changes if len(filled[crate]) < len(changes[crate])], {}
    for start in range(0, len(waiting), _CRATES_PER_READ):
        batch = waiting[start : start + _CRATES_PER_READ]
        root = next(filter(_is_open, changes[batch[0]])).commit
        is_newer = root.position > stored.newest.position
        end = stored.newest if is_newer else stored.oldest
        for crate, lines in zip(batch, stored.crates.each_lines(batch, end), strict=True):
            in_git = {each.path: each.new if is_newer else each.old for each in filter(_is_open, changes[crate])}
            files = lines.files_at(end.position)
            for path in in_git.keys() | files.keys():
                ours, theirs = blob_id(files.get(path)), in_git.get(path)
                if ours != theirs:
                    old, new = (ours, theirs) if is_newer else (theirs, ours)
                    filled[crate].append(Change(path, root, old, new))
                    if ours:
                        contents[ours] = files[path]
    return {crate: found for crate, found in filled.items() if found}, contents
