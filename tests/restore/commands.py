"""The command line, run in this process, which saves starting Python for each command."""

import os
import tempfile
from contextlib import chdir, contextmanager
from types import SimpleNamespace

import orjson
from click.testing import CliRunner

from lockpoint.apps.cli.main import main


@contextmanager
def _captured(descriptor):
    """Yields the file that gets what Cargo and other children write there."""
    with tempfile.TemporaryFile("w+") as file:
        saved = os.dup(descriptor)
        os.dup2(file.fileno(), descriptor)
        try:
            yield file
        finally:
            os.dup2(saved, descriptor)
            os.close(saved)


def cli(*arguments, status=0, env_extra=None, cwd=".", input=None):
    """The command's `stdout` and `stderr`, with `objects` for `--json` output."""
    with chdir(cwd), _captured(1) as out, _captured(2) as errors:
        result = CliRunner().invoke(main, list(map(str, arguments)), input, env_extra, catch_exceptions=False)
        out.seek(0)
        errors.seek(0)
        stdout, stderr = out.read() + result.stdout, errors.read() + result.stderr
    assert result.exit_code == status and "Traceback" not in stderr, stdout[-2000:] + stderr[-2000:]
    objects = [orjson.loads(line) for line in stdout.splitlines()] if "--json" in arguments else None
    return SimpleNamespace(stdout=stdout, stderr=stderr, objects=objects)
