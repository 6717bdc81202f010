"""`cargo search`."""

import re
from collections import defaultdict

from msgspec import Struct

from lockpoint.cargo.semver import Version, parse_version
from lockpoint.gitlab.index.groups import describe_conflict, require_all_suppliers, why_excluded
from lockpoint.gitlab.model import GenericPackage, LoadedRelease, fold_name
from lockpoint.gitlab.registry import Session
from lockpoint.gitlab.scope import Scope


class FoundCrate(Struct):
    name: str
    max_version: str
    description: str | None


class SearchTotals(Struct, omit_defaults=True):
    total: int  # includes the names past the limit, whose releases were not looked at
    unreadable: list[str] = []  # the group's projects that were left out


class SearchResults(Struct):
    crates: list[FoundCrate]
    meta: SearchTotals


def version_of(package: GenericPackage) -> Version:
    version = parse_version(package.version)
    assert version
    return version


def _matching(session: Session, scope: Scope, query: str) -> list[GenericPackage]:
    # GitLab takes `-` and `_` literally, but finds the names that contain all of several words.
    listed = session.catalog.containing(scope, re.sub("[-_]", " ", query).strip())
    require_all_suppliers(session, scope)
    terms = fold_name(query).split()
    matches = [package for package in listed if all(term in fold_name(package.name) for term in terms)]
    if scope.is_group:
        matches = [package for package in matches if not why_excluded(session, package)]
    return session.catalog.readable(session.releases.candidates(matches))


def _found(highest: list[LoadedRelease]) -> FoundCrate:
    """One result from each publishing project's highest release."""
    best = max(highest, key=lambda release: version_of(release.package))
    description = best.metadata.description
    if len(highest) > 1:
        description = describe_conflict(best.package.name, (release.package.project_path for release in highest))
    return FoundCrate(best.package.name, best.package.version, description)


def _search(session: Session, scope: Scope, query: str, limit: int) -> SearchResults:
    crates: dict[str, dict[Scope, list[GenericPackage]]] = defaultdict(lambda: defaultdict(list))
    for package in sorted(_matching(session, scope, query), key=version_of, reverse=True):
        crates[package.name.lower()][package.project].append(package)
    names = sorted(crates, key=lambda name: (fold_name(name) != fold_name(query), name))
    results: list[FoundCrate] = []
    while names and (room := limit - len(results)):
        batch, names = names[:room], names[room:]
        histories = {(name, project): each for name in batch for project, each in crates[name].items()}
        found = session.releases.first_of_each(histories, lambda release: release.is_usable)
        for name in batch:
            if highest := [found[name, project] for project in crates[name] if (name, project) in found]:
                results.append(_found(highest))
    unreadable = sorted(session.catalog.unreadable.values())
    return SearchResults(results, SearchTotals(len(results) + len(names), unreadable))


def search(session: Session, scope: Scope, query: str, limit: int) -> SearchResults:
    """The crates whose names contain the query's words, an exact match first, each with its highest usable version."""
    return session.releases.resumable(f"search {scope} {query}", lambda: _search(session, scope, query, limit))
