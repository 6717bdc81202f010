"""Which commits, between two others, changed these crates' index files?"""

from collections import defaultdict
from typing import Annotated, TypedDict

from msgspec import Meta, Struct

from lockpoint.cargo.names import is_crate_name
from lockpoint.errors import LockpointError, PackageName
from lockpoint.history.model import Commit, CommitId, Time
from lockpoint.queries.context import Context
from lockpoint.queries.events import changes
from lockpoint.queries.question import Question
from lockpoint.queries.spelling import latest_spelling
from lockpoint.times import format_time

MAX_CRATES = 5_000


class ChangesRequest(Struct, frozen=True, kw_only=True):
    body: bytes  # the crates' names, with white space between them
    after: Annotated[str, Meta(description="A commit, time or date. Its own changes are left out.")]
    until: Annotated[str, Meta(description="A later commit, time or date.")]


class CrateEvent(PackageName):
    event: Annotated[str, Meta(description="As in a crate's history.")]


class IndexChange(TypedDict):
    commit: CommitId
    at: Time
    crates: Annotated[list[str], Meta(description="Those whose files it changed, in lower case.")]
    events: Annotated[list[CrateEvent], Meta(description="Empty if it only rewrote lines, such as their features.")]


class IndexChanges(TypedDict):
    changes: Annotated[list[IndexChange], Meta(description="Oldest first.")]


def _answer(context: Context, request: ChangesRequest) -> IndexChanges:
    crates = sorted(set(request.body.decode(errors="replace").lower().split()))
    if len(crates) > MAX_CRATES or not all(map(is_crate_name, crates)):
        raise LockpointError("invalid_request", f"Send the names of up to {MAX_CRATES:,} crates, one on each line.")
    snapshot = context.mirror.snapshot()
    after, until = snapshot.resolve(request.after), snapshot.resolve(request.until)
    if after >= until:
        message = f"The commit of {format_time(after.time)} must come before that of {format_time(until.time)}."
        raise LockpointError("invalid_request", message)
    files, events = defaultdict[Commit, list[str]](list), defaultdict[Commit, list[CrateEvent]](list)
    for crate, commits in zip(crates, snapshot.file_changes(crates), strict=True):
        for commit in commits:
            if after < commit <= until:
                files[commit].append(crate)
    for timeline in filter(None, snapshot.timelines({crate for each in files.values() for crate in each}).values()):
        name = latest_spelling(timeline, snapshot)
        for version, states in timeline.items():
            for change in changes(states, snapshot):
                events[change.commit].append({"name": name, "version": version, "event": change.kind})
    return {
        "changes": [
            {"commit": each.id, "at": format_time(each.time), "crates": files[each], "events": events[each]}
            for each in sorted(files)
        ]
    }


CHANGES = Question(
    method="POST",
    path="/v1/changes",
    summary="List the commits between two moments that changed the crates named in the body.",
    request=ChangesRequest,
    reply=IndexChanges,
    answer=_answer,
    strict=True,
)
