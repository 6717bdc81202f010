import pytest

from tests.support.direct import Direct
from tests.support.git_server import git_server


@pytest.fixture(autouse=True)
def _short_ranges(monkeypatch):
    """So that a history of a few commits has landmarks."""
    for module in ("commits", "landmarks"):
        monkeypatch.setattr(f"lockpoint.direct.{module}.COMMITS_PER_RANGE", 6)


@pytest.fixture
def server(tmp_path):
    with git_server(tmp_path) as running:
        yield running


@pytest.fixture
def direct(tmp_path, index, server):
    return Direct(tmp_path / "cache", f"{server.url}/index.git")
