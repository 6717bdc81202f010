"""Blobs in S3.

botocore's client spends three times the CPU on a GET that a plain request takes. So it makes only the first, which
settles the bucket's address and region, and repeats any that goes wrong, with its own retries and errors.
"""

import re
import ssl
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import quote, urlsplit
from urllib.request import getproxies

import urllib3
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.exceptions import ClientError
from botocore.session import Session

from lockpoint.blobs.aws import CONCURRENCY, CONNECT_SECONDS, READ_SECONDS, aws_client, aws_errors
from lockpoint.blobs.base import Blob, Blobs, ByteRange, Write
from lockpoint.network import Network

CONCURRENT_READS = 100  # about where one core, and no longer the wait for S3, sets the pace
_LOST_RACE = {"PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey"}
_SIGNED_FOR_REGION = re.compile(r"AWS4-HMAC-SHA256 Credential=[^/]+/\d+/([^/]+)/s3/aws4_request")

Item = TypeVar("Item")
Result = TypeVar("Result")


def _code(error: ClientError) -> str:
    return str(error.response["Error"].get("Code"))


class _PlainReads:
    """Signed GET requests for the keys under `url`, with the credentials and authorities of a botocore `session`."""

    def __init__(self, url: str, region: str, session: Any) -> None:
        self._url, self._region, self._credentials = url, region, session.get_credentials()
        self._host = urlsplit(url).netloc
        bundle, proxy = session.get_config_variable("ca_bundle"), Network(getproxies()).proxy_for(url)
        self.http = Network({"all": proxy} if proxy else {}).client(
            maxsize=CONCURRENT_READS,
            timeout=urllib3.Timeout(connect=CONNECT_SECONDS, read=READ_SECONDS),
            ssl_context=ssl.create_default_context(cafile=bundle) if bundle else None,
        )

    def get(self, key: str) -> urllib3.BaseHTTPResponse:
        request = AWSRequest("GET", self._url + quote(key), {"Host": self._host})
        S3SigV4Auth(self._credentials.get_frozen_credentials(), "s3", self._region).add_auth(request)
        return self.http.request("GET", request.url, headers=dict(request.headers.items()), decode_content=False)


class S3Blobs(Blobs):
    """Blobs under a prefix of a bucket. Given a `client`, it makes every request through that client.

    It needs `s3:ListBucket`: without it S3 answers 403 for an absent key, which counts as a failure.
    """

    is_remote = True

    def __init__(self, bucket: str, prefix: str = "", client: Any = None) -> None:
        self._bucket, self._what = bucket, f"the bucket {bucket}"
        self._prefix = prefix.strip("/") + "/" if prefix.strip("/") else ""
        self._pool = ThreadPoolExecutor(CONCURRENCY)
        self._read_pool = ThreadPoolExecutor(CONCURRENT_READS)
        self._plain_reads: _PlainReads | None = None
        self._last = threading.local()  # each thread's last GET through botocore, and its response
        self._client = client
        if client is None:
            self._session = Session()
            with aws_errors(self._what):
                self._client = aws_client("s3", self._session)
            self._client.meta.events.register("before-send.s3.GetObject", self._note)
            self._client.meta.events.register("after-call.s3.GetObject", self._note)

    def close(self) -> None:
        self._client.close()
        if self._plain_reads:
            self._plain_reads.http.close()

    def _note(self, **event: object) -> None:
        vars(self._last).update(event)

    def _start_plain_reads(self, key: str) -> None:
        """Follow this thread's last request, which was for `key`, if it was an ordinary one over the network.

        That rules out directory buckets, access points that span regions, and moto in this process.
        """
        request, response = (vars(self._last).pop(name, None) for name in ("request", "http_response"))
        if self._plain_reads or not request or not isinstance(response.raw, urllib3.HTTPResponse):
            return
        region = _SIGNED_FOR_REGION.match(request.headers.get("Authorization", b"").decode())
        if region and request.url.endswith(quote(key)):
            self._plain_reads = _PlainReads(request.url.removesuffix(quote(key)), region[1], self._session)

    def _each(
        self, call: Callable[[Item], Result], items: Sequence[Item], pool: ThreadPoolExecutor | None = None
    ) -> list[Result]:
        with aws_errors(self._what):
            return list((pool or self._pool).map(call, items) if len(items) > 1 else map(call, items))

    def _get(self, key: str) -> Blob | None:
        if self._plain_reads:
            with suppress(urllib3.exceptions.HTTPError):
                reply = self._plain_reads.get(key)
                if reply.status == 200 and "etag" in reply.headers:
                    return Blob(reply.data, reply.headers["etag"])
                if reply.status == 404 and b"<Code>NoSuchKey</Code>" in reply.data:
                    return None
        blob = self._get_through_botocore(key)
        self._start_plain_reads(key)
        return blob

    def _get_range(self, part: ByteRange) -> bytes | None:
        blob = self._get_through_botocore(part.key, Range=f"bytes={part.start}-{part.end - 1}")
        return blob.data if blob else None

    def _get_through_botocore(self, key: str, **conditions: str) -> Blob | None:
        try:
            reply = self._client.get_object(Bucket=self._bucket, Key=self._prefix + key, **conditions)
        except ClientError as error:
            if _code(error) == "NoSuchKey":
                return None
            raise
        return Blob(reply["Body"].read(), reply["ETag"])

    def _put(self, write: Write) -> bool:
        condition = {"IfMatch": write.replaces.tag} if write.replaces else {"IfNoneMatch": "*"}
        if write.key.endswith(".json"):
            condition["ContentType"] = "application/json"
        try:
            self._client.put_object(Bucket=self._bucket, Key=self._prefix + write.key, Body=write.data, **condition)
        except ClientError as error:
            if _code(error) in _LOST_RACE:
                return False
            raise
        return True

    def get_many(self, keys: Sequence[str]) -> list[Blob | None]:
        return self._each(self._get, keys, self._read_pool if self._plain_reads else None)

    def get_ranges(self, ranges: Sequence[ByteRange]) -> list[bytes | None]:
        return self._each(self._get_range, ranges)

    def put_many(self, writes: Sequence[Write]) -> list[bool]:
        return self._each(self._put, writes)

    def keys(self, prefix: str, limit: int | None = None) -> list[str]:
        with aws_errors(self._what):
            pages = self._client.get_paginator("list_objects_v2").paginate(
                Bucket=self._bucket, Prefix=self._prefix + prefix, PaginationConfig={"MaxItems": limit}
            )
            return [item["Key"][len(self._prefix) :] for page in pages for item in page.get("Contents", ())]

    def delete(self, keys: Sequence[str]) -> None:
        self._each(lambda key: self._client.delete_object(Bucket=self._bucket, Key=self._prefix + key), keys)
