"""Every commit on a repository's refs and stashes, with the Cargo files that each one holds."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from lockpoint.errors import LockpointError
from lockpoint.exposure.periods import FOREVER, Periods, common
from lockpoint.git.project import FOLDER, LINK, SUBMODULE, ProjectCommit, ProjectRepository

LOCKFILE, MANIFEST = "Cargo.lock", "Cargo.toml"
VENDORED = ".cargo-checksum.json"  # `cargo vendor` puts one in each crate

_NAMES = {name.encode() for name in (LOCKFILE, MANIFEST, VENDORED)}
_MAX_FILES = 100_000  # a few trees that share their subtrees can hold more paths than any disk
_MAX_DEPTH = 200

Files = Mapping[str, str]  # each file's blob, by its path


class _Outline(NamedTuple):
    """A tree with only Cargo's files left in it."""

    entries: tuple[tuple[bytes, bytes | int], ...]  # each name, with a blob's id or another outline's number
    size: int


class _Outlines:
    """Reads each distinct tree once. Trees that differ only in other files share one outline, and its number."""

    def __init__(self, repository: ProjectRepository) -> None:
        self._repository = repository
        self._outlines = [_Outline((), 0)]
        self._numbers = {self._outlines[0]: 0}
        self._of_tree: dict[bytes, int] = {}

    def _is_followed_link(self, name: bytes, blob: bytes) -> bool:
        """Whether a link leads to a file of the same name in the repository, which is read where it lies."""
        target = self._repository.blob(blob.hex())
        return not target.startswith(b"/") and target.rpartition(b"/")[2] == name

    def number(self, tree: bytes, depth: int = 0) -> int:
        entries: list[tuple[bytes, bytes | int]] = []
        size, known = 0, self._of_tree
        for digits, name, target in self._repository.entries(tree.hex()):
            if name in _NAMES or digits[0] != 49:  # the mode of every file and link starts with "1"
                mode = int(digits, 8)
                if mode == FOLDER:
                    if depth > _MAX_DEPTH:
                        raise LockpointError("too_large", f"A commit has folders over {_MAX_DEPTH} deep.")
                    if inner := known[target] if target in known else self.number(target, depth + 1):
                        entries.append((name, inner))
                        size += self._outlines[inner].size
                elif (
                    name in _NAMES and mode != SUBMODULE and not (mode == LINK and self._is_followed_link(name, target))
                ):
                    entries.append((name, target))
                    size += 1
        if size > _MAX_FILES:
            raise LockpointError("too_large", f"A commit has over {_MAX_FILES:,} manifests and lockfiles.")
        outline = _Outline(tuple(entries), size)
        if outline not in self._numbers:
            self._numbers[outline] = len(self._outlines)
            self._outlines.append(outline)
        known[tree] = self._numbers[outline]
        return known[tree]

    def files(self, number: int, folder: str = "") -> Iterator[tuple[str, str]]:
        for name, target in self._outlines[number].entries:
            path = folder + os.fsdecode(name)
            if isinstance(target, int):
                yield from self.files(target, f"{path}/")
            else:
                yield path, target.hex()


