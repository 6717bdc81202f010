"""GitLab's packages and files, and the releases that they make in gitlab-cargo-shim's layout.

The cache stores `File`, `Contents`, `PublishedEntry` and `Metadata` as JSON. Their field names are part of its format.
"""

import hashlib
from collections.abc import Sequence

from msgspec import Struct

from lockpoint.cargo.index_entry import Dependency
from lockpoint.gitlab.scope import Scope

METADATA = "metadata.json"
COMPRESSED_METADATA = "metadata.json.zst"
YANKED = "yanked"
YANK_MARKER = b"Yanked with lockpoint.\n"


def crate_file_name(name: str, version: str) -> str:
    return f"{name}-{version}.crate"


def fold_name(name: str) -> str:
    """The form that all spellings of a crate's name share: lower case, with `-` for `_`."""
    return name.lower().replace("_", "-")


def without_build(version: str) -> str:
    """The version without `+build`. Cargo cannot tell apart versions that differ only there."""
    return version.partition("+")[0]


class GenericPackage(Struct, frozen=True, gc=False):
    id: int
    name: str
    version: str
    status: str
    created_at: float
    project: Scope  # as API calls name it: by id in a group's listing, and otherwise as the caller did
    project_path: str  # the project's current path

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    @property
    def crate_file(self) -> str:
        return crate_file_name(self.name, self.version)


class File(Struct, frozen=True, gc=False):
    id: int
    name: str
    size: int
    sha256: str | None
    created_at: float

    def holds(self, content: bytes) -> bool:
        return self.sha256 == hashlib.sha256(content).hexdigest()


class Contents(Struct, frozen=True, gc=False):
    """The files of a package that count. Of a name that was uploaded twice, that is the later upload."""

    crate: File | None
    checksum: str | None
    metadata: File | None
    yanked: bool
    changed_at: float  # the newest file's time, since an upload does not change the package's own times

    @classmethod
    def of(cls, package: GenericPackage, files: Sequence[File]) -> "Contents":
        def latest(*names: str) -> File | None:
            return max((file for file in files if file.name in names), key=lambda file: file.id, default=None)

        crate = latest(package.crate_file)
        return cls(
            crate=crate,
            checksum=crate.sha256 if crate else None,
            metadata=latest(METADATA, COMPRESSED_METADATA),
            yanked=latest(YANKED) is not None,
            changed_at=max((file.created_at for file in files), default=package.created_at),
        )

    @property
    def source(self) -> File | None:
        """The file that the index entry comes from. Without a `.crate` there is no release."""
        return self.crate and (self.metadata or self.crate)


class PublishedEntry(Struct):
    """The part of an index entry that the publisher decides.

    A dependency's `registry` is the URL that it was published with, or a marker from `addresses.py`.
    """

    deps: list[Dependency]
    features: dict[str, list[str]]
    links: str | None
    rust_version: str | None


class Metadata(Struct, omit_defaults=True):
    """What one file says about a release: an `entry`, or the `problem` that rules the release out.

    It is cached, so it holds nothing that depends on the caller, the route or the settings.
    """

    entry: PublishedEntry | None = None
    description: str | None = None
    problem: str = ""
    # The marker for each index URL that one replaced. None in items that earlier releases cached.
    markers: dict[str, str] | None = None
    # The id of each dependency's project, by its URL in GitLab at the time of the publish.
    project_ids: dict[str, int] = {}
    # Where GitLab did not tell that id: the ids of the dependency's own packages, by that URL, `#` and its name.
    package_ids: dict[str, list[int]] = {}


class LoadedRelease(Struct, frozen=True):
    package: GenericPackage
    contents: Contents
    metadata: Metadata

    @property
    def is_valid(self) -> bool:
        return self.metadata.entry is not None

    @property
    def is_usable(self) -> bool:
        """Whether Cargo would choose it for a new lockfile."""
        return self.is_valid and not self.contents.yanked
