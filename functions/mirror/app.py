"""Schedule: mirror the advisories and the index's new commits, and tell the watch function what changed."""

import os
from functools import partial
from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from lockpoint.apps.lambdas.announcing import announce_changes
from lockpoint.apps.lambdas.backfill import start_fill
from lockpoint.apps.lambdas.scheduled import run_advisories, run_mirror
from lockpoint.apps.lambdas.upstream import upstream_from_environment
from lockpoint.blobs.location import open_blobs
from lockpoint.settings import setting

blobs = open_blobs(os.environ["LOCKPOINT_STORE"])


def handler(event: dict[str, Any], context: LambdaContext) -> dict[str, Any]:
    state_machine = os.environ.get("LOCKPOINT_BACKFILL_ARN")
    fill = partial(start_fill, state_machine) if state_machine else None
    try:
        upstream = upstream_from_environment()
        run_advisories(blobs, setting("ADVISORIES"), setting("INDEX"), upstream.session.access)
        return run_mirror(blobs, upstream, lambda: context.get_remaining_time_in_millis() / 1000, fill)
    finally:  # also after a failure, since an earlier run or a backfill may have moved the head
        if queue_url := os.environ.get("LOCKPOINT_WATCH_QUEUE"):
            announce_changes(blobs, queue_url)
