"""A recipe's index, offered to Cargo on this machine: sparse, or as a git repository for Cargo before 1.68."""

import socket
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

import orjson

from lockpoint.cargo.index_entry import dependencies_of
from lockpoint.cargo.index_file import IndexFile
from lockpoint.cargo.lockfile import parse_lockfile
from lockpoint.cargo.names import crate_at, index_path, is_crate_name
from lockpoint.errors import LockpointError, Remedy
from lockpoint.git.checkout import Checkout
from lockpoint.network import Network
from lockpoint.queries.encoding import decode_from
from lockpoint.queries.find import FIND, FindRequest
from lockpoint.queries.question import Backend
from lockpoint.recipes.apply import apply_recipe
from lockpoint.recipes.encoded.codec import encoded_in
from lockpoint.recipes.recipe import Recipe, parse_recipe, parse_target

_IDLE_SECONDS = 10
_BATCH = 200


@dataclass(frozen=True)
class Host:
    """The source of history, and the settings of the machine on which Cargo runs."""

    backend: Backend
    environment: Mapping[str, str] = field(repr=False)  # for Cargo, and for the user's own command
    download_url: str  # where Cargo gets `.crate` files
    cache_folder: Path
    network: Network = field(default_factory=Network)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, port: int, handler: type[BaseHTTPRequestHandler]) -> None:
        self.allow_reuse_port = bool(port)
        self.daemon_threads = not port  # on a shared port, finish another run's requests before closing
        super().__init__(("127.0.0.1", port), handler)

    def handle_error(self, request: object, client_address: object) -> None:
        """Print a fault, unless it is only that Cargo hung up."""
        if not isinstance(sys.exception(), ConnectionError):
            traceback.print_exc()


def is_free(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


@contextmanager
def serving_files(read: Callable[[str], bytes | None], folder: str, port: int = 0) -> Iterator[str]:
    """Serve what `read` returns for each path under `/folder/`, and yield that folder's URL.

    Only None is a 404: Cargo takes that for a reason to pick older versions, so a failure must be a 5xx.
    A given `port` is shared with this user's other servers on it, and any of them may get a request.
    """

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.0" if port else "HTTP/1.1"  # on a shared port, keep no connection open
        timeout = _IDLE_SECONDS if port else None
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            try:
                if not self.path.startswith(f"/{folder}/"):
                    raise LockpointError("upstream_unavailable", "This server has another index.")
                content = read(unquote(self.path.removeprefix(f"/{folder}/")))
                status = 404 if content is None else 200
            except LockpointError as error:
                content, status = error.message.encode(), 503
            self.send_response(status)
            self.send_header("Content-Length", str(len(content or b"")))
            self.end_headers()
            self.wfile.write(content or b"")

        def log_message(self, format: str, *args: object) -> None:
            """Cargo reports what went wrong."""

    with _Server(port, Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/{folder}/"
        finally:
            server.shutdown()


class PinnedIndex:
    """The index at one commit. Files are kept, since `verify` may ask for them several times."""

    def __init__(self, host: Host, commit: str) -> None:
        self.host = host
        self.commit = commit
        self.download_from(host.download_url)
        self.files: dict[str, bytes | None] = {}
        self.failure: LockpointError | None = None  # the cause behind Cargo's "failed to get"
        self._followed: set[str] = set()  # the crates whose dependencies are loaded too

    def download_from(self, url: str) -> None:
        """Have Cargo get its `.crate` files there."""
        self.config = orjson.dumps({"dl": url})

    def load(self, names: Iterable[str]) -> None:
        """Read these crates' files, in as few requests as the source of history allows."""
        missing = [crate for crate in dict.fromkeys(map(str.lower, names)) if crate not in self.files]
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
        content = self.files[crate.lower()]
        return content and apply_recipe(recipe, crate.lower(), content)

    def checksums(self, name: str, version: str, recipe: Recipe | None = None) -> list[str]:
        """Those of the version's lines. Of several, Cargo takes the last."""
        return [line.checksum for line in IndexFile(self.view(recipe, name) or b"").releases(name, version)]

    def sparse_file(self, recipe: Recipe | None, path: str) -> bytes | None:
        """What a sparse registry has at `path`."""
        if crate := crate_at(path):
            return self.view(recipe, crate)
        return self.config if path == "config.json" else None

    def git_checkout(self, recipe: Recipe | None) -> Checkout:
        """The files loaded so far, as a git commit."""
        return Checkout({"config.json": self.config, **self.loaded_files(recipe)}, self.commit)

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


def _open_encoded(host: Host, encoded: str) -> tuple[PinnedIndex, Recipe]:
    data = decode_from(host.backend, encoded)
    predicted = host.backend.ask(FIND, FindRequest(body=data))["recipe"]
    if predicted is None:
        message = "This encoded lockfile has no crates.io package, so it names no commit of the index."
        raise LockpointError("invalid_recipe", message, remedy=Remedy.RESTORE_FIRST)
    recipe = parse_recipe(predicted)
    index = PinnedIndex(host, recipe.commit)
    index.load(each.name for each in parse_lockfile(data).from_crates_io)
    return index, recipe


def open_index(host: Host, target: str) -> tuple[PinnedIndex, Recipe | None]:
    """The index that a commit, time, date or recipe names. An encoded lockfile stands for its predicted recipe."""
    if encoded := encoded_in(target.encode(errors="replace")):
        return _open_encoded(host, encoded)
    moment, recipe = parse_target(target.strip())
    return PinnedIndex(host, host.backend.commit_at(moment)), recipe
