import pytest

from lockpoint.times import format_time
from tests.support.repositories import Repository


@pytest.fixture(autouse=True)
def cargo_home(tmp_path, monkeypatch):
    monkeypatch.setenv("CARGO_HOME", str(tmp_path / "cargo-home"))
    return tmp_path / "cargo-home"


@pytest.fixture
def repo(tmp_path):
    return Repository(tmp_path / "src" / "app")


@pytest.fixture
def live(index, store):
    """When acorn 1.0.1 was in the index, between 1.0.0 and 1.0.2."""
    index.publish("acorn", "1.0.0")
    index.publish("acorn", "1.0.1")
    since = index.time
    index.delete("acorn", "1.0.1")
    until = index.time
    index.publish("acorn", "1.0.2")
    store.sync()
    return {"from": format_time(since), "until": format_time(until)}
