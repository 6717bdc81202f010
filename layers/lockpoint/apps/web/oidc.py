"""Checking an OpenID Connect issuer's ID tokens."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any

import jwt
import orjson
from cachetools.func import ttl_cache
from urllib3.exceptions import HTTPError

from lockpoint.errors import LockpointError
from lockpoint.network import HttpClient
from lockpoint.settings import network

_ALGORITHMS = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)]
_TIMEOUT_SECONDS = 5
_KEYS_SECONDS = 300
_CLOCK_SKEW_SECONDS = 30


def _document(http: HttpClient, url: str) -> Any:
    reply = http.request("GET", url)
    if reply.status != 200:
        raise ValueError(f"{url} answered with HTTP {reply.status}")
    return orjson.loads(reply.data)


@ttl_cache(ttl=_KEYS_SECONDS)
def _keys(issuer: str, ca: str) -> dict[str | None, jwt.PyJWK]:
    """The issuer's signing keys by id."""
    try:
        with closing(network().trusting(ca).client(timeout=_TIMEOUT_SECONDS)) as http:
            configuration = _document(http, f"{issuer.rstrip('/')}/.well-known/openid-configuration")
            keys = jwt.PyJWKSet(_document(http, configuration["jwks_uri"])["keys"]).keys
    except (HTTPError, LockpointError, ValueError, LookupError, TypeError, AttributeError, jwt.PyJWTError) as error:
        raise LockpointError("upstream_unavailable", f"Cannot get the keys of {issuer}: {error}") from error
    return {key.key_id: key for key in keys if key.public_key_use in ("sig", None)}


def _signing_key(issuer: str, ca: str, token: str) -> jwt.PyJWK:
    key_id = jwt.get_unverified_header(token).get("kid", "")
    if key_id not in _keys(issuer, ca):
        _keys.cache_clear()  # the issuer may have a new key
    if key := _keys(issuer, ca).get(key_id):
        return key
    raise jwt.InvalidTokenError("the issuer has no key with its `kid`")


def subject_of(token: str, issuer: str, audiences: Sequence[str], ca: str = "") -> str:
    """The `sub` of a current token that `issuer` signed for one of `audiences`. `ca` is one more to trust."""
    try:
        claims = jwt.decode(
            token,
            _signing_key(issuer, ca, token),
            _ALGORITHMS,
            {"require": ["exp", "sub"]},
            audience=audiences,
            issuer=[issuer],
            leeway=_CLOCK_SKEW_SECONDS,
        )
    except jwt.PyJWTError as error:
        raise LockpointError(
            "unauthorized", f"This is not an ID token from {issuer} for {audiences[0]}: {error}"
        ) from error
    return str(claims["sub"])
