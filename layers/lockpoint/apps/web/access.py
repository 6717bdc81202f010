"""Who may use the history's routes."""

import hmac
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal, get_args

from lockpoint.apps.secrets import gitlab_ca
from lockpoint.apps.web.app import current_request
from lockpoint.errors import LockpointError
from lockpoint.settings import in_lambda, setting

Group = Literal["v1", "resolve", "index"]

REVOKED_WITHIN_SECONDS = 60
ACCEPTED_WITHIN_SECONDS = 2


def _is_among(token: str, known: Collection[str]) -> bool:
    return any(hmac.compare_digest(token.encode(), each.encode()) for each in known)


class SecretTokens:
    """A secret's current and previous values, so that clients can move to a new token in their own time."""

    def __init__(self, secret: str) -> None:
        from lockpoint.blobs.aws import aws_client  # slow to import

        self._client = aws_client("secretsmanager", attempts=3, read_timeout=2)
        self._secret = secret
        self._known: list[str] = []
        self._read_at = float("-inf")

    def _value(self, stage: str) -> str:
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            return str(self._client.get_secret_value(SecretId=self._secret, VersionStage=stage)["SecretString"]).strip()
        except (BotoCoreError, ClientError) as error:
            if stage == "AWSPREVIOUS" and isinstance(error, self._client.exceptions.ResourceNotFoundException):
                return ""
            raise LockpointError("store_unavailable", f"Cannot read the stack's token: {error}") from error

    def __call__(self, token: str) -> bool:
        """An unknown token may be a new one, so it brings the next reading forward."""
        lifetime = REVOKED_WITHIN_SECONDS if _is_among(token, self._known) else ACCEPTED_WITHIN_SECONDS
        if time.monotonic() - self._read_at >= lifetime:
            self._known = [self._value("AWSCURRENT"), self._value("AWSPREVIOUS")]
            self._read_at = time.monotonic()
        return _is_among(token, self._known)


@dataclass(frozen=True)
class Access:
    """The groups of routes that need a token, and the checks for one.

    `is_token` knows the stack's token, and `check_jwt` raises unless a JWT may use `/resolve`.
    """

    closed: Collection[str] = ()
    is_token: Callable[[str], bool] | None = None
    check_jwt: Callable[[str], None] | None = None

    def is_closed(self, group: Group) -> bool:
        return group in self.closed

    def audience(self, group: Group) -> str:
        """Who may cache the group's replies, in the words of Cache-Control."""
        return "private" if self.is_closed(group) else "public"

    def require(self, group: Group) -> None:
        """Raises unless the request in hand may use `group`. Cargo sends its token only after a 401."""
        if not self.is_closed(group):
            return
        token = current_request().token
        if not token:
            message = "This needs the stack's token in the Authorization header. The command reads LOCKPOINT_TOKEN."
            raise LockpointError("unauthorized", message)
        if self.is_token and self.is_token(token):
            return
        if not (group == "resolve" and self.check_jwt and token.count(".") == 2):
            raise LockpointError("unauthorized", "That is not this stack's token. It may have been replaced.")
        self.check_jwt(token)


def _listed(name: str) -> set[str]:
    return {each.strip() for each in setting(name).split(",")} - {""}


def _jwt_check(issuer: str, ca: str | None) -> Callable[[str], None]:
    subjects, audience = _listed("OIDC_SUBJECTS"), setting("OIDC_AUDIENCE")
    # API Gateway vouches for the host in a request's URL. Anywhere else the caller chooses it.
    if not subjects or not (audience or in_lambda()):
        message = "With LOCKPOINT_OIDC_ISSUER, set LOCKPOINT_OIDC_SUBJECTS and LOCKPOINT_OIDC_AUDIENCE."
        raise LockpointError("invalid_request", message)

    def check(token: str) -> None:
        from lockpoint.apps.web.oidc import subject_of  # slow to import

        request = current_request()
        audiences = [audience] if audience else [request.base_url, f"{request.base_url}/"]
        subject = subject_of(token, issuer, audiences, ca or gitlab_ca())
        request.log["subject"] = subject
        if subject not in subjects:
            raise LockpointError("forbidden", f"The subject {subject!r} is not among this stack's OidcSubjects.")

    return check


def access_from_environment(ca: str | None = None) -> Access:
    """Open where nothing is set. `ca` is GitLab's private CA, since GitLab may be the issuer of ID tokens."""
    secret, plain, issuer = setting("TOKEN_SECRET"), setting("SERVER_TOKEN"), setting("OIDC_ISSUER")
    groups, opened = set(get_args(Group)), _listed("OPEN_ROUTES")
    if not opened <= groups:
        raise LockpointError("invalid_request", "LOCKPOINT_OPEN_ROUTES takes some of v1,resolve,index.")
    if secret and plain:
        raise LockpointError("invalid_request", "Set only one of LOCKPOINT_TOKEN_SECRET and LOCKPOINT_SERVER_TOKEN.")
    is_token = SecretTokens(secret) if secret else (lambda token: _is_among(token, [plain])) if plain else None
    guarded = groups if is_token else {"resolve"} if issuer else set()
    return Access(guarded - opened, is_token, _jwt_check(issuer, ca) if issuer else None)
