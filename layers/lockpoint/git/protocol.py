"""The messages of git's wire protocol, version 2. See gitprotocol-v2(5)."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

Filter = Literal["tree:0", "blob:none"]  # the two that GitHub accepts
Read = Callable[[int], bytes]

_FLUSH, _DELIMITER = b"0000", b"0001"
_LENGTH = re.compile(rb"[0-9a-f]{4}")
_BRANCH = re.compile(rb"([0-9a-f]{40}) (?:refs/heads/)?(\S+)")
_REF = re.compile(rb"([0-9a-f]{40}) (HEAD\b|refs/(?:heads|tags)/\S+)(?: peeled:([0-9a-f]{40}))?")
_SHALLOW = re.compile(rb"shallow ([0-9a-f]{40})")
_PACK_BAND, _ERROR_BAND = 1, 3


class BrokenReply(Exception):
    """The reply was cut short, or does not follow the protocol."""


class ServerError(Exception):
    """The server reported an error. The argument is its own text."""


@dataclass(frozen=True)
class Fetch:
    """A request for `wants` and all that they lead to, less what the other fields exclude."""

    wants: Sequence[str]
    filter: Filter | None = None
    haves: Sequence[str] = ()  # commits whose history is left out; the server ignores one that it does not know
    depth: int | None = None


def _packet(text: str) -> bytes:
    return b"%04x%s\n" % (len(text) + 5, text.encode("ascii"))


def _command(name: str, arguments: Iterable[str]) -> bytes:
    return b"".join([_packet(f"command={name}"), _DELIMITER, *map(_packet, arguments), _FLUSH])


def branches_request() -> bytes:
    return _command("ls-refs", ["ref-prefix HEAD", "ref-prefix refs/heads/"])


def refs_request() -> bytes:
    return _command("ls-refs", ["peel", *(f"ref-prefix {each}" for each in ("HEAD", "refs/heads/", "refs/tags/"))])


def fetch_request(fetch: Fetch) -> bytes:
    """With `done` in the first request there is no negotiation, so one round trip brings the pack."""
    limits = {"filter": fetch.filter, "deepen": fetch.depth}
    return _command(
        "fetch",
        [
            "ofs-delta",
            "no-progress",
            *(f"{name} {value}" for name, value in limits.items() if value is not None),
            *(f"want {want}" for want in fetch.wants),
            *(f"have {have}" for have in fetch.haves),
            "done",
        ],
    )


def _packets(read: Read) -> Iterator[bytes]:
    """Each packet's data, up to the next flush packet."""
    while (header := read(4)) != _FLUSH:
        if not _LENGTH.fullmatch(header):
            raise BrokenReply("the reply was cut short" if len(header) < 4 else "the reply is not in git's protocol")
        length = int(header, 16) - 4
        if length <= 0:
            continue
        data = read(length)
        if len(data) < length:
            raise BrokenReply("the reply was cut short")
        if data.startswith(b"ERR "):
            raise ServerError(data[4:].decode(errors="replace"))
        yield data


def read_fetch_features(read: Read) -> frozenset[str] | None:
    """What the server's `fetch` supports, from its first reply. None if it speaks an older protocol."""
    lines = [line.strip() for line in _packets(read)]
    if lines == [b"# service=git-upload-pack"]:  # GitHub starts with this, and git itself does not
        lines = [line.strip() for line in _packets(read)]
    if lines[:1] != [b"version 2"]:
        return None
    features = b" ".join(line.removeprefix(b"fetch=") for line in lines if line.startswith(b"fetch="))
    return frozenset(features.decode(errors="replace").split())


def read_branches(read: Read) -> dict[str, str]:
    matches = filter(None, map(_BRANCH.match, _packets(read)))
    return {match[2].decode(errors="replace"): match[1].decode() for match in matches}


def read_refs(read: Read) -> dict[str, str]:
    """What HEAD and each branch and tag lead to, by the ref's full name. A server may list other refs unasked."""
    matches = filter(None, map(_REF.match, _packets(read)))
    return {match[2].decode(errors="replace"): (match[3] or match[1]).decode() for match in matches}


def read_boundary(read: Read) -> list[str]:
    """The commits at which the reply to a fetch with a depth cuts history off."""
    matches = filter(None, map(_SHALLOW.match, _packets(read)))
    return sorted(match[1].decode() for match in matches)


def read_pack(read: Read) -> Iterator[bytes]:
    """The pack in the reply to a fetch, piece by piece."""
    packets = _packets(read)
    if not any(packet.strip() == b"packfile" for packet in packets):
        raise BrokenReply("the reply holds no pack")
    for packet in packets:
        if packet[0] == _PACK_BAND:
            yield packet[1:]
        elif packet[0] == _ERROR_BAND:
            raise ServerError(packet[1:].decode(errors="replace"))
