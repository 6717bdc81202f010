"""One crate's index file at one commit, parsed only as far as it is asked."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache

import msgspec
import zstandard
from msgspec import Struct

from lockpoint.cargo.index_entry import Release, parse_line
from lockpoint.cargo.semver import Version, parse_version


class _Versioned(Struct, gc=False):
    vers: str


_read_version = msgspec.json.Decoder(_Versioned).decode


def lines_by_version(content: bytes) -> dict[str, list[bytes]]:
    """A file's lines under the version that each names, which spares parsing those of other versions."""
    lines: dict[str, list[bytes]] = {}
    for line in content.split(b"\n"):
        try:
            lines.setdefault(_read_version(line).vers, []).append(line)
        except (ValueError, msgspec.DecodeError, RecursionError):
            continue
    return lines


def joined_files(files: Sequence[bytes]) -> bytes:
    """One file from a crate's files in the order of their paths. Early crates sat at two mixed-case paths at once."""
    *others, last = files
    return b"\n".join([*(each.rstrip(b"\n") for each in others), last])


def releases_on(lines: Sequence[bytes], name: str) -> list[Release]:
    """The releases on `lines` of the crate with exactly this name."""
    parsed = (parse_line(name.lower(), line) for line in lines)
    return [each for each in parsed if each and each.name == name]


@lru_cache(maxsize=1)
def _expanded(compressed: bytes) -> dict[str, list[bytes]]:
    """Only the last file is kept, since callers ask about one crate's versions together."""
    return lines_by_version(zstandard.decompress(compressed))


class IndexFile:
    """One crate's file at one commit. It is held compressed, since a lockfile's files can be 100 MB together."""

    def __init__(self, content: bytes) -> None:
        self._compressed = zstandard.compress(content, 1)
        self._releases: dict[tuple[str, str], list[Release]] = {}

    @cached_property
    def _versions(self) -> list[tuple[Version, str]]:
        """In Cargo's order."""
        return sorted((parsed, text) for text in _expanded(self._compressed) if (parsed := parse_version(text)))

    def lines(self, version: str) -> list[bytes]:
        return _expanded(self._compressed).get(version, [])

    def releases(self, name: str, version: str) -> list[Release]:
        if (name, version) not in self._releases:
            self._releases[name, version] = releases_on(self.lines(version), name)
        return self._releases[name, version]

    def offered_from(self, name: str, version: str) -> Iterator[str]:
        """The other unyanked versions that rank as high as `version` or higher, lowest first.

        There are none for a version that the file lacks.
        """
        floor = parse_version(version.partition("+")[0])
        if floor is None or version not in _expanded(self._compressed):
            return
        for index in range(bisect_left(self._versions, (floor, "")), len(self._versions)):
            _, other = self._versions[index]
            if other != version and not all(each.yanked for each in self.releases(name, other)):
                yield other
