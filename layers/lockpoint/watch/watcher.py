"""The watch function's part: finding the files that a notice concerns, and auditing one of them.

Notices repeat and overtake each other, so a run looks at what the file and the mirror hold now, under a lease on the
file. Any step may be the last before a crash, after which the notice comes again. Two rules make that safe:

- A file subscribes to a version before the version is judged. So each change is either seen by this audit, or
  finds the subscription and causes another.
- An alert is stored together with the findings that it reports, and is forgotten only once it has been sent.
"""

from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from lockpoint.advisories.sources import NoAdvisories
from lockpoint.errors import ErrorReply, LockpointError
from lockpoint.history.protocol import MirrorHistory
from lockpoint.inputs.inventory import Inventory
from lockpoint.queries.audit import audit, is_unexplained
from lockpoint.queries.context import Context
from lockpoint.queries.kinds import FindingKind
from lockpoint.queries.moment import HEAD, Moment, open_moment
from lockpoint.queries.policy import Policy
from lockpoint.queries.reading import read_inventory
from lockpoint.queries.report import Audit, Finding
from lockpoint.queries.sources import releases_at_head
from lockpoint.queries.verdicts import CrateFile, crate_file
from lockpoint.watch.alerts import FindingsTopic, error_alert, findings_alert, news_between
from lockpoint.watch.bucket import WatchBucket
from lockpoint.watch.incidents import Incident, Incidents, LastAudit
from lockpoint.watch.notices import (
    AdvisoriesChanged,
    AuditFile,
    Change,
    OlderHistory,
    VerdictChanged,
    VersionsChanged,
    WatchQueue,
)
from lockpoint.watch.source_queue import SourceQueue
from lockpoint.watch.source_table import SourceTable
from lockpoint.watch.table import EVERY_FILE, UNEXPLAINED, WAITING, WatchTable, advisories_subject, version_subject

# More history may cure these: the first sync has not ended, or an encoded lockfile's commit is not mirrored.
_NEEDS_HISTORY = ("mirror_empty", "unknown_commit")


class Sources(NamedTuple):
    table: SourceTable
    queue: SourceQueue


@dataclass(frozen=True, kw_only=True)
class Watcher:
    """Acts on the notices in the watch queue."""

    history: MirrorHistory
    bucket: WatchBucket
    table: WatchTable
    queue: WatchQueue
    topic: FindingsTopic
    sources: Sources | None = None  # if the stack checks them

    def queue_audits(self, notice: Change) -> int:
        """Queue an audit of each file that `notice` concerns, since one run may not have time for them all."""
        files = {file for subject in _subjects(notice) for file in self.table.subscribers(subject)}
        return self.queue.send(map(AuditFile, sorted(files)))

    def audit_file(self, file: str, deadline: float) -> str:
        """Bring the file's subscriptions, audit and alerts up to date, and say what became of it."""
        with self.table.lease(file, deadline):
            return _Run(self, file).finish()


def _subjects(notice: Change) -> list[str]:
    match notice:
        case VersionsChanged():
            return [WAITING, *(version_subject(each.name, each.version) for each in notice.versions)]
        case OlderHistory():
            return [WAITING, UNEXPLAINED]
        case AdvisoriesChanged():
            return [advisories_subject(notice.name), *(version_subject(notice.name, each) for each in notice.affected)]
        case VerdictChanged():
            return [version_subject(notice.name, notice.version)]
    return [EVERY_FILE]


def _subjects_of_findings(report: Audit) -> Iterator[str]:
    """An advisory's notice lists only the versions that the mirror knows, and that are still affected.

    The audit object must also stop recommending a release that has gone bad.
    """
    for each in (*report["findings"], *report["notices"]):
        if is_unexplained(each):
            yield UNEXPLAINED
        if is_unexplained(each) or "advisory" in each:
            yield advisories_subject(each["name"])
        if fix := each.get("fix"):
            yield version_subject(each["name"], fix["version"])


class _Audited(NamedTuple):
    report: Audit
    incidents: list[Incident]
    unsure: Set[tuple[str, str]]  # the releases that have no verdict on their source

    def remembered(self, before: Iterable[Finding], now: list[Finding], locked: Set[str]) -> tuple[Finding, ...]:
        """The findings `now`, and those from `before` that this audit could not look for. They have not gone."""
        kept = {
            each["id"]: each
            for each in before
            if version_subject(each["name"], each["version"]) in locked and not self._looked_for(each)
        }
        return tuple((kept | {each["id"]: each for each in now}).values())

    def _looked_for(self, finding: Finding) -> bool:
        if finding["kind"] == FindingKind.source_differs.name:
            return (finding["name"], finding["version"]) not in self.unsure
        return "advisory" not in finding or self.report["advisories"] is not None


