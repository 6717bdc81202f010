"""The part of an encoded lockfile that is text: all that the index cannot know."""

import re

from msgspec import Struct

from lockpoint.recipes.encoded.graph import CRATES_IO, Package, Spelling, Style
from lockpoint.recipes.encoded.limits import PACKAGES, Malformed

# Crates that many projects depend on. One of these takes a few bits, while any other is spelled out.
_NAMES = """
actix-rt actix-web ahash aho-corasick ansi_term anstream anstyle anyhow approx arbitrary arc-swap arrayvec arrow
assert_cmd assert_matches async-channel async-std async-stream async-trait atty aws-config aws-sdk-s3 axum backtrace
base64 bincode bindgen bitflags blake3 bstr bumpalo bytemuck byteorder bytes bzip2 camino cargo_metadata cc cfg-if
chrono clap clap_complete cmake color-eyre colored config console core-foundation crc32fast criterion
crossbeam-channel crossbeam-utils crossterm csv ctrlc curl darling dashmap derive_builder derive_more dialoguer
diesel digest directories dirs dotenv dunce either encoding_rs env_logger error-chain eyre failure fastrand filetime
flate2 fnv fs_extra futures futures-core futures-util getopts getrandom git2 glob globset handlebars hashbrown heck
hex hmac home http http-body-util humantime hyper hyper-util ignore image indexmap indicatif indoc insta itertools
itoa jemallocator js-sys lazy_static libc libloading log lru maplit md5 memchr memmap2 miette mimalloc mime mio
mockall native-tls nix nom notify num-bigint num-traits num_cpus once_cell open openssl opentelemetry ordered-float
parking_lot paste percent-encoding pest petgraph pin-project-lite pkg-config predicates pretty_assertions
proc-macro2 proptest prost pulldown-cmark pyo3 quick-xml quickcheck quote rand rand_chacha rand_core ratatui rayon
regex reqwest ring rstest rusqlite rustc-hash rustc_version rustls rustyline same-file schemars scopeguard semver
serde serde_derive serde_json serde_with serde_yaml serial_test sha1 sha2 shell-words shlex signal-hook slab
smallvec snafu socket2 sqlx static_assertions strsim structopt strum strum_macros syn sysinfo tar tempdir tempfile
termcolor terminal_size textwrap thiserror time tokio tokio-stream tokio-util toml toml_edit tonic tower tower-http
tracing tracing-subscriber unicode-normalization unicode-segmentation unicode-width ureq url uuid version_check
walkdir wasm-bindgen web-sys which winapi windows-sys winit xz2 zeroize zip zstd
"""
WELL_KNOWN = tuple(_NAMES.split())


_FIELD = r'[^\x00-\x20"]'
_SPELLING = re.compile(rf"([1-4])([0-9]{{1,3}})(?: ({_FIELD}{{1,100}}))?")
_PACKAGE = re.compile(rf"({_FIELD}+) ({_FIELD}+)(?: ({_FIELD}*)(?: ({_FIELD}+))?)?")
_NAME = re.compile(rf"{_FIELD}+")


class Outline(Struct, frozen=True, kw_only=True):
    spelling: Spelling
    written: list[Package]  # the packages that do not come from the index; the walk finds their dependencies
    names: list[str]  # crates that are needed without a requirement in the index, apart from the well-known ones
    delta: bytes = b""

    def to_bytes(self) -> bytes:
        source = "" if self.spelling.crates_io == CRATES_IO else self.spelling.crates_io
        lines = [
            f"{self.spelling.format}{self.spelling.style.value} {source}",
            *(f"{each.name} {each.version} {each.source} {each.checksum}" for each in self.written),
            "",
            " ".join(self.names),
        ]
        return "".join(line.rstrip(" ") + "\n" for line in lines).encode() + self.delta


def _split(text: bytes, separator: bytes) -> list[str]:
    PACKAGES.check(text.count(separator))
    try:
        return [part.decode() for part in text.split(separator)] if text else []
    except UnicodeDecodeError:
        raise Malformed from None


def _match(pattern: re.Pattern[str], text: str) -> re.Match[str]:
    if match := pattern.fullmatch(text):
        return match
    raise Malformed


def _parse_package(line: str) -> Package:
    name, version, source, checksum = _match(_PACKAGE, line).groups("")
    return Package(name, version, source, checksum)


def parse_outline(text: bytes) -> Outline:
    head, _, rest = text.partition(b"\n\n")
    names, complete, delta = rest.partition(b"\n")
    if not head or not complete:
        raise Malformed
    first, *written = _split(head, b"\n")
    lockfile_format, style, source = _match(_SPELLING, first).groups()
    if int(style) > sum(Style):
        raise Malformed
    return Outline(
        spelling=Spelling(format=int(lockfile_format), style=Style(int(style)), crates_io=source or CRATES_IO),
        written=[_parse_package(line) for line in written],
        names=[_match(_NAME, name)[0] for name in _split(names, b" ")],
        delta=delta,
    )
