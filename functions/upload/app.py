"""S3: answer an uploaded lockfile. Also takes such events back from the dead-letter queue."""

import os
from typing import Any

import msgspec
from aws_lambda_powertools.utilities.typing import LambdaContext

from lockpoint.apps.lambdas.notifications import Notification
from lockpoint.apps.lambdas.uploads import answer_upload
from lockpoint.apps.telemetry import recorded
from lockpoint.blobs.aws import aws_client
from lockpoint.blobs.location import open_blobs
from lockpoint.history.store import StoreHistory

history = StoreHistory(open_blobs(os.environ["LOCKPOINT_STORE"]))
client = aws_client("s3")


def handler(event: dict[str, Any], context: LambdaContext) -> None:
    for each in msgspec.convert(event, Notification).objects():
        with recorded("upload", key=each.key) as log:
            log["outcome"] = answer_upload(history, client, each.bucket, each.key)
