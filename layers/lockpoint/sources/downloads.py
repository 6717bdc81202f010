"""Getting published crates: from Cargo's cache, or else from the registry. Each is checked against its checksum."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, urljoin

import urllib3

from lockpoint.errors import LockpointError
from lockpoint.network import Network
from lockpoint.urls import redact

MAX_CRATE_BYTES = 128 << 20
_CONNECTIONS = 16
_MAX_REDIRECTS = 5
_FAILURES_OF_A_HOST_THAT_IS_DOWN = 5


class Release(NamedTuple):
    name: str
    version: str
    checksum: str

    @property
    def file_name(self) -> str:
        return f"{self.name}-{self.version}.crate"

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


class Downloads:
    """`folders` may hold `.crate` files already. Safe across threads."""

    def __init__(self, url: str, network: Network, folders: Sequence[Path] = ()) -> None:
        self._url, self._folders = url, folders
        retries = urllib3.Retry(2, backoff_factor=0.2, status_forcelist=(429, 500, 502, 503, 504))
        self._client = network.client(
            maxsize=_CONNECTIONS, retries=retries, timeout=urllib3.Timeout(connect=10, read=60)
        )
        self._failures = 0  # in a row

    def close(self) -> None:
        self._client.close()

    def _download(self, release: Release) -> bytes:
        url, problem = f"{self._url}/{quote(release.name)}/{quote(release.version)}/download", "did not answer"
        try:
            for _ in range(_MAX_REDIRECTS if self._failures < _FAILURES_OF_A_HOST_THAT_IS_DOWN else 0):
                with self._client.request("GET", url, preload_content=False) as reply:
                    data = reply.read(MAX_CRATE_BYTES + 1)
                self._failures, problem = 0, f"gave HTTP {reply.status}"
                if reply.status == 200:
                    return data
                if not (location := reply.get_redirect_location()):
                    break
                url = urljoin(url, location)
        except urllib3.exceptions.HTTPError:
            self._failures += 1
        message = f"Cannot download {release}: {redact(url)} {problem}."
        raise LockpointError("upstream_unavailable", message, [release[:2]])

    def get(self, release: Release) -> bytes:
        for folder in self._folders:
            with suppress(OSError):
                if hashlib.sha256(data := (folder / release.file_name).read_bytes()).hexdigest() == release.checksum:
                    return data
        data = self._download(release)
        if len(data) > MAX_CRATE_BYTES:
            raise LockpointError("too_large", f"The crate is over {MAX_CRATE_BYTES >> 20} MiB.", [release[:2]])
        if hashlib.sha256(data).hexdigest() != release.checksum:
            message = f"The download of {release} does not have the checksum {release.checksum}."
            raise LockpointError("checksum_mismatch", message, [release[:2]])
        return data
