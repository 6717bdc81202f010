"""The served description against the handlers' routes, the template's routes and real replies."""

import base64
import json
import re
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
from jsonschema import Draft202012Validator
from openapi_spec_validator import validate

from lockpoint.apps.web.app import App
from tests.gitlab.crates import publish_body
from tests.stack.deployment import sample
from tests.stack.sources import SourceChecks
from tests.stack.watching import Watching
from tests.stack.world import LOCKFILE, whole_stack
from tests.support.indexes import lockfile

GITLAB, CRATES = "/gitlab/{scope}/-", "/gitlab/{scope}/-/api/v1/crates"
PINNED = lockfile("widget 1.0.0", "widget 1.1.0", "gadget 1.0.0")


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    """`api.rules` holds each route that a function registers, with that function."""
    rules, route = {}, App.route
    with whole_stack(tmp_path_factory.mktemp("openapi")) as world, pytest.MonkeyPatch.context() as patch:
        stack = world.stack
        world.index.yank("widget", "1.1.0")
        world.index.publish("gadget", "1.0.0")
        locked = world.forge.publish("sprocket", {"build.rs": ""})
        stack.fill({})
        stack.invoke("mirror", sample("mirror"))
        (watching := Watching(stack)).watch({"a.lock": lockfile(locked)})
        SourceChecks(watching).deliver()

        def recorded(app, rule, method, *rest, **options):
            rules[method.lower(), re.sub(r"<(\w+)\+?>", r"{\1}", rule)] = function
            return route(app, rule, method, *rest, **options)

        patch.setattr(App, "route", recorded)
        for function in ("query", "index", "registry"):
            stack.invoke(function, sample("query-page"))
        values = {"at": world.index.tip, "path": "wi/dg/widget", "scope": "acme/crates"}
        description = stack.request("GET", "/openapi.json", token=None).json()
        word = stack.request("POST", "/v1/encode", PINNED).json()["encoded"]
        values |= {"name": "widget", "version": "1.0.0", "word": word, "moment": world.index.tip, "file": "main.js"}
        yield SimpleNamespace(
            stack=stack,
            rules=rules,
            description=description,
            values=values,
            partly_checked=lockfile(locked, "widget 1.0.0"),
        )


def operations(api):
    return {(method, path): each for path, item in api.description["paths"].items() for method, each in item.items()}


def without_extras(schema):
    """Replies may gain fields, so the description allows others. It must still name all of today's."""
    if not isinstance(schema, dict):
        return schema
    closed = {"additionalProperties": False} if "properties" in schema else {}
    return {**{key: without_extras(value) for key, value in schema.items()}, **closed}


def check(api, method, path, status, body=None, query="", token=...):
    if token is ... and path.startswith("/gitlab"):
        token = "glpat-sample"
    reply = api.stack.request(method.upper(), path.format(**api.values) + query, body, token)
    assert reply.status == status, (method, path, reply.data)
    responses = operations(api)[method, path]["responses"]
    if content := responses["default" if status >= 400 else str(status)].get("content"):
        schema = content[reply.headers["Content-Type"].partition(";")[0]].get("schema")
        if schema:
            Draft202012Validator(without_extras({**schema, "components": api.description["components"]})).validate(
                reply.json()
            )
    return reply


def test_it_is_valid_openapi(api):
    validate(api.description)


def test_it_describes_exactly_the_routes_and_the_gateway_reaches_each(api):
    assert operations(api).keys() == api.rules.keys()
    assert {
        (method, path): api.stack.route(method, path.format(**api.values)) for method, path in api.rules
    } == api.rules


def test_a_route_needs_a_token_exactly_where_it_says(api):
    for (method, path), operation in operations(api).items():
        check(api, method, path, 401 if operation.get("security", api.description["security"]) else 200, token=None)


def test_answers_and_errors_have_the_described_shapes(api):
    answer = check(api, "post", "/v1/find", 200, PINNED, "?timeline=true&published=2020-01-01").json()
    assert all(answer.values()), "so that every field's shape was checked"
    check(api, "post", "/v1/find", 200, lockfile())
    check(api, "post", "/v1/find", 200, LOCKFILE)
    check(api, "post", "/v1/find", 422, lockfile("absent 1.0.0"))
    check(api, "post", "/resolve", 200, urlencode({"lockfile_base64": base64.b64encode(PINNED)}))
    assert check(api, "post", "/v1/audit", 200, PINNED, "?at=head").json()["findings"]
    sides = json.dumps({"old": lockfile("widget 1.0.0").decode(), "new": PINNED.decode()})
    assert check(api, "post", "/v1/diff", 200, sides, "?at=head").json()["changes"]
    check(api, "get", "/v1/sources/{name}/{version}", 404)
    assert all(check(api, "post", "/v1/sources", 200, api.partly_checked).json().values())
    assert check(api, "post", "/v1/audit", 200, api.partly_checked, "?at=head").json()["findings"][0]["differences"]
    check(api, "post", "/v1/encode", 200, PINNED)
    check(api, "post", "/v1/reduce", 200, PINNED)
    check(api, "post", "/v1/decode", 200, api.values["word"])
    check(api, "post", "/v1/show", 200, answer["recipe"])


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("get", "/v1/status", 200),
        ("get", "/v1/crates/{name}", 200),
        ("get", "/v1/commits/{moment}", 200),
        ("get", "/v1/decode/{word}", 200),
        ("get", "/v1/show/{word}", 200),
        ("get", "/v1/example", 200),
        ("get", "/index/{at}/config.json", 200),
        ("get", "/index/{at}/{path}", 200),
        ("get", "/index/downloads/{name}/{version}/download", 302),
        ("get", f"{GITLAB}/index/config.json", 200),
        ("get", f"{GITLAB}/index/{{path}}", 200),
        ("get", CRATES, 200),
        ("put", f"{CRATES}/new", 200),
        ("get", f"{CRATES}/{{name}}/{{version}}/download", 200),
        ("delete", f"{CRATES}/{{name}}/{{version}}/yank", 200),
        ("get", f"{CRATES}/{{name}}/owners", 400),
        ("post", f"{GITLAB}/cache", 200),
        ("delete", f"{GITLAB}/cache", 200),
    ],
)
def test_other_replies_have_the_described_shapes(api, method, path, status):
    check(api, method, path, status, publish_body("gadget", "1.0.0") if method == "put" else None)
