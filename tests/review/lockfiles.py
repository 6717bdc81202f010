"""Lockfiles with edges and other sources, and the passing of time."""

import time

from lockpoint.apps.demo.made_up_index import made_up_checksum
from lockpoint.cargo.lockfile import Lockfile, Package, PackageId
from lockpoint.cargo.lockfile_text import render_lockfile
from lockpoint.cargo.names import CRATES_IO
from lockpoint.times import DAY


def _id(text):
    name, version, *source = text.split()
    return PackageId(name, version, {"path": ""}.get(source[0], source[0]) if source else CRATES_IO)


def locked(*chains, checksums=(), format=3):
    """From `"a 1.0.0 > b 1.0.0 SOURCE"`. The project needs the first of each chain. `checksums` are by name."""
    edges = {(app := PackageId("app", "0.1.0", "")): []}
    for chain in chains:
        parent = app
        for package in map(_id, chain.split(" > ")):
            edges[parent].append(package)
            edges.setdefault(parent := package, [])

    def checksum(each):
        return dict(checksums).get(each.name, made_up_checksum(*each[:2]) if "registry+" in each.source else None)

    packages = {each: Package(checksum(each), tuple(sorted(set(edges[each])))) for each in edges}
    return render_lockfile(Lockfile(format, packages))


def days_ago(world, days):
    """What is published next is this old."""
    world.index.time = int(time.time() - days * DAY)


def moves(report):
    return [(each["name"], each["old"], each["new"]) for each in report["changes"]]
