"""What a project's own manifests require, and on which lines. A lockfile does not say."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from lockpoint.cargo.features import enabled_by
from lockpoint.cargo.manifest import MAX_BYTES, DependencyTable, Manifest, ManifestDependency, parse_manifest
from lockpoint.errors import LockpointError

_MAX_MANIFESTS = 2_000
_HEADER_OR_KEY = re.compile(r"\s*(?:\[+(?P<header>[^\]#]*)\]|(?P<key>[\w.\"' -]+)=)")


class Declared(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One dependency of one of the project's own packages."""

    dependent: str
    crate: str
    requirement: str
    features: tuple[str, ...] = ()
    default_features: bool = True
    manifest: str  # the path from the lockfile's folder
    line: int


class _File:
    def __init__(self, folder: Path, root: Path) -> None:
        with (folder / "Cargo.toml").open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        self.manifest: Manifest = parse_manifest(data)
        self.name = Path(os.path.relpath(folder / "Cargo.toml", root)).as_posix()
        self._lines = data.decode("utf-8-sig").split("\n")
        self._starts: dict[tuple[str, str], list[int]] = {}  # by the name of the table, and the dependency's key
        table: list[str] = []
        for number, line in enumerate(self._lines):
            if match := _HEADER_OR_KEY.match(line):
                parts = [part.strip("\"' \t") for part in (match["header"] or match["key"] or "").split(".")]
                table, path = (parts, parts) if match["header"] else (table, table + parts)
                for index, part in enumerate(path[:-1]):
                    if part.endswith("dependencies"):
                        section = "workspace" if path[0] == "workspace" else part.replace("_", "-")
                        self._starts.setdefault((section, path[index + 1]), []).append(number)

    def line_of(self, section: str, key: str, requirement: str) -> int:
        """The line that has the requirement, or else where the entry starts. TOML's parser keeps no positions."""
        numbers = self._starts.get((section, key), [0])
        quoted = re.compile(f"[\"']{re.escape(requirement)}[\"']")
        return next((each for each in numbers if quoted.search(self._lines[each])), numbers[0]) + 1


def _open(folder: Path, root: Path, within: Path | None) -> _File | None:
    """None for a manifest that is missing or broken. Its package's requirements are then unknown."""
    try:
        if within and not Path(os.path.realpath(folder / "Cargo.toml")).is_relative_to(within):
            return None
        return _File(folder, root) if (folder / "Cargo.toml").is_file() else None
    except (OSError, ValueError, LockpointError):
        return None


def _members(root: Path, manifest: Manifest) -> Iterator[Path]:
    for pattern in manifest.workspace.members if manifest.workspace else ():
        is_glob = not set("*?[").isdisjoint(pattern) and not Path(pattern).is_absolute()
        try:
            yield from sorted(root.glob(pattern)) if is_glob else [root / pattern]
        except (OSError, ValueError):
            continue


def _declared(file: _File, top: _File, dependent: str, dependency: ManifestDependency) -> Declared | None:
    table, section = (
        dependency.table,
        "dependencies" if dependency.kind == "normal" else f"{dependency.kind}-dependencies",
    )
    own = file.manifest.features  # a lockfile has them all on
    features = [*table.features, *sorted(enabled_by(own, own).get(dependency.key, ()))]
    shared = top.manifest.workspace.dependencies if top.manifest.workspace else {}
    if not (table.version or table.path or table.git) and (inherited := shared.get(dependency.key)):
        table = DependencyTable(version=inherited) if isinstance(inherited, str) else inherited
        file, section, features = top, "workspace", [*features, *table.features]
    if not table.version or table.path or table.git:
        return None
    return Declared(
        dependent=dependent,
        crate=table.package or dependency.key,
        requirement=table.version,
        features=tuple(features),
        default_features=table.uses_default_features,
        manifest=file.name,
        line=file.line_of(section, dependency.key, table.version),
    )


def read_requirements(root: Path, within: Path | None = None) -> list[Declared]:
    """What the workspace in the folder `root` requires of registries: its members, and the paths that they name.

    A stranger's manifests are read only `within` a folder.
    """
    if (top := _open(root, root, within)) is None:
        return []
    found: list[Declared] = []
    waiting, seen = [root, *_members(root, top.manifest)], set[str]()
    while waiting and len(seen) < _MAX_MANIFESTS:
        folder = waiting.pop()
        if (normal := os.path.abspath(folder)) in seen:  # noqa: PTH100 (Cargo does not resolve links here either)
            continue
        seen.add(normal)
        if file := top if folder == root else _open(folder, root, within):
            waiting += [folder / each.table.path for each in file.manifest.references() if each.table.path]
            if package := file.manifest.package:
                found += filter(None, (_declared(file, top, package.name, d) for d in file.manifest.dependencies()))
    return found
