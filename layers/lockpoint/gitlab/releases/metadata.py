"""What a release's files say about it: `metadata.json`, which is the output of `cargo metadata`, or the `.crate`."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import msgspec
import zstandard
from msgspec import UNSET, Struct

from lockpoint.cargo import manifest
from lockpoint.cargo.crate_file import read_member
from lockpoint.cargo.index_entry import Dependency
from lockpoint.cargo.names import CRATES_IO, is_crate_name
from lockpoint.cargo.semver import parse_requirement
from lockpoint.errors import LockpointError
from lockpoint.gitlab.errors import InvalidRelease
from lockpoint.gitlab.model import COMPRESSED_METADATA, Metadata, PublishedEntry
from lockpoint.urls import redact

CRATES_IO_INDEX = CRATES_IO.removeprefix("registry+")
MAX_METADATA_BYTES = 64 << 20


@contextmanager
def reading(what: str) -> Iterator[None]:
    """Turn any fault in the file called `what` into an `InvalidRelease`."""
    try:
        yield
    except InvalidRelease:
        raise
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        if missing := re.match(r"Object missing required field `(.+?)`", str(error)):
            raise InvalidRelease(f"{what} lacks the field '{missing[1]}'") from error
        raise InvalidRelease(f"{what} is invalid: {str(error)[:200]}") from error


def registry_url(url: str | None) -> str:
    """A dependency's index URL without any password. None means crates.io.

    The shim had CI jobs put their token into the index URL, from where `cargo metadata` copied it.
    An SSH user without a password stays, since it is not a secret and is part of the registry's identity.
    """
    return redact(url or CRATES_IO_INDEX)


def _check_dependency(dependency: Dependency) -> None:
    if not is_crate_name(dependency.name) or not is_crate_name(dependency.crate):
        raise ValueError("a dependency's name is not a crate name")
    if parse_requirement(dependency.req) is None:
        raise ValueError(f"the requirement on {dependency.crate} is not a version requirement")
    if dependency.kind not in ("normal", "dev", "build"):
        raise ValueError(f"the dependency on {dependency.crate} is of an unknown kind")


def _checked(metadata: Metadata) -> Metadata:
    """Raise `ValueError` unless Cargo can read the entry, since one bad release would break its crate's index file."""
    assert metadata.entry
    for dependency in metadata.entry.deps:
        _check_dependency(dependency)
    rust_version = metadata.entry.rust_version
    if rust_version is not None and not re.fullmatch(r"[0-9]+(\.[0-9]+){0,2}", rust_version):
        raise ValueError("`rust_version` is not a Rust version")
    msgspec.json.encode(metadata)  # refuses half a surrogate pair now, and not when the whole index file is written
    return metadata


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
        data = content.read(MAX_METADATA_BYTES + 1)
    except zstandard.ZstdError as error:
        raise ValueError(error) from error
    if len(data) > MAX_METADATA_BYTES:
        raise ValueError(f"it is over {MAX_METADATA_BYTES >> 20} MiB")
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


def read_metadata(file_name: str, content: IO[bytes], name: str, version: str) -> Metadata:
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
        return _checked(Metadata(entry, description, "", markers, extras.project_ids, extras.package_ids))


def write_metadata(package: DescribedPackage, index_url: str, extras: Extras) -> bytes:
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


def _manifest_dependency(declared: manifest.ManifestDependency) -> Dependency:
    table = declared.table
    if table.version is None:
        raise ValueError(f"the dependency on {declared.key} has no 'version'; build it with `cargo package`")
    if table.registry and not table.registry_index:
        raise ValueError(f"{declared.key} names a registry without its URL; build it with `cargo package`")
    return Dependency(
        name=declared.key,
        package=table.package or UNSET,
        req=table.version,
        features=table.features,
        optional=table.optional,
        default_features=table.uses_default_features,
        target=declared.target,
        kind=declared.kind,
        registry=registry_url(table.registry_index),
    )


def _manifest(crate: IO[bytes]) -> manifest.Manifest:
    try:
        text = read_member(crate, "Cargo.toml", manifest.MAX_BYTES)
        if text is None:
            raise ValueError("it holds no Cargo.toml")
        return manifest.parse_manifest(text)
    except LockpointError as error:
        # Keep only the cause. The advice after it is for people who sent a lockfile.
        raise ValueError(error.message.rpartition(". ")[0] or error.message.rstrip(".")) from error


def read_crate(crate: IO[bytes], name: str, version: str) -> Metadata:
    """From the normalised `Cargo.toml` that packaging puts into the `.crate`."""
    with reading("the .crate"):
        parsed = _manifest(crate)
        package = parsed.package
        if not package or (package.name, package.version) != (name, version):
            raise ValueError(f"its Cargo.toml is not that of {name} {version}")
        if isinstance(package.rust_version, manifest.Inherited) or isinstance(package.description, manifest.Inherited):
            raise ValueError("its Cargo.toml inherits from a workspace; build it with `cargo package`")
        deps = [_manifest_dependency(d) for d in parsed.dependencies() if d.table.version or d.kind != "dev"]
        entry = PublishedEntry(deps, parsed.features, package.links, package.rust_version)
        return _checked(Metadata(entry, package.description or None, markers={}))
