"""Choosing who answers a client: a store, a search of git, or a lockpoint elsewhere."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import cache

from lockpoint import settings
from lockpoint.advisories.sources import FetchedAdvisories, MirroredAdvisories
from lockpoint.blobs.location import open_blobs
from lockpoint.history.protocol import History
from lockpoint.history.store import StoreHistory
from lockpoint.queries.context import Context
from lockpoint.queries.question import Backend, LocalBackend

Progress = Callable[[str], None]


@dataclass(frozen=True, kw_only=True)
class SourceSettings:
    """All that decides where answers come from."""

    store: str | None  # None for the default store
    url: str | None
    token: str | None = field(repr=False)
    direct: bool
    may_search_git: bool  # in place of an empty store
    index: str | None
    archive: str | None
    advisories: str | None  # a repository, or `none`
    progress: Progress | None


def open_backend(source: SourceSettings, opened: ExitStack) -> Backend:
    """Choose who answers. Whatever that opens, now or later, is closed with `opened`."""

    @cache
    def git() -> History:
        from lockpoint.direct.history import DirectHistory
        from lockpoint.git_settings import open_upstream

        upstream = opened.enter_context(closing(open_upstream(source.index, source.archive)))
        return DirectHistory(upstream, settings.cache_folder(), source.progress)

    @cache
    def fetched() -> FetchedAdvisories | None:
        from lockpoint.git_settings import advisory_repository, git_access

        if (repository := advisory_repository(source.advisories, source.index, git_access())) is None:
            return None
        return opened.enter_context(closing(FetchedAdvisories(repository, settings.cache_folder())))

    if source.direct:
        git()  # so that a wrong location is reported at once
        return LocalBackend(Context(None, git, git_advisories=fetched))
    if source.url:
        from lockpoint.remote import RemoteBackend

        return opened.enter_context(closing(RemoteBackend(source.url, source.token, settings.network())))
    blobs = opened.enter_context(closing(open_blobs(source.store or settings.default_store())))
    is_named = source.advisories is not None
    advisories = MirroredAdvisories(blobs, fetched if is_named or source.may_search_git else None, is_named)
    return LocalBackend(
        Context(
            StoreHistory(blobs),
            git if source.may_search_git else None,
            advisories=advisories,
            git_advisories=fetched,
        )
    )
