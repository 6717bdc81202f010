"""The CARGO_HOME that `exec` keeps for each recipe, in the user's cache folder.

It has the user's settings and credentials, and replaces crates.io. Unlike `--config`, that works with old Cargo and
through any script.

A binary holds the paths of its dependencies' sources, and these contain the home and a hash of the index's URL.
So both follow from the recipe alone: two runs then give the same binary, and the second reuses the first's work.

Runs with the same settings share a home and a port. The settings may hold tokens, so they are in the home only
while it is in use. File locks tell who uses a home, since the system drops them however a process ends.
"""

import fcntl
import hashlib
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path

import tomli_w

from lockpoint.cargo_runner.cargo import Cargo
from lockpoint.cargo_runner.config import (
    CONFIG_NAMES,
    SOURCE,
    Table,
    config_folders,
    config_name,
    environment_with_home,
    is_found_from,
    read_configs,
    replacing_crates_io,
    user_home,
)
from lockpoint.cargo_runner.index import PinnedIndex, is_free, serving_files
from lockpoint.errors import LockpointError, Remedy
from lockpoint.recipes.recipe import Recipe

_CREDENTIALS = ("credentials", "credentials.toml")  # linked even if absent, so that `cargo login` makes the user's
_SHARED = ("bin", "git", ".package-cache", ".package-cache-mutate")
KEPT_DAYS = 30
_PORTS = range(20_000, 30_000)  # below those that systems hand out for outgoing connections
_IN_USE = ".in-use"  # each run holds a shared lock on it
_CHANGING = ".lock"  # held while any home is set up or tidied
_SETTINGS_DIGEST = ".settings-digest"
_GIT_INDEX = "git-index"


def _extend_replacements(sources: Table, nearer: list[Table], index_url: str) -> None:
    """Follow the replacements of crates.io through the `nearer` files, and replace the last one in `sources`.

    Files in and above the project outrank a home, and the environment cannot set a source.
    """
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


def _home_config(index_url: str, folder: Path, users: Path) -> str:
    """The settings of the user's home, for a Cargo that runs in `folder` and is to take `index_url` for crates.io."""
    own = list(read_configs(users))
    config = own[0] if own and not is_found_from(folder, users) else {}
    roots = (each.get("install", {}).get("root") for each in own)
    config.setdefault("install", {})["root"] = next(filter(None, roots), str(users))
    sources = config.setdefault("source", {})
    sources |= replacing_crates_io(index_url)
    _extend_replacements(sources, [each.get("source", {}) for each in read_configs(*config_folders(folder))], index_url)
    return tomli_w.dumps(config)


def _link_to_users_home(home: Path, users: Path) -> None:
    with suppress(OSError):  # then `cargo login` fails, as it would without lockpoint
        users.mkdir(parents=True, exist_ok=True)
    for name in (*_CREDENTIALS, *_SHARED):
        if (name in _CREDENTIALS or (users / name).exists()) and not (home / name).exists():
            (home / name).symlink_to(users / name)


def _remove_settings(folder: Path) -> None:
    """Remove the configuration and links from an idle home, and leave Cargo's downloads."""
    for name in (*CONFIG_NAMES, *_CREDENTIALS, *_SHARED):
        if (folder / name).is_symlink() or not (folder / name).is_dir():
            (folder / name).unlink(missing_ok=True)


def index_caches(home: Path) -> list[Path]:
    """Cargo's copies of lockpoint's index. It names each after the URL's host, and a `file:` URL has none."""
    return [*home.glob("registry/index/[-_]*"), *home.glob("registry/index/127.0.0.1-*")]


def _digest(*parts: object) -> str:
    return hashlib.sha256(" ".join(map(str, parts)).encode()).hexdigest()[:16]


@contextmanager
def _locked(file: Path, mode: int) -> Iterator[None]:
    with file.open("a") as lock:
        fcntl.flock(lock, mode)
        yield


def _is_idle(home: Path) -> bool:
    try:
        with _locked(home / _IN_USE, fcntl.LOCK_EX | fcntl.LOCK_NB):
            return True
    except BlockingIOError:
        return False


