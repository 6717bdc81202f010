"""What does a change to a lockfile bring, and what does it end?"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from lockpoint.advisories.sources import NoAdvisories
from lockpoint.cargo.changes import PackageChange
from lockpoint.cargo.lockfile import PackageId
from lockpoint.errors import LockpointError, add_warnings
from lockpoint.fixes.manifests import Declared
from lockpoint.fixes.releases import complete
from lockpoint.inputs.inventory import Inventory
from lockpoint.queries.answer import describe_skipped
from lockpoint.queries.audit import AuditRequest, Project, compile_report, judge, policy_with_options
from lockpoint.queries.context import Context
from lockpoint.queries.kinds import FindingKind
from lockpoint.queries.moment import Moment, open_moment
from lockpoint.queries.moves import Change, Moves, origin
from lockpoint.queries.policy import Policy
from lockpoint.queries.question import Backend, Question
from lockpoint.queries.reading import check_input, read_inventory
from lockpoint.queries.report import Audit, Finding, new_finding
from lockpoint.queries.suspicion import RECENT_SECONDS, Suspicion, Suspicions
from lockpoint.text import duration
from lockpoint.times import format_time

_NOTHING = Inventory(kind="lockfile", releases={})
_SHORT_HISTORY = (
    f"The known history is shorter than {duration(RECENT_SECONDS)}. Releases from before its start were taken to be "
    "old, so a takeover from then would be missed."
)


class Sides(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """The body of a request."""

    old: Annotated[str | None, Meta(description="A lockfile's text. Null if the lockfile is new.")]
    new: Annotated[str | None, Meta(description="Null if the lockfile was deleted.")]
    project: Project = Project()


class Diff(Audit):
    """Its findings, notices and counts are only about what the change brings."""

    changes: list[Change]
    fixed: Annotated[list[Finding], Meta(description="The findings and notices that the change ends.")]
    formats: Annotated[list[int] | None, Meta(description="The old and the new format, if they differ.")]


def _only(inventory: Inventory, packages: Iterable[PackageId | None]) -> Inventory:
    """The same graph, with only some of its packages to be judged."""
    wanted = set(packages)
    releases = {each: checksum for each, checksum in inventory.releases.items() if each in wanted}
    return replace(inventory, releases=releases, others=[each for each in inventory.others if each in wanted])


class _Recency:
    """When the changed releases were published, and which of them look like a takeover."""

    def __init__(self, moment: Moment, old: Inventory, sides: Sequence[tuple[Inventory, Inventory]]) -> None:
        """Each of the `sides` is an input, and its changed packages."""
        sources = [moment.releases(moment.commit)]
        # A name from the new side would vouch for itself.
        suspicions = Suspicions(moment, sources, (each.name for each in old.releases))

        def look_at(package: PackageId, locked: set[str]) -> tuple[int | None, Suspicion]:
            if (release := sources[0].get(package)) is None:
                return None, Suspicion(False, [])
            return suspicions.recent.arrival(release), suspicions.of(release, locked)

        work: dict[PackageId, partial[tuple[int | None, Suspicion]]] = {}
        for whole, changed in sides:
            locked = {each.name for each in whole.releases}
            work |= {each: partial(look_at, each, locked) for each in changed.releases}
        self._seen = complete(work, sources)
        self.is_unsure = suspicions.recent.is_unsure

    def published_at(self, package: PackageId | None) -> int | None:
        return self._seen[package][0] if package in self._seen and package else None

    def findings(self, changed: Inventory) -> Iterator[Finding]:
        dependents = changed.dependents()
        for package in changed.releases:
            time, (is_suspicious, reasons) = self._seen[package]
            if reasons:
                kind = FindingKind.suspicious if is_suspicious else FindingKind.unusual
                yield {**new_finding(kind.name, package, dependents, time), "reasons": reasons}


def _by_release(findings: Iterable[Finding]) -> defaultdict[tuple[str, str], dict[tuple[str, str], Finding]]:
    """Each release's findings, by their kind and their advisory."""
    found = defaultdict[tuple[str, str], dict[tuple[str, str], Finding]](dict)
    for each in findings:
        advisory = each.get("advisory")
        found[each["name"], each["version"]][each["kind"], advisory["id"] if advisory else ""] = each
    return found


def _compare(
    moves: Iterable[PackageChange], before: Sequence[Finding], after: Sequence[Finding]
) -> tuple[list[Finding], list[Finding], list[Finding]]:
    """The findings that the change brings, those that it ends, and those that stay from one release to the next.

    Another release that is malicious, yanked or suspicious is another finding. The same vulnerability is not.
    """
    had, has = _by_release(before), _by_release(after)
    staying, not_ended = set[int](), set[int]()
    for _, old, new in moves:
        if not (old and new):
            continue
        for key, finding in had[old[:2]].items():
            again = has[new[:2]].get(key)
            is_same_place = origin(old) == origin(new)
            if again or (not is_same_place and "source" not in finding):  # nothing shows that a fork has the fix
                not_ended.add(id(finding))
            is_same_fault = (key[1] and key[0] != FindingKind.malicious.name) or "source" in finding
            is_same_code = old == new and "checksums" not in finding and key[0] != FindingKind.unknown.name
            if again and is_same_place and (is_same_fault or is_same_code):
                staying.add(id(again))
    brought = [each for each in after if id(each) not in staying]
    return brought, [each for each in before if id(each) not in not_ended], [e for e in after if id(e) in staying]


