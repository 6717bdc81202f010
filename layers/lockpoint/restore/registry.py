"""A recipe's index, offered to Cargo on this machine: sparse, or as a git repository for Cargo before 1.68."""

import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import orjson

from lockpoint.cargo.index_entry import dependencies_of
from lockpoint.cargo.lockfile import parse_lockfile
from lockpoint.cargo.names import crate_at, index_path, is_crate_name
from lockpoint.errors import LockpointError, Remedy
from lockpoint.queries.encoding import decode_from
from lockpoint.queries.find import FIND, FindRequest
from lockpoint.recipes.apply import apply_recipe
from lockpoint.recipes.encoded.codec import encoded_in
from lockpoint.recipes.recipe import Recipe, parse_recipe, parse_target
from lockpoint.restore.host import Host
from lockpoint.restore.loopback import serving_files

if TYPE_CHECKING:
    from lockpoint.git.checkout import Checkout

_BATCH = 200


class CommitIndex:
    """The index at one commit. Files are kept, since `verify` may ask for them several times."""

    def __init__(self, host: Host, commit: str) -> None:
        self.host = host
        self.commit = commit
        self.config = orjson.dumps({"dl": host.download_url})
        self.files: dict[str, bytes | None] = {}
        self.failure: LockpointError | None = None  # the cause behind Cargo's "failed to get"
        self._followed: set[str] = set()  # the crates whose dependencies are loaded too

    def load(self, crates: Sequence[str]) -> None:
        """Read these lower-case crates' files, in as few requests as the source of history allows."""
        missing = [crate for crate in dict.fromkeys(crates) if crate not in self.files]
        try:
            for start in range(0, len(missing), _BATCH):
                batch = missing[start : start + _BATCH]
                self.files.update(zip(batch, self.host.backend.index_files(self.commit, batch), strict=True))
        except LockpointError as error:
            self.failure = error
            raise

    def view(self, recipe: Recipe | None, crate: str) -> bytes | None:
        """The crate's file as the recipe shows it, or None if there is no such crate."""
        self.load([crate])
        content = self.files[crate]
        return content and apply_recipe(recipe, crate, content)

    def loaded_files(self, recipe: Recipe | None) -> dict[str, bytes]:
        """The files loaded so far, by their paths in an index, as the recipe shows them."""
        views = {index_path(crate): self.view(recipe, crate) for crate in self.files}
        return {path: content for path, content in views.items() if content is not None}

    def load_closure(self, names: Iterable[str]) -> None:
        """Load these crates and all that any of their versions depend on, or Cargo would pick older versions."""
        while crates := sorted({name.lower() for name in names if is_crate_name(name)} - self._followed):
            self.load(crates)
            self._followed.update(crates)
            lines = (raw for crate in crates for raw in (self.files[crate] or b"").splitlines())
            names = {each.crate for raw in lines for each in dependencies_of(raw)}


def _open_encoded(host: Host, word: str) -> tuple[CommitIndex, Recipe]:
    data = decode_from(host.backend, word)
    predicted = host.backend.ask(FIND, FindRequest(body=data))["recipe"]
    if predicted is None:
        message = "This word's lockfile has no crates.io package, so it names no commit of the index."
        raise LockpointError("invalid_recipe", message, remedy=Remedy.RESTORE_FIRST)
    recipe = parse_recipe(predicted)
    index = CommitIndex(host, recipe.commit)
    index.load([each.name.lower() for each in parse_lockfile(data).from_crates_io])
    return index, recipe


def open_index(host: Host, target: str) -> tuple[CommitIndex, Recipe | None]:
    """The index that a commit, time, date or recipe names. An encoded lockfile stands for its predicted recipe."""
    if word := encoded_in(target.encode(errors="replace")):
        return _open_encoded(host, word)
    moment, recipe = parse_target(target.strip())
    return CommitIndex(host, host.backend.commit_at(moment)), recipe


def sparse_files(index: CommitIndex, recipe: Recipe | None) -> Callable[[str], bytes | None]:
    """What a sparse registry has at each path."""

    def read(path: str) -> bytes | None:
        if path == "config.json":
            return index.config
        crate = crate_at(path)
        return index.view(recipe, crate) if crate else None

    return read


@contextmanager
def sparse_registry(index: CommitIndex, recipe: Recipe | None) -> Iterator[str]:
    secret = secrets.token_urlsafe()  # other users of this machine can reach the port
    with serving_files(sparse_files(index, recipe), secret) as url:
        yield f"sparse+{url}"


def git_checkout(index: CommitIndex, recipe: Recipe | None) -> "Checkout":
    """The files that `index` has loaded, as a git commit."""
    from lockpoint.git.checkout import Checkout

    return Checkout({"config.json": index.config, **index.loaded_files(recipe)}, index.commit)


def git_registry(index: CommitIndex, recipe: Recipe | None, folder: Path) -> str:
    """Write the files that `index` has loaded into a new repository, and return its URL."""
    git_checkout(index, recipe).write_bare(folder)
    return folder.as_uri()
