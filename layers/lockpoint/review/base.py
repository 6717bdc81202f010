"""The old side of a change, where the base revision has the lockfile in another place, or has a broken one."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from lockpoint.errors import LockpointError
from lockpoint.queries.reading import check_input

if TYPE_CHECKING:
    from lockpoint.review.revision import Revision

_NAME = re.compile(rb'(?m)^name = "(.*)"')
_FORMAT = re.compile(rb"(?m)^version = \d\r?\n")
_PACKAGE = re.compile(rb'(?m)^(name = ".*"\s+version = ".*"\s+(?:source = ".*"\s+)?)(checksum = ".*"\s+)?')
_ALL_BUT_FIRST_SIDE = re.compile(rb"(?ms)^<{7}[^\n]*\n|^(?:\|{7}|={7}).*?(?:^>{7}[^\n]*\n|\Z)")


def moved_from(base: "Revision", head: "Revision | None", content: bytes) -> Path | None:
    """The deleted lockfile that a new one is most like, if over half of its crates are in the new one's `content`."""
    names, shares = set(_NAME.findall(content)), {}
    for path in sorted(base.lockfiles_under(base.top)):
        is_gone = head.read(path) is None if head else not os.path.lexists(path)
        if is_gone and (had := set(_NAME.findall(base.read(path) or b""))) and 2 * len(had & names) > len(had):
            shares[path] = len(had & names) / len(had | names)
    return max(shares, key=shares.__getitem__, default=None)


def is_broken(content: bytes) -> bool:
    try:
        check_input(content)
    except LockpointError as error:
        return error.code == "invalid_lockfile"
    return False


def readable_part(content: bytes) -> bytes | None:
    """The packages of a broken lockfile, without their dependencies. Of a merge conflict, the first side counts."""
    packages = dict(_PACKAGE.findall(_ALL_BUT_FIRST_SIDE.sub(b"", content)))
    own_first = sorted(packages, key=lambda each: b"source = " in each)  # or else it reads as cut off
    tables = (b"[[package]]\n" + each + packages[each] for each in own_first)
    lockfile = b"".join([*_FORMAT.findall(content)[:1], *tables])
    return None if is_broken(lockfile) else lockfile
