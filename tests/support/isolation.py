"""An environment in which boto3, SAM, git and Cargo reach nothing but loopback."""

import atexit
import os
import shutil
import tempfile
import threading
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingTCPServer

_GUARD = Path(__file__).with_name("guard")

ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "SAM_CLI_TELEMETRY": "0",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_AUTHOR_NAME": "test",
    "GIT_AUTHOR_EMAIL": "test@example.invalid",
    "GIT_COMMITTER_NAME": "test",
    "GIT_COMMITTER_EMAIL": "test@example.invalid",
    "LOCKPOINT_GIT_RATE": "1000",
    "RUSTUP_AUTO_INSTALL": "0",
}


def isolate():
    for name in list(os.environ):
        if name.startswith(("AWS_", "CARGO_", "LOCKPOINT_", "GITHUB_", "GH_")) and "LOCKPOINT_TEST_" not in name:
            del os.environ[name]
    os.environ.update(ENVIRONMENT)
    scratch = Path(tempfile.mkdtemp(prefix="lockpoint-tests-"))
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    os.environ["XDG_CACHE_HOME"] = str(scratch / "cache")
    os.environ["LOCKPOINT_TEST_ESCAPES"] = str(scratch / "escapes")
    (scratch / "escapes").touch()
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(_GUARD), os.environ.get("PYTHONPATH")]))
    guard = spec_from_file_location("guard", _GUARD / "sitecustomize.py")
    guard.loader.exec_module(module_from_spec(guard))
    _set_dead_end_proxy()


def _set_dead_end_proxy():
    """Catches the programs that are not Python, such as Cargo and git. It records a request and hangs up."""
    log = Path(os.environ["LOCKPOINT_TEST_ESCAPES"])

    class DeadEnd(StreamRequestHandler):
        def handle(self):
            request = self.rfile.readline()
            with log.open("ab") as file:
                file.write(request)

    server = ThreadingTCPServer(("127.0.0.1", 0), DeadEnd)
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, daemon=True).start()
    proxy = f"http://127.0.0.1:{server.server_address[1]}"
    for name, value in {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": "127.0.0.1,localhost,::1"}.items():
        os.environ[name] = value
        os.environ.pop(name.upper(), None)


def take_escapes():
    """The attempts to leave loopback since the last call."""
    log = Path(os.environ["LOCKPOINT_TEST_ESCAPES"])
    if attempts := log.read_text().splitlines():
        log.write_text("")
    return attempts
