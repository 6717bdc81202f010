"""From a lockfile's bytes to its encoded form, and back: the prefix, header, compression and check digits."""

import base64
import bz2
import codecs
import hashlib
import re
import string
import struct
import zlib
from contextlib import suppress
from enum import IntFlag

from msgspec import Struct
from msgspec.structs import replace

from lockpoint.errors import LockpointError
from lockpoint.history.model import Commit
from lockpoint.history.protocol import Snapshot
from lockpoint.recipes.encoded.choices import ChoiceReader, ChoiceWriter
from lockpoint.recipes.encoded.delta import apply_delta, check_tokens, make_delta
from lockpoint.recipes.encoded.graph import read_graph, write_draft
from lockpoint.recipes.encoded.index import Index
from lockpoint.recipes.encoded.limits import FILE_BYTES, MAX_ENCODED_LENGTH, TEXT_BYTES, Malformed, OverLimit
from lockpoint.recipes.encoded.outline import WELL_KNOWN, Outline, parse_outline
from lockpoint.recipes.encoded.walk import Plan, Walk, make_plan

PREFIX = "lk1_"
_ANY_PREFIX = re.compile(r"lk([0-9]{1,4})_")
_RECIPE_PREFIX = re.compile(r"lp[0-9]{1,4}_")
_PREFIXED_LINE = re.compile(rb"^l[kp][0-9]_", re.MULTILINE)
_DIGEST_BYTES = 16
_HEADER = struct.Struct(f">B{_DIGEST_BYTES}sI")  # the contents, the digest, and the length of the choices
_COMMIT_BYTES = 20
_CRC_BYTES = 4
# bzip2 has one implementation, whose output has not changed since 2005. zlib's and zstd's differ between builds.
_BZIP2_LEVEL = 1
_BZIP2_START = b"BZh11AY&SY"  # the same in every stream of that level, so it is left out


class _Contents(IntFlag):
    COMMIT = 1
    CHOICES = 2
    COMPRESSED = 4


class EncodedLockfile(Struct, frozen=True, kw_only=True):
    commit: str | None  # None if the file has no crates.io package
    digest: bytes
    choices: bytes | None  # None if the text is the file itself, rather than its outline
    text: bytes

    def __str__(self) -> str:
        compressed = bz2.compress(self.text, _BZIP2_LEVEL).removeprefix(_BZIP2_START)
        contents = (
            _Contents.COMMIT * (self.commit is not None)
            | _Contents.CHOICES * (self.choices is not None)
            | _Contents.COMPRESSED * (len(compressed) < len(self.text))
        )
        choices = self.choices or b""
        header = _HEADER.pack(contents, self.digest, len(choices))
        body = header + bytes.fromhex(self.commit or "") + choices + min(self.text, compressed, key=len)
        return PREFIX + _to_base64(body + _crc(body))


def digest_of(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:_DIGEST_BYTES]


def _invalid(message: str) -> LockpointError:
    return LockpointError("invalid_recipe", message)


