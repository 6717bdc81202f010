"""Running a child process, and stopping in good order on a signal.

A signal goes to the child first. Once the child has ended, scratch folders are removed, and only then does the
signal take its usual effect. Python handles signals in the main thread alone, so other threads get none of this.
"""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from types import FrameType

from lockpoint.errors import LockpointError

_FROM_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_STOPPING = (*_FROM_KEYBOARD, signal.SIGTERM, signal.SIGHUP)
_GRANDCHILDREN_SECONDS = 2


class _Stopped(BaseException):
    """Unwinds the stack for a signal that would otherwise end the process on the spot."""


@dataclass(frozen=True)
class Finished:
    status: int  # as a shell reports it: 128 plus the number of a signal that killed the child
    stdout: bytes
    stderr: bytes
    received: int | None  # a signal that this process got meanwhile, and has not acted on


@contextmanager
def _handling(numbers: Iterable[int], handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    in_main_thread = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handler) for number in numbers if in_main_thread}
    try:
        yield
    finally:
        for number, before in previous.items():
            signal.signal(number, before)


@contextmanager
def cleaning_up_on_signals() -> Iterator[None]:
    """Let the block's `with` and `finally` clauses run before a signal ends the process. Also a decorator."""
    received: list[int] = []

    def unwind(number: int, frame: FrameType | None) -> None:
        received.append(number)
        if len(received) == 1:  # a second signal must not cut the clean-up short
            raise _Stopped

    try:
        with _handling([each for each in _STOPPING if signal.getsignal(each) == signal.SIG_DFL], unwind):
            yield
    finally:
        if received:
            signal.raise_signal(received[0])


def _foreground_group() -> int | None:
    """The process group that the terminal sends Ctrl-C to, or None if this process has no terminal."""
    try:
        with Path("/dev/tty").open("rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno())
    except OSError:
        return None


def _wait_for_group(group: int) -> None:
    """Give a script's own children a moment to end too. The wait is bounded, since zombies stay in their group."""
    deadline = time.monotonic() + _GRANDCHILDREN_SECONDS
    with suppress(ProcessLookupError, PermissionError):
        while time.monotonic() < deadline:
            os.killpg(group, 0)
            time.sleep(0.02)


def run_child(
    command: Sequence[str],
    environment: Mapping[str, str],
    folder: Path | None = None,
    *,
    capture: bool = False,
    stdout: int | None = None,
) -> Finished:
    """Run `command` to its end, and pass it each signal once.

    With no terminal the child gets a process group of its own, so that a signal reaches all that it started.
    With one it stays in ours, where it can read the keyboard and gets Ctrl-C from the terminal itself.
    """
    own_group = _foreground_group() is None
    received: list[int] = []
    child: subprocess.Popen[bytes] | None = None

    def send(process: subprocess.Popen[bytes], number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            (os.killpg if own_group else os.kill)(process.pid, number)

    def forward(number: int, frame: FrameType | None) -> None:
        received.append(number)
        if child and not (number in _FROM_KEYBOARD and _foreground_group() == os.getpgrp()):
            send(child, number)

    with _handling([each for each in _STOPPING if signal.getsignal(each) not in (signal.SIG_IGN, None)], forward):
        try:
            started = subprocess.Popen(
                command,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL if capture else None,
                stdout=subprocess.PIPE if capture else stdout,
                stderr=subprocess.PIPE if capture else None,
                process_group=0 if own_group else None,
            )
        except OSError as error:
            raise LockpointError("invalid_request", f"Cannot run {command[0]}: {error.strerror}.") from error
        child, while_starting = started, received[:1]
        for number in while_starting:
            send(child, number)
        output, errors = child.communicate()
        if received and own_group:
            _wait_for_group(child.pid)
    status = child.returncode if child.returncode >= 0 else 128 - child.returncode
    return Finished(status, output or b"", errors or b"", received[0] if received else None)
