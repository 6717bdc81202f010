"""What load and hostile input cost. The tests check that the answers are right; this adds the time and memory."""

import gzip
import resource
import socket
import subprocess
import tarfile
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import orjson
import urllib3

from benchmarks.measuring import LOCKPOINT, MIB, Row, ms, seconds
from lockpoint import toml
from tests.support.indexes import lockfile
from tests.support.load import hammer, memory
from tests.support.stores import crate_file, serve_process

_MB = 1_000_000
_LARGEST = 4 * MIB - 1_000  # just within a lockfile's limit


def _members(number, size):
    member = tarfile.TarInfo("app-0.1.0/file")
    member.size = size
    return gzip.compress(member.tobuf() + bytes(size)) * number


def tiny_blocks(count):
    """A gzip member of empty deflate blocks, each with Huffman tables of its own, which are slow to build."""
    blocks = bytes.fromhex("04c0810800000000207feb43001c880000000000f2b73e")  # two, so that they end on a byte
    empty = gzip.compress(b"")
    return empty[:10] + blocks * (count // 2) + empty[10:]


def _lines(pattern, most=None):
    """A lockfile that goes on with `pattern`, numbered, up to the size limit or `most` times."""
    most = min(most or _LARGEST, _LARGEST // len(pattern.format(999_999)))
    return lockfile() + "".join(pattern.format(number) for number in range(most)).encode()


def _oversized():
    yield "a 300 MiB lockfile", lockfile() + b"#" * (300 * MIB)
    yield "10,001 packages", lockfile(*(f"c{number} 1.0.0" for number in range(10_000)))
    yield "4 MiB of tiny packages", b"[[package]]\n" * (4 * MIB // 12)
    yield "a .crate of 2 GiB in small files", _members(2_048, MIB)
    yield "a .crate of a million empty files", _members(1_000_000, 0)
    yield "a .crate with a 100 MiB lockfile", crate_file({"Cargo.lock": bytes(100 * MIB)})


def _costly():
    """Within the size limit, and as near to each of the TOML parser's limits as a file can be."""
    yield "dotted keys of 900 parts", _lines("k{}" + ".a" * 900 + " = 1\n")
    yield "a 4 MB integer", lockfile() + b"a = " + b"1" * _LARGEST
    yield "5,000 hexadecimal digits", lockfile().replace(b'"app"', b"0x" + b"f" * 5_000)
    yield "a key nested 990 deep", lockfile() + b"a = " + b"{a = " * 990 + b"1" + b"}" * 990
    yield "the most dotted keys", _lines("k{}" + ".a" * 15 + " = 1\n", toml.MAX_TABLES // 15 - 1)
    yield "the most tables", _lines("[t{}]\na = 1\n", toml.MAX_TABLES - 9)
    yield "the most keys", _lines("k{} = 2020-01-01T00:00:00Z\n", toml.MAX_KEYS - 9)
    yield "the most items", lockfile() + b"a = [" + b'"\\u0041",' * (toml.MAX_ITEMS - 9) + b"]"
    yield "4 MiB of comments", _lines("#\n")
    yield "9,000 packages of one name", lockfile(*(f"serde 1.0.{number}" for number in range(9_000)))
    yield "9,999 unknown crates", lockfile(*(f"c{number} 1.0.0" for number in range(9_999)))
    components = [{"name": "a", "purl": f"pkg:cargo/serde@1.0.{number}"} for number in range(9_000)]
    yield "an SBOM of 9,000 versions", orjson.dumps({"bomFormat": "CycloneDX", "components": components})
    yield "JSON of a million arrays", b'{"bomFormat": "CycloneDX", "a": [' + b"[]," * 1_300_000 + b"[]]}"
    yield "JSON nested 100,000 deep", b'{"a":' * 100_000 + b"1" + b"}" * 100_000
    yield "an encoded lockfile of 4 MB", b"lk1_" + b"A" * _LARGEST
    slowest = crate_file({"Cargo.lock": _lines("k{} = 2020-01-01T00:00:00Z\n", toml.MAX_KEYS - 9)})
    for count in (2**power * 100_000 for power in range(7)):
        yield f"the most keys, in a .crate after {count:,} tiny blocks", tiny_blocks(count) + slowest


class _Cost(NamedTuple):
    name: str
    code: str | None
    seconds: float
    bytes: int


def cost(store, name, data, command="find"):
    """A whole run of `command`, under a 512 MB cap. A small parent keeps this process's memory out of the figure."""

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (512 * _MB, 512 * _MB))

    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:]);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(data)
        run = [LOCKPOINT, command, "-", "--store", store.path, "--json"]
        started = time.perf_counter()
        output = subprocess.check_output(
            [Path(LOCKPOINT).with_name("python"), "-c", measure, *run], stdin=file, preexec_fn=cap
        )
        taken = time.perf_counter() - started
    reply, kibibytes = output.splitlines()
    return _Cost(name, orjson.loads(reply).get("error", {}).get("code"), taken, int(kibibytes) * 1024)


def worst(kind, costs):
    slowest, largest = max(costs, key=lambda each: each.seconds), max(costs, key=lambda each: each.bytes)
    work = f"of {len(costs)} {kind} inputs, under a 512 MB cap"
    yield Row(f"Slowest {work}", f"{slowest.seconds:.1f} s ({slowest.name})", "3 s", slowest.seconds <= 3)
    yield Row(f"Largest {work}", f"{largest.bytes / _MB:.0f} MB ({largest.name})", "200 MB", largest.bytes <= 200 * _MB)


def refusals(store):
    oversized = [cost(store, *each) for each in _oversized()]
    assert {each.code for each in oversized} == {"too_large"}, oversized
    yield from worst("oversized", oversized)
    costly = [cost(store, *each) for each in _costly()]
    assert "internal_error" not in {each.code for each in costly}, costly
    yield from worst("costly", costly)


def crowds(store, lockfiles):
    with serve_process(store.path) as server, ExitStack() as clients:
        address = urlsplit(server.url)

        def post(body):
            return urllib3.request("POST", f"{server.url}/v1/find", body=body, timeout=60, retries=False).status

        assert post(lockfiles[0]) == 200
        for number in range(1_000):
            client = clients.enter_context(socket.create_connection((address.hostname, address.port)))
            client.sendall([b"", b"POST /v1/find HTTP/1.1\r\nContent-Length: 99\r\n\r\nv"][number % 2])
        taken = seconds(post, lockfiles[0])
        yield Row("A query on `serve` beside 1,000 idle or trickling clients", ms(taken), "3 s", taken <= 3)
        with ThreadPoolExecutor(8) as pool:
            assert set(pool.map(post, [b"#" * (60 * _MB)] * 8)) == {413}
        peak = memory(server.pid, "VmHWM")
        yield Row("`serve` refusing eight 60 MB bodies at once", f"{peak / _MB:.0f} MB", "200 MB", peak <= 200 * _MB)


def load(store, lockfiles):
    answers, early, late = hammer(store, lockfiles, seconds=60)
    measured = f"{answers:,} right answers; {early / MIB:.0f} MiB, then {late / MIB:.0f} MiB"
    yield Row("32 clients on `serve` for a minute", measured, "all right; flat memory", late <= 1.1 * early)
