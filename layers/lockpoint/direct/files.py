"""Finding and reading crates' files, in the trees of one commit or of several at once."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

import zstandard
from msgspec import Struct

from lockpoint.cargo.index_entry import dependencies_of
from lockpoint.cargo.index_file import joined_files, lines_by_version
from lockpoint.cargo.names import index_path, is_crate_name
from lockpoint.cargo.semver import parse_version
from lockpoint.direct.objects import IndexCommit, Objects, object_id

_ENTRY = re.compile(rb"([0-7]++) ([^\0]++)\0(.{20})", re.DOTALL)

# The blob ids of each lower-case crate. Early crates sat at mixed-case paths, some at two at once.
# They are in the order of their paths, as in the mirror, so the lower-case one comes last and wins.
BlobIds = dict[str, list[str]]

_RANGES_AHEAD = 3  # Cargo is expected to use the highest release in each of the last few compatible ranges
_FILES_AHEAD = 300
_MAX_LINES_ADDED = 24  # each costs a hash of the whole file


class _Folder(Struct, frozen=True):
    """A tree of one commit."""

    commit: IndexCommit
    path: bytes


def _names_by_folder(crates: Collection[str]) -> dict[bytes, set[bytes]]:
    """For each folder on the way to the crates' files, the names to follow in it. All are in lower case."""
    names = defaultdict(set)
    for crate in filter(is_crate_name, crates):
        folder = b""
        for name in index_path(crate).encode().split(b"/"):
            names[folder].add(name)
            folder += name + b"/"
    return dict(names)


def locate(objects: Objects, wanted: Mapping[IndexCommit, Collection[str]]) -> dict[IndexCommit, BlobIds]:
    """The files of some crates at each commit. It takes one fetch for each of three levels of trees."""
    names = {commit: _names_by_folder(crates) for commit, crates in wanted.items()}
    found: dict[IndexCommit, dict[bytes, str]] = {commit: {} for commit in wanted}
    level: defaultdict[str, list[_Folder]] = defaultdict(list)
    for commit in filter(names.get, names):
        level[commit.tree].append(_Folder(commit, b""))
    while level:
        trees, level = level, defaultdict(list)
        for tree, content in objects.read("trees", {tree: trees[tree][0].commit.place for tree in trees}):
            entries = _ENTRY.findall(content)
            for folder in trees[tree]:
                names_here = names[folder.commit][folder.path.lower()]
                for mode, name, raw_id in [entry for entry in entries if entry[1].lower() in names_here]:
                    path = folder.path + name
                    is_folder = path.lower() + b"/" in names[folder.commit]
                    if is_folder and mode == b"40000":
                        level[raw_id.hex()].append(_Folder(folder.commit, path + b"/"))
                    elif not is_folder and mode.startswith(b"100"):
                        found[folder.commit][path] = raw_id.hex()
    return {commit: _by_crate(files) for commit, files in found.items()}


def _by_crate(files: Mapping[bytes, str]) -> BlobIds:
    blobs: BlobIds = {}
    for path in sorted(files):
        blobs.setdefault(path.rpartition(b"/")[2].lower().decode(), []).append(files[path])
    return blobs


def read_files(objects: Objects, commit: IndexCommit, blobs: BlobIds) -> Iterator[tuple[str, bytes]]:
    """Each crate with its file, in any order. The files of a crate that has several are joined."""
    owners = defaultdict(set)
    for crate, ids in blobs.items():
        for blob in ids:
            owners[blob].add(crate)
    parts: defaultdict[str, dict[str, bytes]] = defaultdict(dict)
    for blob, content in objects.read("blobs", dict.fromkeys(owners, commit.place)):
        for crate in owners[blob]:
            parts[crate][blob] = content
            if parts[crate].keys() == set(blobs[crate]):
                contents = parts.pop(crate)
                yield crate, joined_files([contents[each] for each in blobs[crate]])


def earlier_states(content: bytes, blobs: Collection[str]) -> Iterator[tuple[str, int]]:
    """Those of `blobs` that are this file without its last few lines, each with its length.

    Most commits only add a line, so most of a file's earlier states need no fetch. The id proves each one.
    """
    end, left = len(content), len(blobs)
    for _ in range(_MAX_LINES_ADDED):
        end = content.rfind(b"\n", 0, end - 1) + 1
        if not end or not left:
            return
        if (blob := object_id("blobs", content[:end])) in blobs:
            left -= 1
            yield blob, end


def _likely_dependencies(content: bytes) -> Iterator[str]:
    versions = sorted((v, lines[-1]) for text, lines in lines_by_version(content).items() if (v := parse_version(text)))
    highest = {version.compatible_range: line for version, line in versions if not version.is_prerelease}
    for line in list(highest.values())[-_RANGES_AHEAD:]:
        yield from (each.crate.lower() for each in dependencies_of(line))


class FileServer:
    """The index files of one commit, for callers that ask again and again, as Cargo does.

    A fetch of any number of files takes up to three requests, and Cargo asks for one file at a time. But it asks for
    the dependencies of what it has just read, so those are fetched along with the next file that is missing.
    """

    def __init__(self, objects: Objects, commit: IndexCommit) -> None:
        self._objects = objects
        self._commit = commit
        self._blobs: BlobIds = {}  # empty for a crate that is known to be absent
        self._expected: dict[str, None] = {}

    def read(self, crates: Sequence[str]) -> Iterator[bytes | None]:
        """Fetch now, but expand each file only when its turn comes."""
        wanted = set(crates)
        if not wanted <= self._blobs.keys():
            wanted.update([crate for crate in self._expected if crate not in self._blobs][:_FILES_AHEAD])
            missing = wanted - self._blobs.keys()
            blobs = locate(self._objects, {self._commit: missing})[self._commit]
            self._blobs |= {crate: blobs.get(crate, []) for crate in missing}
        compressed = dict.fromkeys(crates, b"")
        for crate, content in read_files(self._objects, self._commit, {each: self._blobs[each] for each in wanted}):
            if crate in compressed:
                compressed[crate] = zstandard.compress(content, 1)
                if len(crates) == 1:
                    self._expected |= dict.fromkeys(_likely_dependencies(content))
        return (zstandard.decompress(compressed[crate]) if compressed[crate] else None for crate in crates)
