import pytest

from tests.sources.world import World
from tests.support.git_server import git_server


@pytest.fixture
def world(tmp_path, monkeypatch):
    monkeypatch.setattr("lockpoint.sources.remote.RETRY_DELAYS", (0,))
    with git_server(tmp_path / "hosted") as server:
        yield World(tmp_path / "hosted", server)
