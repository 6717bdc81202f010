"""The sources of data that a question may read."""

from collections.abc import Callable

from lockpoint.advisories.sources import AdvisorySource, MirroredAdvisories, NoAdvisories
from lockpoint.errors import LockpointError, Remedy
from lockpoint.fixes.releases import ReleaseCache
from lockpoint.history.protocol import History, MirrorHistory, Snapshot
from lockpoint.queries.verdicts import SourceVerdicts

_RELEASE_CACHE_BYTES = 48 << 20  # of index files that the search for fixes has parsed


class Context:
    """Holds a mirror, a way to search git, or both. It is itself a `History`, which answers from the best of them."""

    def __init__(
        self,
        mirror: MirrorHistory | None,
        git: Callable[[], History] | None = None,
        *,
        advisories: AdvisorySource | None = None,
        git_advisories: Callable[[], AdvisorySource | None] = lambda: None,
        verdicts: SourceVerdicts | None = None,
    ) -> None:
        """`advisories` go with the mirror, and are by default those of its store. `git_advisories` go with git."""
        self._mirror, self.git = mirror, git
        self.advisories = advisories or (MirroredAdvisories(mirror.blobs) if mirror else NoAdvisories())
        self.git_advisories = git_advisories
        self.verdicts = verdicts  # only a stack that checks sources has them
        self.releases = ReleaseCache(_RELEASE_CACHE_BYTES)

    @property
    def mirror(self) -> MirrorHistory:
        """For what a search of git cannot tell."""
        if self._mirror is None:
            message = "This takes a mirror, since a search of git sees only a few commits."
            raise LockpointError("mirror_needed", message, remedy=Remedy.FULL_MIRROR)
        return self._mirror

    def snapshot(self) -> Snapshot:
        """The mirror's, or git's if the mirror is empty. A mirror that cannot be read is an error."""
        try:
            return self.mirror.snapshot()
        except LockpointError as error:
            if self.git is None or error.code not in ("mirror_empty", "mirror_needed"):
                raise
        return self.git().snapshot()
