"""The parts of GitLab's REST API that the registry uses. A call that GitLab refuses raises `Refused`."""

import hashlib
import io
import os.path
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from tempfile import SpooledTemporaryFile
from typing import IO, cast
from urllib.parse import quote, urlsplit

from msgspec import Struct, field

from lockpoint.gitlab.api.http import Connection
from lockpoint.gitlab.api.paging import Listing, Order, Row
from lockpoint.gitlab.errors import FileChanged, Refused, Unavailable
from lockpoint.gitlab.model import File, GenericPackage
from lockpoint.gitlab.scope import Scope

MAINTAINER = 40


class _Links(Struct, gc=False):
    web_path: str | None = None


class _PackageRow(Row):
    name: str
    version: str | None
    status: str
    links: _Links = field(name="_links", default_factory=_Links)
    project_id: int | None = None  # only a group's listing has these two
    project_path: str | None = None


class _FileRow(Row):
    file_name: str
    size: int
    file_sha256: str | None


class _Identified(Struct):
    id: int


class _Member(Struct):
    access_level: int


class ProjectDetails(Struct):
    id: int
    path_with_namespace: str


# New packages come last in the first order, so they shift no other row. The second is for rows that tie in the first.
_ORDERS: list[Order[_PackageRow]] = [Order("created_at"), Order("version")]


def spool() -> IO[bytes]:
    return SpooledTemporaryFile(16 << 20)


def sha256_of(content: IO[bytes]) -> str:
    """The digest of all of `content`, which is left at its start."""
    content.seek(0)
    digest = hashlib.file_digest(cast(io.BufferedIOBase, content), "sha256")
    content.seek(0)
    return digest.hexdigest()


def sorts_after(other: str, name: str) -> bool:
    """Whether `other` is sure to come after `name` in every mix of cases, whatever the database's collation.

    Collations differ on case and punctuation, so this holds only if `other` extends the lower-case name,
    or first differs from it in a later lower-case letter.
    """
    name = name.lower()
    for theirs, ours in zip(other, name, strict=False):
        if theirs != ours:
            return "a" <= ours < theirs <= "z"
    return any(map(str.isalnum, other[len(name) :]))


def never_between(first: str, second: str, name: str) -> bool:
    """Whether no mix of cases of `name` can sort between two other names, whatever the database's collation.

    Case and punctuation aside, a name between them starts as both do, and goes on with a letter between theirs.
    """
    shared = os.path.commonprefix([first, second])  # noqa: RUF071 (names, not paths)
    start, whole = (re.sub("[^a-z0-9]", "", each.lower()) for each in (shared, name))
    if not whole.startswith(start):
        return True
    low, high = sorted(each[len(shared) :][:1] for each in (first, second))
    return "a" <= low <= high <= "z" and not low <= whole[len(start) :][:1] <= high


def _generic_file(project: Scope, *parts: str) -> str:
    return "/".join([project.resource, "packages/generic", *(quote(part, safe="") for part in parts)])


