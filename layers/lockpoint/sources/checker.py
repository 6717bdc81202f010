"""Checking releases of crates.io against their repositories, one or many."""

import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from pathlib import Path

from lockpoint.errors import LockpointError
from lockpoint.sources.check import check_against_folder, check_against_repository
from lockpoint.sources.downloads import Downloads, Release
from lockpoint.sources.hosts import CONNECTIONS, Hosts
from lockpoint.sources.published import Published, read_published
from lockpoint.sources.repository import Repositories
from lockpoint.sources.verdict import Rebuilt
from lockpoint.sources.verdict_cache import VerdictCache

_LARGE_BYTES = 32 << 20


def read_release(release: Release, crate: bytes) -> Published:
    """A crate whose manifest names another release must not be judged by that release's source."""
    published = read_published(crate)
    if (published.name, published.version) != release[:2]:
        message = f"The crate for {release} has the manifest of another package or version."
        raise LockpointError("checksum_mismatch", message, [release[:2]])
    return published


class Checker:
    """With `cache_folder`, verdicts are kept there. Close it after use."""

    def __init__(self, hosts: Hosts, downloads: Downloads, cache_folder: Path | None = None) -> None:
        self.downloads, self.repositories, self._hosts = downloads, Repositories(hosts), hosts
        self._unpacking, self._comparing_a_large_one = threading.Lock(), threading.Lock()
        # A token can bring a private repository into view.
        settings = repr(
            (sorted(hosts.rewrites), hosts.allowed and sorted(hosts.allowed), bool(hosts.access.github_token))
        )
        self._cache = cache_folder and VerdictCache(cache_folder / "verdicts", settings)

    def close(self) -> None:
        self._hosts.close()
        self.downloads.close()

    def _compare(self, release: Release, source: Path | None) -> Rebuilt:
        """Crates are unpacked in turn, and large ones are also compared in turn, which bounds the memory."""
        crate = self.downloads.get(release)
        with ExitStack() as turns:
            with self._unpacking:
                published = read_release(release, crate)
                if sum(len(each.data) for members in published.contents.values() for each in members) > _LARGE_BYTES:
                    turns.enter_context(self._comparing_a_large_one)
            if source:
                return check_against_folder(published, source).result
            return check_against_repository(published, self.repositories).result

    def check(self, release: Release, source: Path | None = None) -> Rebuilt:
        """The verdict on one release, but for its lockfile. A host that is down gives a `LockpointError`."""
        cache = None if source else self._cache
        if cache and (kept := cache.get(release)):
            return kept
        try:
            result = self._compare(release, source)
        except LockpointError as error:
            if error.code != "too_large":
                raise
            explanation = error.message.removesuffix(" Send its Cargo.lock alone.")
            result = Rebuilt(release.name, release.version, "unverified", "too_large", explanations=[explanation])
        if cache:
            cache.put(release, result)
        return result

    def _outcome(self, release: Release, source: Path | None) -> Rebuilt | LockpointError:
        try:
            return self.check(release, source)
        except LockpointError as error:
            return LockpointError(error.code, error.message, [release[:2]])
        except Exception as error:  # what a stranger wrote must not keep the other crates from being checked
            return LockpointError("internal_error", f"Checking {release} failed: {error!r:.300}", [release[:2]])

    def check_all(
        self, releases: Iterable[Release], source: Path | None = None
    ) -> Iterator[tuple[Release, Rebuilt | LockpointError]]:
        """Each release with its verdict or its error, as soon as that is known."""
        pool = ThreadPoolExecutor(CONNECTIONS)
        try:
            jobs = {pool.submit(self._outcome, release, source): release for release in dict.fromkeys(releases)}
            for job in as_completed(jobs):
                yield jobs[job], job.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
