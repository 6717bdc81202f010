"""Opening git repositories with the settings of the environment."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from lockpoint.advisories.repository import NO_ADVISORIES, RUSTSEC, AdvisoryRepository
from lockpoint.errors import LockpointError
from lockpoint.git.access import DEFAULT_PATIENCE_SECONDS, DEFAULT_REQUESTS_PER_SECOND, GitAccess
from lockpoint.git.upstream import CRATES_IO_INDEX, Upstream
from lockpoint.settings import cache_folder, download_url, environment, network, setting
from lockpoint.urls import redact

if TYPE_CHECKING:
    from lockpoint.sources.checker import Checker


def whole_number(name: str, default: int, least: int) -> int:
    """The variable `LOCKPOINT_<name>` as a number."""
    text = setting(name) or str(default)
    if not text.isdecimal() or len(text) > 9 or int(text) < least:
        message = f"LOCKPOINT_{name} must be a whole number from {least} to 999999999, not {text!r}."
        raise LockpointError("invalid_request", message)
    return int(text)


def _github_token() -> str:
    """The token for github.com. In a GitHub Enterprise or Gitea job, the same variables hold that server's token."""
    variables = {name: value.strip() for name, value in environment().items()}
    servers = (variables.get(name, "").lower().rstrip("/") for name in ("GITHUB_SERVER_URL", "GH_HOST"))
    if any(server not in ("", "github.com", "https://github.com") for server in servers):
        return ""
    return variables.get("GH_TOKEN") or variables.get("GITHUB_TOKEN", "")


def git_access(allow_unfiltered: bool = False) -> GitAccess:
    return GitAccess(
        network=network(),
        token=setting("GIT_TOKEN"),
        github_token=_github_token(),
        allow_unfiltered=allow_unfiltered or setting("ALLOW_UNFILTERED").lower() in ("1", "true", "yes", "on"),
        patience_seconds=whole_number("GIT_PATIENCE", DEFAULT_PATIENCE_SECONDS, least=0),
        requests_per_second=whole_number("GIT_RATE", DEFAULT_REQUESTS_PER_SECOND, least=1),
    )


def open_upstream(index: str | None = None, archive: str | None = None, access: GitAccess | None = None) -> Upstream:
    """With no index, crates.io's. An empty one is refused, since it usually comes from an unset shell variable."""
    if index is not None and not index.strip():
        raise LockpointError("invalid_request", "The index's location is empty. Leave it out to use crates.io's.")
    return Upstream(index, archive, access or git_access())


def git_rewrites() -> list[tuple[str, str]]:
    """The user's own `insteadOf` rules. Not a repository's, since the current folder may be a stranger's."""
    from dulwich.config import StackedConfig, iter_instead_of

    try:
        return [rule for file in StackedConfig.default_backends() for rule in iter_instead_of(file)]
    except (OSError, ValueError) as error:
        raise LockpointError("invalid_request", f"Cannot read git's settings: {redact(str(error))}") from error


def advisory_repository(location: str | None, index: str | None, access: GitAccess) -> AdvisoryRepository | None:
    """The repository that `location` names. The default is RustSec's, unless an `index` is named."""
    if location is not None and not location.strip():
        message = f"The advisories' location is empty. Leave it out to use RustSec's, or give `{NO_ADVISORIES}`."
        raise LockpointError("invalid_request", message)
    if location == NO_ADVISORIES or (location is None and index):
        return None
    location = location or RUSTSEC
    # The token is for the index's host. The repository is small and is fetched whole, so it needs no partial fetches.
    token = access.token if _origin(location) == _origin(index or CRATES_IO_INDEX) else ""
    return AdvisoryRepository(location, partial(Upstream, access=replace(access, token=token, allow_unfiltered=True)))


def _origin(url: str) -> list[str]:
    return url.lower().split("/")[:3]


def open_checker() -> "Checker":
    """With the user's own `insteadOf` rules, and the crates that their Cargo has downloaded."""
    from lockpoint.cargo_runner.config import user_home
    from lockpoint.sources.checker import Checker
    from lockpoint.sources.downloads import Downloads
    from lockpoint.sources.hosts import Hosts

    downloads = Downloads(download_url(), network(), list(user_home(environment()).glob("registry/cache/*")))
    return Checker(Hosts(git_access(), git_rewrites()), downloads, cache_folder())
