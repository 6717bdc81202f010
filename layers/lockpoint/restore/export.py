"""Writing a recipe's index, and the crates that a project needs, as a local registry that Cargo can use offline."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import tomli_w

from lockpoint.cargo.lockfile import Lockfile, parse_lockfile
from lockpoint.cargo_runner.cargo import Cargo, project_folder
from lockpoint.cargo_runner.config import user_home
from lockpoint.cargo_runner.index import Host, PinnedIndex, open_index
from lockpoint.cargo_runner.manifests import crates_named
from lockpoint.cargo_runner.processes import cleaning_up_on_signals
from lockpoint.cargo_runner.resolver import Resolver
from lockpoint.errors import LockpointError, first_few
from lockpoint.queries.encoding import decode_from
from lockpoint.recipes.encoded.codec import encoded_in
from lockpoint.recipes.recipe import Recipe
from lockpoint.restore.diagnosis import mismatch
from lockpoint.restore.saving import existing_lockfile, file_error
from lockpoint.sources.downloads import Downloads, Release
from lockpoint.toml import parse_toml

_SOURCE = "lockpoint-export"
_MARK = "# Written by lockpoint. Cargo takes this folder for crates.io.\n"
_DOWNLOADS_AT_ONCE = 8


@dataclass(frozen=True)
class Exported:
    path: Path
    commit: str
    config: str  # for Cargo. The folder's config.toml holds the same
    index_files: int
    crates: int
    missing: list[str]  # always empty, since a crate that cannot be downloaded is an error
    warnings: list[str]


def _config(folder: object) -> str:
    sources = {"crates-io": {"replace-with": _SOURCE}, _SOURCE: {"local-registry": str(folder)}}
    return _MARK + tomli_w.dumps({"source": sources})


def _is_export(folder: Path) -> bool:
    """Whether `folder` has an index, and an export's configuration with nothing added. It may have been moved."""
    try:
        text = (folder / "config.toml").read_text("utf-8-sig")
        is_untouched = text == _config(parse_toml(text)["source"][_SOURCE]["local-registry"])
    except (OSError, ValueError, LookupError, TypeError):
        return False
    return is_untouched and (folder / "index").is_dir() and not (folder / "Cargo.toml").exists()


def _check_folder(folder: Path) -> None:
    if folder.exists() and any(folder.iterdir()) and not _is_export(folder):
        message = f"{folder} is not empty. Name a new folder, or an earlier export to which no settings were added."
        raise LockpointError("invalid_request", message)


def _write_index(folder: Path, files: dict[str, bytes]) -> None:
    shutil.rmtree(folder / "index", ignore_errors=True)
    (folder / "index").mkdir(parents=True)
    (folder / "config.toml").write_text(_config(folder), "utf-8")
    for path, content in files.items():
        (folder / "index" / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / "index" / path).write_bytes(content)


def _resolve_project(
    index: PinnedIndex, recipe: Recipe | None, manifest: Path | None, cargo_command: str
) -> tuple[bytes, list[str]]:
    """The project's lockfile as of the recipe, and warnings about it."""
    project = project_folder(manifest)
    if not any((folder / "Cargo.toml").exists() for folder in (project, *project.parents)):
        message = (
            f"There is no Cargo.toml in {project} or above it. A recipe does not list its crates, so export it from "
            "inside the project, or export an encoded lockfile."
        )
        raise LockpointError("invalid_request", message)
    cargo = Cargo([cargo_command], project, index.host.environment)
    workspace = cargo.users_workspace(project)
    index.load_closure(crates_named(workspace.manifests))
    text = Resolver(cargo, workspace, index).reproduce(recipe)
    lockfile, existing, warnings = parse_lockfile(text), existing_lockfile(workspace.lockfile), []
    if recipe and not recipe.describes(lockfile):
        if not workspace.may_package(recipe, lockfile):
            raise mismatch(recipe, lockfile, existing)
        warnings.append(
            "The recipe is of one member's .crate, which locks less than the workspace does. The folder has the "
            "crates that the workspace resolved to."
        )
    if existing and set(existing.from_crates_io) - set(lockfile.from_crates_io):
        warnings.append(f"{workspace.lockfile} locks other versions. Replace it with the folder's Cargo.lock.")
    return text, warnings


def _save_crates(index: PinnedIndex, folder: Path, lockfile: Lockfile) -> None:
    locked, host = lockfile.locked_releases, index.host  # the oldest lockfiles state no checksums
    releases = [Release(*each[:2], stated or index.checksums(*each[:2])[-1]) for each, stated in locked.items()]
    downloads = Downloads(
        host.download_url, host.network, [folder, *user_home(host.environment).glob("registry/cache/*")]
    )

    def save(release: Release) -> LockpointError | None:
        try:
            (folder / release.file_name).write_bytes(downloads.get(release))
        except LockpointError as error:
            if error.code != "upstream_unavailable":
                raise
            return error
        return None

    with closing(downloads), ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
        missing = {each: error for each, error in zip(releases, pool.map(save, releases), strict=True) if error}
    if missing:
        message = (
            f"{next(iter(missing.values())).message} So Cargo cannot build from {folder} yet, which lacks "
            f"{first_few(each.file_name for each in missing)}. Export to it again to fetch the rest."
        )
        raise LockpointError("upstream_unavailable", message, [each[:2] for each in missing])


@cleaning_up_on_signals()
def export(host: Host, target: str, folder: Path, manifest: Path | None, cargo_command: str) -> Exported:
    """Write an offline registry for `target` into `folder`.

    An encoded lockfile lists the crates to export. For any other target, Cargo resolves the project to tell.
    """
    index, recipe = open_index(host, target)
    folder = folder.resolve()
    try:
        _check_folder(folder)
        warnings: list[str] = []
        if encoded := encoded_in(target.encode(errors="replace")):
            text = decode_from(host.backend, encoded)
        else:
            text, warnings = _resolve_project(index, recipe, manifest, cargo_command)
        lockfile = parse_lockfile(text)
        index.load_closure(each.name for each in lockfile.from_crates_io)
        files = index.loaded_files(recipe)
        _write_index(folder, files)
        (folder / "Cargo.lock").write_bytes(text)
        _save_crates(index, folder, lockfile)
    except OSError as error:
        raise file_error(f"Cannot write {error.filename or folder}", error) from error
    if any(each.source for each in lockfile.packages.keys() - lockfile.locked_releases.keys()):
        warnings.append("The folder has no packages from git or other registries, so Cargo must still fetch those.")
    return Exported(folder, index.commit, _config(folder), len(files), len(lockfile.from_crates_io), [], warnings)
