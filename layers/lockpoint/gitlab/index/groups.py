"""Which project a group's index serves a crate's name from, among those that the settings allow to supply it.

GitLab's listing of a group leaves out, without a word, the projects that the caller cannot read. Another project's
crate of the same name would then stand in for theirs. So each supplier is asked by itself, and each must answer.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NoReturn

from lockpoint.errors import LockpointError
from lockpoint.gitlab.errors import Conflict, or_refusal
from lockpoint.gitlab.model import GenericPackage, LoadedRelease
from lockpoint.gitlab.registry import Session
from lockpoint.gitlab.releases.loader import listed_problem
from lockpoint.gitlab.scope import Scope


def _refuse_unsupplied(session: Session, group: Scope, what: str) -> NoReturn:
    session.catalog.sample(group)  # names the cause if the token or the group's path is at fault
    raise LockpointError(
        "forbidden",
        f"This registry has not been told who may supply {what}. Have the operator name the projects in "
        f"group-projects, or set group-projects={group} to trust everyone who can publish in the group.",
    )


def _moved(named: Scope, now: Scope) -> LockpointError:
    message = f"{named} has moved to {now}. Have the operator update group-projects and crate-owners, which name it."
    return LockpointError("forbidden", message)


def _refuse_known_moves(session: Session, near: Scope, named: Iterable[Scope]) -> None:
    """Raise if `moved-projects` takes a named path into, out of or around the top-level group that `near` is in."""
    for scope in named:
        now = session.settings.after_move(scope) or scope
        if not scope.covers(now) and near.top_level_group in (scope.top_level_group, now.top_level_group):
            raise _moved(scope, now)


def refuse_moved_owners(session: Session, near: Scope, owners: list[Scope]) -> None:
    """Raise if one of the owners is now in the top-level group of `near`, but is named by an earlier path."""
    _refuse_known_moves(session, near, owners)
    for owner in owners:
        path = None if owner.top_level_group == near.top_level_group else session.catalog.current_path(owner)
        if path and near.top_level_group.covers(Scope(path)):
            raise _moved(owner, Scope(path))


def _ask_each(
    session: Session, group: Scope, suppliers: list[Scope], read: Callable[[Scope], list[GenericPackage]]
) -> list[GenericPackage]:
    """All that the suppliers list, oldest first. Raises if one of them is closed to the caller, or has moved."""
    answers = dict(session.budget.in_parallel(lambda each: or_refusal(lambda: read(each)), suppliers))
    found: dict[int, GenericPackage] = {}
    for supplier in suppliers:
        answer = answers[supplier]
        if isinstance(answer, LockpointError):
            if answer.code != "forbidden" or supplier == group:
                raise answer
            raise LockpointError("forbidden", f"{supplier} supplies {group}, so the token must read it. {answer}")
        for package in answer:
            if not supplier.covers(Scope(package.project_path)):  # GitLab redirects a project's earlier path
                raise _moved(supplier, Scope(package.project_path))
            found[package.id] = package
    return [found[package_id] for package_id in sorted(found)]


def supplied(session: Session, group: Scope, name: str) -> list[GenericPackage]:
    """The packages of this name from its owner, or else from every supplier of the group, oldest first."""
    settings = session.settings
    _refuse_known_moves(session, group, settings.group_projects)
    refuse_moved_owners(session, group, settings.owners_of(name))
    owner, suppliers = settings.owner(name, group), settings.suppliers(group)
    if owner and group.covers(owner):
        suppliers = [owner]
    if not suppliers:
        _refuse_unsupplied(session, group, f"{name} to {group}")
    return _ask_each(session, group, suppliers, lambda supplier: session.catalog.named(supplier, name))


def require_served(session: Session, scope: Scope) -> None:
    """Raise if this is a group's index, and the operator has not said who may supply it."""
    settings = session.settings
    if scope.is_group and not settings.suppliers(scope) and not settings.owners_in(scope):
        _refuse_unsupplied(session, scope, str(scope))


def require_all_suppliers(session: Session, scope: Scope) -> None:
    """Raise unless the settings still apply to the whole group, and the caller can read all of its suppliers."""
    if not scope.is_group:
        return
    settings = session.settings
    require_served(session, scope)
    _refuse_known_moves(session, scope, settings.group_projects)
    refuse_moved_owners(session, scope, [owner for _, owner in settings.owners])
    named = [each for each in settings.suppliers(scope) if each != scope]
    named += [owner for owner in settings.owners_in(scope) if session.catalog.current_path(owner)]
    _ask_each(session, scope, named, session.catalog.sample)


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
