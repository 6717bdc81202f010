"""Replies too large for Lambda go through S3."""

from typing import IO

from lockpoint.blobs.aws import aws_client, aws_errors
from lockpoint.gitlab.api.endpoints import sha256_of

PREFIX = "downloads/"
_LINK_SECONDS = 300


class S3Overflow:
    def __init__(self, bucket: str) -> None:
        self._bucket = bucket
        # Without these botocore may sign for S3's global host, which redirects for a new bucket's first day.
        self._client = aws_client("s3", signature_version="s3v4", s3={"addressing_style": "virtual"}, read_timeout=20)

    def __call__(self, content: IO[bytes]) -> str:
        """Copy `content` to S3 and return a short-lived link. The caller must have been allowed to read it."""
        where = {"Bucket": self._bucket, "Key": PREFIX + sha256_of(content)}
        with aws_errors("the bucket for large replies"):
            self._client.put_object(**where, Body=content)
            return str(self._client.generate_presigned_url("get_object", where, _LINK_SECONDS))
