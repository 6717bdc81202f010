"""A signal reaches the child once, the child gets to finish, and no copy of the user's settings stays behind."""

import os
import pty
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import pytest

TOKEN = b"a-made-up-token"

# It stands in for Cargo once lockpoint has given it another home, and takes its time to clean up.
CHILD = """\
#!{python}
import os, signal, sys, time
if os.environ["CARGO_HOME"] == {home!r}:
    os.execvp("cargo", ["cargo", *sys.argv[1:]])
received = []
for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
    signal.signal(number, lambda number, _: received.append(number))
with open({ready!r}, "w") as ready:
    ready.write(str(os.getpid()))
while not received:
    time.sleep(0.01)
time.sleep(0.4)
with open({log!r}, "w") as log:
    log.write(f"{{received}} {{any(name.startswith('config') for name in os.listdir(os.environ['CARGO_HOME']))}}")
sys.exit(128 + received[0])
"""


@pytest.fixture
def started(tmp_path, app, packaged, app_lockfile, registry, store, cargo_home):
    """Starts a command, and yields it once its child is running."""
    crate = registry.add("app", "0.1.0", packaged)
    store.sync()
    recipe = store.client.find(app.path)["recipe"]
    with (cargo_home / "config").open("ab") as config:
        config.write(b'[registry]\ntoken = "' + TOKEN + b'"\n')
    child, ready = tmp_path / "child", tmp_path / "ready"
    os.mkfifo(ready)
    child.write_text(CHILD.format(python=sys.executable, home=str(cargo_home), ready=str(ready), log=f"{tmp_path}/log"))
    child.chmod(0o755)
    commands = {
        "exec": [recipe, child],
        "restore": [recipe],
        "verify": [],
        "rebuild": [crate],
        "export": [recipe, tmp_path / "out"],
    }

    @contextmanager
    def started(name, terminal=None):
        def prepare():
            for number in (signal.SIGINT, signal.SIGHUP):  # a background job ignores them
                signal.signal(number, signal.SIG_DFL)
            os.setsid() if terminal is None else os.login_tty(terminal)

        command = [sys.executable, "-m", "lockpoint", name, "--store", store.path, "--cargo", child, *commands[name]]
        with subprocess.Popen(command, cwd=app.path, preexec_fn=prepare) as process:
            try:
                process.child = int(ready.read_text())
                assert bool(copies_of_the_token(tmp_path)) == (name == "exec")
                yield process
            finally:
                process.kill()

    return started


def copies_of_the_token(tmp_path):
    copies = []
    for path in (path for folder in ("scratch", "cache") for path in (tmp_path / folder).rglob("*")):
        with suppress(OSError):  # a folder, or a file that has just been removed
            copies += [path] if not path.is_symlink() and TOKEN in path.read_bytes() else []
    return copies


def assert_stopped_in_order(tmp_path, process, number):
    assert process.wait(60) in (128 + number, -number)
    assert (tmp_path / "log").read_text() == f"[{int(number)}] True"
    assert not copies_of_the_token(tmp_path) and not list((tmp_path / "scratch").iterdir())


@pytest.mark.parametrize(
    ("command", "number"),
    [
        *((command, signal.SIGTERM) for command in ("exec", "restore", "verify", "rebuild", "export")),
        *((command, signal.SIGINT) for command in ("exec", "restore")),
        ("exec", signal.SIGHUP),
    ],
)
def test_a_signal_is_passed_on(tmp_path, started, command, number):
    with started(command) as process:
        process.send_signal(number)
        assert_stopped_in_order(tmp_path, process, number)


@pytest.mark.parametrize("command", ["exec", "verify"])
def test_ctrl_c_at_a_terminal_reaches_the_child_once(tmp_path, started, command):
    keyboard, terminal = pty.openpty()
    with os.fdopen(keyboard, "wb", buffering=0) as keys, os.fdopen(terminal), started(command, terminal) as process:
        keys.write(b"\x03")
        assert_stopped_in_order(tmp_path, process, signal.SIGINT)


@pytest.mark.parametrize("command", ["exec", "restore", "rebuild"])
def test_no_copy_of_a_token_outlives_a_killed_command(tmp_path, started, command):
    with started(command) as process:
        os.killpg(process.pid, signal.SIGKILL)
    os.kill(process.child, signal.SIGKILL)
    deadline = time.monotonic() + 60
    while copies_of_the_token(tmp_path):
        assert time.monotonic() < deadline
        time.sleep(0.05)
