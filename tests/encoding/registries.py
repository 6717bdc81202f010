"""Random index files, random lockfiles that use them, and the ways in which people and tools respell a lockfile."""

import codecs
import re
from collections import deque

import orjson

from lockpoint.apps.demo.made_up_index import made_up_checksum
from lockpoint.cargo.lockfile import Lockfile, Package, PackageId
from lockpoint.cargo.lockfile_text import render_lockfile
from lockpoint.cargo.names import CRATES_IO
from lockpoint.cargo.semver import parse_requirement, parse_version
from lockpoint.history.model import Commit

COMMIT = Commit(0, "c0" * 20, 0)
NAMES = ["a", "io", "log", "Inflector", "serde", "serde_json", "tokio", "x+y", "yew-ui", "zstd"]
NAMES += [f"crate-{number}" for number in range(14)]
VERSIONS = ["0.0.1", "0.0.2", "0.1.0", "0.1.9", "0.1.10", "0.2.0", "0.9.0", "0.10.0", "1.0.0-alpha.2", "1.0.0-alpha.10"]
VERSIONS += ["1.0.0-rc", "1.0.0", "1.0.0+one", "1.0.0+two", "1.2.0", "1.2.3", "1.10.0", "2.0.0"]
REQUIREMENTS = ["*", "^0", "^0.0", "^0.0.1", "^0.1", "0.1.9", "^1", "^1.0.0-alpha", "~1.2", "~0", "= 1.0.0", "=0.1"]
REQUIREMENTS += ["1.*", "0.1.x", ">= 0.1.9, < 1.2", "> 0.1", "<= 1.2", "< 1.0.0-rc", "> 1.0.0-alpha.2", "latest"]
SOURCES = [
    "git+https://example.com/repo#" + "1" * 40,
    "git+https://example.com/repo?branch=master#" + "2" * 40,
    "git+ssh://git@example.com/fork.git?tag=v1%2B2#" + "3" * 40,
    "registry+https://example.com/index",
    "sparse+https://example.com/crates/",
]


class FilesAt:
    """As much of a snapshot as the codec uses. `reads` lists the crates of each read."""

    def __init__(self, files, commit=COMMIT):
        self.files, self.commit, self.reads = files, commit, []

    def resolve(self, moment):
        assert moment == self.commit.id
        return self.commit

    def each_index_file(self, crates, commit):
        self.reads.append(list(crates))
        return (self.files.get(crate) for crate in crates)


def _dependency(random):
    name, fields = random.choice(NAMES), {"req": random.choice(REQUIREMENTS)}
    odd = [{"optional": True}, {"optional": True}, {"kind": "dev"}, {"kind": "build"}, {"kind": None, "optional": None}]
    fields |= random.choice([*odd, {"name": "renamed", "package": name}, {}, {}, {}])
    return {"name": name, **fields}


def _line(random, name, version):
    deps = [_dependency(random) for _ in range(random.choice([0, 0, 1, 2, 3, 5]))]
    if random.random() < 0.03:
        deps = ["log|1.0"]
    checksum = made_up_checksum(name, f"{version} {random.random()}")
    return orjson.dumps(
        {"name": name, "vers": version, "deps": deps, "cksum": checksum, "yanked": random.random() < 0.2}
    )


def random_index(random):
    """Each crate's file, with unsorted, yanked, duplicate and broken lines."""
    files = {}
    for name in NAMES:
        lines = [_line(random, name, version) for version in random.choices(VERSIONS, k=random.randint(1, 14))]
        if random.random() < 0.2:
            lines.insert(random.randrange(len(lines)), random.choice([b"", b"{}", b'{"vers":"1.0.0","cut']))
        files[name.lower()] = b"\n".join(lines) + b"\n"
    return files


def _entries(files, name):
    entries = [orjson.loads(line) for line in files[name.lower()].splitlines() if b'"cksum"' in line]
    return sorted(entries, key=lambda entry: parse_version(entry["vers"]))


