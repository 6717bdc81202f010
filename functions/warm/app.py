"""Fills and refreshes the GitLab cache on a schedule."""

from typing import Any

from lockpoint.apps.gitlab_settings import open_registry, settings_from_environment
from lockpoint.apps.lambdas.gitlab_warmer import warm_on_schedule
from lockpoint.apps.secrets import gitlab_ca
from lockpoint.gitlab.cache.dynamodb import DynamoTable
from lockpoint.settings import setting

table = DynamoTable(setting("CACHE_TABLE"))


def handler(event: object, context: Any) -> dict[str, object]:
    return warm_on_schedule(open_registry(settings_from_environment(gitlab_ca()), table), context)
