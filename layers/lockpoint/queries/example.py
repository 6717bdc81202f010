"""What is a small lockfile that this mirror can answer? The page offers it to visitors who bring none."""

from msgspec import Struct

from lockpoint.cargo.index_entry import Release, dependencies_of, parse_line
from lockpoint.cargo.lockfile import Lockfile, Package, PackageId
from lockpoint.cargo.lockfile_text import render_lockfile
from lockpoint.cargo.names import CRATES_IO
from lockpoint.errors import LockpointError
from lockpoint.history.protocol import Snapshot
from lockpoint.queries.context import Context
from lockpoint.queries.question import Question

_WELL_KNOWN = ("anyhow", "base64", "bitflags", "cfg-if", "either", "itoa", "libc", "ryu", "smallvec")
_OTHERS = 20  # how many crates to try in an index that has none of those


class ExampleRequest(Struct, frozen=True):
    pass


def _last_standalone_release(crate: str, content: bytes) -> Release | None:
    """The last unyanked release that needs no other crate, so that it makes a whole lockfile by itself."""
    for line in reversed(content.splitlines()):
        release = parse_line(crate, line)
        if release and not release.yanked and all(each.optional for each in dependencies_of(line)):
            return release
    return None


def _packages(snapshot: Snapshot, crates: list[str]) -> dict[PackageId, Package]:
    files = zip(crates, snapshot.index_files(crates, snapshot.newest), strict=True)
    releases = filter(None, (_last_standalone_release(crate, content or b"") for crate, content in files))
    return {PackageId(each.name, each.version, CRATES_IO): Package(each.checksum) for each in releases}


def _answer(context: Context, _: ExampleRequest) -> bytes:
    snapshot = context.mirror.snapshot()
    packages = _packages(snapshot, list(_WELL_KNOWN)) or _packages(snapshot, snapshot.some_crates(_OTHERS))
    if not packages:
        raise LockpointError("not_found", "This mirror has no crate to make an example from.")
    project = {PackageId("example-project", "0.1.0", ""): Package(None, tuple(packages))}
    return render_lockfile(Lockfile(3, packages | project))


EXAMPLE = Question(
    method="GET",
    path="/v1/example",
    summary="Make up a small Cargo.lock from releases that this mirror holds.",
    request=ExampleRequest,
    reply=bytes,
    answer=_answer,
)
