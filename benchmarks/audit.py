"""Auditing many lockfiles, watching many, and reading the costliest inputs that the limits allow."""

import gzip
import json
import random
import tarfile
import tempfile
from itertools import cycle, islice
from pathlib import Path

from benchmarks.limits import tiny_blocks
from benchmarks.measuring import LOCKPOINT, MIB, Row, watched
from lockpoint.cargo.crate_file import MAX_MEMBERS, MAX_UNPACKED_BYTES
from lockpoint.cargo.lockfile import MAX_PACKAGES
from lockpoint.inputs.files import MAX_JSON_BYTES
from lockpoint.inputs.parse import MAX_JSON_VALUES
from tests.stack.deployment import deployed
from tests.stack.watching import Watching
from tests.support.documents import auditable, cargo_component, cyclonedx, spdx, spdx_package
from tests.support.indexes import Index, lockfile
from tests.support.stores import crate_file


def _audit(store, path, statuses):
    """`lockpoint audit` as a process of its own, which must exit with one of `statuses`."""
    script = f'"$@"; case $? in {"|".join(map(str, statuses))}) ;; *) exit 1;; esac'
    return watched("sh", "-c", script, "sh", LOCKPOINT, "audit", str(path), "--at", "head", "--store", store.path)


def many_lockfiles(store, lockfiles):
    """The real lockfiles over and over, each copy parsed and judged anew."""
    with tempfile.TemporaryDirectory() as folder:
        for number, data in enumerate(islice(cycle(lockfiles), 1_000)):
            (project := Path(folder, f"project-{number}")).mkdir()
            (project / "Cargo.lock").write_bytes(data + b"# copy %d\n" % number)
        run = _audit(store, folder, [1])
    measured, met = f"{run.seconds:.1f} s, {run.total_bytes / MIB:.0f} MiB", run.total_bytes <= 300 * MIB
    yield Row(
        f"`audit` of 1,000 copies of {len(lockfiles)} real lockfiles",
        measured,
        "15 s, 300 MiB",
        met and run.seconds <= 15,
    )


def _watch_copies(watching, original, body, count):
    """Watch more files like `original` by copying its rows in the table, which takes moto far less time."""
    stack = watching.stack
    dynamodb, table = stack.client("dynamodb"), stack.attributes("WatchTable")["Ref"]
    rows = [each for each in dynamodb.scan(TableName=table)["Items"] if each["sk"]["S"] == f"watched/{original}"]
    stack.client("s3").put_bucket_notification_configuration(Bucket=watching.bucket, NotificationConfiguration={})
    for number in range(count):
        watching.put(f"copy-{number}", body)
    copies = ({**row, "sk": {"S": f"watched/copy-{number}"}} for number in range(count) for row in rows)
    while batch := [{"PutRequest": {"Item": each}} for each in islice(copies, 25)]:
        dynamodb.batch_write_item(RequestItems={table: batch})


def many_watched():
    """On moto, through the real handlers. Every file locks the yanked crate, and ten lock the yanked version."""
    with tempfile.TemporaryDirectory() as folder:
        index = Index(Path(folder, "index.git"))
        for release in ("widget 1.0.0", "widget 1.1.0", "gadget 1.0.0"):
            index.publish(*release.split())
        with deployed(IndexUrl=index.path) as stack:
            stack.fill({})
            watching, concerned = Watching(stack), [f"concerned-{number}" for number in range(10)]
            watching.put("other", other := lockfile("widget 1.1.0", "gadget 1.0.0"))
            for file in concerned:
                watching.put(file, lockfile("widget 1.0.0", "gadget 1.0.0"))
            watching.mirror()
            _watch_copies(watching, "other", other, 10_000 - 11)
            index.yank("widget", "1.0.0")
            stack.calls.clear()
            read, alerts = watching.mirror(), watching.alerts()
            calls = sum(each.function == "watch" for each in stack.calls)
    measured = f"{len(read)} read, {len(alerts)} messages, {calls} AWS calls"
    met = read == concerned and len(alerts) == 10
    yield Row("A yank that concerns 10 of 10,000 watched lockfiles", measured, "10 read", met)


def _crate(members):
    """A `.crate` that starts with these gzipped members. It has no lockfile, so it stands for itself."""
    return members + crate_file({"Cargo.toml": b'[package]\nname = "app"\nversion = "0.1.0"\n'})


def _member(content, **headers):
    member = tarfile.TarInfo("app-0.1.0/file")
    member.size, member.pax_headers = len(content), headers
    return gzip.compress(member.tobuf() + content)


