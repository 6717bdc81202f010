"""The sync that a schedule starts: it stops before its time is up, and leaves the work to a run that has it already."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Literal

from lockpoint.blobs.base import Blobs
from lockpoint.errors import LockpointError
from lockpoint.git.upstream import Upstream
from lockpoint.mirror.lease import Lease
from lockpoint.mirror.merge import Tally
from lockpoint.mirror.sync import Phase, Sync, Window, in_process
from lockpoint.mirror.work import Work

UNIT_SECONDS = 300  # what one more unit may take

Outcome = Literal["synced", "idle", "busy", "out_of_time"]


class _Busy(Exception):
    """Another run took the lease first."""


class _OutOfTime(Exception):
    """Raised between two units. The job stays in the head for the next run."""


class TimedSync:
    """Syncs for as long as time allows, and always finishes at least one unit once it has started any.

    `sync` holds the counts, also after a failure.
    """

    def __init__(self, blobs: Blobs, upstream: Upstream, seconds_left: Callable[[], float]) -> None:
        upstream.session.seconds_left = seconds_left
        self.sync = Sync(blobs, upstream, self._run_units, on_work=self._take_lease, pace=self._while_time_lasts)
        self._seconds_left = seconds_left
        self._lease = Lease(blobs)
        self._has_finished_a_unit = False

    def _take_lease(self) -> None:
        """The lease ends with the run's time, so a run that is killed holds up no other for longer."""
        if not self._lease.take(self._seconds_left()):
            raise _Busy

    def _while_time_lasts(self, units: Iterable[int]) -> Iterator[int]:
        for unit in units:
            if self._has_finished_a_unit and self._seconds_left() < UNIT_SECONDS:
                raise _OutOfTime
            yield unit
            self._has_finished_a_unit = True

    def _run_units(self, work: Work, phase: Phase, units: list[int]) -> Iterator[Tally]:
        return in_process(work, phase, self._while_time_lasts(units))

    def run(self) -> Outcome:
        if self._lease.is_held_by_another():
            return "busy"
        try:
            self.sync.run(Window())
        except _Busy:
            return "busy"
        except _OutOfTime:
            return "out_of_time"
        finally:
            with suppress(LockpointError):  # it expires by itself, and this error must not hide the run's own
                self._lease.release()
        return "synced" if self.sync.commits else "idle"
