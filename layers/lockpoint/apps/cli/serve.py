"""`lockpoint serve`."""

import threading
from typing import Any

import click

from lockpoint.apps.cli import gitlab, options
from lockpoint.apps.cli.output import note, reporting
from lockpoint.blobs.location import open_blobs
from lockpoint.errors import LockpointError
from lockpoint.history.store import StoreHistory
from lockpoint.queries.context import Context


@click.command()
@options.store
@options.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@options.option("--port", default=8642, type=click.IntRange(0, 65535), show_default=True, help="0 picks one.")
@options.option("--public-url", metavar="URL", help="The URL that clients use, behind a proxy.")
@gitlab.serve_options
def serve(store: str, host: str, port: int, public_url: str | None, **gitlab_options: Any) -> None:
    """Serve the whole HTTP API from this machine."""
    from lockpoint.apps.cli.gitlab_registry import local_registry
    from lockpoint.apps.server import serving
    from lockpoint.apps.web.access import access_from_environment
    from lockpoint.apps.web.app import App
    from lockpoint.apps.web.gitlab_routes import Routes
    from lockpoint.apps.web.index_routes import add_index_routes
    from lockpoint.apps.web.page import add_page_routes
    from lockpoint.apps.web.query_routes import add_query_routes
    from lockpoint.apps.web.resolve_route import add_resolve_route

    with reporting():
        app, history = App(public_url), StoreHistory(open_blobs(store))
        access = access_from_environment(gitlab_options["gitlab_ca"])
        add_page_routes(app)
        add_query_routes(app, Context(history), access)
        add_resolve_route(app, Context(history), access)
        add_index_routes(app, history, access)
        history.open_early()
        if gitlab_options["gitlab_url"]:
            Routes(local_registry(store, **gitlab_options)).mount(app)
        try:
            with serving(app, host, port) as url:
                note(f"Serving on {url} (Ctrl-C stops)")
                threading.Event().wait()
        except OSError as error:
            raise LockpointError("invalid_request", f"Cannot listen on {host}:{port}: {error}") from error
        except KeyboardInterrupt:
            return
