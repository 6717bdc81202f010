"""Which project a group's index serves a crate's name from."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from lockpoint.gitlab.errors import Conflict
from lockpoint.gitlab.index.suppliers import supplied
from lockpoint.gitlab.model import GenericPackage, LoadedRelease
from lockpoint.gitlab.registry import Session
from lockpoint.gitlab.releases.loader import listed_problem
from lockpoint.gitlab.scope import Scope


@dataclass(frozen=True)
class Publisher:
    """A project, with its packages of one name, oldest first."""

    project: Scope  # as API calls name it
    packages: list[GenericPackage]

    @property
    def candidates(self) -> list[GenericPackage]:
        """The packages that could be releases, newest first."""
        return [package for package in reversed(self.packages) if not listed_problem(package)]

    @property
    def path(self) -> Scope:
        return Scope(self.candidates[0].project_path)


def why_excluded(session: Session, package: GenericPackage) -> str:
    """Why the operator's settings keep the package out of group indexes. Empty if they do not."""
    return session.settings.why_not_in_groups(package.name, Scope(package.project_path))


def by_project(session: Session, packages: Iterable[GenericPackage]) -> list[Publisher]:
    """The projects that the settings allow to publish these packages, in the order in which they first did."""
    grouped = defaultdict(list)
    for package in packages:
        if not why_excluded(session, package):
            grouped[package.project].append(package)
    found = (Publisher(project, theirs) for project, theirs in grouped.items())
    return [each for each in found if each.candidates]


def _is_offered(release: LoadedRelease) -> bool:
    return bool(release.contents.crate) and not release.contents.yanked


def active(session: Session, publishers: list[Publisher]) -> list[Publisher]:
    """Those with a `.crate` that is not yanked, and those whose files the caller may not look at."""
    readable = {each.project for each in session.catalog.readable(each.packages[0] for each in publishers)}
    histories = {each.project: each.candidates for each in publishers if each.project in readable}
    offering = session.releases.first_of_each(histories, _is_offered)
    return [each for each in publishers if each.project in offering or each.project not in readable]


def claimants(session: Session, packages: Iterable[GenericPackage], must_hold_crate: bool = False) -> list[Publisher]:
    """The projects that claim the packages' name. More than one is a conflict.

    A sole candidate's files are looked at only if it `must_hold_crate`. If every project's releases are yanked,
    the first publisher keeps the name, so that its lockfiles still build.
    """
    publishers = by_project(session, packages)
    if len(publishers) < 2 and not must_hold_crate:
        return publishers
    if offering := active(session, publishers):
        return offering
    histories = {each.project: each.candidates for each in publishers}
    holding = session.releases.first_of_each(histories, lambda release: bool(release.contents.crate))
    return [each for each in publishers if each.project in holding][:1]


def describe_conflict(name: str, paths: Iterable[str]) -> str:
    return (
        f"{name} is published by {' and '.join(sorted(paths))}. Yank the releases that do not belong, through their "
        "project's own index, or have the operator name its owner in crate-owners."
    )


def home_of(session: Session, group: Scope, name: str, must_hold_crate: bool = False) -> Publisher | None:
    """The one project that the group serves the name from, if there is any. A conflict raises."""
    found = claimants(session, supplied(session, group, name), must_hold_crate)
    if len(found) > 1:
        session.catalog.require_readable([each.packages[0] for each in found])
        raise Conflict(describe_conflict(found[0].packages[0].name, (each.path.path for each in found)))
    return found[0] if found else None


def project_of(session: Session, scope: Scope, name: str) -> Scope | None:
    """The project that an index has the crate in. For a project's index, that costs no call."""
    if not scope.is_group:
        return scope
    home = home_of(session, scope, name)
    return home.project if home else None


def served_packages(session: Session, scope: Scope, name: str) -> list[GenericPackage]:
    """The packages that a project's or group's index makes the crate's file from."""
    if not scope.is_group:
        return session.catalog.named(scope, name)
    home = home_of(session, scope, name)
    return home.packages if home else []
