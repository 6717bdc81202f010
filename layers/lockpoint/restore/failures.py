"""What kind of failure Cargo's error message describes."""

import re

from lockpoint.errors import Code, LockpointError
from lockpoint.urls import redact

_NO_CREDENTIALS = re.compile(
    r"no token found|token rejected|require a credential-provider|no credential providers|credential provider `"
    r"|failed to authenticate|Authentication failed|could not read Username|Permission denied \(publickey"
    r"|, got 40[13]\b"
)
_UNREACHABLE = re.compile(r"failed to (clone|fetch) into|failed to fetch `|network failure|download of \S+ failed")
_UNRESOLVABLE = re.compile(
    r"failed to select a version|no matching (package|version)|cyclic package dependency|package collision"
    r"|patch (for `.*` in `.*` )?(did not resolve|location `.*` (does not|contains))|checksum for `.*` "
)
_MISSING = re.compile(r"(?:no matching package (?:named|found\s.*?)|a version for the requirement) `([\w+-]+)")


class CargoFailed(LockpointError):
    """Cargo exited with an error. `said` is its message, without credentials."""

    def __init__(self, stderr: str) -> None:
        start = re.search(r"^error\b", stderr, re.MULTILINE)
        self.said = redact(stderr[start.start() if start else 0 :].strip())[:4000]
        if _NO_CREDENTIALS.search(self.said):
            summary = (
                "Cargo has no credentials that a registry or git repository of this project accepts. "
                "Set them up as for a build, and try again. Cargo said"
            )
            super().__init__("unauthorized", f"{summary}:\n{self.said}")
        else:
            code: Code = "upstream_unavailable" if _UNREACHABLE.search(self.said) else "not_reproduced"
            super().__init__(code, f"Cargo failed:\n{self.said}")

    @property
    def is_unresolvable(self) -> bool:
        """Whether Cargo read every source, and found that the requirements cannot be met."""
        return self.code == "not_reproduced" and _UNRESOLVABLE.search(self.said) is not None

    @property
    def missing_crates(self) -> list[str]:
        """The crates of which Cargo found no version, or none that matches."""
        return _MISSING.findall(self.said)
