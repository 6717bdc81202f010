"""How a question is declared and asked. Its route, remote call and OpenAPI entry follow from the declaration."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Generic, Literal, Protocol, TypeVar

import msgspec

from lockpoint.errors import LockpointError
from lockpoint.queries.context import Context

Request = TypeVar("Request", bound=msgspec.Struct)
Reply = TypeVar("Reply")

BODY = "body"
_FLAGS = {
    "yes": True,
    "on": True,
    "no": False,
    "off": False,
}  # beside true, false, 1 and 0


class Question(msgspec.Struct, Generic[Request, Reply], frozen=True, kw_only=True, dict=True):
    """A question's route, its request and reply types, and the function that answers it.

    A request's field `body`, if it has one, holds the bytes of the HTTP body. A field that the path names
    in braces travels there, and every other field is a query parameter: text, a number or a flag.

    A reply is a `TypedDict`, which travels as JSON, or `bytes`.
    """

    method: Literal["GET", "POST"]
    path: str
    summary: str
    request: type[Request]
    reply: type[Reply]
    answer: Callable[[Context, Request], Reply]
    immutable: bool = False  # whether the same request gets the same reply for ever
    strict: bool = False  # otherwise, unknown and empty query parameters are ignored
    # Runs before a request leaves the machine, so that a file given by mistake is not sent anywhere.
    check: Callable[[Request], object] | None = None

    @cached_property
    def path_fields(self) -> list[str]:
        return re.findall(r"\{(\w+)\}", self.path)

    @cached_property
    def query_fields(self) -> list[str]:
        return [name for name in self.request.__struct_fields__ if name not in (BODY, *self.path_fields)]

    @property
    def has_body(self) -> bool:
        return BODY in self.request.__struct_fields__

    def parse_request(self, path: Mapping[str, str], query: Mapping[str, str], body: bytes) -> Request:
        """The request that an HTTP request carries."""
        if self.strict and (unknown := query.keys() - self.query_fields):
            message = f"There is no parameter {min(unknown)[:80]!r}. Use one of: {', '.join(self.query_fields)}."
            raise LockpointError("invalid_request", message)
        flags = {field.name for field in msgspec.structs.fields(self.request) if isinstance(field.default, bool)}
        given = {name: query[name] for name in self.query_fields if query.get(name) or (self.strict and name in query)}
        values = {name: _FLAGS.get(text.lower(), text) if name in flags else text for name, text in given.items()}
        try:
            return msgspec.convert({**values, **path, BODY: body}, self.request, strict=False)
        except msgspec.ValidationError as error:
            raise LockpointError("invalid_request", f"A parameter is missing or wrong: {error}.") from error


class Backend(Protocol):
    """Who answers a client's questions: this process, or a lockpoint elsewhere."""

    def ask(self, question: Question[Request, Reply], request: Request) -> Reply: ...

    def head(self) -> str:
        """The id of the newest commit that is known."""

    def commit_at(self, moment: str) -> str:
        """The full id of the commit that an id, a time or a date names."""

    def index_files(self, commit: str, crates: Sequence[str]) -> list[bytes | None]:
        """Each lower-case crate's index file, or None if the crate did not exist at `commit`."""


class LocalBackend:
    def __init__(self, context: Context) -> None:
        self._context = context

    def ask(self, question: Question[Request, Reply], request: Request) -> Reply:
        return question.answer(self._context, request)

    def head(self) -> str:
        return self._context.snapshot().newest.id

    def commit_at(self, moment: str) -> str:
        return self._context.snapshot().resolve(moment).id

    def index_files(self, commit: str, crates: Sequence[str]) -> list[bytes | None]:
        snapshot = self._context.snapshot()
        return snapshot.index_files(crates, snapshot.resolve(commit))
