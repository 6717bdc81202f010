"""Pointing Cargo at another index without editing the user's configuration.

Cargo gets a home of its own: the user's settings and credentials, plus the replacement. Unlike `--config`,
that works with old Cargo and through any script. Files in and above the project outrank a home, and the
environment cannot set a source. So where such a file replaces crates.io, its replacement is replaced in turn.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomli_w

from lockpoint.cargo.lockfile import Lockfile
from lockpoint.errors import LockpointError, Remedy
from lockpoint.toml import parse_toml

_SOURCE = "lockpoint-recipe"
_CONFIG_NAMES = ("config", "config.toml")
_SHARED = ("bin", "git", "credentials", "credentials.toml", ".package-cache", ".package-cache-mutate")

Table = dict[str, Any]  # the user's settings, which pass through whole, whatever they are


def _anchor_paths(config: Table, folder: Path) -> None:
    """Make paths absolute, since they start from where the file lies, and its copy will lie elsewhere."""
    patches = [patch for registry in config.get("patch", {}).values() for patch in registry.values()]
    for tables, keys in (
        (config.get("source", {}).values(), ("directory", "local-registry")),
        (patches, ("path",)),
        ([config.get("http", {})], ("cainfo",)),
        ([config.get("build", {})], ("target-dir",)),
    ):
        for table in tables:
            table.update({key: str(folder.parent / table[key]) for key in keys if key in table})
    if "include" in config:
        includes = [each if isinstance(each, dict) else {"path": each} for each in config["include"]]
        config["include"] = [{**each, "path": str(folder / each["path"])} for each in includes]


def _read(folder: Path) -> Table:
    file = next((folder / name for name in _CONFIG_NAMES if (folder / name).is_file()), None)
    try:
        config = parse_toml(file.read_text("utf-8-sig")) if file else {}
        _anchor_paths(config, folder)
    except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
        raise LockpointError("invalid_request", f"Cannot read {file}: {error}") from error
    return config


def _config_name(old_cargo: bool) -> str:
    """The name of a configuration file. Cargo before 1.39 reads only the old one, and newer Cargo warns of it."""
    return "config" if old_cargo else "config.toml"


def make_overriding_folder(root: Path, old_cargo: bool) -> Path:
    """Make a folder to run Cargo in, whose configuration overrides that of the scratch workspace at `root`."""
    if not (root / ".cargo").exists():  # a new folder at the root could match `members = ["*"]`
        return root
    folder = root / ".cargo" / _SOURCE
    config = tomli_w.dumps({"source": {"crates-io": {"replace-with": _SOURCE}}})
    Home(_config_name(old_cargo), config, links=()).write(folder / ".cargo")
    return folder


def _extend_replacements(sources: Table, nearer: list[Table], index_url: str) -> None:
    """Follow the replacements of crates.io through the `nearer` files, and replace the last one in `sources`."""
    merged: Table = {}
    for tables in (sources, *reversed(nearer)):
        for name, table in tables.items():
            merged[name] = merged.get(name, {}) | table
    chain = ["crates-io"]
    while (name := merged.get(chain[-1], {}).get("replace-with")) and name not in chain:
        chain.append(name)
    if chain[-1] == _SOURCE:
        return
    if any(table.get("replace-with") in chain for name, table in merged.items() if name not in chain):
        raise LockpointError(
            "invalid_request",
            f"Your Cargo configuration uses `{chain[-1]}` in place of crates.io and of other sources too, so "
            "crates.io alone cannot be redirected.",
            remedy=Remedy.RESTORE_FIRST,
        )
    # A name from `[registries]` has no table here, and a table needs a location, even an unused one.
    sources[chain[-1]] = merged.get(chain[-1], {"registry": f"{index_url}unused/"}) | {"replace-with": _SOURCE}


@dataclass(frozen=True)
class Home:
    """What a CARGO_HOME must hold for Cargo to take another index for crates.io."""

    config_name: str
    config: str = field(repr=False)  # it may hold tokens
    links: tuple[Path, ...]  # into the user's own home

    def write(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder / self.config_name).write_text(self.config, "utf-8")
        for target in self.links:
            if not (folder / target.name).exists():
                (folder / target.name).symlink_to(target)


def remove_settings(folder: Path) -> None:
    """Remove the configuration, credentials and links from an idle home, and leave Cargo's downloads."""
    for name in _CONFIG_NAMES:
        (folder / name).unlink(missing_ok=True)
    for name in _SHARED:
        if (folder / name).is_symlink() or not (folder / name).is_dir():
            (folder / name).unlink(missing_ok=True)


def user_home(inherited: Mapping[str, str]) -> Path:
    return Path(inherited.get("CARGO_HOME") or Path.home() / ".cargo").absolute()


def plan_home(index_url: str, folder: Path, inherited: Mapping[str, str]) -> Home:
    """The home for a Cargo that runs in `folder`, and is to take `index_url` for crates.io."""
    home = user_home(inherited)
    nearer = [above / ".cargo" for above in (folder, *folder.parents)]
    # Where Cargo finds the user's file anyway, a copy would double its lists.
    config = {} if home.resolve() in (each.resolve() for each in nearer) else _read(home)
    sources = config.setdefault("source", {})
    sources |= {"crates-io": {"replace-with": _SOURCE}, _SOURCE: {"registry": index_url}}
    _extend_replacements(sources, [_read(each).get("source", {}) for each in nearer], index_url)
    return Home(
        config_name=_config_name(old_cargo=not index_url.startswith("sparse+")),
        config=tomli_w.dumps(config),
        links=tuple(home / name for name in _SHARED if (home / name).exists()),
    )


def environment_with_home(home: Path, inherited: Mapping[str, str]) -> dict[str, str]:
    unproxied = inherited.get("no_proxy") or inherited.get("NO_PROXY") or "localhost"
    return {
        **inherited,
        "CARGO_HOME": str(home),
        "CARGO_NET_OFFLINE": "false",
        "CARGO_CACHE_AUTO_CLEAN_FREQUENCY": "never",  # this home cannot tell which of the user's checkouts are in use
        "no_proxy": unproxied if unproxied == "*" else f"{unproxied},127.0.0.1",
    }


def cargo_environment(scratch_home: Path, index_url: str, folder: Path, inherited: Mapping[str, str]) -> dict[str, str]:
    """Make a home, and return the environment in which Cargo, run in `folder`, takes `index_url` for crates.io."""
    plan_home(index_url, folder, inherited).write(scratch_home)
    return environment_with_home(scratch_home, inherited)


def index_caches(home: Path) -> list[Path]:
    """Cargo's copies of lockpoint's index. It names each after the URL's host, and a `file:` URL has none."""
    return [*home.glob("registry/index/[-_]*"), *home.glob("registry/index/127.0.0.1-*")]


def git_manifests(environment: dict[str, str], lockfile: Lockfile) -> Iterator[Path]:
    """The manifests of the git packages and patches that Cargo checked out on its way to `lockfile`."""
    sources = {each.source for each in (*lockfile.packages, *lockfile.unused_patches)}
    for revision in (source.partition("#")[2] for source in sources if source.startswith("git+")):
        yield from Path(environment["CARGO_HOME"]).glob(f"git/checkouts/*/{revision[:7]}*/**/Cargo.toml")