def random_graph(random, files):
    """Mostly what a resolver would choose, but also with edges and packages that no requirement explains."""
    members = [PackageId(name, "1.0.0", "") for name in random.sample(["app", "größe", "log", "serde"], k=2)]
    others = [
        PackageId(random.choice(["log", "tokio", "fork"]), "1.0.0", source)
        for source in random.sample(SOURCES, k=random.randint(0, 3))
    ]
    checksums = {each: made_up_checksum(*each[:2]) for each in others if not each.source.startswith("git+")}
    edges = {each: set() for each in members + others}
    waiting = deque()

    def choose(name, text="*"):
        patches = [each for each in members + others if each.name == name]
        if patches and random.random() < 0.3:
            return random.choice(patches)
        entries, requirement = _entries(files, name), parse_requirement(text)
        fitting = [each for each in entries if requirement and requirement.matches(parse_version(each["vers"]))]
        entry = fitting[-1] if fitting and random.random() < 0.7 else random.choice(fitting or entries)
        package = PackageId(name, entry["vers"], CRATES_IO)
        if package not in edges:
            edges[package], checksums[package] = set(), entry["cksum"] if random.random() < 0.95 else None
            waiting.append((package, [each for each in entry["deps"] if isinstance(each, dict)]))
        return package

    for package in members + others:
        edges[package] |= {choose(name) for name in random.sample(NAMES, k=random.randint(0, 5))}
    edges[members[0]] |= set(others)
    if random.random() < 0.3:
        choose(random.choice(NAMES))  # left over, with nothing that depends on it
    while waiting:
        package, dependencies = waiting.popleft()
        for each in dependencies:
            if each.get("kind") != "dev" and random.random() < (0.5 if each.get("optional") else 0.97):
                edges[package].add(choose(each.get("package", each["name"]), each["req"]))
        if random.random() < 0.05:
            edges[package].add(choose(random.choice(NAMES)))
    return {each: Package(checksums.get(each), tuple(sorted(edges[each]))) for each in edges}


def random_lockfile(random, files):
    return render_lockfile(Lockfile(random.randint(1, 4), random_graph(random, files)))


def _blocks_reversed(data):
    head, *blocks = data.split(b"[[package]]\n")
    return head + b"".join(b"[[package]]\n" + block for block in [*blocks[-2::-1], *blocks[-1:]])


def _with_root(data):
    """The first path package becomes `[root]`, ahead of the others."""
    root = re.search(
        rb'\[\[package\]\]\n(name = .*\nversion = .*\n(?:dependencies = \[\n(?: ".*\n)*\]\n)?)(?:\n|\Z)', data
    )
    if root is None:
        return data
    start = data.index(b"[[package]]")
    return data[:start] + b"[root]\n" + root[1] + b"\n" + data[start : root.start()] + data[root.end() :]


# They may be combined in this order.
RESPELLINGS = {
    "root": _with_root,
    "no header": lambda data: re.sub(rb"\A(?:#.*\n)+", b"", data),
    "reversed": _blocks_reversed,
    "sparse": lambda data: data.replace(CRATES_IO.encode(), b"sparse+https://index.crates.io/"),
    "no checksums": lambda data: re.sub(rb'(?m)^(?:\[metadata\]|"?checksum .*)\n', b"", data),
    "upper-case checksums": lambda data: re.sub(rb'(?<=")[0-9a-f]{64}(?=")', lambda found: found[0].upper(), data),
    "unused patch": lambda data: data + b'\n[[patch.unused]]\nname = "spare"\nversion = "0.1.0"\n',
    "comments": lambda data: data.replace(b"\n\n", '\n\n# Reviewed: "größer" 🦀\n'.encode(), 3),
    "one-line lists": lambda data: data.replace(b'",\n "', b'", "'),
    "single quotes": lambda data: re.sub(rb'(?m)^name = "(.*)"', rb"name='\1'", data),
    "escapes": lambda data: data.replace(b'version = "1', rb'version = "\u0031'),
    "blank lines at the end": lambda data: data + b"\n\n",
    "no final line feed": lambda data: data.rstrip(b"\n"),
    "CRLF": lambda data: data.replace(b"\n", b"\r\n"),
    "mixed line endings": lambda data: data.replace(b'"\n', b'"\r\n', 4),
    "byte-order mark": lambda data: codecs.BOM_UTF8 + data,
}
