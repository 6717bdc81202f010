import functools

import botocore.session
import pytest
from hypothesis import settings

from tests.support.indexes import Index
from tests.support.isolation import isolate, take_escapes
from tests.support.stores import Store

# Their tests drive Cargo, a browser, a whole stack or the real history.
_SLOW_FOLDERS = {"page", "real", "rebuild", "restore", "stack"}

isolate()
# Parsing AWS's service models is most of the cost of a client, so all sessions share what has been parsed.
botocore.session.create_loader = functools.cache(botocore.session.create_loader)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _no_waiting_between_retries(monkeypatch):
    monkeypatch.setattr("lockpoint.git.upstream.RETRY_DELAYS", (0, 0))
    monkeypatch.setattr("lockpoint.remote.RETRY_DELAYS", (0, 0))


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name in _SLOW_FOLDERS:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def _only_loopback():
    yield
    assert take_escapes() == [], "this test tried to leave loopback"


@pytest.fixture
def index(tmp_path):
    return Index(tmp_path / "index.git")


@pytest.fixture
def store(tmp_path, index):
    return Store(tmp_path / "store", index.path)


@pytest.fixture
def small_units(monkeypatch):
    """So that a history of a few commits has several units in each phase."""
    monkeypatch.setattr("lockpoint.mirror.survey.COMMITS_PER_UNIT", 3)
    monkeypatch.setattr("lockpoint.mirror.work.NOTES_PER_UNIT", 5)
