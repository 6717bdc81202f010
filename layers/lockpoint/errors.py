"""The error that reaches users, and how each kind maps to an HTTP status and an exit status."""

import errno
from collections.abc import Iterable
from enum import Enum, auto
from itertools import zip_longest
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict


class Kind(NamedTuple):
    http_status: int
    exit_status: int


Code = Literal[
    "invalid_lockfile", "invalid_recipe", "invalid_request", "unauthorized", "forbidden", "not_found", "unknown_crate",
    "conflict", "too_large", "unknown_version", "checksum_mismatch", "never_together", "unknown_commit",
    "not_reproduced", "internal_error", "disk_full", "mirror_needed", "mirror_behind", "mirror_stale", "mirror_empty",
    "history_incomplete", "history_rewritten", "not_judged", "store_unavailable", "upstream_unavailable",
]  # fmt: skip

KINDS: dict[Code, Kind] = {
    "invalid_lockfile": Kind(400, 2),
    "invalid_recipe": Kind(400, 2),
    "invalid_request": Kind(400, 2),
    "unauthorized": Kind(401, 2),
    "forbidden": Kind(403, 2),
    "not_found": Kind(404, 2),
    "unknown_crate": Kind(404, 1),
    "conflict": Kind(409, 2),
    "too_large": Kind(413, 2),
    "unknown_version": Kind(422, 1),
    "checksum_mismatch": Kind(422, 1),
    "never_together": Kind(422, 1),
    "unknown_commit": Kind(422, 1),
    "not_reproduced": Kind(422, 1),
    "not_judged": Kind(422, 3),
    "internal_error": Kind(500, 3),
    "disk_full": Kind(507, 3),
    "mirror_needed": Kind(501, 3),
    "mirror_behind": Kind(503, 3),
    "mirror_stale": Kind(503, 3),
    "mirror_empty": Kind(503, 3),
    "history_incomplete": Kind(503, 3),
    "history_rewritten": Kind(503, 3),
    "store_unavailable": Kind(503, 3),
    "upstream_unavailable": Kind(503, 3),
}


class Remedy(Enum):
    """What would help. A message says so in plain words, and the command line adds the command."""

    FIRST_SYNC = auto()
    NEWER_HISTORY = auto()
    OLDER_HISTORY = auto()
    OTHER_HISTORY = auto()  # newer or older: nothing tells which
    FULL_MIRROR = auto()
    REPAIR = auto()
    CHECK_INDEX = auto()
    NAME_ARCHIVE = auto()
    GIT_TOKEN = auto()
    ALLOW_UNFILTERED = auto()
    FEWER_WORKERS = auto()
    NAME_CARGO = auto()
    VERIFY = auto()
    ENCODE = auto()
    RESTORE_FIRST = auto()
    REBUILD = auto()


class PackageName(TypedDict):
    name: str
    version: str


WarningCode = Literal[
    "input", "assumed_source", "inexact", "search", "after_publication", "withdrawn", "checksum", "short_history",
    "long_recipe", "advisories", "expired_ignore", "unused_ignore", "no_fixes", "change",
]  # fmt: skip


class Warned(TypedDict):
    warnings: list[str]
    warning_codes: NotRequired[list[str]]  # one for each warning, in the same order


def add_warnings(reply: Warned, code: WarningCode, texts: Iterable[str]) -> None:
    for text in filter(None, texts):
        reply["warnings"].append(text)
        reply.setdefault("warning_codes", []).append(code)


def warnings_without(reply: Warned, *unwanted: WarningCode) -> list[str]:
    coded = zip_longest(reply["warnings"], reply.get("warning_codes", ()))
    return [text for text, code in coded if code not in unwanted]


class ErrorDetails(TypedDict):
    code: str
    message: str
    packages: list[PackageName]


class ErrorReply(TypedDict):
    error: ErrorDetails


class LockpointError(Exception):
    """A failure with a stable `code`, a message that says what to do next, and the packages at fault."""

    def __init__(
        self, code: Code, message: str, packages: Iterable[tuple[str, str]] = (), *, remedy: Remedy | None = None
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.packages = list(packages)
        self.remedy = remedy
        self.http_status, self.exit_status = KINDS[code]

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the attributes, since a subclass's constructor may take other arguments."""
        return Exception.__new__, (type(self), *self.args), self.__dict__

    @property
    def retryable(self) -> bool:
        return self.http_status == 503

    def to_json(self) -> ErrorReply:
        packages = [PackageName(name=name, version=version) for name, version in self.packages]
        return {"error": {"code": self.code, "message": self.message, "packages": packages}}


def first_few(items: Iterable[object], limit: int = 10, separator: str = ", ") -> str:
    """Up to `limit` of the items for a message, and how many more there are."""
    items = list(items)
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return separator.join(map(str, items[:limit])) + more


def is_out_of_space(error: BaseException) -> bool:
    """Whether a write failed because of a full disk, a quota or a limit on a file's size."""
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def as_failure(error: Exception) -> LockpointError:
    """What to tell the user of an exception that nothing else has explained."""
    no_scratch = isinstance(error, OSError) and "No usable temporary directory" in str(error)  # not one block is free
    if no_scratch or is_out_of_space(error):
        message = f"Cannot write the output or a scratch file ({error}). Free some space, or point TMPDIR elsewhere."
        failure = LockpointError("disk_full", message)
    else:
        failure = LockpointError("internal_error", "This is a fault in lockpoint. Please report the traceback.")
    failure.__cause__ = error
    return failure
