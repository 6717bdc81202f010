"""Which releases a search is for."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lockpoint.advisories.advisory import Advisory
from lockpoint.cargo.names import is_crate_name
from lockpoint.cargo.semver import parse_version
from lockpoint.errors import LockpointError
from lockpoint.exposure.releases import KnownReleases, Release


class Named(NamedTuple):
    name: str
    version: str | None

    @classmethod
    def parse(cls, text: str) -> "Named":
        name, mark, version = text.partition("@")
        if not is_crate_name(name) or (mark and not parse_version(version)):
            message = f"{text[:80]!r} is not a crate's name, or a name and a whole version such as log@0.4.8."
            raise LockpointError("invalid_request", message)
        return cls(name, version or None)

    def __str__(self) -> str:
        return f"{self.name} {self.version}" if self.version else self.name

    def has(self, version: str) -> bool:
        return self.version in (None, version, version.partition("+")[0])


def _key(name: str) -> str:
    """crates.io takes names that differ only in case, or in `-` and `_`, for the same."""
    return name.lower().replace("_", "-")


class Wanted:
    """The named releases, those that the advisories affect, and with `removed` all that have left the index."""

    def __init__(
        self, known: KnownReleases | None, named: Sequence[Named], advisories: Iterable[Advisory], removed: bool
    ) -> None:
        self.known, self.named, self.removed = known, named, removed
        self._advisories: dict[str, list[Advisory]] = {}
        for each in advisories:
            self._advisories.setdefault(each.crate.lower(), []).append(each)
        self.crates = [*(each.name for each in named), *self._advisories]
        self._keys = set(map(_key, self.crates))

    def concerns(self, name: str) -> bool:
        return self.removed or _key(name) in self._keys

    def releases(self, name: str, version: str) -> list[Release]:
        """The index's releases of one version. It has several if its checksum changed."""
        found = self.known.of(name) if self.known else ()
        return [each for each in found if each.version == version and each.name.lower() == name.lower()]

    def reasons(self, name: str, version: str, checksum: str | None) -> list[str]:
        """Why a release is wanted. Empty if it is not."""
        parsed = parse_version(version)
        if parsed is None or not self.concerns(name):
            return []
        releases = self.releases(name, version) if self.removed else []
        meant = [each for each in releases if each.checksum == checksum] or releases
        return [
            *sorted({each.gone for each in meant if each.gone}),
            *(each.id for each in self._advisories.get(name.lower(), ()) if each.affects(parsed)),
            *(["named"] if any(_key(each.name) == _key(name) and each.has(version) for each in self.named) else []),
        ]

    def has(self, release: Release) -> bool:
        return bool(self.reasons(release.name, release.version, release.checksum))
