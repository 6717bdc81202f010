"""The registry's long-lived parts, and one caller's use of them."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from lockpoint.errors import LockpointError
from lockpoint.gitlab.api.endpoints import Api
from lockpoint.gitlab.api.http import Connection
from lockpoint.gitlab.budget import RequestBudget
from lockpoint.gitlab.cache.items import ReleaseCache, Table
from lockpoint.gitlab.releases.catalog import Catalog
from lockpoint.gitlab.releases.loader import Releases
from lockpoint.gitlab.settings import Settings
from lockpoint.network import Network


@dataclass(frozen=True)
class Session:
    settings: Settings
    budget: RequestBudget
    api: Api  # always with the caller's own token
    catalog: Catalog
    cache: ReleaseCache
    releases: Releases


class Registry:
    """Makes a session for each caller. It holds no caller's token and no package data.

    `listing_token` gives the token that lists packages for deploy tokens. It is called only when one is used.
    """

    def __init__(
        self,
        settings: Settings,
        table: Table,
        clock: Callable[[], float] = time.time,
        *,
        network: Network | None = None,
        listing_token: Callable[[], str] | None = None,
    ) -> None:
        self.settings = settings
        self._table = table
        self._clock = clock
        self._listing_token = listing_token
        try:
            self._http = (network or Network()).trusting(settings.gitlab_ca).client(maxsize=1024)
        except LockpointError as error:
            if not settings.gitlab_ca:
                raise
            raise LockpointError(error.code, f"gitlab-ca gives no PEM certificate: {error.__cause__}") from error

    def session(self, token: str | None, budget: RequestBudget) -> Session:
        """A session with the caller's token. With None it is anonymous."""

        def connect(token: str | None) -> Api:
            return Api(Connection(self._http, self.settings.gitlab_url, token, budget))

        listing_token, api = self._listing_token, connect(token)
        lister = cache(lambda: connect(listing_token())) if listing_token else None
        catalog = Catalog(api, lister, self.settings, budget)
        items = ReleaseCache(self._table, self.settings, budget, self._clock)
        return Session(self.settings, budget, api, catalog, items, Releases(catalog, items, budget))
