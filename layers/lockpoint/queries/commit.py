"""Which commit does an id, a time or a date name?"""

from typing import Annotated, TypedDict

from msgspec import Meta, Struct

from lockpoint.history.model import CommitId, Time
from lockpoint.history.protocol import History
from lockpoint.queries.question import Question
from lockpoint.times import format_time


class CommitRequest(Struct, frozen=True):
    moment: Annotated[str, Meta(description="A commit's id, or its first 7 digits or more; an RFC 3339 time; a date.")]


class FoundCommit(TypedDict):
    commit: CommitId
    committed_at: Time


def _answer(history: History, request: CommitRequest) -> FoundCommit:
    commit = history.snapshot().resolve(request.moment)
    return {"commit": commit.id, "committed_at": format_time(commit.time)}


COMMIT = Question(
    method="GET",
    path="/v1/commits/{moment}",
    summary="Look up a commit of the index.",
    request=CommitRequest,
    reply=FoundCommit,
    answer=_answer,
)
