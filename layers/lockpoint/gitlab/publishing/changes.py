"""Changing a package that exists, as `cargo yank` does and as `cargo publish` may, and invalidating the cache."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from lockpoint.errors import LockpointError
from lockpoint.gitlab.errors import CacheDown, Conflict, Refused, Unavailable
from lockpoint.gitlab.index.groups import project_of
from lockpoint.gitlab.model import YANK_MARKER, YANKED, GenericPackage
from lockpoint.gitlab.registry import Session
from lockpoint.gitlab.scope import Scope


def find_package(session: Session, scope: Scope, name: str, version: str) -> GenericPackage:
    project = project_of(session, scope, name)
    matches = session.catalog.named(project, name, version) if project else []
    if not matches:
        raise LockpointError("not_found", f"{scope} has no {name} {version}.")
    return min(matches, key=lambda package: package.name != name)


def invalidate(session: Session, package: GenericPackage) -> None:
    try:
        session.cache.invalidate([package])
    except CacheDown as error:
        if session.cache.is_old(package.created_at):  # a younger package's checksum is not cached
            raise CacheDown(
                f"GitLab may have the change, but the index can hide it until the cache is cleared. {error} "
                f"Repeat the command, or bust {package}."
            ) from error


@contextmanager
def changing(session: Session, package: GenericPackage) -> Iterator[None]:
    """Invalidate after a write, including one that timed out and may have landed, or that was withdrawn."""
    try:
        yield
    except (Unavailable, Conflict):
        invalidate(session, package)
        raise
    invalidate(session, package)


def set_yanked(session: Session, scope: Scope, name: str, version: str, yanked: bool) -> None:
    package = find_package(session, scope, name, version)
    markers = [file for file in session.catalog.reader.files(package) if file.name == YANKED]

    def upload_marker() -> None:
        session.api.upload(package.project, package.name, version, YANKED, YANK_MARKER)

    if bool(markers) != yanked:
        with changing(session, package):
            if yanked:
                upload_marker()
            for marker in markers:
                session.api.delete(package, marker)
        return
    # Nothing changes, and GitLab has checked no right to write. So this may correct the cache, but not bust it.
    cached = session.cache.snapshots([package]).get(package)
    if session.cache.failure or (cached and cached.contents.yanked != yanked):
        invalidate(session, package)
    if markers and not any(marker.holds(YANK_MARKER) for marker in markers):
        with suppress(Refused):  # this only confirms an old `yanked` file, so that a check stops naming it
            upload_marker()
