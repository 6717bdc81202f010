"""The registry that a GitLab command works on: one in this process, or a running one behind `--url`."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

import click
from click.core import ParameterSource

from lockpoint import settings as environment
from lockpoint.apps.cli.output import warn
from lockpoint.apps.gitlab_settings import open_registry, stored_token
from lockpoint.errors import LockpointError
from lockpoint.gitlab.api.http import checked_token
from lockpoint.gitlab.budget import RequestBudget
from lockpoint.gitlab.cache.sqlite import SqliteTable
from lockpoint.gitlab.maintenance.check import Checked, check
from lockpoint.gitlab.maintenance.warm import Busted, Warmed, bust, warm
from lockpoint.gitlab.registry import Registry
from lockpoint.gitlab.scope import Scope
from lockpoint.gitlab.settings import Settings, parse_url
from lockpoint.network import retry
from lockpoint.remote import Answered, RemoteBackend
from lockpoint.times import DAY

_INDEX_SETTINGS = ("group_projects", "crate_owners", "shim_host", "former_urls", "moved_projects", "public_url")
_RETRIES = 7

Stepwise = TypeVar("Stepwise", Warmed, Checked)


def local_registry(store: str, cache_table: str | None, gitlab_url: str, **settings: str | None) -> Registry:
    parsed = Settings.parse(gitlab_url, **settings)
    if cache_table:
        from lockpoint.gitlab.cache.dynamodb import DynamoTable

        return open_registry(parsed, DynamoTable(cache_table))
    folder = environment.default_store() if store.startswith("s3://") else store
    return open_registry(parsed, SqliteTable(Path(folder).expanduser()))


class LocalRegistry:
    """Does in this process what `RemoteRegistry` has a running registry do."""

    def __init__(self, registry: Registry, token: str, public_url: str) -> None:
        self._settings = registry.settings
        self._session = partial(registry.session, token, RequestBudget(DAY))
        self._public_url = public_url

    def warm(self, scope: Scope) -> Iterator[Warmed]:
        if self._settings.older_than is None:
            warn("without --cache-releases-older-than, only metadata is cached")
        session = self._session()
        yield from warm(session, scope)
        for each in session.releases.skipped:
            warn(f"skipped {each['name']} {each['version']}: {each['reason']}")

    def check(self, scope: Scope) -> Iterator[Checked]:
        return check(self._session(), scope, parse_url("--public-url", self._public_url))

    def bust(self, scope: Scope, *release: str) -> Busted:
        return bust(self._session(), scope, *release)


def _wait_for_gitlab(least: float, error: Answered) -> None:
    if error.code != "upstream_unavailable":
        raise error
    time.sleep(min(max(least, error.retry_after), 60))


class RemoteRegistry:
    """Has a deployed stack or `lockpoint serve` do the work, under its own settings."""

    def __init__(self, remote: RemoteBackend) -> None:
        self._remote = remote

    def warm(self, scope: Scope) -> Iterator[Warmed]:
        return self._steps("POST", f"{scope.root_url('')}/cache", Warmed)

    def check(self, scope: Scope) -> Iterator[Checked]:
        return self._steps("GET", f"{scope.root_url('')}/check", Checked)

    def bust(self, scope: Scope, *release: str) -> Busted:
        path = "/".join([scope.root_url(""), "cache", *(quote(part, safe="+") for part in release)])
        return self._remote.call("DELETE", path, Busted)

    def _steps(self, method: str, path: str, kind: type[Stepwise]) -> Iterator[Stepwise]:
        """Ask until the work is done. Each report covers every request so far."""

        def ask(query: str = "") -> Stepwise:  # a failed request keeps what it fetched, so each try gets further
            call = partial(self._remote.call, method, path + query, kind)
            return retry(call, Answered, [0] * _RETRIES, _wait_for_gitlab)

        yield (total := ask())
        while total.next is not None:
            yield (total := total.followed_by(ask(f"?after={quote(str(total.next), safe='')}")))


def _is_flag(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE


def _goes_by_url(url: str | None, gitlab_url: str | None) -> bool:
    """Whether to use `--url`. LOCKPOINT_URL may name somebody else's lockpoint, which must not get the GitLab token."""
    named = [name for name, value in (("url", url), ("gitlab_url", gitlab_url)) if value]
    chosen = list(filter(_is_flag, named)) or named
    if len(chosen) != 1:
        message = "Give either --url for a running registry, or else --gitlab-url. A flag overrides the environment."
        raise LockpointError("invalid_request", message)
    return chosen == ["url"]


def chosen_registry(
    store: str,
    url: str | None,
    gitlab_url: str | None,
    gitlab_token_secret: str | None,
    gitlab_token_parameter: str | None,
    public_url: str = "",
    **settings: str | None,
) -> LocalRegistry | RemoteRegistry:
    token = environment.setting("GITLAB_TOKEN")  # it has no flag, since a command line is public on its machine
    if gitlab_token_secret or gitlab_token_parameter:
        token = stored_token(gitlab_token_secret, gitlab_token_parameter)
    if not token:
        message = "Set LOCKPOINT_GITLAB_TOKEN, or give --gitlab-token-secret or --gitlab-token-parameter."
        raise LockpointError("invalid_request", message)
    if not _goes_by_url(url, gitlab_url):
        return LocalRegistry(local_registry(store, gitlab_url=str(gitlab_url), **settings), token, public_url)
    for name in filter(_is_flag, _INDEX_SETTINGS):
        warn(f"--{name.replace('_', '-')} has no effect with --url, since that registry has its own settings")
    network = environment.network().trusting(settings["gitlab_ca"])
    return RemoteRegistry(RemoteBackend(parse_url("--url", str(url)), checked_token(token), network))
