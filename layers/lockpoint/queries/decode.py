"""Which file does an encoded lockfile stand for?"""

from typing import Annotated

from msgspec import Meta, Struct

from lockpoint.errors import LockpointError
from lockpoint.history.protocol import History
from lockpoint.queries.question import Backend, Question
from lockpoint.recipes.encoded.codec import decode_lockfile
from lockpoint.recipes.encoded.word import digest_of, parse_word, read_word


class DecodeRequest(Struct, frozen=True):
    word: Annotated[str, Meta(description="An encoded lockfile, which starts with `lk1_`.")]


class WordInBody(Struct, frozen=True):
    body: bytes

    @classmethod
    def of(cls, word: str) -> "WordInBody":
        return cls(word.encode(errors="replace"))

    @property
    def word(self) -> str:
        return read_word(self.body)


def decode(history: History, word: str) -> bytes:
    """The file's exact bytes. A file without crates.io packages needs no history."""
    parsed = parse_word(word)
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
    summary="Get back the exact bytes of an encoded lockfile that is too long for a URL. The body is the word.",
    request=WordInBody,
    reply=bytes,
    answer=lambda context, request: decode(context, request.word),
)


def decode_from(backend: Backend, word: str) -> bytes:
    """The file's exact bytes. They are checked against the word's digest here, whoever decoded them."""
    request = WordInBody.of(word)
    digest = parse_word(request.word).digest
    data = backend.ask(DECODE_BODY, request)
    if digest_of(data) != digest:
        message = "The reply is not the file that this word stands for. Check the URL, and any proxy in between."
        raise LockpointError("upstream_unavailable", message)
    return data
