"""Trying one commit of the index: Cargo resolves the project afresh, and the command runs on that lockfile."""

import secrets
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from lockpoint.cargo.lockfile import Lockfile, PackageId, parse_lockfile
from lockpoint.cargo.names import is_crate_name
from lockpoint.cargo.source import is_crates_io
from lockpoint.cargo_runner.cargo import Cargo, CargoFailed, Workspace
from lockpoint.cargo_runner.config import user_home
from lockpoint.cargo_runner.index import Host, PinnedIndex, serving_files
from lockpoint.cargo_runner.processes import run_child
from lockpoint.cargo_runner.resolver import Resolver
from lockpoint.errors import LockpointError
from lockpoint.restore.exec_home import KeptHomes
from lockpoint.restore.execute import is_offline
from lockpoint.restore.saving import file_error
from lockpoint.sources.downloads import Downloads, Release

SKIP = 125
_STDERR = 2  # the command's output goes there, so that stdout has only the answer
# Someone stopped the command, or memory ran out. That says nothing of the lockfile.
_STOPPED = {128 + each for each in (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM)}

Verdict = Literal["good", "bad", "skip"]


@dataclass(frozen=True)
class Trial:
    commit: str
    verdict: Verdict
    lockfile: Lockfile | None  # None if Cargo found no resolution
    failure: str | None = None  # what Cargo said then
    is_repeat: bool = False  # whether the command had run on this lockfile already


def _aside(lockfile: Path) -> Path:
    return lockfile.with_name(f"{lockfile.name}.before-bisect")


def check_nothing_aside(lockfile: Path) -> None:
    if (aside := _aside(lockfile)).is_symlink() or aside.exists():
        message = (
            f"{aside} holds your own lockfile, so another bisect is running here, or one was killed. "
            f"Once none is running, move it back to {lockfile.name}."
        )
        raise LockpointError("conflict", message)


@contextmanager
def _in_place_of(lockfile: Path, text: bytes) -> Iterator[None]:
    """The user's own file is only renamed, so it comes back with its time and permissions, and a link as a link."""
    aside, had_one = _aside(lockfile), lockfile.is_symlink() or lockfile.exists()
    check_nothing_aside(lockfile)
    link, own = lockfile.readlink() if lockfile.is_symlink() else None, None
    try:
        try:
            own = lockfile.read_bytes() if lockfile.is_file() else None
            if had_one:
                lockfile.rename(aside)
            lockfile.parent.mkdir(parents=True, exist_ok=True)
            lockfile.write_bytes(text)
        except OSError as error:
            raise file_error(f"Cannot replace {lockfile}", error) from error
        yield
    finally:
        if not had_one:
            lockfile.unlink(missing_ok=True)
        elif aside.is_symlink() or aside.exists():
            aside.replace(lockfile)
        # Otherwise the command has deleted the renamed file, as `git clean` does, or it was never renamed.
        elif link and not lockfile.is_symlink():
            lockfile.unlink(missing_ok=True)
            lockfile.symlink_to(link)
        elif own is not None and not (lockfile.is_file() and lockfile.read_bytes() == own):
            lockfile.write_bytes(own)


class Trials:
    """Runs the command once for each distinct lockfile.

    Cargo downloads crates through this process, since a command's status does not tell a failed download from a
    failed build.
    """

    def __init__(
        self, host: Host, cargo: Cargo, workspace: Workspace, command: Sequence[str], warn: Callable[[str], None]
    ) -> None:
        self._host, self._cargo, self._workspace, self._command, self._warn = host, cargo, workspace, command, warn
        self._verdicts: dict[bytes, Verdict] = {}
        self._checksums: dict[PackageId, str | None] = {}  # the first that each package had
        self.crates: set[str] = set()  # all that Cargo has asked the index for

    @property
    def runs(self) -> int:
        return len(self._verdicts)

    @contextmanager
    def _watching_downloads(self, index: PinnedIndex) -> Iterator[None]:
        """Have `index` send Cargo here for its crates, and raise afterwards if one could not be had."""
        host, failures = self._host, dict[str, LockpointError]()
        downloads = Downloads(
            host.download_url, host.network, list(user_home(host.environment).glob("registry/cache/*"))
        )

        def download(path: str) -> bytes | None:
            name, _, version = path.removesuffix("/download").partition("/")
            failures.pop(path, None)
            try:
                checksums = index.checksums(name, version) if is_crate_name(name) else []
                return downloads.get(Release(name, version, checksums[-1])) if checksums else None
            except LockpointError as error:
                failures[path] = LockpointError("upstream_unavailable", error.message, error.packages)
                return None

        with closing(downloads), serving_files(download, secrets.token_urlsafe()) as url:
            index.download_from(url.rstrip("/"))
            yield
        if failure := index.failure or next(iter(failures.values()), None):
            raise failure

    def _fetch(self, environment: dict[str, str]) -> None:
        try:
            self._cargo.run(["fetch", "--manifest-path", str(self._workspace.manifests[0])], Path.cwd(), environment)
        except CargoFailed as error:
            raise LockpointError("upstream_unavailable", f"Cargo cannot download the crates:\n{error.said}") from error

    def _run(self, index: PinnedIndex, text: bytes, lockfile: Lockfile) -> Verdict:
        # One home for every step gives each crate the same path, so Cargo can reuse what it has built.
        # But Cargo would take a replaced release for the one that it has built, so that needs another home.
        locked = {each: package.checksum for each, package in lockfile.packages.items()}
        replaced = [found for each, found in locked.items() if self._checksums.setdefault(each, found) != found]
        purpose = f"bisect {self._workspace.root} {replaced}"
        homes = KeptHomes(self._cargo, index, None, Path.cwd(), offline=False, purpose=purpose)
        sources = {each.source for each in lockfile.packages if each.source}
        with (
            self._watching_downloads(index),
            homes.environment(self._warn) as environment,
            _in_place_of(self._workspace.lockfile, text),
        ):
            if is_offline(self._command) or not all(map(is_crates_io, sources)):
                self._fetch(environment)
            finished = run_child(self._command, environment, stdout=_STDERR)
            if finished.received:
                signal.raise_signal(finished.received)
        if finished.received or finished.status in _STOPPED:
            message = f"A signal stopped the command (status {finished.status}), so it gave no verdict."
            raise LockpointError("not_judged", message)
        return "good" if finished.status == 0 else "skip" if finished.status == SKIP else "bad"

    def at(self, commit: str) -> Trial:
        index = PinnedIndex(self._host, commit)
        index.load(self.crates)
        try:
            text = Resolver(self._cargo, self._workspace, index).resolve(None)
        except CargoFailed as error:
            if not error.is_unresolvable:
                raise
            return Trial(commit, "bad", None, error.said)
        finally:
            self.crates.update(index.files)
        lockfile, is_repeat = parse_lockfile(text), text in self._verdicts
        if not is_repeat:
            self._verdicts[text] = self._run(index, text, lockfile)
        return Trial(commit, self._verdicts[text], lockfile, is_repeat=is_repeat)
