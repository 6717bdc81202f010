"""Comparing the two sides of a squash when git has lost one of them, and only the store still has its files.

The scan lists every file on git's side, with `STORED` for the other id. The merge then looks those ids up.
"""

from collections.abc import Iterator, Mapping

from lockpoint.git.upstream import Place, Places, Upstream
from lockpoint.history.lines import blob_id
from lockpoint.history.model import Commit
from lockpoint.history.notes import Change, crate_of
from lockpoint.history.store import StoreSnapshot
from lockpoint.mirror.trees import list_files

STORED = "stored"
_CRATES_PER_READ = 256
_SAMPLE = 1_000
_FEW_CRATES = 5


def is_same_index(upstream: Upstream, stored: StoreSnapshot, commit: Commit, place: Place) -> bool:
    """Whether `commit` still has most of the store's crates, or lacks only a few."""
    sample = set(stored.some_crates(_SAMPLE))
    missing = sample.difference(map(crate_of, list_files(upstream, commit, place)))
    return len(missing) <= max(len(sample) / 2, _FEW_CRATES)


def scan_against_store(
    upstream: Upstream, stored: StoreSnapshot, root: Commit, before: str, places: Places
) -> Iterator[Change]:
    """What may differ between a root and the commit before it. One of the two is an end of the store's history."""
    is_newer = root.position > stored.newest.position
    in_git = root if is_newer else Commit(root.position - 1, before, 0)

    def change(path: str, blob: str | None) -> Change:
        return Change(path, root, STORED, blob) if is_newer else Change(path, root, blob, STORED)

    unlisted = set(stored.some_crates(None))
    for file in list_files(upstream, in_git, places(in_git.position)):
        unlisted.discard(crate_of(file))
        yield change(file.path, file.new)
    yield from (change(crate, None) for crate in sorted(unlisted))


def _is_open(change: Change) -> bool:
    return STORED in (change.old, change.new)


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
        for crate, lines in zip(batch, stored.each_lines(batch, end), strict=True):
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
