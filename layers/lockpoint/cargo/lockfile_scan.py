"""Reads a lockfile that is still laid out as Cargo wrote it, in a fifth of the time that a TOML parser needs.

Cargo writes one value to a line, in a fixed order. Whatever this reads is TOML with the same meaning, and the rest,
errors included, is left to `parse_toml`.
"""

import re

MAX_CHARACTERS = 1 << 20  # too few to pass a limit of `parse_toml`

_TEXT = r"[ !#-\[\]-~]*+"  # printable ASCII that needs no escape
_HEADER = re.compile(r"(?:#[ -~]*+\n)*+(?:version = ([34])\n)?\n*+")
_PACKAGE = re.compile(
    rf'\[\[package\]\]\nname = "({_TEXT})"\nversion = "({_TEXT})"\n'
    rf'(?:source = "({_TEXT})"\n)?(?:checksum = "({_TEXT})"\n)?'
    rf'(?:dependencies = \[\n((?: "{_TEXT}",\n)*+)\]\n)?\n*+'
)
_METADATA = re.compile(rf'\[metadata\]\n(?:"{_TEXT}" = "{_TEXT}"\n)*+\n*+')


def _table(name: str, version: str, source: str | None, checksum: str | None, edges: str | None) -> dict[str, object]:
    table: dict[str, object] = {"name": name, "version": version}
    if source is not None:
        table["source"] = source
    if checksum is not None:
        table["checksum"] = checksum
    if edges is not None:
        table["dependencies"] = edges.split('"')[1::2]
    return table


def scan_lockfile(text: str) -> dict[str, object] | None:
    """What `parse_toml` would give, or None for any other layout and for the rare entries, such as `[root]`."""
    if len(text) > MAX_CHARACTERS or not (header := _HEADER.match(text)):
        return None
    tables, end = [], header.end()
    while package := _PACKAGE.match(text, end):
        tables.append(_table(*package.groups()))
        end = package.end()
    document: dict[str, object] = {"version": int(header[1])} if header[1] else {}
    document["package"] = tables
    if _METADATA.fullmatch(text, end):
        strings = text[end:].split('"')[1::2]
        document["metadata"] = rows = dict(zip(strings[::2], strings[1::2], strict=True))
        if 2 * len(rows) < len(strings):  # a key is repeated
            return None
    elif end < len(text):
        return None
    return document if tables else None
