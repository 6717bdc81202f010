"""Whether the stack checks sources, and where it keeps the verdicts."""

from lockpoint.settings import setting
from lockpoint.watch.source_table import SourceTable


def source_hosts() -> frozenset[str]:
    """Empty if the stack checks no sources."""
    return frozenset(filter(None, setting("SOURCE_HOSTS").lower().split(",")))


def source_table() -> SourceTable | None:
    return SourceTable(name, source_hosts()) if (name := setting("SOURCE_TABLE")) else None
