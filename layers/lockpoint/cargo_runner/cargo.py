"""The user's Cargo: running it, what it says about their workspace, and what kind of failure it reports."""

import re
import shutil
import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from lockpoint.cargo.lockfile import Lockfile, Package, PackageId
from lockpoint.cargo_runner.config import LOCKFILE_PATH, configured_lockfile
from lockpoint.cargo_runner.processes import run_child
from lockpoint.errors import Code, LockpointError, Remedy
from lockpoint.recipes.recipe import Recipe
from lockpoint.urls import redact

_NO_CREDENTIALS = re.compile(
    r"no token found|token rejected|require a credential-provider|no credential providers|credential provider `"
    r"|failed to authenticate|Authentication failed|could not read Username|Permission denied \(publickey"
    r"|, got 40[13]\b"
)
_UNREACHABLE = re.compile(r"failed to (clone|fetch) into|failed to fetch `|network failure|download of \S+ failed")
_UNRESOLVABLE = re.compile(
    r"failed to select a version|no matching (package|version)|cyclic package dependency|package collision"
    r"|patch (for `.*` in `.*` )?(did not resolve|location `.*` (does not|contains))|checksum for `.*` "
)
_MISSING = re.compile(r"(?:no matching package (?:named|found\s.*?)|a version for the requirement) `([\w+-]+)")


class CargoFailed(LockpointError):
    """Cargo exited with an error. `said` is its message, without credentials."""

    def __init__(self, stderr: str) -> None:
        start = re.search(r"^error\b", stderr, re.MULTILINE)
        self.said = redact(stderr[start.start() if start else 0 :].strip())[:4000]
        if _NO_CREDENTIALS.search(self.said):
            summary = (
                "Cargo has no credentials that a registry or git repository of this project accepts. "
                "Set them up as for a build, and try again. Cargo said"
            )
            super().__init__("unauthorized", f"{summary}:\n{self.said}")
        else:
            code: Code = "upstream_unavailable" if _UNREACHABLE.search(self.said) else "not_reproduced"
            super().__init__(code, f"Cargo failed:\n{self.said}")

    @property
    def is_unresolvable(self) -> bool:
        """Whether Cargo read every source, and found that the requirements cannot be met."""
        return self.code == "not_reproduced" and _UNRESOLVABLE.search(self.said) is not None

    @property
    def missing_crates(self) -> list[str]:
        """The crates of which Cargo found no version, or none that matches."""
        return _MISSING.findall(self.said)


class _Dependency(msgspec.Struct):
    name: str
    req: str
    kind: str | None = None
    source: str | None = None

    @property
    def is_packaged(self) -> bool:
        """`cargo package` drops a dev-dependency that has a path or a git URL, and no version."""
        return self.kind != "dev" or self.req != "*" or (self.source or "").startswith(("registry+", "sparse+"))


class Member(msgspec.Struct):
    name: str
    version: str
    manifest_path: str
    dependencies: list[_Dependency]


@dataclass(frozen=True)
class Workspace:
    root: Path
    target: Path
    lockfile: Path
    members: dict[str, Member]  # by name

    @property
    def manifests(self) -> list[Path]:
        return [self.root / "Cargo.toml", *(Path(member.manifest_path) for member in self.members.values())]

    def may_package(self, recipe: Recipe, lockfile: Lockfile) -> bool:
        """Whether the recipe, which is not that of the workspace's `lockfile`, may be that of a member's `.crate`."""
        if len(lockfile.packages) == len(lockfile.from_crates_io) + 1:
            return False  # the crate would lock just the same
        for member in self.members.values():
            needs = tuple(PackageId(each.name, "", "any") for each in member.dependencies if each.is_packaged)
            packages = dict.fromkeys(needs, Package(None))
            packages[PackageId(member.name, member.version, "")] = Package(None)._replace(dependencies=needs)
            if recipe.fingerprint_of(Lockfile(recipe.format, packages, ())).workspace == recipe.expected.workspace:
                return True
        return False


class _Metadata(msgspec.Struct):
    workspace_root: str
    target_directory: str
    packages: list[Member]


