"""How long an encoded lockfile is, and what it costs to make and to read."""

import base64
import bz2
import random
import time
import zlib
from statistics import median

from msgspec.structs import replace

from benchmarks.limits import cost, worst
from benchmarks.measuring import MIB, Row, ms
from lockpoint import Client
from lockpoint.cargo.index_entry import parse_line
from lockpoint.cargo.lockfile import parse_lockfile
from lockpoint.history.store import StoreHistory
from lockpoint.recipes.encoded import limits
from lockpoint.recipes.encoded.codec import parse_encoded
from tests.support.indexes import lockfile

_LARGEST = 4 * MIB - 1_000  # just within a lockfile's limit


def _timed(call, argument):
    started = time.perf_counter()
    return call(argument), time.perf_counter() - started


def sizes_and_times(store, lockfiles, label=""):
    """Each call has a new client, which has cached nothing. The targets are for the real lockfiles, with no label."""
    lengths, encoding, decoding = [], [], []
    for data in lockfiles:
        reply, encoded_in = _timed(Client(store.path).encode, data)
        decoded, decoded_in = _timed(Client(store.path).decode, reply["encoded"])
        assert decoded == data
        lengths.append(len(reply["encoded"]))
        encoding.append(encoded_in)
        decoding.append(decoded_in)

    def row(work, value, show, most):
        return Row(label + work, show(value)) if label else Row(work, show(value), show(most), value <= most)

    characters = "{:,.0f} characters".format
    deflated = median(len(base64.urlsafe_b64encode(zlib.compress(data, 9))) for data in lockfiles)
    yield Row(f"{label}Baseline: a lockfile in deflate and base64, median of {len(lengths)}", characters(deflated))
    yield row("An encoded lockfile, median", median(lengths), characters, 550)
    yield row("An encoded lockfile, longest", max(lengths), characters, 2_000)
    yield row("`encode` on a local store, median", median(encoding), ms, 0.3)
    yield row("`decode` on a local store, median", median(decoding), ms, 0.3)
    yield Row(f"{label}`encode` and `decode`, slowest", f"{ms(max(encoding))} and {ms(max(decoding))}")


def _workspace(members, edges, ending="\n"):
    listed = "".join(f' "m{number}",{ending}' for number in range(0, members, members // edges))
    tables = (f'[[package]]\nname = "m{n}"\nversion = "1.0.0"\ndependencies = [\n{listed}]\n' for n in range(members))
    return "".join(tables).encode()


def _padded(data, noise):
    """With a comment that repeats `noise` up to the size limit. Repeats are what bzip2 is slowest on."""
    return (data + b"#" + noise * (_LARGEST // len(noise) + 1))[:_LARGEST]


def _releases_by_crate(store, lockfiles):
    """As many crates as a walk may read, with the largest files first. They include the lockfiles' crates."""
    snapshot = StoreHistory(store.blobs).snapshot()
    popular = sorted({each.name.lower() for data in lockfiles for each in parse_lockfile(data).from_crates_io})
    crates = list(dict.fromkeys(popular + snapshot.some_crates(limits.INDEX_FILES.most)))[: limits.INDEX_FILES.most]
    found = []
    for crate, content in zip(crates, snapshot.each_index_file(crates, snapshot.newest), strict=True):
        releases = filter(None, (parse_line(crate, line) for line in (content or b"").splitlines()))
        if names := list(dict.fromkeys(f"{each.name} {each.version} none" for each in releases)):
            found.append((len(content), names))
    return [names for _, names in sorted(found, reverse=True)]


def _costly_lockfiles(store, lockfiles):
    """Near to each of the walk's limits, or just past it."""
    chance, crates = random.Random(0), _releases_by_crate(store, lockfiles)
    noise = base64.b64encode(chance.randbytes(3 * MIB))
    most_crates = lockfile(*(releases[0] for releases in crates))
    yield "the most crates", most_crates
    yield "the most crates and a 4 MB comment", _padded(most_crates, noise[:2_000])
    yield "every version of the largest crates", lockfile(*[each for releases in crates for each in releases][:9_999])
    yield "20 versions of the largest crates", lockfile(*[each for releases in crates[:99] for each in releases[:20]])
    yield "the most edges, each with a comment", _workspace(200, 200, " # a\n")
    yield "too many choices", _workspace(4_000, 10)
    yield "300,000 edges", _workspace(1_000, 250) + _workspace(250, 200).replace(b'"m', b'"n')
    namesakes = (
        f'[[package]]\nname = "a"\nversion = "1.0.{n}"\ndependencies = ["a 1.0.{n // 2}"]\n' for n in range(9_000)
    )
    yield "9,000 packages of one name", "".join(namesakes).encode()
    yield "the most lines", lockfile() + b"".join(b"#%d\n" % chance.getrandbits(59) for _ in range(199_000))
    yield "a 4 MB comment that does not compress", _padded(lockfile(), noise)


def _forged(encoded):
    """Whole encoded lockfiles, with the right check digits, that lockpoint would never write."""
    real = parse_encoded(encoded)
    outline = real.text[: real.text.index(b"\n\n") + 2]
    bomb = b"\4" + bytes(20) + bz2.compress(bytes(200 * MIB), 1)[len("BZh11AY&SY") :]
    yield (
        "200 MiB of zeros",
        "lk1_" + base64.urlsafe_b64encode(bomb + zlib.crc32(bomb).to_bytes(4)).decode().rstrip("="),
    )
    yield "no choices", str(replace(real, choices=b""))
    yield "4 MB of random choices", str(replace(real, choices=random.Random(0).randbytes(4_000_000)))
    yield "a delta of 800,000 edits", str(replace(real, text=real.text + b"0 0 0\n" * 800_000))
    yield "a delta that repeats the draft", str(replace(real, text=real.text + b"0 0 99\n0 -99 0\n" * 24_000))
    yield "two million names", str(replace(real, text=outline + b"a " * 2_000_000 + b"a\n"))
    yield "an encoded lockfile of 7 MB", "lk1_" + "A" * 7_000_000


def worst_cases(store, lockfiles):
    files = dict(_costly_lockfiles(store, lockfiles))
    encoding = [cost(store, name, data, "encode") for name, data in files.items()]
    assert {each.code for each in encoding} == {None}, encoding
    real = {name: store.client.encode(data)["encoded"] for name, data in files.items()}
    forged = dict(_forged(store.client.encode(max(lockfiles, key=len))["encoded"]))
    # `show` decodes and then reads the file, so it costs at least what `decode` does.
    decoding = [cost(store, name, encoded.encode(), "show") for name, encoded in (real | forged).items()]
    for each in decoding:
        assert each.code in (("invalid_recipe", "too_large") if each.name in forged else (None,)), each
    yield from worst("costly `encode`", encoding)
    yield from worst("costly `show`", decoding)


def all_rows(store, lockfiles):
    yield from sizes_and_times(store, lockfiles)
    yield from worst_cases(store, lockfiles)
