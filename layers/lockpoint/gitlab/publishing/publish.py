"""`cargo publish`: whether the project may use the name, the upload, and what else in its group that affects."""

import itertools
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from lockpoint.errors import LockpointError
from lockpoint.gitlab import addresses
from lockpoint.gitlab.errors import Conflict, Refused, Unavailable
from lockpoint.gitlab.index.groups import active, by_project, home_of, refuse_moved_owners
from lockpoint.gitlab.model import METADATA, Contents, File, GenericPackage, crate_file_name, fold_name, without_build
from lockpoint.gitlab.publishing.changes import changing, find_package
from lockpoint.gitlab.publishing.upload import Upload
from lockpoint.gitlab.registry import Session
from lockpoint.gitlab.releases.loader import listed_problem
from lockpoint.gitlab.scope import Scope

_MAX_SPELLED_SEPARATORS = 3
_ESTABLISHED_RELEASES = 100  # such a crate is not the newcomer in a conflict, and listing it again takes several calls
_CALLS_BEFORE_WARNING = 20  # a publish that took more would pass 40 by listing an existing crate again


def _refuse_foreign_name(session: Session, path: Scope, name: str) -> None:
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


def _refuse_respelling(session: Session, project: Scope, name: str, same_letters: list[GenericPackage]) -> None:
    """Refuse a new name that differs from a crate's only in case or in `-` and `_`."""
    for package in itertools.chain(same_letters, _similar(session, project, name)):
        is_candidate = fold_name(package.name) == fold_name(name) and not listed_problem(package)
        if is_candidate and Contents.of(package, session.catalog.reader.files(package)).crate:
            raise Conflict(f"This registry spells the crate {package.name}. Publish it under that name.")


def _conflict_warning(session: Session, path: Scope, name: str, earlier_releases: int) -> str | None:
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


