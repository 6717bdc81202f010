"""Which commit does an id, a time or a date name, and which commits are mirrored?"""

from typing import Annotated, TypedDict

from msgspec import Meta, Struct

from lockpoint.history.model import CommitId, Status, Time
from lockpoint.queries.context import Context
from lockpoint.queries.question import Question
from lockpoint.times import format_time


class CommitRequest(Struct, frozen=True):
    moment: Annotated[str, Meta(description="A commit's id, or its first 7 digits or more; an RFC 3339 time; a date.")]


class StatusRequest(Struct, frozen=True):
    pass


class FoundCommit(TypedDict):
    commit: CommitId
    committed_at: Time


def _answer(context: Context, request: CommitRequest) -> FoundCommit:
    commit = context.snapshot().resolve(request.moment)
    return {"commit": commit.id, "committed_at": format_time(commit.time)}


COMMIT = Question(
    method="GET",
    path="/v1/commits/{moment}",
    summary="Look up a commit of the index.",
    request=CommitRequest,
    reply=FoundCommit,
    answer=_answer,
)

STATUS = Question(
    method="GET",
    path="/v1/status",
    summary="Show what is mirrored, and any sync under way.",
    request=StatusRequest,
    reply=Status,
    answer=lambda context, _: context.mirror.status(),
)
