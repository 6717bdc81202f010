"""The workspaces in one commit, and what their manifests ask of crates.io. Cargo is never run."""

import posixpath
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from lockpoint.cargo.features import enabled_by
from lockpoint.cargo.manifest import DependencyTable, Manifest, ManifestDependency, parse_manifest
from lockpoint.cargo.semver import parse_requirement
from lockpoint.errors import LockpointError
from lockpoint.exposure.commits import MANIFEST, VENDORED, Files
from lockpoint.exposure.releases import Need

Via = tuple[str, ...]
Features = frozenset[str] | None  # None for a member, whose lockfile has all its features and dev-dependencies


@dataclass
class Workspace:
    needs: set[tuple[Need, Via]] = field(default_factory=set)
    packages: set[str] = field(default_factory=set)  # the names of those whose manifests were read
    patches: set[tuple[str, str | None]] = field(default_factory=set)  # each crate, and its version if that is known
    unknowns: set[str] = field(default_factory=set)  # what only a lockfile or Cargo could tell


class _Declared(NamedTuple):
    """One package's dependencies."""

    needs: list[Need]
    paths: list[tuple[str, frozenset[str]]]  # each folder, and the features asked of it
    unknowns: list[str]


def _join(folder: str, path: str) -> str:
    """The repository's top is the empty string."""
    joined = posixpath.normpath(posixpath.join(folder, path.replace("\\", "/")))
    return "" if joined == "." else joined


def _is_within(folder: str, outer: str) -> bool:
    return f"{folder}/".startswith(f"{outer}/") or not outer


@lru_cache(maxsize=1 << 14)
def _matches(folder: str, pattern: str) -> bool:
    parts, wanted = folder.split("/"), pattern.split("/")
    if "**" in wanted:
        return fnmatchcase(folder, pattern.replace("**/", "*"))
    return len(parts) == len(wanted) and all(map(fnmatchcase, parts, wanted))


def _table(value: str | DependencyTable) -> DependencyTable:
    return DependencyTable(version=value) if isinstance(value, str) else value


def _with_inherited(dependency: ManifestDependency, folder: str, root: str, top: Manifest) -> DependencyTable:
    """The dependency's table, with what it takes from the workspace, and with its path from the repository's top."""
    table, shared = dependency.table, top.workspace.dependencies if top.workspace else {}
    if not (table.version or table.path or table.git) and dependency.key in shared:
        inherited, folder = _table(shared[dependency.key]), root
        table = replace(
            inherited,
            features=[*inherited.features, *table.features],
            optional=table.optional,
            default_features=inherited.uses_default_features or bool(table.default_features),
        )
    return table if table.path is None else replace(table, path=_join(folder, table.path))


def _declared(manifest: Manifest, folder: str, root: str, top: Manifest, features: Features) -> _Declared:
    found = _Declared([], [], [])
    asked = enabled_by(manifest.features, manifest.features if features is None else features)
    for each in manifest.dependencies():
        table = _with_inherited(each, folder, root, top)
        if features is not None and (each.kind == "dev" or (table.optional and each.key not in asked)):
            continue
        wanted = frozenset({*table.features, *asked.get(each.key, ()), *["default"] * table.uses_default_features})
        crate = table.package or each.key
        if table.path is not None:
            found.paths.append((table.path, wanted))
        elif table.git or table.registry_index or table.registry not in (None, "crates-io"):
            found.unknowns.append(f"{crate} comes from git or another registry")
        elif parse_requirement(table.version or "") is None:
            found.unknowns.append(f"{crate} has no valid requirement")
        else:
            found.needs.append(Need(crate, table.version or "", wanted))
    return found


