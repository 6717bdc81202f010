"""API Gateway: lockfile queries and status."""

import os

from lockpoint.apps.lambdas.source_settings import source_table
from lockpoint.apps.web.access import access_from_environment
from lockpoint.apps.web.app import App
from lockpoint.apps.web.page import add_page_routes
from lockpoint.apps.web.query_routes import add_query_routes
from lockpoint.apps.web.resolve_route import add_resolve_route
from lockpoint.blobs.location import open_blobs
from lockpoint.history.store import StoreHistory
from lockpoint.queries.context import Context

handler = App(os.environ.get("LOCKPOINT_PUBLIC_URL"))
context = Context(StoreHistory(open_blobs(os.environ["LOCKPOINT_STORE"])), verdicts=source_table())
access = access_from_environment()
add_query_routes(handler, context, access)
add_resolve_route(handler, context, access)
add_page_routes(handler)