class _Run:
    """One audit of one file."""

    def __init__(self, watcher: Watcher, file: str) -> None:
        self._watcher, self._file = watcher, file
        self._state = watcher.bucket.read_state(file)
        self._due: list[CrateFile] = []  # the releases whose sources are to be checked

    def _remember(self, **changes: object) -> None:
        state = replace(self._state, **changes)
        if state != self._state:
            self._watcher.bucket.write_state(self._file, state)
            self._state = state

    def _subscribe(self, subjects: Set[str]) -> bool:
        """Subscribe the file to `subjects`, and return whether any of them is new."""
        new = subjects - self._state.subscribed
        self._remember(unsettled=self._state.unsettled | new)
        self._watcher.table.subscribe(self._file, new)
        self._remember(subscribed=self._state.subscribed | new, unsettled=self._state.unsettled - new)
        return bool(new)

    def _keep_subscriptions(self, subjects: Set[str]) -> None:
        """Drop every other subscription."""
        stale = (self._state.subscribed | self._state.unsettled) - subjects
        self._remember(subscribed=self._state.subscribed - stale, unsettled=stale)
        self._watcher.table.unsubscribe(self._file, stale)
        self._remember(unsettled=frozenset())

    def _send_alerts(self) -> None:
        for alert in self._state.unsent:
            self._watcher.topic.publish(alert)
            self._remember(unsent=self._state.unsent[1:])

    def _moment(self) -> Moment:
        """The mirror's head. A yank must be told of even while the first sync of advisories keeps failing."""
        sources = self._watcher.sources
        context = Context(self._watcher.history, verdicts=sources.table if sources else None)
        try:
            return open_moment(context, HEAD)
        except LockpointError as error:
            if error.code != "mirror_stale":
                raise
        return open_moment(context, HEAD, NoAdvisories())

    def _look_at_sources(self, moment: Moment, inventory: Inventory) -> set[tuple[str, str]]:
        """Note the checks that are due. Returns the releases that have no verdict."""
        if not (self._watcher.sources and moment.mirror):
            return {each[:2] for each in inventory.releases}
        table, releases = self._watcher.sources.table, releases_at_head(moment.mirror, inventory.releases)
        files = {file: each for each in releases if (file := crate_file(each))}
        entries = table.entries(files)
        # crates.io serves only the file that its index lists.
        self._due = [file for file, entry in entries.items() if files[file].current_line and table.is_due(entry)]
        return {file[:2] for file, entry in entries.items() if not table.current(entry)}

    def _audit(self, inventory: Inventory) -> _Audited:
        moment, last = self._moment(), self._state.last_audit
        unsure = self._look_at_sources(moment, inventory)  # first, since a new verdict may come between the two
        incidents = list(Incidents(moment.mirror, last).of(inventory)) if last and moment.mirror else []
        return _Audited(audit(moment, inventory, Policy()), incidents, unsure)

    def _report_findings(self, inventory: Inventory) -> set[str]:
        """Returns the subjects that may change the audit."""
        locked = {EVERY_FILE, *(version_subject(each.name, each.version) for each in inventory.releases)}
        self._subscribe(locked)
        while True:
            audited = self._audit(inventory)
            subjects = locked.union(_subjects_of_findings(audited.report))
            if not self._subscribe(subjects):  # otherwise a backfill or an advisory may have come just before that
                break
        state, report = self._state, audited.report
        findings = audited.remembered(state.findings, report["findings"], locked)
        notices = audited.remembered(state.notices, report["notices"], locked)
        alert = findings_alert(
            self._file,
            news_between(state.findings, findings, audited.incidents),
            news_between(state.notices, notices),
            had_error=state.error is not None,
        )
        self._remember(
            findings=findings,
            notices=notices,
            error=None,
            unsent=(*state.unsent, alert) if alert else state.unsent,
            last_audit=LastAudit(report["mirror"], frozenset(locked)),
        )
        self._watcher.bucket.write_audit(self._file, report)
        return subjects

    def _report_error(self, reply: ErrorReply) -> None:
        """Say that the file cannot be audited. Its earlier findings are kept, since nothing shows that they went."""
        if (code := reply["error"]["code"]) != self._state.error:
            self._remember(error=code, unsent=(*self._state.unsent, error_alert(self._file, reply["error"])))
        self._watcher.bucket.write_audit(self._file, reply)

    def _report(self) -> tuple[str, set[str]]:
        """Write the audit and store its alert. Returns what became of the file, and the subjects to keep."""
        try:
            if (body := self._watcher.bucket.read_input(self._file)) is not None:
                return "audited", self._report_findings(read_inventory(self._watcher.history, body))
        except LockpointError as error:
            waits = error.code in _NEEDS_HISTORY
            if error.http_status >= 500 and not waits:
                raise
            subjects = {EVERY_FILE, WAITING} if waits else {EVERY_FILE}
            if self._subscribe(subjects) and waits:  # the history may have come just before that
                return self._report()
            self._report_error(error.to_json())
            return error.code, subjects
        self._watcher.bucket.write_audit(self._file, None)
        self._remember(findings=(), notices=(), error=None, last_audit=None)
        return "deleted", set()

    def finish(self) -> str:
        outcome, subjects = self._report()
        self._send_alerts()
        self._keep_subscriptions(subjects)
        if sources := self._watcher.sources:
            sources.queue.send(self._due, sources.table.method)
        return outcome
