"""Find the crates.io index commit behind a Cargo.lock, and get the lockfile back from it.

What `__all__` names is the public API; docs/python-api.md describes it.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lockpoint.bisect.cause import Bisected
    from lockpoint.client import Client
    from lockpoint.errors import LockpointError
    from lockpoint.exposure.report import ExposureReport
    from lockpoint.queries.answer import Answer
    from lockpoint.queries.diff import Diff
    from lockpoint.queries.encoding import Encoded
    from lockpoint.queries.history import CrateHistory
    from lockpoint.queries.report import Audit
    from lockpoint.queries.show import Shown
    from lockpoint.rebuild.rebuild import RebuildReport
    from lockpoint.restore.export import Exported
    from lockpoint.restore.restore import Restored
    from lockpoint.restore.verify import Verdict
    from lockpoint.sources.verdict import Rebuilt

__all__ = [
    "Answer",
    "Audit",
    "Bisected",
    "Client",
    "CrateHistory",
    "Diff",
    "Encoded",
    "Exported",
    "ExposureReport",
    "LockpointError",
    "RebuildReport",
    "Rebuilt",
    "Restored",
    "Shown",
    "Verdict",
]

_HOMES = {
    "Answer": "queries.answer",
    "Audit": "queries.report",
    "Bisected": "bisect.cause",
    "Client": "client",
    "CrateHistory": "queries.history",
    "Diff": "queries.diff",
    "Encoded": "queries.encoding",
    "Exported": "restore.export",
    "ExposureReport": "exposure.report",
    "LockpointError": "errors",
    "RebuildReport": "rebuild.rebuild",
    "Rebuilt": "sources.verdict",
    "Restored": "restore.restore",
    "Shown": "queries.show",
    "Verdict": "restore.verify",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that each Lambda loads only its own part of the package."""
    if name not in _HOMES:
        raise AttributeError(f"module 'lockpoint' has no attribute {name!r}")
    return getattr(import_module(f"lockpoint.{_HOMES[name]}"), name)
