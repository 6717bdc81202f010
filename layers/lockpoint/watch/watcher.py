"""The watch function's part: finding the files that a notice concerns, and auditing one of them.

Notices repeat and overtake each other, so a run looks at what the file and the mirror hold now, under a lease on the
file. Any step may be the last before a crash, after which the notice comes again. Two rules make that safe:

- A file subscribes to a version before the version is judged. So each change is either seen by this audit, or
  finds the subscription and causes another.
- An alert is stored together with the findings that it reports, and is forgotten only once it has been sent.
"""

from collections.abc import Iterator, Set
from dataclasses import dataclass

from msgspec.structs import replace

from lockpoint.advisories.sources import NoAdvisories
from lockpoint.errors import ErrorReply, LockpointError
from lockpoint.history.protocol import MirrorHistory
from lockpoint.inputs.inventory import Inventory
from lockpoint.queries.audit import audit, is_unexplained
from lockpoint.queries.context import Context
from lockpoint.queries.moment import HEAD, Moment, open_moment
from lockpoint.queries.policy import Policy
from lockpoint.queries.reading import read_inventory
from lockpoint.queries.report import Audit
from lockpoint.watch.alerts import FindingsTopic, error_alert, findings_alert
from lockpoint.watch.bucket import WatchBucket
from lockpoint.watch.incidents import Incident, Incidents, LastAudit
from lockpoint.watch.notices import AnythingChanged, AuditFile, OlderHistory, VersionsChanged, WatchQueue
from lockpoint.watch.table import EVERY_FILE, UNEXPLAINED, WAITING, WatchTable, version_subject

# More history may cure these: the first sync has not ended, or an encoded lockfile's commit is not mirrored.
_NEEDS_HISTORY = ("mirror_empty", "unknown_commit")


@dataclass(frozen=True, kw_only=True)
class Watcher:
    """Acts on the notices in the watch queue."""

    history: MirrorHistory
    bucket: WatchBucket
    table: WatchTable
    queue: WatchQueue
    topic: FindingsTopic

    def queue_audits(self, notice: VersionsChanged | OlderHistory | AnythingChanged) -> int:
        """Queue an audit of each file that `notice` concerns, since one run may not have time for them all."""
        files = {file for subject in _subjects(notice) for file in self.table.subscribers(subject)}
        return self.queue.send(map(AuditFile, sorted(files)))

    def audit_file(self, file: str, deadline: float) -> str:
        """Bring the file's subscriptions, audit and alerts up to date, and say what became of it."""
        with self.table.lease(file, deadline):
            return _Run(self, file).finish()


def _subjects(notice: VersionsChanged | OlderHistory | AnythingChanged) -> Iterator[str]:
    yield WAITING
    if isinstance(notice, VersionsChanged):
        yield from (version_subject(each.name, each.version) for each in notice.versions)
    else:
        yield UNEXPLAINED if isinstance(notice, OlderHistory) else EVERY_FILE


class _Run:
    """One audit of one file."""

    def __init__(self, watcher: Watcher, file: str) -> None:
        self._watcher, self._file = watcher, file
        self._state = watcher.bucket.read_state(file)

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
        context = Context(self._watcher.history)
        try:
            return open_moment(context, HEAD)
        except LockpointError as error:
            if error.code != "mirror_stale":
                raise
        return open_moment(context, HEAD, NoAdvisories())

    def _audit(self, inventory: Inventory) -> tuple[Audit, list[Incident]]:
        moment, last = self._moment(), self._state.last_audit
        report = audit(moment, inventory, Policy())
        return report, list(Incidents(moment.mirror, last).of(inventory)) if last and moment.mirror else []

    def _report_findings(self, inventory: Inventory) -> set[str]:
        """Returns the subjects that may change the audit."""
        subjects = {EVERY_FILE, *(version_subject(each.name, each.version) for each in inventory.releases)}
        self._subscribe(subjects)
        report, incidents = self._audit(inventory)
        if any(map(is_unexplained, report["findings"])):
            subjects.add(UNEXPLAINED)
            if self._subscribe(subjects):  # a backfill may have ended just before that
                report, incidents = self._audit(inventory)
        state = self._state
        alert = findings_alert(self._file, state.findings, report["findings"], incidents, state.error is not None)
        self._remember(
            findings=tuple(report["findings"]),
            error=None,
            unsent=(*state.unsent, alert) if alert else state.unsent,
            last_audit=LastAudit(report["mirror"], frozenset(subjects)),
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
        self._remember(findings=(), error=None, last_audit=None)
        return "deleted", set()

    def finish(self) -> str:
        outcome, subjects = self._report()
        self._send_alerts()
        self._keep_subscriptions(subjects)
        return outcome
