"""The findings that a user accepts."""

from typing import NamedTuple

from lockpoint.cargo.names import is_crate_name
from lockpoint.cargo.semver import parse_version
from lockpoint.errors import LockpointError
from lockpoint.queries.kinds import WORDINGS, wording


class Ignore(NamedTuple):
    """Written `[KIND:]NAME[@VERSION]`, so a finding's id is one."""

    kind: str
    name: str
    version: str

    @classmethod
    def parse(cls, text: str) -> "Ignore":
        kind, colon, package = text.rpartition(":")
        name, separator, version = package.partition("@")
        if colon and kind not in WORDINGS:
            message = f"Cannot ignore {text[:80]!r}. The kinds of finding are {', '.join(WORDINGS)}."
            raise LockpointError("invalid_request", message)
        if not is_crate_name(name) or (separator and parse_version(version) is None):
            message = f"Cannot ignore {text[:80]!r}. Give a crate's name, or NAME@VERSION with a whole version."
            raise LockpointError("invalid_request", message)
        return cls(kind, name, version)

    def __str__(self) -> str:
        return f"{self.kind}:{self.name}@{self.version}".strip(":@")

    def accepts(self, kind: str, name: str, version: str) -> bool:
        covers_kind = self.kind == kind if self.kind else not wording(kind).must_be_named
        return covers_kind and self.name == name and self.version in ("", version)