class Api:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.token = connection.token

    def sample(self, scope: Scope, size: int = 1) -> list[GenericPackage]:
        """The first few generic packages, in one call."""
        query = {"package_type": "generic", "status": "default", "per_page": size}
        rows = self._connection.call("GET", f"{scope.resource}/packages", query).decode(list[_PackageRow])
        return [self._package(scope, row) for row in rows]

    def packages(self, scope: Scope, words: str = "") -> list[GenericPackage]:
        """The generic packages whose names contain all of the words, oldest first."""
        rows = self._listing(scope, package_name=words).read(_ORDERS)
        return [self._package(scope, row) for row in rows]

    def packages_named(self, scope: Scope, name: str, version: str = "", status: str = "") -> list[GenericPackage]:
        """The generic packages of this name in any case, oldest first.

        GitLab's filter matches any part of a name. In name order, the pages of other names can be skipped.
        """

        def rules_out(before: _PackageRow, after: _PackageRow | None) -> bool:
            return sorts_after(before.name, name) or (
                after is not None and never_between(before.name, after.name, name)
            )

        listing = self._listing(scope, package_name=name, package_version=version, status=status)
        by_name: Order[_PackageRow] = Order("name", rules_out)
        # GitLab before 16.6 ignores `package_version`.
        rows = listing.read(
            [by_name, *_ORDERS], lambda row: row.name.lower() == name.lower() and version in ("", row.version)
        )
        return [self._package(scope, row) for row in rows]

    def newest_named(self, project: Scope, name: str) -> list[GenericPackage]:
        """The packages of exactly this name among the latest hundred that contain it, oldest first, in one call."""
        query = {"package_type": "generic", "package_name": name, "sort": "desc", "per_page": 100}
        rows = self._connection.call("GET", f"{project.resource}/packages", query).decode(list[_PackageRow])
        return [self._package(project, row) for row in reversed(rows) if row.name == name]

    def _listing(self, scope: Scope, **filters: str) -> Listing[_PackageRow]:
        query = {"package_type": "generic", **{key: value for key, value in filters.items() if value}}
        return Listing(self._connection, f"{scope.resource}/packages", query, list[_PackageRow])

    def _package(self, scope: Scope, row: _PackageRow) -> GenericPackage:
        if scope.is_group and row.project_id is None:
            raise Unavailable("GitLab's answer has an unexpected shape (a group's package has no project).")
        project = Scope(str(row.project_id)) if scope.is_group else scope
        root = urlsplit(self._connection.gitlab_url).path
        linked = (row.links.web_path or "").partition("/-/")[0].removeprefix(f"{root}/").lstrip("/")
        path = linked or row.project_path or project.path
        return GenericPackage(
            row.id, row.name, row.version or "", row.status, row.created_at.timestamp(), project, path
        )

    def files(self, package: GenericPackage) -> list[File]:
        """The package's files, oldest first. A name that was uploaded twice is there twice."""
        path = f"{package.project.resource}/packages/{package.id}/package_files"
        with _naming(package):
            rows = Listing(self._connection, path, {}, list[_FileRow]).read([Order("id")])
        return [
            File(
                id=row.id,
                name=row.file_name,
                size=row.size,
                sha256=row.file_sha256 if re.fullmatch(r"[0-9a-f]{64}", row.file_sha256 or "") else None,
                created_at=row.created_at.timestamp(),
            )
            for row in rows
        ]

    def download(self, project: Scope, name: str, version: str, file: str, sink: IO[bytes]) -> str | None:
        """Write the file to `sink`, or return the signed URL that has its bytes."""
        return self._connection.call("GET", _generic_file(project, name, version, file), sink=sink).location

    def download_status(self, project: Scope, name: str, version: str, file: str) -> int:
        """200 if the caller could download the file, or else the status of GitLab's refusal."""
        try:
            self._connection.call("HEAD", _generic_file(project, name, version, file), sink=io.BytesIO())
        except Refused as refusal:
            return refusal.http_status
        return 200

    @contextmanager
    def content(self, package: GenericPackage, file: File) -> Iterator[IO[bytes]]:
        """The bytes of exactly this upload. GitLab serves files by name, so a newer upload raises `FileChanged`."""
        with spool() as content:
            with _naming(package):
                if signed := self.download(package.project, package.name, package.version, file.name, content):
                    self._connection.fetch_signed(signed, content)
            size, digest = content.tell(), sha256_of(content)
            if file.sha256:
                is_same = digest == file.sha256
            else:
                uploads = [other for other in self.files(package) if other.name == file.name]
                is_same = size == file.size and uploads[-1:] == [file]
            if not is_same:
                message = f"The {file.name} that GitLab sent for {package} is not the one that it lists. Try again."
                raise FileChanged(message)
            yield content

    def upload(self, project: Scope, name: str, version: str, file: str, content: bytes) -> None:
        needs = "Uploading needs the Developer role and the api scope, or a deploy token's write_package_registry."
        with _explaining(needs, name):
            self._connection.call("PUT", _generic_file(project, name, version, file), body=content)

    def delete(self, package: GenericPackage, file: File) -> None:
        path = f"{package.project.resource}/packages/{package.id}/package_files/{file.id}"
        try:
            with _explaining("Deleting a package's file needs the Maintainer role and the api scope.", package.name):
                self._connection.call("DELETE", path)
        except Refused as error:
            if error.http_status != 401:  # the listing just before would have refused any other token
                raise
            raise Refused(403, f"{error} GitLab does not let a deploy token delete files.") from error

    def user_id(self) -> int:
        return self._connection.call("GET", "user").decode(_Identified).id

    def role(self, project: Scope) -> int:
        """The caller's access level, or 0. A project's own `permissions` would miss members of a shared group."""
        with suppress(Refused):
            member = self._connection.call("GET", f"{project.resource}/members/all/{self.user_id()}")
            return member.decode(_Member).access_level
        return 0

    def details(self, project: Scope) -> ProjectDetails | None:
        """The project's id and current path. GitLab does not tell them to CI job or deploy tokens."""
        with suppress(Refused):
            return self._connection.call("GET", project.resource).decode(ProjectDetails)
        return None

    def is_job(self) -> bool:
        with suppress(Refused):
            self._connection.call("GET", "job")
            return True
        return False


@contextmanager
def _naming(package: GenericPackage) -> Iterator[None]:
    """Name the release in any failure, and keep its 404 from being taken for the whole crate's."""
    try:
        yield
    except Unavailable as error:
        error.message = f"Cannot read {package}. {error.message}"
        error.args = (error.message,)
        raise
    except Refused as error:
        if error.http_status != 404:
            raise
        raise FileChanged(f"{package} was listed a moment ago, but now {error} Try again.") from error


@contextmanager
def _explaining(needs: str, name: str) -> Iterator[None]:
    """Add the cause and the remedy to the refusal of a write."""
    try:
        yield
    except Refused as error:
        if error.http_status != 403:
            raise
        rule = f"A package protection rule covers {name}. See the project's Settings > Packages and registries."
        raise Refused(403, f"{error} {rule if 'protected' in error.reason else needs}", error.reason) from error
