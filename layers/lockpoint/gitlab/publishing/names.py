"""Whether a project may publish under a name, and what else in its group that affects."""

import itertools
import re
from collections.abc import Iterator
from contextlib import suppress

from lockpoint.errors import LockpointError
from lockpoint.gitlab.errors import Conflict
from lockpoint.gitlab.index.groups import active, by_project
from lockpoint.gitlab.index.suppliers import refuse_moved_owners
from lockpoint.gitlab.model import Contents, GenericPackage, fold_name
from lockpoint.gitlab.registry import Session
from lockpoint.gitlab.releases.loader import listed_problem
from lockpoint.gitlab.scope import Scope

_MAX_SPELLED_SEPARATORS = 3
_ESTABLISHED_RELEASES = 100  # such a crate is not the newcomer in a conflict, and listing it again takes several calls
_CALLS_BEFORE_WARNING = 20  # a publish that took more would pass 40 by listing an existing crate again


def refuse_foreign_name(session: Session, path: Scope, name: str) -> None:
    refuse_moved_owners(session, path, session.settings.owners_of(name))
    owner = session.settings.owner(name, path)
    if owner and not owner.covers(path):
        message = f"The name {name} belongs to {owner}, as crate-owners says. Publish it there, or rename the crate."
        raise LockpointError("forbidden", message)


def _similar(session: Session, project: Scope, name: str) -> Iterator[GenericPackage]:
    """Packages that include every one whose name differs from `name` in `-` and `_`, which GitLab takes literally."""
    words = re.split("[-_]", name)
    if len(words) - 1 > _MAX_SPELLED_SEPARATORS:  # so many words together match few other names
        yield from session.catalog.containing(project, " ".join(words))
        return
    for separators in itertools.product("-_", repeat=len(words) - 1):
        spelling = "".join(map(str.__add__, words, (*separators, "")))
        if spelling != name:
            yield from session.catalog.named(project, spelling)


def refuse_respelling(session: Session, project: Scope, name: str, same_letters: list[GenericPackage]) -> None:
    """Refuse a new name that differs from a crate's only in case or in `-` and `_`."""
    for package in itertools.chain(same_letters, _similar(session, project, name)):
        is_candidate = fold_name(package.name) == fold_name(name) and not listed_problem(package)
        if is_candidate and Contents.of(package, session.catalog.reader.files(package)).crate:
            raise Conflict(f"This registry spells the crate {package.name}. Publish it under that name.")


def conflict_warning(session: Session, path: Scope, name: str, earlier_releases: int) -> str | None:
    """A warning if another project of the top-level group publishes the name too.

    The publisher may not be able to see that project. So the cache remembers who first published each name,
    and the warning then does not say which project that is.
    """
    settings, group = session.settings, path.top_level_group
    if path.is_id or settings.owner(name, path) or settings.why_not_in_groups(name, path):
        return None
    first = session.cache.first_publisher(name, path)
    is_costly = session.budget.metrics["GitLabCalls"] > _CALLS_BEFORE_WARNING
    if earlier_releases >= _ESTABLISHED_RELEASES or (earlier_releases and is_costly):
        return None
    others = "another project" if not earlier_releases and not first.covers(path) else ""
    with suppress(LockpointError):  # the release is published, whether or not this token can list the group
        publishers = by_project(session, session.catalog.named(group, name))
        rivals = active(session, [each for each in publishers if not path.covers(each.path)])
        if rivals or (others and session.catalog.current_path(first) is not None):
            others = " and ".join(sorted(each.path.path for each in rivals))
    if not others:
        return None
    return (
        f"{name} is also published by {others}, so the index of {group} refuses the name to everyone who sees both. "
        "Yank this release, or have the operator name the owner in crate-owners."
    )
