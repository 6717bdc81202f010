"""What the stack's source checks cost: real crates through the real handlers, on moto.

LOCKPOINT_TEST_SOURCES names the crates and their repositories, as for `benchmarks.sources`.
"""

import random
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.measuring import Row, listed
from lockpoint.sources.published import read_published
from tests.stack.deployment import deployed
from tests.stack.sources import Forge, SourceChecks
from tests.stack.watching import Watching
from tests.support.git_server import git_server
from tests.support.indexes import Index, lockfile

CRATES, FILES = 100, 3


def _publish(forge, file):
    published = read_published(data := file.read_bytes())
    return forge.publish_crate(published.name, published.version, data)


def in_the_stack(data):
    """The processor time is the handler's own thread's, so it counts moto and not git's server."""
    files = random.Random(0).sample(sorted(data.glob("crates/*.crate")), CRATES)
    with git_server(data / "repositories") as server, tempfile.TemporaryDirectory() as folder:
        forge = Forge(Path(folder), server, Index(Path(folder, "index.git")), "https://github.com")
        locked = lockfile(*(_publish(forge, each) for each in files))
        with deployed(IndexUrl=forge.index.path, **forge.parameters) as stack:
            stack.more_environment = forge.environment
            stack.fill({})
            checks, seconds = SourceChecks(Watching(stack)), 0.0
            checks.watching.watch({f"{number}.lock": locked for number in range(FILES)})
            while message := checks.receive():
                started = time.thread_time()
                checks.handle(message)
                seconds += time.thread_time() - started
            verdicts = Counter(
                each["verdict"] for each in stack.request("POST", "/v1/sources", locked).json()["verdicts"]
            )
            calls = sum(each.function == "source" for each in stack.calls)
        requests, megabytes, downloads = server.requests, server.bytes_sent / 1e6, len(forge.downloads())
    work = f"{FILES} watched files that lock the same {CRATES} real releases"
    yield Row(work, f"{downloads} checks: {listed(verdicts)}", str(CRATES), downloads == CRATES)
    each = f"{seconds / CRATES:.2f} s of processor time, {requests / CRATES:.1f} requests, {megabytes / CRATES:.2f} MB"
    yield Row("One of those checks, on average", f"{each}, {calls / CRATES:.1f} AWS calls")
