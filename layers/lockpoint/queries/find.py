"""Which commit of the index is the earliest to hold an input's packages, and what is a lockfile's recipe?"""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta, Struct, structs

from lockpoint.cargo.lockfile import Lockfile
from lockpoint.errors import LockpointError, add_warnings
from lockpoint.history.model import Located, LockedChecksums
from lockpoint.history.protocol import History, Snapshot
from lockpoint.inputs.inventory import Inventory, inventory_of, listing
from lockpoint.queries.answer import Answer, Arrival, Withdrawn, describe_mirror, describe_skipped, named
from lockpoint.queries.context import Context
from lockpoint.queries.findings import LockedRelease
from lockpoint.queries.kinds import FindingKind
from lockpoint.queries.locate import locate
from lockpoint.queries.question import Question
from lockpoint.queries.reading import add_input_warnings, check_input, read_inventory
from lockpoint.recipes.predict import Prediction
from lockpoint.times import format_time, parse_time

INEXACT = (
    "Every package was already there when the known history starts, so the true commit may be older. "
    "It takes older history to tell."
)


class FindRequest(Struct, frozen=True, kw_only=True):
    body: bytes
    published: Annotated[
        str | None, Meta(description="When the lockfile's crate was published, in RFC 3339. A hint, never a filter.")
    ] = None
    timeline: Annotated[bool, Meta(description="Whether to add `timeline` to the answer.")] = False


def _without_commit(snapshot: Snapshot, inventory: Inventory) -> Answer:
    answer: Answer = {
        "commit": None,
        "committed_at": None,
        "exact": True,
        "packages": len(inventory.releases),
        "decided_by": [],
        "yanked": [],
        "skipped": describe_skipped(inventory.others),
        "warnings": [],
        "mirror": describe_mirror(snapshot),
        "recipe": None,
        "pins": [],
        "method": snapshot.method,
    }
    if inventory.kind != "lockfile":
        answer["input"] = inventory.kind
    return answer


def _without_unknown_names(snapshot: Snapshot, inventory: Inventory) -> Inventory:
    """Skip each package of unstated source whose name the index does not know, as a scanner lists the project too.

    An unknown version of a known crate stays an error, since it more likely means that the history ends too early.
    """
    names = sorted({each.name for each in inventory.assumed})
    known = snapshot.known_releases(names)
    unknown = {each for each in inventory.assumed if not known[each.name]}
    if not unknown:
        return inventory
    warning = (
        f"Left out as path or private packages, since the index has no crate of that name: {listing(sorted(unknown))}."
        " If one is a crates.io package after all, the true commit may be later."
    )
    return structs.replace(
        inventory,
        releases={each: checksum for each, checksum in inventory.releases.items() if each not in unknown},
        others=sorted([*inventory.others, *(each._replace(source="unknown") for each in unknown)]),
        assumed=inventory.assumed - unknown,
        warnings=[*inventory.warnings, warning],
    )


def _locate(snapshot: Snapshot, inventory: Inventory, published: int | None) -> Located:
    try:
        return locate(snapshot, inventory.releases, published, with_complete=True)
    except LockpointError as error:
        if {(each.name, each.version) for each in inventory.assumed}.isdisjoint(error.packages):
            raise
        message = f"{error.message} This input does not give their source, so they may be path or private packages."
        raise LockpointError(error.code, message, error.packages, remedy=error.remedy) from error


def _timeline(releases: LockedChecksums, located: Located) -> list[Arrival]:
    times = {package: format_time(commit.time) for package, commit in located.arrivals.items()}
    return [{"name": each.name, "version": each.version, "at": times.get(each)} for each in releases]


def _withdrawn(snapshot: Snapshot, releases: LockedChecksums, located: Located) -> Iterator[Withdrawn]:
    """When and how each release left the index, for those that the head no longer has."""
    for each, timeline in located.gone.items():
        for judgement in LockedRelease(each, releases[each], timeline, snapshot.newest).judge(snapshot):
            if judgement.commit and judgement.kind in (FindingKind.removed, FindingKind.replaced):
                commit, at = judgement.commit.id, format_time(judgement.commit.time)
                yield Withdrawn(name=each.name, version=each.version, kind=judgement.kind.name, commit=commit, at=at)


def _describe_withdrawn(each: Withdrawn) -> str:
    what = "removed from the index" if each["kind"] == "removed" else "given another checksum"
    return f"{each['name']} {each['version']} was {what} at {each['at']}. Find out why before you build with it."


def _add_crate_states(answer: Answer, snapshot: Snapshot, inventory: Inventory, located: Located) -> None:
    """Add what was yanked at the commit, and a lockfile's recipe."""
    crates = snapshot.crates_at(located.commit, {each.name for each in inventory.releases})
    if inventory.lockfile:
        prediction = Prediction(inventory.lockfile, crates, located.commit.id)
        answer["yanked"], answer["pins"] = named(prediction.yanked), prediction.pins
        answer["recipe"] = str(prediction.recipe())
        return
    for each, checksum in inventory.releases.items():
        lines = crates[each.name].releases(each.name, each.version)
        if next(line for line in reversed(lines) if checksum in (None, line.checksum)).yanked:
            answer["yanked"] += named([each])


def find(
    history: History, locked: Inventory | Lockfile, published: int | None = None, timeline: bool = False
) -> Answer:
    """The answer for an input's packages. `published` is a hint, and `timeline` needs a mirror."""
    snapshot = history.snapshot()
    inventory = locked.without_crate() if isinstance(locked, Inventory) else inventory_of(locked)
    if inventory.assumed:
        inventory = _without_unknown_names(snapshot, inventory)
    releases = inventory.releases
    located = _locate(snapshot, inventory, published) if releases else None
    answer = _without_commit(snapshot, inventory)  # only now, since a search of git may learn that history is missing
    if timeline:
        answer["timeline"] = []
    if not located:
        add_input_warnings(answer, inventory)
        return answer

    commit = located.commit
    answer["commit"], answer["committed_at"], answer["exact"] = commit.id, format_time(commit.time), located.exact
    answer["decided_by"] = named(each for each in releases if located.arrivals.get(each) == commit)
    if timeline:
        answer["timeline"] = _timeline(releases, located)
    add_warnings(answer, "inexact", [] if located.exact else [located.doubt or INEXACT])
    add_input_warnings(answer, inventory)
    add_warnings(answer, "search", located.warnings)
    if published is not None and commit.time > published:
        late = f"This commit is later than the publish time, {format_time(published)}."
        add_warnings(answer, "after_publication", [late])
    if withdrawn := list(_withdrawn(snapshot, releases, located)):
        answer["withdrawn"] = withdrawn
        add_warnings(answer, "withdrawn", map(_describe_withdrawn, withdrawn))
    _add_crate_states(answer, snapshot, inventory, located)
    return answer


def _answer(context: Context, request: FindRequest) -> Answer:
    published = parse_time(request.published) if request.published else None
    history = context.mirror if request.timeline else context
    return find(history, read_inventory(history, request.body), published, request.timeline)


FIND = Question(
    method="POST",
    path="/v1/find",
    summary="Find the commit for a Cargo.lock, an encoded one, a .crate or an SBOM, and a lockfile's recipe.",
    request=FindRequest,
    reply=Answer,
    answer=_answer,
    check=lambda request: check_input(request.body),
)
