"""`metadata.json`, which is the output of `cargo metadata`. The index reads it, and a publish writes it."""

import json
import re
from typing import IO

import msgspec
import zstandard
from msgspec import UNSET, Struct

from lockpoint.cargo.index_entry import Dependency
from lockpoint.gitlab.errors import InvalidRelease
from lockpoint.gitlab.model import COMPRESSED_METADATA, Metadata, PublishedEntry
from lockpoint.gitlab.releases.entry import checked, reading, registry_url

MAX_BYTES = 64 << 20


class DeclaredDependency(Struct, kw_only=True):
    name: str
    source: str | None = None
    req: str
    kind: str | None = None
    rename: str | None = None
    optional: bool
    uses_default_features: bool
    features: list[str]
    target: str | None = None
    registry: str | None = None


class DescribedPackage(Struct, kw_only=True):
    name: str
    version: str
    dependencies: list[DeclaredDependency]
    features: dict[str, list[str]]
    links: str | None = None
    rust_version: str | None = None
    description: str | None = None
    license: str | None = None


class Extras(Struct):
    """What lockpoint adds to the file, so that a release outlives a change of address and a project's move."""

    format: int = 1
    registries: dict[str, str] = {}  # the marker for each of this registry's URLs
    project_ids: dict[str, int] = {}  # by the project's URL in GitLab, since ids mean nothing on another GitLab
    package_ids: dict[str, list[int]] = {}  # as in `Metadata`


class _Document(Struct):
    packages: list[dict[str, object]]  # the whole dependency graph, of which only one package has to be valid
    lockpoint: Extras = msgspec.field(default_factory=Extras)


def _load(file_name: str, content: IO[bytes]) -> _Document:
    if file_name == COMPRESSED_METADATA:
        content = zstandard.ZstdDecompressor().stream_reader(content, read_across_frames=True)
    try:
        data = content.read(MAX_BYTES + 1)
    except zstandard.ZstdError as error:
        raise ValueError(error) from error
    if len(data) > MAX_BYTES:
        raise ValueError(f"it is over {MAX_BYTES >> 20} MiB")
    if not data.strip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n"):  # nothing but white space, in any encoding
        raise InvalidRelease(f"{file_name} is empty, as it is when `cargo metadata` fails")
    # The standard library's parser also takes the UTF-16 or byte-order mark that PowerShell's `>` writes.
    return msgspec.convert(json.loads(data), _Document)


def _is_published(dependency: DeclaredDependency) -> bool:
    """Whether packaging keeps the dependency. It drops a path or git dev-dependency that has no version."""
    from_registry = (dependency.source or "").startswith(("registry+", "sparse+"))
    return from_registry or dependency.kind != "dev" or dependency.req != "*"


def _dependency(declared: DeclaredDependency, markers: dict[str, str]) -> Dependency:
    url = registry_url(declared.registry)
    return Dependency(
        name=declared.rename or declared.name,
        package=declared.name if declared.rename else UNSET,
        req=declared.req,
        features=declared.features,
        optional=declared.optional,
        default_features=declared.uses_default_features,
        target=declared.target,
        kind=declared.kind or "normal",
        registry=markers.get(url, url),
    )


def read(file_name: str, content: IO[bytes], name: str, version: str) -> Metadata:
    with reading(file_name):
        document = _load(file_name, content)
        found = [each for each in document.packages if (each.get("name"), each.get("version")) == (name, version)]
        if not found:
            raise InvalidRelease(f"{file_name} does not describe {name} {version}")
        # The graph can hold published copies of this very crate. The local one has no source.
        package = msgspec.convert(min(found, key=lambda each: each.get("source") is not None), DescribedPackage)
        extras = document.lockpoint
        published = list(filter(_is_published, package.dependencies))
        deps = [_dependency(each, extras.registries) for each in published]
        # Cargo ignores a version whose features name a dependency that it lacks.
        kept = {each.name for each in deps}
        features = {
            feature: [value for value in values if "/" not in value or re.split("[?/]", value)[0] in kept]
            for feature, values in package.features.items()
        }
        urls = {registry_url(each.registry) for each in published}
        markers = {url: marker for url, marker in extras.registries.items() if url in urls}
        entry = PublishedEntry(deps, features, package.links, package.rust_version)
        description = package.description or None
        return checked(Metadata(entry, description, "", markers, extras.project_ids, extras.package_ids))


def write(package: DescribedPackage, index_url: str, extras: Extras) -> bytes:
    """A file about this one package, with the other fields that gitlab-cargo-shim's parser requires."""
    package_id = f"{index_url}#{package.name}@{package.version}"
    return msgspec.json.encode(
        {
            "version": 1,
            "packages": [
                {**msgspec.structs.asdict(package), "id": package_id, "targets": [], "manifest_path": "Cargo.toml"}
            ],
            "workspace_members": [package_id],
            "workspace_root": ".",
            "target_directory": "target",
            "lockpoint": extras,
        }
    )
