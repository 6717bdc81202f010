"""The index's repositories as a Lambda function opens them, with the token from Secrets Manager."""

from dataclasses import replace

from lockpoint.apps.secrets import stored_value
from lockpoint.errors import LockpointError
from lockpoint.git.upstream import Upstream
from lockpoint.git_settings import git_access, open_upstream
from lockpoint.settings import setting


def stored_git_token(secret: str) -> str:
    token = stored_value("the git token from Secrets Manager", secret)
    if token.startswith("{"):
        message = f"The secret {secret} holds JSON. Store the git token alone, as plain text."
        raise LockpointError("invalid_request", message)
    return token


def upstream_from_environment(workers: int | None = None) -> Upstream:
    """The index of a Lambda function. With `workers`, it keeps to its share of the request rate."""
    access = git_access()
    if secret := setting("GIT_TOKEN_SECRET"):
        access = replace(access, token=stored_git_token(secret))
    if workers:
        access = access.shared_among(workers)
    return open_upstream(setting("INDEX") or None, setting("ARCHIVE") or None, access)
