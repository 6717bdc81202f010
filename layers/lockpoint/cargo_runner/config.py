"""The user's Cargo configuration: where it lies, and the few settings that lockpoint must know."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from lockpoint.errors import LockpointError
from lockpoint.toml import parse_toml

SOURCE = "lockpoint-recipe"  # the name under which a recipe's index replaces crates.io
CONFIG_NAMES = ("config", "config.toml")
LOCKFILE_PATH = "CARGO_RESOLVER_LOCKFILE_PATH"

_PATH_SETTINGS = {
    "http": ("cainfo", "proxy-cainfo"),
    "build": ("target-dir", "build-dir", "artifact-dir"),
    "install": ("root",),
    "resolver": ("lockfile-path",),
}

Table = dict[str, Any]  # the user's settings, which pass through whole, whatever they are


def user_home(environment: Mapping[str, str]) -> Path:
    return Path(environment.get("CARGO_HOME") or Path.home() / ".cargo").absolute()


def config_folders(folder: Path) -> list[Path]:
    """Where a Cargo that runs in `folder` looks for settings before its home. The nearest comes first."""
    return [above / ".cargo" for above in (folder, *folder.parents)]


def is_found_from(folder: Path, home: Path) -> bool:
    """Whether a Cargo that runs in `folder` reads the settings in `home` anyway. Read twice, their lists double."""
    return home.resolve() in (each.resolve() for each in config_folders(folder))


def config_name(index_url: str) -> str:
    """Cargo before 1.39 reads only the old name, and a Cargo that takes a sparse index warns of it."""
    return "config.toml" if index_url.startswith("sparse+") else "config"


def replacing_crates_io(index_url: str) -> Table:
    return {"crates-io": {"replace-with": SOURCE}, SOURCE: {"registry": index_url}}


def _anchor_paths(config: Table, folder: Path) -> None:
    """Make paths absolute, since they start from where the file lies. One that starts with `{` is a template."""
    patches = [patch for registry in config.get("patch", {}).values() for patch in registry.values()]
    for table, keys in (
        *((source, ("directory", "local-registry")) for source in config.get("source", {}).values()),
        *((patch, ("path",)) for patch in patches),
        *((config.get(name, {}), keys) for name, keys in _PATH_SETTINGS.items()),
    ):
        table.update({key: str(folder.parent / table[key]) for key in keys if key in table and table[key][:1] != "{"})
    if "include" in config:
        includes = [each if isinstance(each, dict) else {"path": each} for each in config["include"]]
        config["include"] = [{**each, "path": str(folder / each["path"])} for each in includes]


def _with_includes(file: Path) -> list[Table]:
    try:
        config = parse_toml(file.read_text("utf-8-sig"))
        _anchor_paths(config, file.parent)
        included = [Path(each["path"]) for each in reversed(config.get("include", []))]
        return [config, *(table for each in included if each.is_file() for table in _with_includes(each))]
    except (OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise LockpointError("invalid_request", f"Cannot read {file}: {error}") from error


def read_configs(*folders: Path) -> Iterator[Table]:
    """The settings of each folder's file, and of the files that it includes. Earlier ones outrank later ones."""
    for folder in folders:
        if file := next((folder / name for name in CONFIG_NAMES if (folder / name).is_file()), None):
            yield from _with_includes(file)


def configured_lockfile(folder: Path, environment: Mapping[str, str]) -> Path | None:
    """What `resolver.lockfile-path` says to a Cargo that runs in `folder`."""
    configs = read_configs(*config_folders(folder), user_home(environment))
    paths = (each.get("resolver", {}).get("lockfile-path") for each in configs)
    path = environment.get(LOCKFILE_PATH) or next(filter(None, paths), None)
    return folder / path if path else None


def environment_with_home(home: Path, inherited: Mapping[str, str]) -> dict[str, str]:
    """The environment for a Cargo that is to resolve from a recipe's index."""
    unproxied = inherited.get("no_proxy") or inherited.get("NO_PROXY") or "localhost"
    return {
        **inherited,
        "CARGO_HOME": str(home),
        "CARGO_NET_OFFLINE": "false",
        "CARGO_CACHE_AUTO_CLEAN_FREQUENCY": "never",  # this home cannot tell which of the user's checkouts are in use
        "CARGO_RESOLVER_INCOMPATIBLE_PUBLISH_AGE": "allow",  # `min-publish-age` would hide what the recipe locks
        "no_proxy": unproxied if unproxied == "*" else f"{unproxied},127.0.0.1",
    }
