"""`/index/{at}/`: the crates.io index as of a commit, a time or a recipe."""

from urllib.parse import quote

import orjson

from lockpoint.apps.web.access import Access
from lockpoint.apps.web.app import App, current_request
from lockpoint.apps.web.messages import Reply
from lockpoint.apps.web.sparse import FOREVER, cacheable, crate_reply
from lockpoint.cargo.names import index_path, is_crate_name
from lockpoint.cargo.semver import parse_version
from lockpoint.errors import LockpointError
from lockpoint.history.index_reader import IndexReader
from lockpoint.history.protocol import History
from lockpoint.recipes.apply import AppliedRecipes
from lockpoint.recipes.recipe import parse_target
from lockpoint.settings import download_url, in_lambda

MAX_TAR_CRATES = 2_000


def _requested_crates() -> list[str]:
    listed = current_request().headers.get("x-package-names", "").split(",")
    crates = sorted({name.strip().lower() for name in listed} - {""})
    if not crates:
        raise LockpointError("invalid_request", "List the crates in the header X-Package-Names, with commas between.")
    if len(crates) > MAX_TAR_CRATES:
        raise LockpointError("too_large", f"X-Package-Names may list at most {MAX_TAR_CRATES:,} crates.")
    if wrong := [name for name in crates if not is_crate_name(name)]:
        raise LockpointError("invalid_request", f"{wrong[0][:130]!r} in X-Package-Names is not a crate name.")
    return crates


def _tar_reply(files: dict[str, bytes], commit: str, cache_control: str) -> Reply:
    """A tar of a git checkout. Cargo reads only `.git`, so the other files give way to Lambda's reply limit."""
    from lockpoint.git.checkout import Checkout, tar_of

    git_folder = Checkout(files, commit).git_folder()
    for members in ({**git_folder, **files}, git_folder):
        try:
            reply = cacheable(tar_of(members), "application/x-tar", cache_control)
        except LockpointError:
            continue
        reply.headers["Vary"] += ", X-Package-Names"
        return reply
    message = "These crates' files pass Lambda's reply limit, even compressed. A lockpoint outside Lambda has no limit."
    raise LockpointError("too_large", message)


def add_index_routes(app: App, history: History, access: Access) -> None:
    closed = access.is_closed("index")
    audience = access.audience("index")
    reader = IndexReader(history, read_ahead=not in_lambda())  # Lambda freezes a process between requests
    applied = AppliedRecipes()

    @app.get("/index/downloads/<name>/<version>/download")
    def get_download(name: str, version: str) -> Reply:
        """Redirect to the file. Cargo sends its token to the `dl` host too, but drops it on a redirect to another."""
        access.require("index")
        if not is_crate_name(name) or parse_version(version) is None:
            raise LockpointError("invalid_request", "That is not a crate name and version.")
        location = f"{download_url()}/{quote(name)}/{quote(version)}/download"
        return Reply(302, None, "", {"Location": location, "Cache-Control": f"{audience}, no-cache"})

    @app.get("/index/<at>/config.json")
    def get_config(at: str) -> Reply:
        access.require("index")
        moment, _ = parse_target(at)
        config: dict[str, object] = {"dl": download_url(), "commit": reader.open(moment, fresh=True).commit.id}
        if closed:
            config |= {"dl": f"{current_request().base_url}/index/downloads", "auth-required": True}
        return cacheable(orjson.dumps(config), "application/json", f"{audience}, no-cache")

    @app.get("/index/<at>/index.git.tar")
    def get_tar(at: str) -> Reply:
        access.require("index")
        moment, recipe = parse_target(at)
        crates, snapshot = _requested_crates(), history.snapshot()
        commit = snapshot.resolve(moment)
        files = {"config.json": orjson.dumps({"dl": download_url()})}
        for crate, content in zip(crates, snapshot.index_files(crates, commit), strict=True):
            if content is not None:
                files[index_path(crate)] = applied.file(at, recipe, crate, content)
        return _tar_reply(files, commit.id, f"{audience}, no-cache")  # as for config.json, `dl` may change

    @app.get("/index/<at>/<path+>")
    def get_crate(at: str, path: str) -> Reply:
        access.require("index")
        moment, recipe = parse_target(at)
        index = reader.open(moment)

        def read(crate: str) -> bytes | None:
            content = reader.file(index, crate)
            return content and applied.file(at, recipe, crate, content)

        # A commit yet to come could change what a time or an abbreviated id means.
        lifetime = FOREVER if moment.lower() == index.commit.id else "no-cache"
        return crate_reply(path, read, f"{audience}, {lifetime}")
