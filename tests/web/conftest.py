import pytest
import urllib3

from lockpoint.apps.server import serving
from lockpoint.apps.web.access import access_from_environment
from lockpoint.apps.web.app import App
from lockpoint.apps.web.index_routes import add_index_routes
from lockpoint.apps.web.query_routes import add_query_routes
from lockpoint.apps.web.resolve_route import add_resolve_route
from lockpoint.history.store import StoreHistory
from lockpoint.queries.context import Context


@pytest.fixture
def ask(store):
    """Makes a request to the history's routes."""
    app, history, access = App(quiet=True), StoreHistory(store.blobs), access_from_environment()
    add_query_routes(app, Context(history), access)
    add_resolve_route(app, Context(history), access)
    add_index_routes(app, history, access)
    with serving(app) as url:

        def ask(path, body=None, **headers):
            headers = {name.replace("_", "-"): value for name, value in headers.items()}
            return urllib3.request(
                "GET" if body is None else "POST", url + path, body=body, headers=headers, retries=False
            )

        ask.url = url
        yield ask
