"""What the commands that run Cargo are given by the program that calls them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from lockpoint.network import Network
from lockpoint.queries.question import Backend


@dataclass(frozen=True)
class Host:
    """The source of history, and the settings of the machine on which Cargo runs."""

    backend: Backend
    environment: Mapping[str, str] = field(repr=False)  # for Cargo, and for the user's own command
    download_url: str  # where Cargo gets `.crate` files
    cache_folder: Path
    network: Network = field(default_factory=Network)