def _tidy(homes: Path) -> None:
    """Remove the settings of idle homes, even those that a killed run left, and remove homes long unused."""
    for home in homes.iterdir():
        if home.is_dir() and _is_idle(home):
            _remove_settings(home)
            if (home / _IN_USE).stat().st_mtime < time.time() - KEPT_DAYS * 86_400:
                shutil.rmtree(home, ignore_errors=True)


def _tidy_now(homes: Path) -> None:
    with _locked(homes / _CHANGING, fcntl.LOCK_EX):
        _tidy(homes)


@contextmanager
def _tidying_afterwards(homes: Path) -> Iterator[None]:
    """If this process is killed first, a shell that waits for its pipe to close runs this module to do it."""
    command = ["/bin/sh", "-c", 'read done || exec "$@"', "sh", sys.executable, "-P", "-m", __name__, str(homes)]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True) as shell:
        try:
            yield
        finally:
            _tidy_now(homes)
            shell.communicate(b"\n")


@dataclass(frozen=True)
class KeptHomes:
    """Finds or makes the home for one run of `exec`, and serves the recipe's index to it."""

    cargo: Cargo
    index: PinnedIndex
    recipe: Recipe | None
    folder: Path  # where the command runs
    offline: bool  # Cargo will not ask for the index, so it needs its copy from an earlier run
    purpose: str | None = None  # runs that name one share a home, whatever their commits

    def _enter(self, home: Path, stack: ExitStack) -> bool:
        """Set up `home` or join its users, until `stack` closes. False if it or its port is otherwise in use."""
        port = _PORTS[int(_digest(home.name), 16) % len(_PORTS)]
        checkout = None if self.cargo.speaks_sparse else self.index.git_checkout(self.recipe)
        url = (home / _GIT_INDEX).as_uri() if checkout else f"sparse+http://127.0.0.1:{port}/{home.name}/"
        users = user_home(self.index.host.environment)
        config = _home_config(url, self.folder, users)
        digest = _digest(self.recipe, self.index.config, config, users, checkout and checkout.commit)

        home.mkdir(mode=0o700, exist_ok=True)
        digest_file = home / _SETTINGS_DIGEST
        unchanged = digest_file.exists() and digest_file.read_text() == digest
        if _is_idle(home):
            if not checkout and not is_free(port):
                return False
            # Without Cargo's copy of the index, a new one shows that the command did ask for it.
            for stale in (home / _GIT_INDEX, *(() if unchanged and self.offline else index_caches(home))):
                shutil.rmtree(stale, ignore_errors=True)
            if checkout:
                checkout.write_bare(home / _GIT_INDEX)
            (home / config_name(url)).write_text(config, "utf-8")
            _link_to_users_home(home, users)
            digest_file.write_text(digest)
        elif not unchanged:
            return False
        (home / _IN_USE).touch()
        stack.enter_context(_locked(home / _IN_USE, fcntl.LOCK_SH))
        if not checkout:
            stack.enter_context(serving_files(partial(self.index.sparse_file, self.recipe), home.name, port))
        return True

    @contextmanager
    def environment(self, warn: Callable[[str], None]) -> Iterator[dict[str, str]]:
        """The environment in which Cargo takes the recipe's index for crates.io."""
        homes = self.index.host.cache_folder.absolute() / "exec"
        name = _digest(self.purpose or self.index.commit, self.recipe.expected.graph.hex() if self.recipe else "")
        with ExitStack() as stack:
            try:
                homes.mkdir(mode=0o700, parents=True, exist_ok=True)
                (homes / _CHANGING).touch()
            except OSError as error:
                warn(f"Cannot write to {homes}: {error.strerror}. This run's binaries will differ from another's.")
                homes = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="lockpoint-")))
            stack.enter_context(_tidying_afterwards(homes))
            with _locked(homes / _CHANGING, fcntl.LOCK_EX):
                _tidy(homes)
                candidates = (homes / (f"{name}-{number}" if number else name) for number in count())
                home = next(each for each in candidates if self._enter(each, stack))
            if home.name != name:
                warn(
                    "This recipe's usual port is taken, or a run with other Cargo settings is using its home. "
                    "This run's binaries may differ from another's."
                )
            yield environment_with_home(home, self.index.host.environment)


if __name__ == "__main__":
    _tidy_now(Path(sys.argv[1]))
