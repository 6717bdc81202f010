"""Answering a lockfile that was uploaded to S3, with a result object."""

from contextlib import closing
from typing import Any

import orjson
from botocore.exceptions import ClientError

from lockpoint.blobs.aws import aws_errors
from lockpoint.blobs.s3 import S3Blobs
from lockpoint.errors import LockpointError
from lockpoint.history.protocol import History
from lockpoint.inputs.files import input_bytes
from lockpoint.queries.answer import Answer
from lockpoint.queries.find import find
from lockpoint.queries.reading import read_inventory

_MAX_KEY_BYTES = 1024


def _result(history: History, client: Any, bucket: str, key: str) -> Answer | LockpointError | None:
    """The answer for what `key` holds, or None if it has been deleted."""
    try:
        with aws_errors(f"the bucket {bucket}"):
            try:
                body = client.get_object(Bucket=bucket, Key=key)["Body"]
            except ClientError as error:
                if error.response["Error"]["Code"] == "NoSuchKey":
                    return None
                raise
            with closing(body):
                data = input_bytes(body)
        return find(history, read_inventory(history, data))
    except LockpointError as error:
        if error.http_status >= 500:
            raise
        return error


def answer_upload(history: History, client: Any, bucket: str, key: str) -> str:
    """Write the upload's result object, and return what became of it. Raises if trying again may help.

    Events repeat and overtake each other, so this answers what the key holds now, not what the event
    describes. The result is read first and replaced only if unchanged, so a slow run on an old upload
    cannot overwrite the answer to a new one.
    """
    result_key = f"results/{key.removeprefix('uploads/')}.json"
    if not key.startswith("uploads/") or not key.endswith((".lock", ".crate")):
        return "ignored"
    if len(result_key.encode()) > _MAX_KEY_BYTES:
        return "key_too_long"
    outcome = "deleted"

    def merge(*_: object) -> bytes | None:
        nonlocal outcome
        result = _result(history, client, bucket, key)
        if result is None:
            return None
        outcome, reply = (result.code, result.to_json()) if isinstance(result, LockpointError) else ("answered", result)
        return orjson.dumps(reply, option=orjson.OPT_APPEND_NEWLINE)

    S3Blobs(bucket, client=client).update([result_key], merge)
    return outcome
