"""`/v1`: one route for each question in the catalog."""

import re
from typing import Any

from lockpoint.apps.web.access import Access
from lockpoint.apps.web.app import App, current_request
from lockpoint.apps.web.messages import Reply, json_reply
from lockpoint.apps.web.sparse import FOREVER, cacheable
from lockpoint.errors import add_warnings
from lockpoint.queries.answer import Answer
from lockpoint.queries.catalog import QUESTIONS
from lockpoint.queries.context import Context
from lockpoint.queries.find import FIND
from lockpoint.queries.question import Question

# API Gateway allows 10,240 bytes for the request line and headers together.
MAX_INDEX_URL = 7_999


def log_answer(answer: Answer) -> None:
    current_request().log.update(commit=answer["commit"], packages=answer["packages"], pins=len(answer["pins"]))


def _add_index_url(answer: Answer) -> None:
    url = f"sparse+{current_request().base_url}/index/{answer['recipe']}/"
    answer["index_url"] = url if answer["recipe"] and len(url) <= MAX_INDEX_URL else None
    if len(url) > MAX_INDEX_URL:
        warning = "This recipe is too long for a URL, so there is none. `lockpoint restore` takes it."
        add_warnings(answer, "long_recipe", [warning])


def _add_question(app: App, context: Context, access: Access, question: Question[Any, Any]) -> None:
    cache_control = f"{access.audience('v1')}, {FOREVER}" if question.immutable else "no-store"

    @app.route(question.path.replace("{", "<").replace("}", ">"), question.method)
    def answer(**path: str) -> Reply:
        access.require("v1")
        request = current_request()
        # A time zone's `+` that was not escaped arrives as a space.
        query = {name: re.sub(r" (?=\d\d:\d\d$)", "+", value) for name, value in request.query.items()}
        reply = question.answer(context, question.parse_request(path, query, request.body))
        if question is FIND:
            log_answer(reply)
            _add_index_url(reply)
        if isinstance(reply, bytes):
            return cacheable(reply, "text/plain; charset=utf-8", cache_control)
        return json_reply(reply, headers={"Cache-Control": cache_control})


def add_query_routes(app: App, context: Context, access: Access) -> None:
    for question in QUESTIONS:
        _add_question(app, context, access, question)
