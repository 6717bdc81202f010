"""Pointing the Cargo of a user's command at another index, without editing the user's configuration.

Cargo gets a home of its own: the user's settings and credentials, plus the replacement. Unlike `--config`,
that works with old Cargo and through any script. Files in and above the project outrank a home, and the
environment cannot set a source. So where such a file replaces crates.io, its replacement is replaced in turn.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import tomli_w

from lockpoint.errors import LockpointError, Remedy
from lockpoint.restore.config import (
    CONFIG_NAMES,
    SOURCE,
    Table,
    config_folders,
    config_name,
    is_found_from,
    read_configs,
    replacing_crates_io,
)

_CREDENTIALS = ("credentials", "credentials.toml")  # linked even if absent, so that `cargo login` makes the user's
_SHARED = ("bin", "git", ".package-cache", ".package-cache-mutate")


def _extend_replacements(sources: Table, nearer: list[Table], index_url: str) -> None:
    """Follow the replacements of crates.io through the `nearer` files, and replace the last one in `sources`."""
    merged: Table = {}
    for tables in (sources, *reversed(nearer)):
        for name, table in tables.items():
            merged[name] = merged.get(name, {}) | table
    chain = ["crates-io"]
    while (name := merged.get(chain[-1], {}).get("replace-with")) and name not in chain:
        chain.append(name)
    if chain[-1] == SOURCE:
        return
    if any(table.get("replace-with") in chain for name, table in merged.items() if name not in chain):
        raise LockpointError(
            "invalid_request",
            f"Your Cargo configuration uses `{chain[-1]}` in place of crates.io and of other sources too, so "
            "crates.io alone cannot be redirected.",
            remedy=Remedy.RESTORE_FIRST,
        )
    # A name from `[registries]` has no table here, and a table needs a location, even an unused one.
    sources[chain[-1]] = merged.get(chain[-1], {"registry": f"{index_url}unused/"}) | {"replace-with": SOURCE}


@dataclass(frozen=True)
class Home:
    """What a CARGO_HOME must hold for Cargo to take another index for crates.io."""

    config_name: str
    config: str = field(repr=False)  # it may hold tokens
    users: Path  # the user's own home

    def write(self, folder: Path) -> None:
        (folder / self.config_name).write_text(self.config, "utf-8")
        with suppress(OSError):  # then `cargo login` fails, as it would without lockpoint
            self.users.mkdir(parents=True, exist_ok=True)
        for name in (*_CREDENTIALS, *_SHARED):
            if (name in _CREDENTIALS or (self.users / name).exists()) and not (folder / name).exists():
                (folder / name).symlink_to(self.users / name)


def remove_settings(folder: Path) -> None:
    """Remove the configuration and links from an idle home, and leave Cargo's downloads."""
    for name in (*CONFIG_NAMES, *_CREDENTIALS, *_SHARED):
        if (folder / name).is_symlink() or not (folder / name).is_dir():
            (folder / name).unlink(missing_ok=True)


def plan_home(index_url: str, folder: Path, users: Path) -> Home:
    """The home for a Cargo that runs in `folder`, and is to take `index_url` for crates.io."""
    own = list(read_configs(users))
    config = own[0] if own and not is_found_from(folder, users) else {}
    roots = (each.get("install", {}).get("root") for each in own)
    config.setdefault("install", {})["root"] = next(filter(None, roots), str(users))
    sources = config.setdefault("source", {})
    sources |= replacing_crates_io(index_url)
    nearer = [each.get("source", {}) for each in read_configs(*config_folders(folder))]
    _extend_replacements(sources, nearer, index_url)
    return Home(config_name(index_url), tomli_w.dumps(config), users)


def index_caches(home: Path) -> list[Path]:
    """Cargo's copies of lockpoint's index. It names each after the URL's host, and a `file:` URL has none."""
    return [*home.glob("registry/index/[-_]*"), *home.glob("registry/index/127.0.0.1-*")]