class _Publication:
    """The upload of one release to one project. `known` is its packages of that name, if they were just listed."""

    def __init__(self, session: Session, project: Scope, upload: Upload, known: list[GenericPackage] | None) -> None:
        self._session = session
        self._known = known
        self._project = project
        self._name, self._version = upload.package.name, upload.package.version
        self._crate_file = crate_file_name(self._name, self._version)
        self._files = {METADATA: upload.metadata(session), self._crate_file: upload.crate}

    def run(self) -> int:
        """Upload the release, and return how many other packages of its name the project has."""
        existing = self._existing()
        leftover = next((package for package in existing if package.version == self._version), None)
        sent = leftover and self._contents(leftover).metadata
        with self._explaining_interruption():
            # The `.crate` goes last. Until it is there the release does not exist, and can be sent again.
            if not sent or not self._is_ours(sent):
                self._upload(METADATA)
            package = leftover or self._created()
        with changing(self._session, package):
            with self._explaining_interruption():
                self._withdraw_if_second(package, crate_is_sent=False)
                self._upload(self._crate_file)
            try:
                self._withdraw_if_second(package, crate_is_sent=True)
            except Unavailable as error:
                if self._session.cache.failure:  # so there was no lock either
                    message = f"{package} is uploaded, but a second publisher could not be ruled out. {error}"
                    raise Unavailable(message) from error
        return len(existing) - bool(leftover)

    def _existing(self) -> list[GenericPackage]:
        """The project's packages of this name. Raises if the version is taken, or the name is spelled otherwise."""
        catalog = self._session.catalog
        if self._known is None:
            listed = catalog.named(self._project, self._name)
        else:  # that listing came before the lock, so another publish may have ended since
            newest = catalog.newest_named(self._project, self._name)
            listed = list({each.id: each for each in self._known + newest}.values())
        # A hidden package is not listed by default, yet takes uploads and serves downloads.
        listed += catalog.named(self._project, self._name, status="hidden")
        packages = [package for package in listed if package.name == self._name]
        if not packages:
            _refuse_respelling(self._session, self._project, self._name, listed)
        for package in packages:
            is_same = without_build(package.version) == without_build(self._version)
            if is_same and (package.status != "default" or self._contents(package).crate):
                raise Conflict(f"{package} already exists. Publish a new version.")
        return packages

    def _created(self) -> GenericPackage:
        """The package that the first upload made."""
        newest = self._session.catalog.newest_named(self._project, self._name)
        found = next((package for package in newest if package.version == self._version), None)
        return found or find_package(self._session, self._project, self._name, self._version)

    def _contents(self, package: GenericPackage) -> Contents:
        return Contents.of(package, self._session.catalog.reader.files(package))

    def _is_ours(self, file: File) -> bool:
        return file.name in self._files and file.holds(self._files[file.name])

    def _upload(self, file: str) -> None:
        self._session.api.upload(self._project, self._name, self._version, file, self._files[file])

    @contextmanager
    def _explaining_interruption(self) -> Iterator[None]:
        release = f"{self._name} {self._version}"
        try:
            yield
        except Unavailable as error:
            raise Unavailable(
                f"The publish of {release} was interrupted. {error} Publish it again: nobody gets a half-published "
                "release. If the version then already exists, this publish did arrive.",
                error.retry_after,
            ) from error
        except Refused as error:
            if "Duplicate" not in error.reason:
                raise
            raise Conflict(
                f"An interrupted or simultaneous publish left files of {release}, and GitLab forbids uploading them "
                "again. Have a maintainer delete that package if it has no .crate, or publish a new version."
            ) from error

    def _withdraw_if_second(self, package: GenericPackage, crate_is_sent: bool) -> None:
        """If another `.crate` came first, delete this publish's files and raise.

        The lock does not cover direct uploads, other caches, or the time while the cache is down.
        """
        files = self._session.catalog.reader.files(package)
        crates = [file for file in files if file.name == self._crate_file]
        if len(crates) <= crate_is_sent or (crate_is_sent and self._is_ours(crates[0])):
            return
        lost = f"{package} was published by another request at the same moment."
        ours = {} if self._is_ours(crates[0]) else {file.name: file for file in files if self._is_ours(file)}
        try:
            for file in ours.values():
                self._session.api.delete(package, file)
        except LockpointError as error:
            left = " and ".join(f"package file {file.id}" for file in ours.values())
            raise Conflict(f"{lost} Have a maintainer delete {left}, which this one added to it.") from error
        raise Conflict(f"{lost} Publish a new version.")


def _current_path(session: Session, project: Scope) -> Scope:
    """The project's path, however the caller named it. Raises if the caller cannot read the project."""
    if packages := session.catalog.sample(project):
        return Scope(packages[0].project_path)
    details = session.api.details(project)
    return Scope(details.path_with_namespace) if details else project


def _address_warnings(session: Session, upload: Upload) -> Iterator[str]:
    for url in upload.registries:
        address = addresses.lockpoint_address(url)
        if address and not addresses.named_scope(url, upload.base_url, session.settings):
            yield (
                f"A dependency is in the registry at {address}, which everyone who builds this release will contact. "
                f"If that is another address of {upload.base_url}, have the operator add it to former-urls."
            )


def publish(session: Session, upload: Upload) -> list[str]:
    """Publish the release, and return the warnings for Cargo to show."""
    name = upload.package.name
    project, known = upload.scope, None
    if upload.scope.is_group:
        home = home_of(session, upload.scope, name, must_hold_crate=True)
        if home is None:
            message = f"No project of {upload.scope} holds {name} yet. Publish its first release to a project's index."
            raise LockpointError("invalid_request", message)
        project, known = home.project, home.packages
    path = _current_path(session, project)  # before the lock, so that a stranger cannot take it
    _refuse_foreign_name(session, path, name)
    with session.cache.publishing(path, name, upload.package.version):
        earlier_releases = _Publication(session, project, upload, known).run()
    conflict = _conflict_warning(session, path, name, earlier_releases)
    return [*filter(None, [conflict]), *_address_warnings(session, upload)]