def _warnings(old: Inventory, new: Inventory, staying: Iterable[Finding], policy: Policy) -> Iterator[str]:
    if old is _NOTHING:
        yield "This lockfile is new, so all of its packages were judged."
    if new is _NOTHING:
        yield "This lockfile was deleted. If its project remains, each build takes the newest releases, unchecked."
    for each in staying:
        if policy.fails_for(each["kind"]):
            what = f"has {each['advisory']['id']}" if "advisory" in each else f"is `{each['kind']}`"
            yield f"{each['name']} {each['version']} still {what}, as before this change."


def diff(moment: Moment, old: Inventory, new: Inventory, policy: Policy, declared: Iterable[Declared] = ()) -> Diff:
    moves = Moves(old, new)
    went, came = _only(old, (each.old for each in moves.all)), _only(new, (each.new for each in moves.all))
    recency = _Recency(moment, old, [(old, went), (new, came)])
    after, releases = judge(moment, came, policy)
    before, old_releases = judge(moment, went, replace(policy, min_age=None))
    brought, ended, staying = _compare(moves.all, [*recency.findings(went), *before], [*recency.findings(came), *after])
    report = compile_report(moment, new, [*moves.source_findings(), *brought], releases, policy, declared)
    report["skipped"] = describe_skipped([each for each in came.others if each.source])
    add_warnings(report, "change", _warnings(old, new, staying, policy))
    add_warnings(report, "short_history", [_SHORT_HISTORY] if recency.is_unsure else [])
    changes = [moves.describe(each) for each in moves.all]
    listed = {each.package: line.checksum for each in (*old_releases, *releases) if (line := each.current_line)}
    for change, move in zip(changes, moves.all, strict=True):
        if move.old and move.old in listed:
            change.setdefault("old_checksum", listed[move.old])
        if move.new and move.new in listed:
            change.setdefault("new_checksum", listed[move.new])
        if time := recency.published_at(move.new):
            change["published_at"] = format_time(time)
    fixed = [] if new is _NOTHING else [each for each in ended if each["kind"] != FindingKind.unusual.name]
    formats = [each.lockfile.format for each in (old, new) if each.lockfile]
    return {**report, "changes": changes, "fixed": fixed, "formats": formats if len(set(formats)) > 1 else None}


@contextmanager
def naming_side(side: str) -> Iterator[None]:
    """Makes an error about an input say which of the two it is about."""
    try:
        yield
    except LockpointError as error:
        if error.http_status >= 500:
            raise
        message = f"In the {side} lockfile: {error.message}"
        raise LockpointError(error.code, message, error.packages, remedy=error.remedy) from error


def _sides(request: AuditRequest) -> Sides:
    try:
        sides = msgspec.json.decode(request.body, type=Sides)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        message = f'The body must be JSON of the form {{"old": TEXT, "new": TEXT}}: {str(error)[:200]}.'
        raise LockpointError("invalid_request", message) from error
    if sides.old is None and sides.new is None:
        raise LockpointError("invalid_request", "There is no lockfile on either side.")
    return sides


def _check(request: AuditRequest) -> None:
    sides = _sides(request)
    for side, text in (("old", sides.old), ("new", sides.new)):
        if text is not None:
            with naming_side(side):
                check_input(text.encode())


def _answer(context: Context, request: AuditRequest) -> Diff:
    def read(side: str, text: str | None) -> Inventory:
        with naming_side(side):
            return _NOTHING if text is None else read_inventory(context, text.encode())

    sides = _sides(request)
    policy, old, new = (
        policy_with_options(sides.project.policy, request),
        read("old", sides.old),
        read("new", sides.new),
    )
    moment = open_moment(context, request.at, NoAdvisories() if sides.project.without_advisories else None)
    return diff(moment, old, new, policy, sides.project.requirements)


DIFF = Question(
    method="POST",
    path="/v1/diff",
    summary='Review a change to a lockfile. The body is JSON: `{"old": TEXT, "new": TEXT}`, with null for no file.',
    request=AuditRequest,
    reply=Diff,
    answer=_answer,
    strict=True,
    check=_check,
)


def diff_with(backend: Backend, request: AuditRequest, old: bytes | None, new: bytes | None, project: Project) -> Diff:
    def text(side: str, data: bytes | None) -> str | None:
        try:
            return None if data is None else data.decode()
        except UnicodeDecodeError:
            with naming_side(side):
                raise LockpointError("invalid_lockfile", "This file is not UTF-8 text. Save it as UTF-8.") from None

    body = msgspec.json.encode(Sides(old=text("old", old), new=text("new", new), project=project))
    try:
        return backend.ask(DIFF, replace(request, body=body))
    except LockpointError as error:
        if error.code != "not_found":
            raise
        raise LockpointError("not_found", "This server cannot review a change. It needs lockpoint 0.3.") from error
