"""Serves GitLab's packages to Cargo, behind API Gateway."""

from functools import lru_cache
from typing import Any

from lockpoint.apps.gitlab_settings import open_registry, settings_from_environment
from lockpoint.apps.secrets import gitlab_ca
from lockpoint.apps.web.app import App
from lockpoint.apps.web.gitlab_routes import Routes
from lockpoint.gitlab.cache.dynamodb import DynamoTable
from lockpoint.gitlab.overflow import S3Overflow
from lockpoint.settings import setting

table, overflow = DynamoTable(setting("CACHE_TABLE")), S3Overflow(setting("DOWNLOAD_BUCKET"))


@lru_cache(maxsize=1)
def app_trusting(ca: str) -> App:
    return Routes(open_registry(settings_from_environment(ca), table), overflow).mount(App(setting("PUBLIC_URL")))


def handler(event: dict[str, Any], context: Any) -> dict[str, Any]:
    return app_trusting(gitlab_ca())(event, context)
