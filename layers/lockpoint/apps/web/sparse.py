"""Replies that clients may cache, and the reply for a crate in Cargo's sparse protocol."""

import gzip
import hashlib
from collections.abc import Callable

from lockpoint.apps.web.app import current_request
from lockpoint.apps.web.messages import Reply
from lockpoint.cargo.names import crate_at, index_path, is_crate_name
from lockpoint.errors import LockpointError
from lockpoint.history.cache import SizedCache
from lockpoint.settings import in_lambda

# Lambda returns at most 6 MB, and base64 takes a quarter of that.
_LAMBDA_BODY_BYTES = 4_600_000
FOREVER = "max-age=31536000, immutable"

_compressed = SizedCache[bytes](16 << 20)  # by the digest of the content, since every build asks for the same files


def _gzip(content: bytes, digest: str) -> bytes:
    packed = _compressed.get(digest)
    if packed is None:
        level = 6 if len(content) > _LAMBDA_BODY_BYTES else 1  # quick, unless the size may decide
        packed = gzip.compress(content, level, mtime=0)
        _compressed.put(digest, packed, len(packed))
    return packed


def cacheable(content: bytes, content_type: str, cache_control: str) -> Reply:
    request = current_request()
    digest = hashlib.sha256(content).hexdigest()
    tag = f'"{digest[:32]}"'
    headers = {"ETag": f"W/{tag}", "Cache-Control": cache_control, "Vary": "Accept-Encoding"}
    if tag in request.headers.get("if-none-match", ""):
        return Reply(304, None, "", headers)
    if request.accepts_gzip:
        content, headers["Content-Encoding"] = _gzip(content, digest), "gzip"
    if len(content) > _LAMBDA_BODY_BYTES and in_lambda():
        raise LockpointError("too_large", "This file passes Lambda's reply limit. Ask for gzip: `curl --compressed`.")
    return Reply(200, content_type, content, headers)


def crate_reply(path: str, read: Callable[[str], bytes | None], cache_control: str) -> Reply:
    """The reply for a crate's path in a sparse index.

    Only a crate that did not exist gets a 404, since Cargo then quietly picks older versions of its dependents.
    """
    crate, name = crate_at(path), path.rpartition("/")[2]
    if crate is None and is_crate_name(name):
        raise LockpointError("invalid_request", f"An index keeps {name} at {index_path(name)}.")
    content = read(crate) if crate else None
    if content is None:
        raise LockpointError("unknown_crate", f"The index had no crate {name[:130]!r} at that commit.")
    return cacheable(content, "text/plain; charset=utf-8", cache_control)
