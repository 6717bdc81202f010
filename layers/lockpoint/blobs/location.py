"""Opening the blob store that a location names."""

from lockpoint.blobs.base import Blobs
from lockpoint.blobs.sqlite import SqliteBlobs
from lockpoint.errors import LockpointError


def open_blobs(location: str) -> Blobs:
    """`location` is `s3://BUCKET/PREFIX`, or a folder."""
    if location.startswith("s3://"):
        from lockpoint.blobs.s3 import S3Blobs

        bucket, _, prefix = location.removeprefix("s3://").partition("/")
        return S3Blobs(bucket, prefix)
    if "://" in location:
        message = "A store is a folder or s3://BUCKET/PREFIX. A deployed stack is named by its URL, not as a store."
        raise LockpointError("invalid_request", message)
    return SqliteBlobs(location)
