"""Settings from the environment that several apps, and the Python client, share."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

if TYPE_CHECKING:
    from lockpoint.network import Network

CRATES_IO_DOWNLOADS = "https://static.crates.io/crates"


def setting(name: str) -> str:
    """The variable `LOCKPOINT_<name>`, or an empty string."""
    return os.environ.get(f"LOCKPOINT_{name}", "").strip()


def environment() -> dict[str, str]:
    """A copy of all variables, for the programs that lockpoint starts."""
    return dict(os.environ)


def in_lambda() -> bool:
    return "AWS_LAMBDA_FUNCTION_NAME" in os.environ


def cache_folder() -> Path:
    return platformdirs.user_cache_path("lockpoint")


def default_store() -> str:
    return str(cache_folder() / "store")


def download_url() -> str:
    return (setting("DOWNLOAD_URL") or CRATES_IO_DOWNLOADS).rstrip("/")


def network() -> "Network":
    """`HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY` in either case, and `LOCKPOINT_CA`."""
    # HTTP and TLS are slow to load, and a query on a local store needs neither.
    from urllib.request import getproxies_environment

    from lockpoint.network import Network

    return Network(getproxies_environment()).trusting(setting("CA"))
