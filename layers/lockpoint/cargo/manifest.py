"""The one reader of Cargo.toml: a package's name and version, its dependencies, and its workspace."""

from collections.abc import Iterator
from typing import Literal

import msgspec
from msgspec import Struct, field

from lockpoint.cargo.source import Source
from lockpoint.errors import LockpointError
from lockpoint.toml import parse_toml

MAX_BYTES = 8 << 20

DependencyKind = Literal["normal", "dev", "build"]


class Inherited(Struct):
    """A value that the workspace's manifest gives, as in `version.workspace = true`."""

    workspace: bool


class PackageTable(Struct, rename="kebab"):
    name: str
    version: str | Inherited | None = None
    rust_version: str | Inherited | None = None
    links: str | None = None
    description: str | Inherited | None = None
    workspace: str | None = None  # the path to the workspace's root


class DependencyTable(Struct, rename="kebab", gc=False):
    version: str | None = None
    package: str | None = None
    path: str | None = None
    git: str | None = None
    branch: str | None = None
    tag: str | None = None
    rev: str | None = None
    registry: str | None = None
    registry_index: str | None = None
    features: list[str] = []
    optional: bool = False
    default_features: bool | None = None
    old_default_features: bool | None = field(name="default_features", default=None)

    @property
    def uses_default_features(self) -> bool:
        return (self.old_default_features if self.default_features is None else self.default_features) is not False

    @property
    def git_source(self) -> Source | None:
        if self.git is None:
            return None
        for kind, reference in (("branch", self.branch), ("tag", self.tag), ("rev", self.rev)):
            if reference is not None:
                return Source("git", self.git, kind, reference)
        return Source("git", self.git)


_Section = dict[str, str | DependencyTable]


class ManifestDependency(Struct, gc=False):
    key: str
    table: DependencyTable
    kind: DependencyKind = "normal"
    target: str | None = None

    @property
    def crate(self) -> str:
        """The real name, which differs from `key` for a renamed dependency."""
        return self.table.package or self.key


def _listed(
    section: _Section, kind: DependencyKind = "normal", target: str | None = None
) -> Iterator[ManifestDependency]:
    for key, value in section.items():
        yield ManifestDependency(key, DependencyTable(version=value) if isinstance(value, str) else value, kind, target)


class _Sections(Struct):
    """Editions before 2024 also take the spellings with `_`."""

    normal: _Section = field(name="dependencies", default_factory=dict)
    dev: _Section | None = field(name="dev-dependencies", default=None)
    old_dev: _Section = field(name="dev_dependencies", default_factory=dict)
    build: _Section | None = field(name="build-dependencies", default=None)
    old_build: _Section = field(name="build_dependencies", default_factory=dict)

    def declared(self, target: str | None) -> Iterator[ManifestDependency]:
        yield from _listed(self.normal, "normal", target)
        yield from _listed(self.old_dev if self.dev is None else self.dev, "dev", target)
        yield from _listed(self.old_build if self.build is None else self.build, "build", target)


class WorkspaceTable(Struct):
    members: list[str] = []
    exclude: list[str] = []
    dependencies: _Section = {}


class Manifest(_Sections):
    package: PackageTable | None = None
    project: PackageTable | None = None  # what Cargo before 2022 also took for `package`
    workspace: WorkspaceTable | None = None
    features: dict[str, list[str]] = {}
    target: dict[str, _Sections] = {}
    patch: dict[str, _Section] = {}
    replace: _Section = {}

    def __post_init__(self) -> None:
        self.package = self.package or self.project

    def dependencies(self) -> Iterator[ManifestDependency]:
        """The package's own dependencies: first those for every target, and then those for one."""
        yield from self.declared(None)
        for target, sections in self.target.items():
            yield from sections.declared(target)

    def replacements(self) -> Iterator[ManifestDependency]:
        """The entries of `[replace]`, whose keys are package ids such as `log:0.4.8` or `URL#log@0.4.8`."""
        for each in _listed(self.replace):
            yield ManifestDependency(each.key.rpartition("#")[2].replace("@", ":").partition(":")[0], each.table)

    def references(self) -> Iterator[ManifestDependency]:
        """Every entry that names a crate: dependencies, the workspace's dependencies, patches and replacements."""
        yield from self.dependencies()
        yield from _listed(self.workspace.dependencies if self.workspace else {})
        for section in self.patch.values():
            yield from _listed(section)
        yield from self.replacements()


def parse_manifest(data: bytes) -> Manifest:
    """Parse a Cargo.toml. Raises `ValueError` for what is not a manifest, and `too_large` past the limits."""
    if len(data) > MAX_BYTES:
        raise LockpointError("too_large", f"A Cargo.toml may have at most {MAX_BYTES >> 20} MiB.")
    return msgspec.convert(parse_toml(data.decode("utf-8-sig")), Manifest)