class WorkspaceReader:
    """Parses each distinct manifest once. `read` gives a blob's content."""

    def __init__(self, read: Callable[[str], bytes]) -> None:
        self._read = read
        self._parsed = lru_cache(maxsize=4096)(self._parse)
        self._declared = lru_cache(maxsize=4096)(self._declare)
        self._blobs: dict[str, str] = {}  # by folder, in the commit that is being read
        self._manifests: dict[str, Manifest] = {}

    def _parse(self, blob: str) -> Manifest | None:
        try:
            return parse_manifest(self._read(blob))
        except (ValueError, LockpointError):
            return None

    def _declare(self, blob: str, folder: str, root: str, root_blob: str, features: Features) -> _Declared:
        """The blobs are arguments only so that the cache can tell one commit's manifests from another's."""
        return _declared(self._manifests[folder], folder, root, self._manifests[root], features)

    def _root(self, folder: str) -> str:
        """The folder of the workspace that a package in `folder` belongs to, if that takes it as a member."""
        manifest = self._manifests.get(folder)
        if manifest and manifest.workspace:
            return folder
        if manifest and manifest.package and manifest.package.workspace:
            named = _join(folder, manifest.package.workspace)
            return named if named in self._manifests else folder
        above = folder
        while above:
            above = posixpath.dirname(above)
            if (outer := self._manifests.get(above)) and (table := outer.workspace):
                is_excluded = any(_is_within(folder, _join(above, each)) for each in table.exclude)
                if not is_excluded or any(_is_within(folder, _join(above, each)) for each in table.members):
                    return above
        return folder

    def _patches(self, root: str, workspace: Workspace) -> Iterator[str]:
        """Note the patches of crates.io, and yield the folders of those that are in the repository."""
        for key, value in self._manifests[root].patch.get("crates-io", {}).items():
            table, version = _table(value), None
            if table.path is None:
                workspace.unknowns.add(f"{key} is patched from git or another registry")
            else:
                yield (folder := _join(root, table.path))
                if (manifest := self._manifests.get(folder)) and manifest.package:
                    version = manifest.package.version
            workspace.patches.add((table.package or key, version if isinstance(version, str) else None))

    def _workspace(self, root: str, roots: dict[str, str]) -> Workspace:
        workspace, top = Workspace(), self._manifests.get(root)
        patterns = [_join(root, each) for each in top.workspace.members] if top and top.workspace else []
        listed = [each for each in roots if roots[each] == root and any(_matches(each, p) for p in patterns)]
        lacking = [each for each in patterns if each not in roots and set("*?[").isdisjoint(each)]
        patches = self._patches(root, workspace) if top else ()
        waiting = [(each, frozenset(["default"]), Via()) for each in (root, *listed, *lacking, *patches)]
        seen = set()
        for folder, asked, via in waiting:
            is_member = roots.get(folder) == root
            if (visit := (folder, None if is_member else asked)) in seen:
                continue
            seen.add(visit)
            if (manifest := self._manifests.get(folder)) is None:
                workspace.unknowns.add(f"{_join(folder, MANIFEST)} is not in the commit, or cannot be read")
            elif manifest.package:
                via = (*(() if is_member else via), manifest.package.name)
                own_root = roots[folder]
                declared = self._declared(self._blobs[folder], folder, own_root, self._blobs[own_root], visit[1])
                workspace.packages.add(manifest.package.name)
                workspace.needs.update((need, via) for need in declared.needs)
                workspace.unknowns.update(declared.unknowns)
                waiting += [(path, features, via) for path, features in declared.paths]
        return workspace

    def workspaces(self, files: Files) -> dict[str, Workspace]:
        """By the folder that holds, or would hold, the lockfile. Vendored crates are left out."""
        split = [(*posixpath.split(path), blob) for path, blob in files.items()]
        self._blobs = {folder: blob for folder, name, blob in split if name == MANIFEST}
        self._manifests = {folder: found for folder, blob in self._blobs.items() if (found := self._parsed(blob))}
        roots = {folder: self._root(folder) for folder in self._blobs}
        vendored = [folder for folder, name, _ in split if name == VENDORED]
        locked = {folder for folder, name, _ in split if name not in (MANIFEST, VENDORED)} - roots.keys()
        return {
            root: self._workspace(root, roots)
            for root in sorted({*roots.values(), *locked})
            if not any(_is_within(root, each) for each in vendored)
        }
