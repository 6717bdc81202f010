"""A step of the demo: a takeover like that of arrayref in 2026, and the review of the update that would let it in."""

from collections.abc import Callable

from lockpoint.apps.demo.made_up_index import MadeUpIndex, dependency, made_up_checksum
from lockpoint.cargo.lockfile import Lockfile, Package, PackageId
from lockpoint.cargo.lockfile_text import render_lockfile
from lockpoint.cargo.names import CRATES_IO
from lockpoint.client import Client
from lockpoint.errors import LockpointError
from lockpoint.queries.diff import Diff
from lockpoint.times import DAY


def _lockfile(teapot: str, *its_dependencies: str) -> bytes:
    top, *below = (PackageId(name, version, CRATES_IO) for name, version in map(str.split, (teapot, *its_dependencies)))
    packages = {
        each: Package(made_up_checksum(*each[:2]), tuple(below) if each == top else ()) for each in (top, *below)
    }
    return render_lockfile(Lockfile(3, {**packages, PackageId("tea-party", "0.1.0", ""): Package(None, (top,))}))


def replay_takeover(index: MadeUpIndex, mirror: Callable[[], object], client: Client) -> Diff:
    """`mirror` brings the client's history up to date with `index`, which must hold teapot 0.3 and water."""
    index.time += 365 * DAY
    index.publish("proc-macro1", "1.0.0")
    index.publish("teapot", "0.3.10", [dependency("water", "^1"), dependency("proc-macro1", "^1")])
    for version in ("0.3.0", "0.3.1", "0.3.9"):
        if f'"{version}"'.encode() in index.files["te/ap/teapot"]:
            index.yank("teapot", version)
    mirror()
    old, new = _lockfile("teapot 0.3.1", "water 1.0.1"), _lockfile("teapot 0.3.10", "proc-macro1 1.0.0", "water 1.0.1")
    review = client.diff(old, new, at="head")
    if not review["findings"]:
        raise LockpointError("not_reproduced", "The review passed the takeover.")
    return review
