"""Writing a recipe's index, and the crates that a project needs, as a local registry that Cargo can use offline."""

import hashlib
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urljoin

import tomli_w
import urllib3

from lockpoint.cargo.lockfile import Lockfile, PackageId, parse_lockfile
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
from lockpoint.toml import parse_toml
from lockpoint.urls import redact

_SOURCE = "lockpoint-export"
_MARK = "# Written by lockpoint. Cargo takes this folder for crates.io.\n"
_DOWNLOADS_AT_ONCE = 8
_MAX_REDIRECTS = 5


@dataclass(frozen=True)
class Exported:
    path: Path
    commit: str
    config: str  # for Cargo. The folder's config.toml holds the same
    index_files: int
    crates: int
    missing: list[str]  # always empty, since a crate that cannot be downloaded is an error
    warnings: list[str]


def _file_name(package: PackageId) -> str:
    return f"{package.name}-{package.version}.crate"


class _Downloads:
    def __init__(self, host: Host, folder: Path) -> None:
        self._host, self._folder = host, folder
        self._places = [folder, *user_home(host.environment).glob("registry/cache/*")]
        retries = urllib3.Retry(2, backoff_factor=0.2, status_forcelist=(429, 500, 502, 503, 504))
        timeout = urllib3.Timeout(connect=10, read=60)
        self._client = host.network.client(maxsize=_DOWNLOADS_AT_ONCE, retries=retries, timeout=timeout)
        self._unreachable = False
        self.failure = ""

    def close(self) -> None:
        self._client.close()

    def _download(self, package: PackageId) -> bytes | None:
        url = f"{self._host.download_url}/{package.name}/{quote(package.version)}/download"
        try:
            for _ in range(0 if self._unreachable else _MAX_REDIRECTS):
                reply = self._client.request("GET", url)
                if reply.status == 200:
                    return reply.data
                if not (location := reply.get_redirect_location()):
                    self.failure = f"{redact(url)} gave HTTP {reply.status}"
                    break
                url = urljoin(url, location)
        except urllib3.exceptions.HTTPError:
            self._unreachable, self.failure = True, f"{redact(url)} did not answer"
        return None

    def save(self, package: PackageId, checksum: str) -> bool:
        """Put the crate's file in the folder, from an earlier download if there is one. False if that fails."""
        name = _file_name(package)
        copies = ((place / name).read_bytes() for place in self._places if (place / name).is_file())
        data = next((each for each in copies if hashlib.sha256(each).hexdigest() == checksum), None)
        if (data := data or self._download(package)) is None:
            return False
        if hashlib.sha256(data).hexdigest() != checksum:
            message = f"The download of {package} does not have the checksum that the index had. It was not saved."
            raise LockpointError("checksum_mismatch", message, [(package.name, package.version)])
        (self._folder / name).write_bytes(data)
        return True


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
    locked = lockfile.locked_releases  # the oldest lockfiles state no checksums
    releases = {each: stated or index.checksums(each.name, each.version)[-1] for each, stated in locked.items()}
    with closing(_Downloads(index.host, folder)) as downloads, ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
        saved = list(pool.map(downloads.save, releases, releases.values()))
    if missing := [each for each, is_saved in zip(releases, saved, strict=True) if not is_saved]:
        message = (
            f"Cargo cannot build from {folder} yet: {downloads.failure}, so it lacks "
            f"{first_few(map(_file_name, missing))}. Export to it again to fetch the rest."
        )
        raise LockpointError("upstream_unavailable", message, [(each.name, each.version) for each in missing])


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
