"""The source function's part: comparing one release with its repository, and storing the verdict.

Any step may be the last before a crash, after which the message comes again. So a check is counted before it begins,
and a verdict that changes a finding is stored as untold until its notice has been sent.
"""

import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from msgspec.structs import replace
from urllib3 import BaseHTTPResponse

from lockpoint.errors import LockpointError
from lockpoint.git.access import GitAccess
from lockpoint.git.failures import GitFailure, Temporary
from lockpoint.network import retry_after
from lockpoint.queries.verdicts import CrateFile, SourceVerdict
from lockpoint.sources.addresses import Rewrites
from lockpoint.sources.checker import Checker
from lockpoint.sources.downloads import Downloads, Release
from lockpoint.sources.hosts import Hosts
from lockpoint.sources.verdict import Rebuilt
from lockpoint.times import HOUR, format_time
from lockpoint.watch.notices import VerdictChanged, WatchQueue
from lockpoint.watch.source_table import Entry, SourceTable

MAX_UNFINISHED = 3
_MAX_LISTED, _MAX_TEXT_BYTES = 100, 300  # an item in DynamoDB has at most 400 KB


class _HostsOfOneRun(Hosts):
    """Begins no request after half the run's time, so that a slow host ends in an error and never in a timeout."""

    def __init__(self, checks: "SourceChecks", access: GitAccess, seconds_left: float) -> None:
        super().__init__(access, checks.rewrites, checks.hosts)
        self._paused_until, self._seconds = checks.paused_until, seconds_left / 2
        self._started, self._started_working = time.monotonic(), time.process_time()

    def request(
        self, repository: str, path: str, headers: Mapping[str, str], body: bytes | None, *, is_trusted: bool
    ) -> BaseHTTPResponse:
        host = urlsplit(repository).netloc
        if (passed := time.monotonic() - self._started) > self._seconds:
            if time.process_time() - self._started_working > passed / 2:
                raise LockpointError("too_large", "Comparing it takes longer than the stack allows.")
            raise GitFailure(f"{host} is too slow for the check to end in time.")
        if (wait := self._paused_until.get(host, 0) - time.time()) > 0:
            raise Temporary(f"{host} has asked for no more requests for now.", retry_after=wait)
        response = super().request(repository, path, headers, body, is_trusted=is_trusted)
        if response.status >= 400 and (wait := retry_after(response.headers)):
            self._paused_until[host] = time.time() + min(wait, HOUR)
        return response


def _cut(text: str) -> str:
    return text.encode(errors="replace")[:_MAX_TEXT_BYTES].decode(errors="ignore")


def _describe(file: CrateFile, result: Rebuilt) -> SourceVerdict:
    """Without the diff, which may be long, and may show a private repository that the stack's token can read."""
    return SourceVerdict(
        name=file.name,
        version=file.version,
        checksum=file.checksum,
        verdict=result.verdict,
        reason=result.reason,
        repository=result.repository,
        revision=result.revision,
        package=result.package and _cut(result.package),
        differences=[_cut(each) for each in result.differences[:_MAX_LISTED]],
        manifest_keys=[_cut(each) for each in result.manifest_keys[:_MAX_LISTED]],
        explanations=[_cut(each) for each in result.explanations[:_MAX_LISTED]],
        warnings=[_cut(each) for each in result.warnings[:_MAX_LISTED]],
        build_script=result.build_script,
        proc_macro=result.proc_macro,
        checked_at=format_time(int(time.time())),
    )


@dataclass(frozen=True, kw_only=True)
class SourceChecks:
    table: SourceTable
    watch_queue: WatchQueue
    download_url: str
    hosts: frozenset[str]
    rewrites: Rewrites
    paused_until: dict[str, float] = field(default_factory=dict)  # by host, for as long as the function stays warm

    def _compare(self, file: CrateFile, entry: Entry, access: GitAccess, seconds_left: float) -> Rebuilt:
        if entry.unfinished >= MAX_UNFINISHED:
            explanation = f"The stack ran out of time or memory in {MAX_UNFINISHED} tries to compare it."
            return Rebuilt(file.name, file.version, "unverified", "too_large", explanations=[explanation])
        self.table.put(file, replace(entry, unfinished=entry.unfinished + 1))
        try:
            # A new one for each release: it remembers a repository's tags, and a warm function may be hours old.
            hosts, downloads = _HostsOfOneRun(self, access, seconds_left), Downloads(self.download_url, access.network)
            with closing(Checker(hosts, downloads)) as checker:
                return checker.check(Release(*file))
        except Exception:
            self.table.put(file, entry)
            raise

    def _with_verdict(self, old: Entry, verdict: SourceVerdict) -> Entry:
        if old.differs and (earlier := self.table.current(old)) and verdict["verdict"] == "unverified":
            verdict = {**earlier, "checked_at": verdict["checked_at"]}  # deleting a repository clears nobody
        new = Entry(verdict=verdict, method=self.table.method)
        is_news = old.differs != new.differs or (new.differs and old.method != new.method)
        return replace(new, untold=old.untold or is_news)

    def check(self, file: CrateFile, access: GitAccess, seconds_left: float) -> str:
        """Give the file a verdict unless it has one, and say what became of it. A failed check raises."""
        entry, outcome = self.table.entries([file])[file], "known"
        if self.table.is_due(entry):
            verdict = _describe(file, self._compare(file, entry, access, seconds_left))
            entry, outcome = self._with_verdict(entry, verdict), verdict["verdict"]
            self.table.put(file, entry)
        if entry.untold:
            self.watch_queue.send([VerdictChanged(file.name, file.version)])
            self.table.put(file, replace(entry, untold=False))
        return outcome
