"""The page at the API's root, and the API's description. Neither holds data, so neither needs the token."""

from functools import cache
from pathlib import Path

import orjson

from lockpoint.apps.web.app import App, current_request
from lockpoint.apps.web.messages import Reply, json_reply
from lockpoint.apps.web.sparse import cacheable
from lockpoint.errors import LockpointError
from lockpoint.queries.kinds import WORDINGS

_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
# The page runs nothing but its own modules, and talks only to this API.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


@cache
def _files() -> dict[str, bytes]:
    static = (file for file in Path(__file__).with_name("static").iterdir() if file.suffix in _MEDIA_TYPES)
    kinds = orjson.dumps({kind: each._asdict() for kind, each in WORDINGS.items()})
    return {"kinds.js": b"export const KINDS = %s;\n" % kinds} | {file.name: file.read_bytes() for file in static}


def _file_reply(name: str) -> Reply:
    if name not in _files():
        raise LockpointError("not_found", "The page has no such file.")
    reply = cacheable(_files()[name], f"{_MEDIA_TYPES[Path(name).suffix]}; charset=utf-8", "no-cache")
    reply.headers |= {"Content-Security-Policy": _POLICY, "X-Content-Type-Options": "nosniff"}
    return reply


def add_page_routes(app: App) -> None:
    app.get("/")(lambda: _file_reply("page.html"))
    app.get("/page/<file>")(lambda file: _file_reply(file))

    @app.get("/openapi.json")
    def get_description() -> Reply:
        from lockpoint.apps.web.openapi import describe_api

        return json_reply(describe_api(current_request().base_url))
