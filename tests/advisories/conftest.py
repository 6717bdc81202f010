import time

import orjson
import pytest
from click.testing import CliRunner

from lockpoint import Client
from lockpoint.apps.cli.main import main
from lockpoint.apps.demo.made_up_index import dependency
from lockpoint.times import DAY, HOUR
from tests.support.advisories import AdvisoryDb
from tests.support.indexes import lockfile


class World:
    """An index whose releases are a month old until `today` is called, its store, and advisories."""

    def __init__(self, folder, index, store):
        self.folder, self.index, self.store = folder, index, store
        self.db = AdvisoryDb(folder / "advisory-db")
        index.time = int(time.time()) - 30 * DAY

    def publish(self, release, *needs, **fields):
        """`publish("a 1.0.0", "b ^1")`. A need may also be a whole dependency."""
        needs = [dependency(*each.split(" ", 1)) if isinstance(each, str) else each for each in needs]
        self.index.publish(*release.split(), needs, **fields)

    def today(self):
        self.index.time = max(self.index.time, int(time.time()) - 12 * HOUR)
        self.index.commit()

    def sync(self):
        self.today()
        self.store.sync()
        self.db.sync(self.store.blobs)

    def client(self, method):
        """For a `mirror`, or `direct`."""
        if method == "mirror":
            self.sync()
            return self.store.client
        self.today()
        return Client(direct=True, index=self.index.path, advisories=self.db.path)

    def lock(self, *packages, folder="app"):
        (self.folder / folder).mkdir(parents=True, exist_ok=True)
        (file := self.folder / folder / "Cargo.lock").write_bytes(lockfile(*packages))
        return file

    def run(self, *arguments, status, **options):
        """The command line, in this process."""
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)
        assert result.exit_code == status, result.output
        result.objects = [orjson.loads(line) for line in result.stdout.splitlines() if line.startswith("{")]
        return result

    def audit(self, *arguments, status=1, **options):
        return self.run("audit", "--store", self.store.path, *arguments, status=status, **options)


@pytest.fixture
def world(tmp_path, index, store, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return World(tmp_path, index, store)


@pytest.fixture(params=["mirror", "direct"])
def method(request):
    return request.param
