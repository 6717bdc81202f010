"""Setting up source checks from the environment, and handling one message of their queue."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from lockpoint.apps.lambdas.source_settings import source_hosts
from lockpoint.apps.lambdas.upstream import stored_git_token
from lockpoint.apps.telemetry import recorded
from lockpoint.git.failures import Temporary
from lockpoint.git_settings import git_access, git_rewrites
from lockpoint.settings import download_url, setting
from lockpoint.watch.notices import WatchQueue
from lockpoint.watch.source_checks import SourceChecks
from lockpoint.watch.source_queue import SourceQueue, parse_message
from lockpoint.watch.source_table import SourceTable


def checks_from_environment() -> SourceChecks:
    return SourceChecks(
        table=SourceTable(setting("SOURCE_TABLE"), source_hosts()),
        watch_queue=WatchQueue(setting("WATCH_QUEUE")),
        download_url=download_url(),
        hosts=source_hosts(),
        rewrites=git_rewrites(),
    )


def handle_record(checks: SourceChecks, queue: SourceQueue, record: Mapping[str, Any], seconds_left: float) -> None:
    """Check one release. A failure raises, so that the queue delivers the message again after a delay."""
    file, tries = parse_message(record["body"]), int(record["attributes"]["ApproximateReceiveCount"])
    try:
        with recorded("source", release=f"{file.name} {file.version}", tries=tries) as log:
            access = git_access()
            if secret := setting("SOURCE_TOKEN_SECRET"):
                access = replace(access, github_token=stored_git_token(secret))
            log["outcome"] = checks.check(file, access, seconds_left)
    except Exception as error:
        queue.postpone(record["receiptHandle"], tries, error.retry_after if isinstance(error, Temporary) else 0)
        raise
