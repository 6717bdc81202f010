"""Most of a query's time is spent on imports. `make benchmark PARTS=process` measures it."""

import subprocess
import sys

from tests.support.indexes import lockfile

SLOW_TO_LOAD = {"boto3", "aws_lambda_powertools", "dulwich", "lief", "ssl", "urllib.request", "urllib3"}


def test_find_on_a_local_store_loads_no_library_that_it_does_not_use(index, store):
    commit = index.publish("a", "1.0.0")
    store.sync()
    command = [sys.executable, "-X", "importtime", "-m", "lockpoint", "find", "--store", store.path, "-"]
    result = subprocess.run(command, input=lockfile("a 1.0.0"), capture_output=True, check=True)
    loaded = [line.rpartition("|")[2].strip() for line in result.stderr.decode().splitlines()]
    ours = set(loaded[loaded.index("site") :])  # what comes before is the interpreter's, or a coverage tool's
    assert commit in result.stdout.decode()
    assert "lockpoint.queries.find" in ours
    assert not ours & SLOW_TO_LOAD
