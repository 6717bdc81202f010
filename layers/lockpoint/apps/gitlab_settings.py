"""The GitLab registry's settings and stored tokens, from the environment and from AWS."""

import inspect
from collections.abc import Callable

from lockpoint.apps.secrets import stored_value
from lockpoint.errors import LockpointError
from lockpoint.gitlab.api.http import checked_token
from lockpoint.gitlab.cache.items import Table
from lockpoint.gitlab.registry import Registry
from lockpoint.gitlab.settings import Settings
from lockpoint.settings import network, setting


def stored_token(secret: str | None, parameter: str | None = None) -> str:
    """The token in a Secrets Manager secret or an SSM parameter."""
    if bool(secret) == bool(parameter):
        message = "Name the GitLab token's Secrets Manager secret or its SSM parameter: one of the two."
        raise LockpointError("invalid_request", message)
    text = stored_value("the GitLab token", secret, parameter)
    try:
        return checked_token(text)
    except LockpointError as error:  # this is not the caller's token, so it must not be a 401
        raise LockpointError("store_unavailable", f"Cannot read the GitLab token: {error}") from error


def _listing_token() -> Callable[[], str] | None:
    if secret := setting("GITLAB_LISTING_TOKEN_SECRET"):
        return lambda: stored_token(secret)
    if text := setting("GITLAB_LISTING_TOKEN"):
        token = checked_token(text)
        return lambda: token
    return None


def settings_from_environment(gitlab_ca: str) -> Settings:
    """Each other setting from its variable, such as `LOCKPOINT_GITLAB_URL` for `gitlab_url`."""
    variables = {name: setting(name.upper()) for name in inspect.signature(Settings.parse).parameters}
    return Settings.parse(**variables | {"gitlab_ca": gitlab_ca})


def open_registry(settings: Settings, table: Table) -> Registry:
    """A registry with the environment's proxies and listing token."""
    return Registry(settings, table, network=network(), listing_token=_listing_token())
