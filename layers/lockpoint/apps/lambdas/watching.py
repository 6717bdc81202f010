"""Setting up watching from the environment, and handling one message of its queue."""

import time

import msgspec
from msgspec import Struct

from lockpoint.apps.lambdas.notifications import Notification
from lockpoint.apps.lambdas.source_settings import source_table
from lockpoint.apps.telemetry import recorded
from lockpoint.blobs.location import open_blobs
from lockpoint.history.store import StoreHistory
from lockpoint.settings import setting
from lockpoint.watch.alerts import FindingsTopic
from lockpoint.watch.bucket import WATCHED, WatchBucket
from lockpoint.watch.notices import AuditFile, Notice, WatchQueue
from lockpoint.watch.source_queue import SourceQueue
from lockpoint.watch.table import WatchTable
from lockpoint.watch.watcher import Sources, Watcher

_CLOCK_SKEW_SECONDS = 30


class _Envelope(Struct):
    type: str | None = None  # S3's notifications have none


def watcher_from_environment() -> Watcher:
    verdicts = source_table()
    return Watcher(
        history=StoreHistory(open_blobs(setting("STORE"))),
        bucket=WatchBucket(setting("WATCH_BUCKET")),
        table=WatchTable(setting("WATCH_TABLE")),
        queue=WatchQueue(setting("WATCH_QUEUE")),
        topic=FindingsTopic(setting("FINDINGS_TOPIC")),
        sources=Sources(verdicts, SourceQueue(setting("SOURCE_QUEUE"))) if verdicts else None,
    )


def _notices(body: str, bucket: str) -> list[Notice]:
    if msgspec.json.decode(body, type=_Envelope).type:
        return [msgspec.json.decode(body, type=Notice)]
    changed = msgspec.json.decode(body, type=Notification).objects()
    return [
        AuditFile(each.key)
        for each in changed
        if each.bucket == bucket and each.key.startswith(WATCHED) and not each.key.endswith("/")
    ]


def handle_message(watcher: Watcher, body: str, seconds_left: float) -> None:
    """Act on one message. If trying again may help this raises, so that the queue delivers the message again."""
    deadline = time.time() + seconds_left + _CLOCK_SKEW_SECONDS
    for notice in _notices(body, watcher.bucket.name):
        with recorded("watch", notice=notice.__struct_config__.tag) as log:
            if isinstance(notice, AuditFile):
                log["key"] = notice.key
                log["outcome"] = watcher.audit_file(notice.key, deadline)
            else:
                log.update(files=watcher.queue_audits(notice), outcome="queued")
