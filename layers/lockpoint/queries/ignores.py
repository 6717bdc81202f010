"""The findings that a user accepts."""

import re
from collections.abc import Sequence

from msgspec import Struct

from lockpoint.cargo.names import is_crate_name
from lockpoint.cargo.semver import parse_requirement, parse_version
from lockpoint.errors import LockpointError
from lockpoint.queries.kinds import WORDINGS, wording

_WELL_KNOWN_ADVISORY = re.compile(r"(?:RUSTSEC|CVE)-\d{4}-\d+|GHSA(?:-\w{4}){3}")


class Ignore(Struct, frozen=True, omit_defaults=True):
    """Written `[KIND:]NAME[@VERSION][/ADVISORY]`, so a finding's id is one. An empty field matches anything."""

    kind: str = ""
    name: str = ""
    version: str = ""  # or, from cargo-deny, a requirement
    advisory: str = ""  # its id, or an alias
    reason: str = ""
    file: str = ""  # where it was written, unless on the command line

    @classmethod
    def parse(cls, text: str) -> "Ignore":
        kind, colon, rest = text.rpartition(":")
        if colon and kind not in WORDINGS:
            message = f"Cannot ignore {text[:80]!r}. The kinds of finding are {', '.join(WORDINGS)}."
            raise LockpointError("invalid_request", message)
        if _WELL_KNOWN_ADVISORY.fullmatch(rest):
            return cls(kind, advisory=rest)
        package, slash, advisory = rest.partition("/")
        name, separator, version = package.partition("@")
        if not is_crate_name(name) or (separator and parse_version(version) is None) or (slash and not advisory):
            message = (
                f"Cannot ignore {text[:80]!r}. Give an advisory's id, a crate's name, or NAME@VERSION with a whole "
                "version."
            )
            raise LockpointError("invalid_request", message)
        return cls(kind, name, version, advisory)

    def __str__(self) -> str:
        package = f"{self.name}@{self.version}" if self.version else self.name
        text = ":".join(filter(None, (self.kind, "/".join(filter(None, (package, self.advisory))))))
        return f"{text} in {self.file}" if self.file else text

    def _covers_version(self, version: str) -> bool:
        if not self.version or parse_version(self.version):
            return self.version in ("", version)
        requirement, parsed = parse_requirement(self.version), parse_version(version)
        return requirement is not None and parsed is not None and requirement.matches(parsed)

    def accepts(self, kind: str, name: str, version: str, advisory_ids: Sequence[str] = ()) -> bool:
        return (
            self.name in ("", name)
            and (not self.advisory or self.advisory in advisory_ids)
            and (self.kind == kind if self.kind else not wording(kind).must_be_named)
            and self._covers_version(version)
        )
