"""The result of checking one release."""

from dataclasses import dataclass, field
from typing import Literal

Verdict = Literal["identical", "same_contents", "equivalent", "different", "unverified"]
Reason = Literal["no_repository", "repository_gone", "no_revision", "revision_not_in_repository", "too_large"]


@dataclass(frozen=True)
class Rebuilt:
    """What the source says of one release. Text that came from the crate or its repository is safe to print."""

    name: str
    version: str
    verdict: Verdict
    reason: Reason | None = None  # why it is unverified
    repository: str | None = None  # where the source was fetched from, which is the publisher's own claim
    revision: str | None = None  # the commit that it was compared with
    package: str | None = None  # its folder in the source
    differences: list[str] = field(default_factory=list)  # paths in the crate, with code that is built first
    manifest_keys: list[str] = field(default_factory=list)  # where Cargo.toml does not mean what the source's does
    explanations: list[str] = field(default_factory=list)  # one line for each cause of the verdict
    diff: str = ""
    warnings: list[str] = field(default_factory=list)
    build_script: bool = False
    proc_macro: bool = False
    lockfile: Literal["reproduced", "different", "not_checked"] | None = None  # None if the crate holds none
    # These three are known only for a crate that the user names, which is also looked up in the index's history.
    commit: str | None = None  # of the index
    recipe: str | None = None
    cargo: str | None = None  # the version that was run

    @property
    def passed(self) -> bool:
        return self.verdict in ("identical", "same_contents", "equivalent")


class Unverified(Exception):
    """There is no source to compare with, and asking again now would not change that."""

    def __init__(self, reason: Reason, explanation: str) -> None:
        super().__init__(explanation)
        self.reason = reason
