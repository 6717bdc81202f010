"""The packages that differ between two inputs, and those among them whose source changed."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, NotRequired, TypedDict

from msgspec import Meta

from lockpoint.cargo.changes import PackageChange, changed_packages
from lockpoint.cargo.lockfile import PackageId
from lockpoint.cargo.names import CRATES_IO
from lockpoint.cargo.semver import parse_version
from lockpoint.cargo.source import is_crates_io, parse_source
from lockpoint.errors import first_few
from lockpoint.history.model import Time
from lockpoint.inputs.inventory import Inventory, path_to
from lockpoint.queries.kinds import FindingKind
from lockpoint.queries.report import Finding, new_finding
from lockpoint.urls import redact

PATH = "path"  # as the source of a package in the project's own folders


class Change(TypedDict):
    name: str
    kind: Annotated[str, Meta(examples=["added", "dropped", "upgraded", "downgraded", "changed"])]
    old: str | None
    new: str | None
    published_at: Annotated[Time | None, Meta(description="Of the new release. Null if that is not known.")]
    via: Annotated[list[str], Meta(description="A shortest path from the workspace. Empty if the input shows none.")]
    old_source: NotRequired[Annotated[str, Meta(description="Left out for crates.io.")]]
    new_source: NotRequired[str]
    old_checksum: NotRequired[Annotated[str, Meta(description="The input's, or else the index's.")]]
    new_checksum: NotRequired[str]
    compare_url: NotRequired[Annotated[str, Meta(description="The repository's comparison of the two commits.")]]
    verdict: NotRequired[Annotated[str, Meta(description="What `rebuild` says, if sources were checked.")]]
    repository: NotRequired[Annotated[str, Meta(description="What the release was compared with.")]]


def compare_url(repository: str, old: str | None, new: str | None) -> str | None:
    """In GitHub's form, which GitLab and Forgejo take too. None unless every part is safe in a link."""
    url = f"{repository.removesuffix('.git')}/compare/{old}...{new}"
    is_plain = re.fullmatch(r"https://[\w.:-]+/[\w.~/-]+/compare/[0-9a-f]{40}\.\.\.[0-9a-f]{40}", url, re.ASCII)
    return url if is_plain and old != new else None


def origin(package: PackageId) -> str:
    """The registry or repository, however it is spelled, and whichever branch or commit is taken from it."""
    if not package.source or is_crates_io(package.source):
        return "crates.io" if package.source else "a local folder"
    source = parse_source(package.source)
    return redact(source.canonical_url) or source.kind


def _checksum(inventory: Inventory, package: PackageId) -> str | None:
    locked = inventory.lockfile.packages.get(package) if inventory.lockfile else None
    return locked.checksum if locked else inventory.releases.get(package)


def _direction(move: PackageChange) -> str:
    if not (move.old and move.new):
        return "added" if move.new else "dropped"
    old, new = parse_version(move.old.version), parse_version(move.new.version)
    return "changed" if not old or not new or old == new else "upgraded" if new > old else "downgraded"


class Moves:
    """The project's own packages are left out, unless one takes the place of a dependency or gives way to one."""

    def __init__(self, old: Inventory, new: Inventory) -> None:
        self._old, self._new = old, new
        self._dependents = old.dependents(), new.dependents()
        before, after = {*old.releases, *old.others}, {*new.releases, *new.others}
        kept = [PackageChange(e.name, e, e) for e in sorted(before & after) if self._checksum_differs(e, e)]
        odd = {each for each in before ^ after if not parse_version(each.version)}  # as an SBOM may have
        moves = changed_packages(before - odd, after - odd)
        moves += [PackageChange(e.name, e if e in before else None, e if e in after else None) for e in sorted(odd)]
        self.all = sorted(filter(self._matters, moves + kept), key=lambda each: each.name)
        self._origins = defaultdict(set)
        for each in before:
            if each.source:
                self._origins[each.name].add(origin(each))

    def _matters(self, move: PackageChange) -> bool:
        old, new = move.old, move.new
        if not any(each.source for each in (old, new) if each):
            return False
        if not (old and new) or old.version != new.version:
            return True
        # The formats spell a branch in different ways, and the oldest has no checksums.
        sources = [parse_source(each.source) for each in (old, new)]
        is_same_source = len({(each.identity.without_master(), each.revision) for each in sources}) == 1
        return not is_same_source or self._checksum_differs(old, new)

    def _checksum_differs(self, old: PackageId, new: PackageId) -> bool:
        """A document of another kind may have no place for checksums."""
        checksum = _checksum(self._new, new)
        return checksum != _checksum(self._old, old) and (bool(checksum) or self._old.kind == self._new.kind)

    def describe(self, move: PackageChange) -> Change:
        package = move.new or move.old
        assert package
        change = Change(
            name=move.name,
            kind=_direction(move),
            old=move.old.version if move.old else None,
            new=move.new.version if move.new else None,
            published_at=None,
            via=path_to(package, self._dependents[bool(move.new)]),
        )
        if move.old and move.old.source != CRATES_IO:
            change["old_source"] = redact(move.old.source) or PATH
        if move.new and move.new.source != CRATES_IO:
            change["new_source"] = redact(move.new.source) or PATH
        if move.old and (checksum := _checksum(self._old, move.old)):
            change["old_checksum"] = checksum
        if move.new and (checksum := _checksum(self._new, move.new)):
            change["new_checksum"] = checksum
        if move.old and move.new and origin(move.old) == origin(move.new):
            revisions = (parse_source(each.source).revision for each in (move.old, move.new))
            if url := compare_url(origin(move.new), *revisions):
                change["compare_url"] = url
        return change

    def _source_changes(self, old: PackageId | None, new: PackageId) -> Iterator[str]:
        # A namesake that stays must not hide the newcomer, which may have taken over all of its dependents.
        origins = {origin(old)} if old else self._origins[new.name] if new.source else set()
        if origins and origin(new) not in origins:
            yield f"It came from {first_few(sorted(origins), 3)}, and now comes from {origin(new)}."
            return
        before, after = _checksum(self._old, old) if old else None, _checksum(self._new, new)
        if before and not after and self._old.kind == self._new.kind:
            yield "It has lost its checksum, so the lockfile no longer says which code it is."
        elif not after and new.source == CRATES_IO and self._new.lockfile and self._has_checksums:
            yield "It has no checksum, so the lockfile does not say which code it is."
        elif old and before and after and before != after and old.version == new.version and new.source != CRATES_IO:
            yield "Its checksum changed, although its version did not."  # the index judges crates.io's

    @cached_property
    def _has_checksums(self) -> bool:
        return any(self._old.releases.values()) or any(self._new.releases.values())

    def source_findings(self) -> Iterator[Finding]:
        for _, old, new in self.all:
            if new and (reasons := list(self._source_changes(old, new))):
                finding = new_finding(FindingKind.source_changed.name, new, self._dependents[1])
                if new.source != CRATES_IO:
                    finding["source"] = redact(new.source) or PATH
                yield {**finding, "reasons": reasons}
