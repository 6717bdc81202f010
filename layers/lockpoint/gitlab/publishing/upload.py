"""The body of `cargo publish`, and the `metadata.json` that is made from it."""

import io
import re
from dataclasses import dataclass

import msgspec
from msgspec import Struct

from lockpoint.cargo.semver import parse_version
from lockpoint.errors import LockpointError
from lockpoint.gitlab import addresses
from lockpoint.gitlab.errors import InvalidRelease
from lockpoint.gitlab.model import METADATA
from lockpoint.gitlab.registry import Session
from lockpoint.gitlab.releases.metadata import (
    CRATES_IO_INDEX,
    DeclaredDependency,
    DescribedPackage,
    Extras,
    read_crate,
    read_metadata,
    reading,
    registry_url,
    write_metadata,
)
from lockpoint.gitlab.scope import Scope

_RECORDED_PACKAGES = 20


class _PublishedDependency(Struct, kw_only=True):
    name: str
    version_req: str
    features: list[str]
    optional: bool
    default_features: bool
    target: str | None = None
    kind: str | None = None
    registry: str | None = None  # None is the registry that is published to
    explicit_name_in_toml: str | None = None


class _Published(Struct, kw_only=True):
    name: str
    vers: str
    deps: list[_PublishedDependency]
    features: dict[str, list[str]]
    links: str | None = None
    rust_version: str | None = None
    description: str | None = None
    license: str | None = None


@dataclass(frozen=True)
class Upload:
    scope: Scope
    base_url: str
    package: DescribedPackage
    crate: bytes

    @property
    def registries(self) -> list[str]:
        """The index URLs of the dependencies that are not from crates.io."""
        return sorted({each.registry for each in self.package.dependencies if each.registry})

    def metadata(self, session: Session) -> bytes:
        """The release's `metadata.json`, with a marker for each of this registry's indexes that it names."""
        here, settings = self.scope.index_url(self.base_url), session.settings
        extras = Extras(
            registries={here: addresses.marker(self.scope) if self.scope.is_group else addresses.OWN_PROJECT}
        )
        for url in self.registries:
            if url == here or not (scope := addresses.named_scope(url, self.base_url, settings)):
                continue
            extras.registries[url] = addresses.marker(scope)
            if not scope.is_group and not scope.is_id:
                crates = {each.name for each in self.package.dependencies if each.registry == url}
                _identify(session, scope, crates, extras)
        return write_metadata(self.package, here, extras)


def _identify(session: Session, project: Scope, crates: set[str], extras: Extras) -> None:
    """Record what tells the project from one that takes its path later. GitLab does not tell its id to a CI job."""
    url = f"{session.settings.gitlab_url}/{project}"
    if project_id := session.catalog.project_id(project):
        extras.project_ids[url] = project_id
    elif session.catalog.current_path(project):
        for crate in sorted(crates):
            if packages := session.catalog.named(project, crate):
                extras.package_ids[f"{url}#{crate}"] = [each.id for each in packages[-_RECORDED_PACKAGES:]]


def _declared(dependency: _PublishedDependency, here: str) -> DeclaredDependency:
    url = registry_url(dependency.registry or here)
    return DeclaredDependency(
        name=dependency.name,
        source=url if url.startswith("sparse+") else f"registry+{url}",
        req=dependency.version_req,
        kind=None if dependency.kind == "normal" else dependency.kind,
        rename=dependency.explicit_name_in_toml,
        optional=dependency.optional,
        uses_default_features=dependency.default_features,
        features=dependency.features,
        target=dependency.target,
        registry=None if url == CRATES_IO_INDEX else url,
    )


def _described(published: _Published, here: str) -> DescribedPackage:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", published.name):
        raise ValueError("a crate's name has up to 64 ASCII letters, digits, `-` and `_`")
    if parse_version(published.vers) is None:
        raise ValueError("its version is not a semantic version")
    return DescribedPackage(
        name=published.name,
        version=published.vers,
        dependencies=[_declared(each, here) for each in published.deps],
        features=published.features,
        links=published.links,
        rust_version=published.rust_version,
        description=published.description,
        license=published.license,
    )


def _next_part(stream: io.BytesIO) -> bytes:
    length = int.from_bytes(stream.read(4), "little")
    data = stream.read(length)
    if not length or len(data) < length:
        raise ValueError("it is cut short")
    return data


def parse_upload(body: bytes, scope: Scope, base_url: str) -> Upload:
    """Read a publish. Whatever the index would later skip is refused, since that version could not be used again."""
    here = scope.index_url(base_url)
    try:
        with reading("the request"):
            stream = io.BytesIO(body)
            published, crate = _next_part(stream), _next_part(stream)
            package = _described(msgspec.json.decode(published, type=_Published), here)
        written = write_metadata(package, here, Extras())
        read_metadata(METADATA, io.BytesIO(written), package.name, package.version)
        read_crate(io.BytesIO(crate), package.name, package.version)
    except InvalidRelease as error:
        raise LockpointError("invalid_request", f"Cannot publish: {error}.") from error
    return Upload(scope, base_url, package, crate)
