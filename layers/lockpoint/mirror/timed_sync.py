"""The sync that a schedule starts: it stops before its time is up, and leaves the work to a run that has it already.

A lease in the store says that a run is at work. It only saves effort. Syncs that do run at once are safe, so a lease
that is lost or damaged does no harm.
"""

import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Literal

from msgspec import Struct

from lockpoint.blobs.base import Blob, Blobs, Write
from lockpoint.errors import LockpointError
from lockpoint.git.upstream import Upstream
from lockpoint.history.codec import Damaged, Decoder, encode
from lockpoint.history.objects.scratch import LEASE_KEY
from lockpoint.mirror.merge import Tally
from lockpoint.mirror.sync import Phase, Sync, Window, in_process
from lockpoint.mirror.work import Work

UNIT_SECONDS = 300  # what one more unit may take

Outcome = Literal["synced", "idle", "busy", "out_of_time"]


class _Lease(Struct, frozen=True):
    holder: str
    expires: float


def _holder(stored: Blob | None) -> str | None:
    try:
        lease = Decoder(_Lease)(LEASE_KEY, stored.data) if stored else None
    except Damaged:
        return None
    return lease.holder if lease and lease.expires > time.time() else None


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
        self.sync = Sync(blobs, upstream, self._run_units, pace=self._while_time_lasts, on_work=self.take_lease)
        self._blobs, self._seconds_left = blobs, seconds_left
        self._name = uuid.uuid4().hex
        self._has_taken_lease = self._has_finished_a_unit = False

    def take_lease(self) -> None:
        """The lease ends with the run's time, so a run that is killed holds up no other for longer."""
        stored = self._blobs.get(LEASE_KEY)
        holder = _holder(stored)
        if holder is None:
            self._has_taken_lease = True
            lease = encode(LEASE_KEY, _Lease(self._name, time.time() + self._seconds_left()))
            if not self._blobs.put_many([Write(LEASE_KEY, lease, stored)])[0]:
                raise _Busy
        elif holder != self._name:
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
        if _holder(self._blobs.get(LEASE_KEY)):
            return "busy"
        try:
            self.sync.run(Window())
        except _Busy:
            return "busy"
        except _OutOfTime:
            return "out_of_time"
        finally:
            with suppress(LockpointError):  # it expires by itself, and this error must not hide the run's own
                if self._has_taken_lease and _holder(self._blobs.get(LEASE_KEY)) == self._name:
                    self._blobs.delete([LEASE_KEY])
        return "synced" if self.sync.commits else "idle"