def _rustup_toolchain(folder: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """The variable that keeps rustup on the toolchain of `folder`, since Cargo will run in a scratch one."""
    rustup = shutil.which("rustup", path=environment.get("PATH"))
    shown = rustup and _output([rustup, "show", "active-toolchain"], environment, folder, check=False).strip()
    return {"RUSTUP_TOOLCHAIN": shown.decode().splitlines()[0].partition(" (")[0]} if shown else {}


def _output(command: Sequence[str], environment: Mapping[str, str], folder: Path, check: bool = True) -> bytes:
    finished = run_child(command, environment, folder, capture=True)
    if finished.received:
        signal.raise_signal(finished.received)
    if finished.status and check:
        raise CargoFailed(finished.stderr.decode(errors="replace"))
    return b"" if finished.status else finished.stdout


class Cargo:
    """A Cargo command and its version. It keeps to the toolchain that rustup picks in `folder`."""

    def __init__(self, command: Sequence[str], folder: Path, environment: Mapping[str, str]) -> None:
        found = shutil.which(command[0], path=environment.get("PATH"))
        if found is None:
            raise LockpointError(
                "invalid_request", f"Cannot find {command[0]}. Is Cargo installed?", remedy=Remedy.NAME_CARGO
            )
        self.path = str(Path(found).absolute())
        self._command = [self.path, *command[1:]]
        self._toolchain = _rustup_toolchain(folder, environment)
        self._environment = environment
        version = re.match(rb"cargo ((\d+)\.(\d+)\S*)", self.run(["--version"], folder))
        if version is None:
            raise LockpointError("invalid_request", f"{command[0]} is not Cargo.")
        self.version_text = version[1].decode()
        self.version = (int(version[2]), int(version[3]))
        self.speaks_sparse = self.version >= (1, 68)

    def run(self, arguments: Sequence[str], folder: Path, environment: Mapping[str, str] | None = None) -> bytes:
        variables = {**(environment or self._environment), **self._toolchain, "CARGO_TERM_COLOR": "never"}
        return _output([*self._command, *arguments], variables, folder)

    def metadata(self, folder: Path, manifest: Path | None = None) -> bytes:
        """What `cargo metadata` says of the workspace of `manifest`, or else of `folder`. Nothing is resolved."""
        where = ["--manifest-path", str(manifest)] if manifest else []
        try:
            return self.run(["metadata", "--no-deps", "--format-version", "1", *where], folder)
        except CargoFailed as error:
            raise LockpointError(
                "invalid_request", f"Cargo finds no workspace that it can read:\n{error.said}"
            ) from error

    def workspace(self, folder: Path, manifest: Path | None = None) -> Workspace:
        metadata = msgspec.json.decode(self.metadata(folder, manifest), type=_Metadata)
        root, members = Path(metadata.workspace_root), {member.name: member for member in metadata.packages}
        return Workspace(root, Path(metadata.target_directory), root / "Cargo.lock", members)

    def users_workspace(self, folder: Path, manifest: Path | None = None) -> Workspace:
        """The workspace, with the lockfile that `resolver.lockfile-path` names, if this Cargo obeys that setting."""
        workspace = self.workspace(folder, manifest)
        if lockfile := configured_lockfile(folder, self._environment):
            probe = ["metadata", "--no-deps", "--manifest-path", str(workspace.root / "Cargo.toml")]
            try:
                self.run(probe, folder, {**self._environment, LOCKFILE_PATH: "not-a-lockfile"})
            except CargoFailed:  # only a Cargo that obeys the setting minds a wrong value
                return replace(workspace, lockfile=lockfile)
        return workspace


def project_folder(manifest: Path | None) -> Path:
    """The folder that a manifest, a lockfile or a folder stands for. By default it is the current one."""
    if manifest is None or manifest.is_dir():
        return (manifest or Path()).resolve()
    if manifest.name not in ("Cargo.toml", "Cargo.lock") or not manifest.exists():
        raise LockpointError("invalid_request", f"{manifest} is not a Cargo.toml or a folder.")
    return manifest.parent.resolve()
