"""Ending a function's run between two of its AWS calls."""

import time
from contextlib import contextmanager, suppress
from itertools import count
from unittest.mock import patch


@contextmanager
def intercepted(stack, intercept):
    """Each AWS call of a function goes through `intercept(operation, parameters, send)`."""
    authorized = stack.authorized

    def call(send, client, operation, parameters):
        if getattr(client, "is_operator", False):
            return authorized(send, client, operation, parameters)
        return intercept(operation, parameters, lambda: authorized(send, client, operation, parameters))

    with patch.object(stack, "authorized", call):
        yield


class Crash(BaseException):
    """The function's process has ended."""


class CrashAt:
    """Ends the run just before or after its nth write. A crash at a read is as one after the write before it."""

    def __init__(self, nth, after):
        self._left, self._after, self.crashed_in = nth, after, None

    def __call__(self, operation, parameters, send):
        if self.crashed_in:
            raise Crash
        if operation in ("GetObject", "Query", "ListObjectsV2", "BatchGetItem"):
            return send()
        self._left -= 1
        if self._left >= 0:
            return send()
        self.crashed_in = operation
        if self._after:
            send()
        raise Crash


@contextmanager
def later(seconds):
    moment = time.time() + seconds
    with patch("time.time", lambda: moment):
        yield


def crashing_at_every_step(stack, prepare, run, at_least=10):
    """Yields, for each write that `run` makes, after a crash there and a second run that does not crash."""
    for number in count():
        expected = prepare(number)
        with later(number * 1_000), intercepted(stack, crash := CrashAt(*divmod(number, 2))), suppress(Crash):
            run()
        if not crash.crashed_in:
            assert number > at_least
            return
        with later((number + 1) * 1_000):  # when the leases have expired
            run()
        yield expected, crash.crashed_in


def check_alerts(alerts, summary, crashed_in):
    """One message, or the same one twice if the crash left it unclear whether it was sent."""
    assert {each["summary"] for each in alerts} == {summary}
    assert len({each["id"] for each in alerts}) == 1
    assert len(alerts) == 1 or (len(alerts) == 2 and crashed_in in ("Publish", "PutObject"))