def costly_inputs():
    """Each input's name and bytes. Each is just within some limit."""
    values, most = MAX_JSON_VALUES - 1_000, [f"crate{number} 1.0.0" for number in range(MAX_PACKAGES - 1)]
    yield "10,000 CycloneDX components", cyclonedx([*map(cargo_component, most)])
    yield "10,000 SPDX packages", spdx([*map(spdx_package, most)])
    yield "a chain of 10,000 packages", auditable(*most)
    yield "empty components", cyclonedx([{}] * (values // 2))
    yield "Cargo components past their limit", cyclonedx([{"purl": "pkg:cargo/a@1.0.0"}] * (values // 2))
    yield "empty properties", cyclonedx([{"purl": "pkg:cargo/a@1.0.0", "properties": [{}] * (values // 2)}])
    yield "empty SPDX packages", spdx([{}] * (values // 2))
    qualifiers = "?" + "&".join(f"q{number}={'%41' * 30}" for number in range(10))
    yield "long package URLs", cyclonedx([{"purl": f"pkg:cargo/a@1.0.{number}{qualifiers}"} for number in range(9_999)])
    edges = [{"ref": "root", "dependsOn": ["leaf"] * values}]
    ends = [{"purl": f"pkg:cargo/{name}@1.0.0", "bom-ref": name} for name in ("root", "leaf")]
    yield "800,000 edges", cyclonedx(ends, dependencies=edges)
    links = [{"type": "distribution", "url": " (" * 20}] * (values // 4)
    yield "200,000 links", cyclonedx([{"purl": "pkg:cargo/a@1.0.0", "externalReferences": links}])
    for text in ("a", "%", "@", " (git+", "\U0001f980"):
        long = text * ((MAX_JSON_BYTES - 999) // len(text.encode()))
        component = {"purl": "pkg:cargo/a@1.0.0", "bom-ref": "git+https://" + long}
        yield (
            f"a source of {text!r}",
            cyclonedx([{}]).replace(b"{}", json.dumps(component, ensure_ascii=False).encode()),
        )
    yield "a long version", auditable("a 1.0.0-" + "1." * (MAX_JSON_BYTES // 2 - 999) + "1")
    yield "a long source", auditable("a 1.0.0 " + "://" * (MAX_JSON_BYTES // 3 - 999))
    yield "deep nesting", b'{"bomFormat": "CycloneDX", "a": ' + b"[" * values
    yield "a .crate of 30,000 files", _crate(_member(b"") * (MAX_MEMBERS - 1))
    yield "a .crate of 510 MiB of zeros", _crate(_member(bytes(MIB)) * (MAX_UNPACKED_BYTES // MIB - 2))
    text = " ".join(map(str, random.Random(0).choices(range(5_000), k=300_000))).encode()[:MIB]
    yield "a .crate of 510 MiB of text", _crate(_member(text) * (MAX_UNPACKED_BYTES // MIB - 2))
    yield "a .crate of long headers", _crate(_member(b"", **{f"k{number}": "" for number in range(60_000)}) * 30)
    yield "a .crate padded with zeros", _crate(b"") + bytes(100 * MIB)
    yield "a .crate of empty gzip members", _crate(gzip.compress(b"") * 2_000_000)
    yield "a .crate of tiny deflate blocks", _crate(tiny_blocks(20_000_000))
    zeros = _member(bytes(MIB)) * 64  # whose size leaves room for as many empty blocks
    yield "a .crate of 63 MiB of tiny deflate blocks", _crate(zeros + tiny_blocks(5_700_000))
    yield "a .crate with a long gzip header", b"\x1f\x8b\x08\x08" + bytes(6) + b"a" * (400 * MIB)


def reading(store):
    runs = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, data in costly_inputs():
            Path(folder, "input").write_bytes(data)
            runs[name] = _audit(store, Path(folder, "input"), [0, 1, 2])
    slowest, largest = (
        max(runs, key=lambda name, key=key: getattr(runs[name], key)) for key in ("seconds", "total_bytes")
    )
    seconds, size = runs[slowest].seconds, runs[largest].total_bytes
    work = f"`audit` of {len(runs)} costly SBOMs and crates"
    yield Row(f"{work}: the slowest", f"{seconds:.1f} s ({slowest})", "3 s", seconds <= 3)
    yield Row(f"{work}: the largest", f"{size / 1e6:.0f} MB ({largest})", "200 MB", size <= 200e6)
