"""A pin, as replies describe it."""

from typing import Literal

from lockpoint.errors import PackageName

Reason = Literal["superseded", "yanked", "edge", "duplicate", "verified"]


class Pin(PackageName):
    """A locked version that Cargo would not pick by itself, and the version that it would pick, if known."""

    reason: str  # a `Reason`, or one that a later release adds
    by: str | None
