"""Getting a lockfile back from its recipe, or from an encoded lockfile."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from lockpoint.cargo.lockfile import Lockfile, parse_lockfile
from lockpoint.cargo_runner.cargo import Cargo, CargoFailed, project_folder
from lockpoint.cargo_runner.config import configured_lockfile
from lockpoint.cargo_runner.index import Host, open_index
from lockpoint.cargo_runner.manifests import package_names, workspace_root
from lockpoint.cargo_runner.processes import cleaning_up_on_signals
from lockpoint.cargo_runner.resolver import Resolver
from lockpoint.errors import LockpointError, Remedy
from lockpoint.queries.encoding import decode_from
from lockpoint.recipes.encoded.codec import commit_of, encoded_in
from lockpoint.restore.diagnosis import between, mismatch
from lockpoint.restore.saving import existing_lockfile, save_file


@dataclass(frozen=True)
class Restored:
    path: Path
    commit: str | None  # None for an encoded lockfile with no crates.io package
    packages: int
    checked: bool  # False for a bare commit or time, which has no digest to check
    changed: bool = True  # False if the right lockfile was there already


def _means_the_same(first: Lockfile, second: Lockfile) -> bool:
    """Whether two lockfiles differ at most in comments, line endings and order."""
    first, second = first.as_written(), second.as_written()
    return (
        first.format == second.format
        and sorted(first.unused_patches) == sorted(second.unused_patches)
        and not between(first, second)
        and not between(second, first)
    )


def _save(path: Path, data: bytes) -> None:
    with suppress(OSError):  # `resolver.lockfile-path` may name a new folder. Saving reports any failure
        path.parent.mkdir(parents=True, exist_ok=True)
    save_file(path, data)


def _resolve(host: Host, target: str, folder: Path, cargo_command: str) -> Restored:
    index, recipe = open_index(host, target)
    cargo = Cargo([cargo_command], folder, host.environment)
    workspace = cargo.users_workspace(folder)
    try:
        text = Resolver(cargo, workspace, index).reproduce(recipe)
    except CargoFailed as error:
        error.remedy = Remedy.VERIFY if recipe and error.is_unresolvable else None
        raise
    lockfile, existing = parse_lockfile(text), existing_lockfile(workspace.lockfile)
    if recipe and not recipe.describes(lockfile):
        raise mismatch(recipe, lockfile, existing)
    changed = not (existing and _means_the_same(existing, lockfile))
    if changed:
        _save(workspace.lockfile, text)
    return Restored(workspace.lockfile, index.commit, len(lockfile.packages), recipe is not None, changed)


def _decode(host: Host, encoded: str, folder: Path, cargo_command: str) -> Restored:
    """Write the exact bytes. Cargo is run only to ask whether it obeys `resolver.lockfile-path`."""
    data = decode_from(host.backend, encoded)
    root, lockfile = workspace_root(folder), parse_lockfile(data)
    path = root / "Cargo.lock"
    if configured_lockfile(folder, host.environment):
        path = Cargo([cargo_command], folder, host.environment).users_workspace(folder).lockfile
    locked, present = {each.name for each in lockfile.packages if not each.source}, package_names(root)
    if locked and present and locked.isdisjoint(present):
        message = (
            f"This encoded lockfile is of another project, with the package {min(locked)}, so {path} was not "
            "written. Go to that project, or decode it to a file of your choice."
        )
        raise LockpointError("not_reproduced", message)
    try:
        changed = path.read_bytes() != data
    except OSError:
        changed = True
    if changed:
        _save(path, data)
    return Restored(path, commit_of(encoded), len(lockfile.packages), True, changed)


@cleaning_up_on_signals()
def restore(host: Host, target: str, manifest: Path | None, cargo_command: str) -> Restored:
    """Write the workspace's Cargo.lock. `target` is a recipe, an encoded lockfile, a commit, a time or a date."""
    if encoded := encoded_in(target.encode(errors="replace")):
        return _decode(host, encoded, project_folder(manifest), cargo_command)
    return _resolve(host, target, project_folder(manifest), cargo_command)
