"""Serves GitLab's packages to Cargo, behind API Gateway."""

from lockpoint.apps.gitlab_settings import open_registry, settings_from_environment
from lockpoint.apps.web.app import App
from lockpoint.apps.web.gitlab_routes import Routes
from lockpoint.gitlab.cache.dynamodb import DynamoTable
from lockpoint.gitlab.overflow import S3Overflow
from lockpoint.settings import setting

registry = open_registry(settings_from_environment(), DynamoTable(setting("CACHE_TABLE")))
routes = Routes(registry, S3Overflow(setting("DOWNLOAD_BUCKET")))
handler = routes.mount(App(setting("PUBLIC_URL")))
