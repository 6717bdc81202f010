"""The packages that differ between two inputs, and those among them whose source changed."""

import re
from collections import Counter, defaultdict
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

_COMMIT = re.compile(r"(?!\d{1,39}$)[0-9a-f]{7,40}")  # digits alone may be a tag's date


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


def _shown(package: PackageId) -> str:
    """Cargo reads a backslash as a slash, so what stands before one is the host, and not a user's name to hide."""
    return redact(package.source.replace("\\", "/")) or PATH


def origin(package: PackageId) -> str:
    """The registry or repository, however it is spelled, and whichever branch or commit is taken from it."""
    if not package.source or is_crates_io(package.source):
        return "crates.io" if package.source else "a local folder"
    source = parse_source(_shown(package))
    return source.canonical_url or source.kind


def _commit_changes(old: PackageId | None, new: PackageId) -> Iterator[str]:
    """Cargo builds the locked commit whatever the manifest names, and a host serves its forks' commits too."""
    before, after = parse_source(old.source if old else ""), parse_source(new.source)
    is_same_reference = (before.reference_kind, before.reference) == (after.reference_kind, after.reference)
    named = after.reference.lower() if after.reference_kind == "rev" else ""
    if not after.revision:
        yield "It names no commit, so the lockfile does not say which code it is."
    elif _COMMIT.fullmatch(named) and not after.revision.startswith(named):
        yield f"It asks for the commit {named}, but {after.revision} is locked."
    elif is_same_reference and after.reference_kind == "tag" and before.revision not in ("", after.revision):
        yield f"Its tag {after.reference} stood for the commit {before.revision}, and now for {after.revision}."
    elif old and not is_same_reference and named.startswith(("refs/pull/", "refs/merge-requests/")):
        yield f"It now comes from {after.reference}, a proposed change that anyone may have written."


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
        # Otherwise a member's new version could pair with that of its namesake on crates.io.
        members = {e.name for e in before if not e.source} & {e.name for e in after if not e.source}
        own = {each for each in before ^ after if not each.source and each.name in members}
        moves = changed_packages(before - odd - own, after - odd - own)
        moves += [PackageChange(e.name, e if e in before else None, e if e in after else None) for e in sorted(odd)]
        self._origins = defaultdict[str, set[str]](set)
        for each in before:
            if each.source:
                self._origins[each.name].add(origin(each))
        self.all = sorted(filter(self._matters, moves + kept), key=lambda each: each.name)

    def _matters(self, move: PackageChange) -> bool:
        old, new = move.old, move.new
        if not any(each.source for each in (old, new) if each):
            return not old and bool(self._origins[move.name])  # as under [patch] or [replace]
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
            change["old_source"] = _shown(move.old)
        if move.new and move.new.source != CRATES_IO:
            change["new_source"] = _shown(move.new)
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
        origins = {origin(old)} if old else self._origins[new.name]
        if origins and origin(new) not in origins:
            yield f"It came from {first_few(sorted(origins), 3)}, and now comes from {origin(new)}."
            return
        if self._new.lockfile and new.source.startswith("git+"):
            yield from _commit_changes(old, new)
        before, after = _checksum(self._old, old) if old else None, _checksum(self._new, new)
        if before and not after and self._old.kind == self._new.kind:
            yield "It has lost its checksum, so the lockfile no longer says which code it is."
        elif not after and new.source.startswith(("registry+", "sparse+")) and self._needs_checksums:
            yield "It has no checksum, so the lockfile does not say which code it is."
        elif old and before and after and before != after and old.version == new.version and new.source != CRATES_IO:
            yield "Its checksum changed, although its version did not."  # the index judges crates.io's

    @cached_property
    def _needs_checksums(self) -> bool:
        """Only the oldest lockfiles have none."""
        if (lockfile := self._new.lockfile) is None:
            return False
        return lockfile.format > 1 or any(self._old.releases.values()) or any(self._new.releases.values())

    def _redirected(self) -> Iterator[tuple[PackageId, list[str]]]:
        """The packages that took a dependent from a namesake. Both may have been in the lockfile before."""
        shared = {name for name, count in Counter(e.name for e in self._old.others).items() if count > 1}
        shared |= {e.name for e in self._old.others} & {e.name for e in self._old.releases}

        def uses(inventory: Inventory) -> defaultdict[tuple[str, str], dict[str, PackageId]]:
            found = defaultdict[tuple[str, str], dict[str, PackageId]](dict)
            for parent, children in inventory.edges.items():
                for each in children:
                    if each.name in shared:
                        found[parent.name, each.name][origin(each)] = each
            return found

        before = uses(self._old)
        for (parent, name), after in uses(self._new).items():
            if lost := first_few(sorted(before[parent, name].keys() - after.keys()), 3):
                for place in sorted(after.keys() - before[parent, name].keys()):
                    yield after[place], [f"{parent} took it from {lost}, and now takes it from {place}."]

    def source_findings(self) -> Iterator[Finding]:
        found = {new: reasons for _, old, new in self.all if new and (reasons := [*self._source_changes(old, new)])}
        for package, reasons in (dict(self._redirected()) | found).items():
            finding = new_finding(FindingKind.source_changed.name, package, self._dependents[1])
            if package.source != CRATES_IO:
                finding["source"] = _shown(package)
            yield {**finding, "reasons": reasons}
