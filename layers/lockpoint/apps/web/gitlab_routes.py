"""The HTTP routes under `/gitlab/{project or groups/group}/-/`."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import IO, TypeVar

import msgspec

from lockpoint.apps.web.app import RETRY_AFTER_SECONDS, App, current_request
from lockpoint.apps.web.messages import Reply, json_reply
from lockpoint.apps.web.sparse import cacheable
from lockpoint.cargo.names import crate_at, is_crate_name
from lockpoint.cargo.semver import parse_version
from lockpoint.errors import LockpointError
from lockpoint.gitlab.api.endpoints import spool
from lockpoint.gitlab.budget import RequestBudget, seconds_within
from lockpoint.gitlab.errors import RateLimited, Unavailable
from lockpoint.gitlab.index.files import index_file
from lockpoint.gitlab.index.groups import project_of, require_served
from lockpoint.gitlab.index.search import search
from lockpoint.gitlab.maintenance.check import check
from lockpoint.gitlab.maintenance.warm import bust, warm
from lockpoint.gitlab.model import crate_file_name
from lockpoint.gitlab.publishing.changes import set_yanked
from lockpoint.gitlab.publishing.publish import publish
from lockpoint.gitlab.publishing.upload import parse_upload
from lockpoint.gitlab.registry import Registry, Session
from lockpoint.gitlab.scope import Scope, parse_scope

REQUEST_SECONDS = 24  # Cargo and API Gateway both give up at 30
LAMBDA_BODY_BYTES = 4 << 20  # what fits Lambda's 6 MB each way, in base64
LOCAL_PUBLISH_BYTES = 48 << 20

# Cargo tries four times, and waits at most 10 seconds in between, whatever Retry-After says. So a request that meets
# a rate limit is held for all of its time before the 503. The last try then ends after about this long.
_CARGO_PATIENCE_SECONDS = 4 * REQUEST_SECONDS + 3 * RETRY_AFTER_SECONDS

_API = "api/v1/crates"
_DOWNLOAD = f"{_API}/<name>/<version>/download"
_RETRIED_BY_CARGO = ("index/config.json", "index/<path+>", _DOWNLOAD)
_OPEN_TO_ANONYMOUS = (*_RETRIED_BY_CARGO, _API)
_PRIVATE = "private, no-cache"

Report = TypeVar("Report")


def _number(parameter: str, default: int) -> int:
    text = current_request().query.get(parameter) or str(default)
    if not re.fullmatch(r"[0-9]{1,18}", text):
        raise LockpointError("invalid_request", f"`{parameter}` must be a whole number.")
    return int(text)


def _check_release(name: str | None = None, version: str | None = None, **_: str) -> None:
    if (name and not is_crate_name(name)) or (version and parse_version(version) is None):
        raise LockpointError("invalid_request", "Give a crate's name and a whole version, such as 1.2.3.")


def _redirect(url: str) -> Reply:
    return Reply(302, None, "", {"Location": url, "Cache-Control": "no-store"})


def _record_reply(record: msgspec.Struct) -> Reply:
    return json_reply(msgspec.to_builtins(record))


def last_in_time(reports: Iterator[Report]) -> Report:
    """The last report that GitLab and the deadline allow, which a later request can go on from."""
    last = next(reports)
    with suppress(Unavailable):
        while later := next(reports, None):
            last = later
    return last


@dataclass
class Routes:
    """The registry's routes. In Lambda, whose size limits then apply, `overflow` turns large content into a link."""

    registry: Registry
    overflow: Callable[[IO[bytes]], str] | None = None
    seconds: float = REQUEST_SECONDS

    def mount(self, app: App) -> App:
        rules: dict[tuple[str, str], Callable[..., Reply]] = {
            ("GET", "index/config.json"): self._config,
            ("GET", "index/<path+>"): self._index,
            ("GET", _API): self._search,
            ("PUT", f"{_API}/new"): self._publish,
            ("GET", _DOWNLOAD): self._download,
            ("DELETE", f"{_API}/<name>/<version>/yank"): self._yank,
            ("PUT", f"{_API}/<name>/<version>/unyank"): partial(self._yank, yanked=False),
            **{(method, f"{_API}/<name>/owners"): self._owners for method in ("GET", "PUT", "DELETE")},
            ("GET", "check"): self._check,
            ("POST", "cache"): self._warm,
            **{("DELETE", f"cache{rest}"): self._bust for rest in ("", "/<name>", "/<name>/<version>")},
        }
        for (method, rule), handle in rules.items():
            app.route(f"/gitlab/<scope+>/-/{rule}", method)(self._route(handle, rule))
        return app

    def _route(self, handle: Callable[..., Reply], rule: str) -> Callable[..., Reply]:
        def route(scope: str, **arguments: str) -> Reply:
            request, seconds = current_request(), self.seconds
            if request.lambda_context:
                seconds = min(seconds, seconds_within(request.lambda_context.get_remaining_time_in_millis()))
            budget = RequestBudget(seconds)
            try:
                _check_release(**arguments)
                parsed = parse_scope(scope)
                is_open = rule in _OPEN_TO_ANONYMOUS and self.registry.settings.allows_anonymous(parsed)
                token = None if is_open and not request.token else request.token
                return handle(self.registry.session(token, budget), parsed, **arguments)
            except LockpointError as error:
                request.log.update(error=error.code, detail=error.message)
                if error.http_status >= 500:
                    request.log["cause"] = error.message
                can_outlast = isinstance(error, RateLimited) and error.retry_after < _CARGO_PATIENCE_SECONDS
                if can_outlast and rule in _RETRIED_BY_CARGO:
                    budget.sleep(seconds)
                return self._refusal(error, is_web_api=rule.startswith(_API))
            finally:
                request.log.update(budget.log)
                request.metrics.update(budget.metrics)

        return route

    def _refusal(self, error: LockpointError, is_web_api: bool) -> Reply:
        headers = {}
        if error.retryable:
            wait = error.retry_after if isinstance(error, Unavailable) else RETRY_AFTER_SECONDS
            headers["Retry-After"] = str(wait)
        if error.http_status == 401:
            tokens_page = f"{self.registry.settings.gitlab_url}/-/user_settings/personal_access_tokens"
            headers["WWW-Authenticate"] = f'Cargo login_url="{tokens_page}"'
        body = {"errors": [{"detail": error.message}]} if is_web_api else error.to_json()
        return json_reply(body, error.http_status, headers)

    def _link(self, content: IO[bytes]) -> str | None:
        too_large = content.seek(0, io.SEEK_END) > LAMBDA_BODY_BYTES
        content.seek(0)
        return self.overflow(content) if self.overflow and too_large else None

    def _config(self, session: Session, scope: Scope) -> Reply:
        """Cargo asks for this without a token first. Unless that gets a 401, it sends none for the index or files."""
        require_served(session, scope)
        session.catalog.sample(scope)
        root = scope.root_url(current_request().base_url)
        return json_reply({"dl": f"{root}/{_API}", "api": root, "auth-required": bool(session.api.token)})

    def _index(self, session: Session, scope: Scope, path: str) -> Reply:
        name = crate_at(path)
        if name is None:
            raise LockpointError("not_found", "No crate has its index file at this path.")
        body = index_file(session, scope, current_request().base_url, name)
        link = self._link(io.BytesIO(body))
        return _redirect(link) if link else cacheable(body, "text/plain", _PRIVATE)

    def _download(self, session: Session, scope: Scope, name: str, version: str) -> Reply:
        project = project_of(session, scope, name)
        if project is None:
            raise LockpointError("not_found", f"{scope} has no {name}.")
        with spool() as crate:
            link = session.api.download(project, name, version, crate_file_name(name, version), crate)
            if link := link or self._link(crate):
                return _redirect(link)
            return Reply(200, "application/gzip", crate.read(), {"Cache-Control": _PRIVATE})

    def _search(self, session: Session, scope: Scope) -> Reply:
        query = current_request().query.get("q", "").strip()
        return _record_reply(search(session, scope, query, min(_number("per_page", 10), 100)))

    def _publish(self, session: Session, scope: Scope) -> Reply:
        request = current_request()
        body, limit = request.body, LAMBDA_BODY_BYTES if self.overflow else LOCAL_PUBLISH_BYTES
        if len(body) > limit:
            raise LockpointError(
                "too_large",
                f"This registry takes a publish of up to {limit >> 20} MiB. Run `cargo package` and upload "
                "the .crate straight to GitLab, with PUT /api/v4/projects/ID/packages/generic/NAME/VERSION/"
                'NAME-VERSION.crate. See "Large crates" in lockpoint\'s docs/gitlab.md.',
            )
        upload = parse_upload(body, scope, request.base_url)
        request.log["published"] = f"{upload.package.name} {upload.package.version}"
        if warnings := publish(session, upload):
            request.log["warnings"] = warnings
        return json_reply({"warnings": {"other": warnings}} if warnings else {})

    def _yank(self, session: Session, scope: Scope, name: str, version: str, yanked: bool = True) -> Reply:
        set_yanked(session, scope, name, version, yanked)
        return json_reply({"ok": True})

    def _owners(self, session: Session, scope: Scope, name: str) -> Reply:
        message = f"{name} has no owners of its own: the members of {scope} in GitLab can publish it."
        raise LockpointError("invalid_request", message)

    def _check(self, session: Session, scope: Scope) -> Reply:
        request = current_request()
        return _record_reply(last_in_time(check(session, scope, request.base_url, request.query.get("after", ""))))

    def _warm(self, session: Session, scope: Scope) -> Reply:
        return _record_reply(last_in_time(warm(session, scope, _number("after", 0))))

    def _bust(self, session: Session, scope: Scope, **release: str) -> Reply:
        return _record_reply(bust(session, scope, **release))
