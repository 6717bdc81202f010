"""Opening the index's git repositories with the settings of the environment."""

from lockpoint.errors import LockpointError
from lockpoint.git.access import DEFAULT_PATIENCE_SECONDS, DEFAULT_REQUESTS_PER_SECOND, GitAccess
from lockpoint.git.upstream import Upstream
from lockpoint.settings import environment, network, setting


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
