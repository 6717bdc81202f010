"""The last step of a mirror run: telling the watch function what has changed."""

from lockpoint.apps.telemetry import recorded
from lockpoint.blobs.base import Blobs
from lockpoint.watch.notices import WatchQueue, announce


def announce_changes(blobs: Blobs, queue_url: str) -> None:
    with recorded("announce") as log:
        log.update(notices=announce(blobs, WatchQueue(queue_url)), outcome="announced")
