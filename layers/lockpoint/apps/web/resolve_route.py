"""`/resolve`: `find`, in the form in which oss-rebuild asks for it."""

import base64
from urllib.parse import parse_qsl

from lockpoint.apps.web.access import Access
from lockpoint.apps.web.app import RETRY_AFTER_SECONDS, App, current_request, error_reply
from lockpoint.apps.web.messages import Reply, json_reply
from lockpoint.apps.web.query_routes import log_answer
from lockpoint.errors import LockpointError
from lockpoint.queries.context import Context
from lockpoint.queries.find import FIND, FindRequest

_MAX_FORM_BYTES = 8 << 20
_RPC_TYPES = "type.googleapis.com/google.rpc"
_RPC_UNKNOWN = 2
_RPC_CODES = {  # by HTTP status
    400: 3,  # INVALID_ARGUMENT
    401: 16,  # UNAUTHENTICATED
    403: 7,  # PERMISSION_DENIED
    413: 3,
    422: 9,  # FAILED_PRECONDITION
    500: 13,  # INTERNAL
    501: 12,  # UNIMPLEMENTED
    503: 14,  # UNAVAILABLE
}


def _parse_form(body: bytes) -> FindRequest:
    if len(body) > _MAX_FORM_BYTES:
        raise LockpointError("too_large", "This form is larger than any lockfile of 4 MiB makes it.")
    try:
        form = dict(parse_qsl(body.decode(), max_num_fields=100))
        # A `+` that was not escaped arrives as a space, and `base64` wraps its lines.
        encoded = "".join(form["lockfile_base64"].replace(" ", "+").split())
        published = form.get("published_time", "")
        published = published[:11] + published[11:].replace(" ", "+")
        return FindRequest(body=base64.b64decode(encoded, validate=True), published=published)
    except (KeyError, ValueError) as error:
        message = "Send a form whose field `lockfile_base64` holds the lockfile in standard base64."
        raise LockpointError("invalid_lockfile", message) from error


def _status_reply(error: LockpointError) -> Reply:
    """The error as a `google.rpc.Status`, beside lockpoint's own field unless the query asks for the Status alone.

    oss-rebuild's client discards a Status that has any other field, and with it the text of a 503.
    """
    details = [{"@type": f"{_RPC_TYPES}.ErrorInfo", "reason": error.code.upper(), "domain": "lockpoint"}]
    if error.retryable:
        details.append({"@type": f"{_RPC_TYPES}.RetryInfo", "retryDelay": f"{RETRY_AFTER_SECONDS}s"})
    status = {"code": _RPC_CODES.get(error.http_status, _RPC_UNKNOWN), "message": error.message, "details": details}
    reply = error_reply(error, **status)
    if current_request().query.get("errors") == "rpc":
        return json_reply(status, reply.status, reply.headers)
    return reply


def add_resolve_route(app: App, context: Context, access: Access) -> None:
    @app.post("/resolve")
    def post_resolve() -> Reply:
        try:
            access.require("resolve")
            answer = FIND.answer(context, _parse_form(current_request().body))
            log_answer(answer)
            if not answer["exact"]:  # this route's client reads the hash alone
                raise LockpointError("history_incomplete", answer["warnings"][0])
        except LockpointError as error:
            return _status_reply(error)
        commit, warnings = answer["commit"] or "", answer["warnings"]
        return json_reply({"commit_hash": commit, "recipe": answer["recipe"], "warnings": warnings})