def _crc(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(_CRC_BYTES, "big")


def _to_base64(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def is_recipe(text: str) -> bool:
    """Whether `text` starts like a recipe. It may still be damaged."""
    return _RECIPE_PREFIX.match(text) is not None


def is_encoded(text: str) -> bool:
    """Whether `text` starts like an encoded lockfile. It may still be damaged."""
    return _ANY_PREFIX.match(text) is not None


def read_wrapped(body: bytes) -> str:
    """The recipe or encoded lockfile in a file or an HTTP body, which may have been wrapped over several lines."""
    body = body.removeprefix(codecs.BOM_UTF8)
    if (first := _PREFIXED_LINE.search(body)) and _PREFIXED_LINE.search(body, first.end()):
        raise _invalid("This holds several recipes or encoded lockfiles. Give one at a time.")
    return body.translate(None, string.whitespace.encode()).decode(errors="replace")


def encoded_in(body: bytes) -> str | None:
    """The encoded lockfile that a file or an HTTP body holds, or None if it holds something else."""
    start = body.removeprefix(codecs.BOM_UTF8).lstrip()[: len("lk1234_")]
    return read_wrapped(body) if is_encoded(start.decode(errors="replace")) else None


def _check_prefix(text: str) -> None:
    if is_recipe(text):
        raise _invalid(f"This is a recipe, not an encoded lockfile ({PREFIX}...). It takes Cargo to restore a recipe.")
    prefix = _ANY_PREFIX.match(text)
    if prefix is None:
        raise _invalid(f"This is not an encoded lockfile, which is ASCII text that starts with {PREFIX}.")
    if prefix[0] != PREFIX:
        raise _invalid(f"This encoded lockfile has format {prefix[1]}, and this lockpoint knows format 1. Upgrade it.")


def _checked_body(text: str) -> bytes:
    if len(text) > MAX_ENCODED_LENGTH:
        raise LockpointError("too_large", f"An encoded lockfile may have at most {MAX_ENCODED_LENGTH:,} characters.")
    _check_prefix(text)
    digits = text.removeprefix(PREFIX)
    try:
        data = base64.urlsafe_b64decode(digits + "==")
    except ValueError:
        data = b""
    body, crc = data[:-_CRC_BYTES], data[-_CRC_BYTES:]
    if len(body) < _HEADER.size or crc != _crc(body) or _to_base64(data) != digits:
        raise _invalid("This encoded lockfile is cut short or mistyped. Copy all of it again.")
    return body


def _decompress(compressed: bytes) -> bytes:
    decompressor = bz2.BZ2Decompressor()
    try:
        text = decompressor.decompress(_BZIP2_START + compressed, TEXT_BYTES.most + 1)
    except OSError:
        raise Malformed from None
    TEXT_BYTES.check(len(text))
    if not decompressor.eof or decompressor.unused_data:
        raise Malformed
    return text


def parse_encoded(encoded: str) -> EncodedLockfile:
    """Raises `invalid_recipe` or `too_large` for anything but a whole, undamaged encoded lockfile."""
    body = _checked_body(encoded)
    contents, digest, choices_length = _HEADER.unpack_from(body)
    choices_start = _HEADER.size + (_COMMIT_BYTES if contents & _Contents.COMMIT else 0)
    text_start = choices_start + choices_length
    if contents > sum(_Contents) or text_start >= len(body):
        raise Malformed
    return EncodedLockfile(
        commit=body[_HEADER.size : choices_start].hex() or None,
        digest=digest,
        choices=body[choices_start:text_start] if contents & _Contents.CHOICES else None,
        text=_decompress(body[text_start:]) if contents & _Contents.COMPRESSED else body[text_start:],
    )


def commit_of(encoded: str) -> str | None:
    """The index commit that decoding reads, or None if the file has no crates.io package."""
    return parse_encoded(encoded).commit


def _index_at(snapshot: Snapshot | None, commit: Commit | None) -> Index:
    """Without a commit, the index is empty."""
    if snapshot is None or commit is None:
        return Index(lambda crates: [None] * len(crates))
    return Index(lambda crates: snapshot.each_index_file(crates, commit))


def _as_graph(whole: EncodedLockfile, index: Index) -> EncodedLockfile:
    """Replace the whole file by its outline and the walk's choices."""
    check_tokens(whole.text)
    packages, spelling = read_graph(whole.text)
    plan, choices = make_plan(packages, spelling, index), ChoiceWriter()
    outline = Outline(spelling=spelling, written=plan.written, names=sorted(plan.names.difference(WELL_KNOWN)))
    draft = write_draft(Walk(outline, index.again(), choices, plan).run(), spelling)
    text = replace(outline, delta=make_delta(draft, whole.text)).to_bytes()
    TEXT_BYTES.check(len(text))
    return replace(whole, text=text, choices=choices.finish())


def _expand(encoded: EncodedLockfile, index: Index) -> bytes:
    if encoded.choices is None:
        FILE_BYTES.check(len(encoded.text))
        return encoded.text
    outline = parse_outline(encoded.text)
    packages = Walk(outline, index, ChoiceReader(encoded.choices), Plan()).run()
    return apply_delta(write_draft(packages, outline.spelling), outline.delta)


def encode_lockfile(data: bytes, snapshot: Snapshot | None = None, commit: Commit | None = None) -> str:
    """The encoded form of a valid lockfile. It has been decoded once, as proof.

    `commit` should hold the file's crates.io packages, since any that it lacks are written out in full.
    """
    index = _index_at(snapshot, commit)
    whole = EncodedLockfile(commit=commit.id if commit else None, digest=digest_of(data), choices=None, text=data)
    try:
        encoded = str(_as_graph(whole, index))
    except OverLimit:
        encoded = str(whole)
    with suppress(LockpointError):
        if _expand(parse_encoded(encoded), index.again()) == data:
            return encoded
    message = "The result does not decode to this file, so keep the file. This is a fault in lockpoint."
    raise LockpointError("internal_error", message)


def decode_lockfile(encoded: str | EncodedLockfile, snapshot: Snapshot | None = None) -> bytes:
    """The exact bytes that `encoded` was made from. Only one without a commit can do without `snapshot`."""
    parsed = parse_encoded(encoded) if isinstance(encoded, str) else encoded
    if parsed.commit and snapshot is None:
        raise ValueError("this encoded lockfile needs the index")
    commit = snapshot.resolve(parsed.commit) if snapshot and parsed.commit else None
    data = _expand(parsed, _index_at(snapshot, commit))
    if digest_of(data) != parsed.digest:
        raise LockpointError("invalid_recipe", "This encoded lockfile does not give the file that its digest names.")
    return data
