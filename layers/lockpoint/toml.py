"""The one TOML parser, with limits that keep any file of a few MiB quick and small to parse.

Left alone, a parser spends a gigabyte on half a megabyte of dotted keys. Cargo's files come nowhere near these limits.
"""

import re
from itertools import accumulate
from typing import Any

import tomli  # the upstream of tomllib, and faster, since it is compiled

from lockpoint.errors import LockpointError

MAX_TABLES = 80_000  # arrays and the parts of dotted keys count too
MAX_KEYS = 150_000
MAX_ITEMS = 400_000
MAX_DEPTH = 16
MAX_TOKEN_LENGTH = 300  # of a number or a bare key

_STRING_OR_COMMENT = re.compile(
    r'"""(?:[^"\\]++|\\.|"(?!""))*+"{0,5}'
    r'|"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"?'
    r"|'''(?:[^']++|'(?!''))*+'{0,5}"
    r"|'[^'\n]*+'?"
    r"|#[^\n]*+",
    re.DOTALL,
)
_LONG_KEY = re.compile(rf"\.(?:[^.\n=,]*+\.){{{MAX_DEPTH}}}")
_LONG_TOKEN = re.compile(rf"(?<![\w.:+-])[\w.:+-]{{{MAX_TOKEN_LENGTH + 1}}}", re.ASCII)
_NESTING = {"[": 1, "{": 1, "]": -1, "}": -1}


def _check_limits(text: str) -> None:
    structure = _STRING_OR_COMMENT.sub("", text)
    for marks, limit, what in (("[{.", MAX_TABLES, "tables"), ("=", MAX_KEYS, "keys"), (",", MAX_ITEMS, "items")):
        if sum(map(structure.count, marks)) > limit:
            raise LockpointError("too_large", f"This file has over {limit:,} TOML {what}, far more than Cargo writes.")
    has_long_run = max(map(len, structure.split()), default=0) > MAX_TOKEN_LENGTH  # much quicker than the search
    if has_long_run and _LONG_TOKEN.search(structure):
        raise ValueError(f"a key or number is over {MAX_TOKEN_LENGTH} characters long")
    depths = accumulate(map(_NESTING.__getitem__, re.findall(r"[][{}]", structure)))
    if _LONG_KEY.search(structure) or max(depths, default=0) > MAX_DEPTH:
        raise ValueError(f"a key or value is nested over {MAX_DEPTH} deep")


def parse_toml(text: str) -> dict[str, Any]:
    """Raises `ValueError` for text that is not TOML or is nested too deeply, and `too_large` past the other limits."""
    _check_limits(text)
    return tomli.loads(text)
