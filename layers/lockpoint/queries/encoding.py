"""What is a lockfile's encoded form, and which file does an encoded lockfile stand for?"""

from io import BytesIO
from typing import Annotated, TypedDict

from msgspec import Meta, Struct

from lockpoint.cargo.lockfile import Lockfile, parse_lockfile
from lockpoint.errors import LockpointError
from lockpoint.history.model import CommitId
from lockpoint.history.protocol import History
from lockpoint.inputs.crate import split_crate
from lockpoint.inputs.files import input_bytes, is_json
from lockpoint.inputs.inventory import inventory_of, listing
from lockpoint.queries.locate import locate
from lockpoint.queries.question import Backend, Question
from lockpoint.recipes.encoded.codec import (
    decode_lockfile,
    digest_of,
    encode_lockfile,
    encoded_in,
    parse_encoded,
    read_wrapped,
)
from lockpoint.urls import redact

_ADVICE = "The encoded lockfile would show them. Move them to git's credential helper or Cargo's credentials."


class EncodeRequest(Struct, frozen=True):
    body: bytes


class Encoded(TypedDict):
    encoded: Annotated[str, Meta(description="The encoded lockfile, from which `decode` gives the file back.")]
    commit: Annotated[CommitId | None, Meta(description="The index commit that decoding reads, if it needs one.")]
    bytes: Annotated[int, Meta(description="The size of the file.")]
    warnings: list[str]


def _refuse_credentials(data: bytes, lockfile: Lockfile) -> None:
    packages = [*lockfile.packages, *lockfile.unused_patches]
    if culprits := sorted(each for each in packages if redact(each.source) != each.source):
        message = f"The source URL of {listing(culprits)} holds credentials. {_ADVICE}"
        raise LockpointError("invalid_lockfile", message, [(each.name, each.version) for each in culprits])
    if (public := redact(text := data.decode())) != text:
        line = 1 + list(map(str.__eq__, text.split("\n"), public.split("\n"))).index(False)
        raise LockpointError("invalid_lockfile", f"A URL on line {line} holds credentials. {_ADVICE}")


def _read(body: bytes) -> tuple[bytes, Lockfile]:
    """The lockfile that `body` is, or holds as a `.crate`."""
    _, data = split_crate(input_bytes(BytesIO(body)))
    if encoded_in(data):
        raise LockpointError("invalid_lockfile", "This is an encoded lockfile already. Give the Cargo.lock itself.")
    if is_json(data):
        message = "This input holds no Cargo.lock. Only a Cargo.lock can be encoded, or a .crate that holds one."
        raise LockpointError("invalid_lockfile", message)
    lockfile = parse_lockfile(data)
    _refuse_credentials(data, lockfile)
    return data, lockfile


def encode(history: History, body: bytes) -> Encoded:
    """Encode a lockfile at the commit that `find` names. A file without crates.io packages needs no history."""
    data, lockfile = _read(body)
    inventory = inventory_of(lockfile)
    snapshot = history.snapshot() if inventory.releases else None
    commit = locate(snapshot, inventory.releases).commit if snapshot else None
    return {
        "encoded": encode_lockfile(data, snapshot, commit),
        "commit": commit.id if commit else None,
        "bytes": len(data),
        "warnings": list(inventory.warnings),
    }


ENCODE = Question(
    method="POST",
    path="/v1/encode",
    summary="Turn a Cargo.lock, or the one in a .crate, into an encoded lockfile for its exact bytes.",
    request=EncodeRequest,
    reply=Encoded,
    answer=lambda context, request: encode(context, request.body),
    check=lambda request: _read(request.body),
)


def encode_with(backend: Backend, data: bytes) -> Encoded:
    """Encode a Cargo.lock. The reply's digest is checked against `data` here, whoever encoded it."""
    _, data = split_crate(data)
    reply = backend.ask(ENCODE, EncodeRequest(data))
    if parse_encoded(reply["encoded"]).digest != digest_of(data):
        message = "The reply encodes another file. Check the URL, and any proxy in between."
        raise LockpointError("upstream_unavailable", message)
    return reply


class DecodeRequest(Struct, frozen=True):
    word: Annotated[str, Meta(description="An encoded lockfile, which starts with `lk1_`.")]


class TextInBody(Struct, frozen=True):
    body: bytes

    @classmethod
    def of(cls, text: str) -> "TextInBody":
        return cls(text.encode(errors="replace"))

    @property
    def text(self) -> str:
        return read_wrapped(self.body)


def decode(history: History, encoded: str) -> bytes:
    """The file's exact bytes. A file without crates.io packages needs no history."""
    parsed = parse_encoded(encoded)
    return decode_lockfile(parsed, history.snapshot() if parsed.commit else None)


DECODE = Question(
    method="GET",
    path="/v1/decode/{word}",
    summary="Get back the exact bytes of an encoded lockfile.",
    request=DecodeRequest,
    reply=bytes,
    answer=lambda context, request: decode(context, request.word),
    immutable=True,
)

DECODE_BODY = Question(
    method="POST",
    path="/v1/decode",
    summary="Get back the exact bytes of an encoded lockfile in the body, if it is too long for a URL.",
    request=TextInBody,
    reply=bytes,
    answer=lambda context, request: decode(context, request.text),
)


def decode_from(backend: Backend, encoded: str) -> bytes:
    """The file's exact bytes. They are checked against the digest here, whoever decoded them."""
    request = TextInBody.of(encoded)
    digest = parse_encoded(request.text).digest
    data = backend.ask(DECODE_BODY, request)
    if digest_of(data) != digest:
        message = "The reply is not the file that was encoded. Check the URL, and any proxy in between."
        raise LockpointError("upstream_unavailable", message)
    return data
