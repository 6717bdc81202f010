"""The sources of data that a question may read."""

from collections.abc import Callable

from lockpoint.errors import LockpointError, Remedy
from lockpoint.history.protocol import History, MirrorHistory, Snapshot


class Context:
    """Holds a mirror, a way to search git, or both. It is itself a `History`, which answers from the best of them."""

    def __init__(self, mirror: MirrorHistory | None, git: Callable[[], History] | None = None) -> None:
        self._mirror, self._git = mirror, git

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
            if self._git is None or error.code not in ("mirror_empty", "mirror_needed"):
                raise
        return self._git().snapshot()
