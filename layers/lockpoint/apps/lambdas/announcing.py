"""The last step of a mirror run: telling the watch function what has changed."""

from lockpoint.apps.lambdas.source_settings import source_hosts
from lockpoint.apps.telemetry import recorded
from lockpoint.blobs.base import Blobs
from lockpoint.watch.announcing import announce
from lockpoint.watch.notices import WatchQueue


def announce_changes(blobs: Blobs, queue_url: str) -> None:
    with recorded("announce") as log:
        log.update(notices=announce(blobs, WatchQueue(queue_url), source_hosts()), outcome="announced")