class ProjectHistory:
    """`report` is told of each commit that cannot be read. The others are searched all the same."""

    def __init__(self, repository: ProjectRepository, report: Callable[[LockpointError], None]) -> None:
        self.repository = repository
        self.tips = repository.tips()
        self.commits: dict[str, ProjectCommit] = {}  # parents come before their children
        self._read_commits(report)
        self._outlines, self._outline_of = _Outlines(repository), dict[str, int]()
        for commit in reversed(self.commits.values()):  # the order in which a pack holds their trees
            try:
                self._outline_of[commit.id] = self._outlines.number(bytes.fromhex(commit.tree))
            except LockpointError as error:
                report(error)
        self._lockfiles = {
            number: {path: blob for path, blob in self._outlines.files(number) if path.rpartition("/")[2] == LOCKFILE}
            for number in {0, *self._outline_of.values()}
        }

    def _read_commits(self, report: Callable[[LockpointError], None]) -> None:
        waiting: list[str | ProjectCommit] = list(self.tips.values())
        seen = set()
        while waiting:
            if isinstance(item := waiting.pop(), ProjectCommit):
                self.commits[item.id] = item._replace(parents=tuple(filter(self.commits.__contains__, item.parents)))
            elif item not in seen:
                seen.add(item)
                try:
                    commit = self.repository.commit(item)
                    waiting += [commit, *commit.parents]
                except LockpointError as error:
                    report(error)

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {commit: number for number, commit in enumerate(self.commits)}

    def age_order(self, commit: ProjectCommit) -> tuple[int, int]:
        """Sorts by time, and within one second puts a parent before its child."""
        return commit.time, self._numbers[commit.id]

    def lockfiles(self, commit: str) -> Files:
        return self._lockfiles[self._outline_of.get(commit, 0)]

    @cached_property
    def holders(self) -> dict[tuple[str, str], list[ProjectCommit]]:
        """For each path and blob of a lockfile, the commits that have it. The newest lockfiles come first."""
        holders = defaultdict(list)
        for commit in reversed(self.commits.values()):
            for path_and_blob in self.lockfiles(commit.id).items():
                holders[path_and_blob].append(commit)
        return holders

    def changes(self, commit: ProjectCommit, path: str) -> bool:
        """Whether the lockfile at `path` is new in `commit`. A merge that takes one side's as it is changes nothing."""
        blob = self.lockfiles(commit.id)[path]
        return all(self.lockfiles(parent).get(path) != blob for parent in commit.parents)

    @cached_property
    def children(self) -> dict[str, list[ProjectCommit]]:
        children: dict[str, list[ProjectCommit]] = {each: [] for each in self.commits}
        for commit in self.commits.values():
            for parent in commit.parents:
                children[parent].append(commit)
        return children

    @cached_property
    def _ref_bits(self) -> dict[str, int]:
        """For each commit, one bit for each of `tips` that contains it."""
        bits = defaultdict[str, int](int)
        for number, tip in enumerate(self.tips.values()):
            bits[tip] |= 1 << number
        for commit in reversed(self.commits.values()):
            for parent in commit.parents:
                bits[parent] |= bits[commit.id]
        return bits

    def refs_containing(self, commits: list[ProjectCommit]) -> list[str]:
        bits = 0
        for commit in commits:
            bits |= self._ref_bits[commit.id]
        return [name for number, name in enumerate(self.tips) if bits >> number & 1]

    def _first_parents(self, ref: str) -> list[ProjectCommit]:
        chain = [self.commits[self.tips[ref]]] if self.tips.get(ref) in self.commits else []
        while chain and chain[-1].parents:
            chain.append(self.commits[chain[-1].parents[0]])
        return chain

    def _default_branch(self) -> list[ProjectCommit]:
        """Newest first. A local branch that is ahead of the remote's stands in for it."""
        ref = next((each for each in (*self.repository.default_branches(), *self.tips) if each in self.tips), "")
        chain, local = self._first_parents(ref), self._first_parents(ref.replace("refs/remotes/origin/", "refs/heads/"))
        return local if chain and chain[0] in local else chain

    def default_branch_states(self, during: Periods) -> Iterator[tuple[Periods, Files]]:
        """Each set of Cargo's files that the default branch had, and when. The newest comes first."""
        chain, until = self._default_branch(), FOREVER
        for commit, parent in zip(chain, [*chain[1:], None], strict=False):
            number = self._outline_of.get(commit.id, 0)
            if commit.time < until and not (parent and self._outline_of.get(parent.id, 0) == number):
                if periods := common(((commit.time, until),), during):
                    yield periods, dict(self._outlines.files(number))
                until = commit.time
