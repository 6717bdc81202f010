"""The GitLab registry's settings and stored tokens, from the environment and from AWS."""

import inspect
from collections.abc import Callable

from cachetools.func import ttl_cache

from lockpoint.errors import LockpointError
from lockpoint.gitlab.api.http import checked_token
from lockpoint.gitlab.cache.items import Table
from lockpoint.gitlab.registry import Registry
from lockpoint.gitlab.settings import Settings
from lockpoint.settings import network, setting

_LISTING_TOKEN_SECONDS = 300  # so that a renewed secret takes effect without a deployment


def stored_token(secret: str | None, parameter: str | None = None) -> str:
    """The token in a Secrets Manager secret or an SSM parameter."""
    from aws_lambda_powertools.utilities import parameters
    from botocore.exceptions import BotoCoreError

    if bool(secret) == bool(parameter):
        message = "Name the GitLab token's Secrets Manager secret or its SSM parameter: one of the two."
        raise LockpointError("invalid_request", message)
    try:
        if secret:
            return checked_token(str(parameters.SecretsProvider().get(secret)))
        return checked_token(str(parameters.SSMProvider().get(str(parameter), decrypt=True)))
    except (parameters.GetParameterError, BotoCoreError, LockpointError) as error:
        raise LockpointError("store_unavailable", f"Cannot read the GitLab token: {error}") from error


def _listing_token() -> Callable[[], str] | None:
    if secret := setting("GITLAB_LISTING_TOKEN_SECRET"):
        return ttl_cache(maxsize=1, ttl=_LISTING_TOKEN_SECONDS)(lambda: stored_token(secret))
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
