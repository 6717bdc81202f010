import pytest

from tests.advisories.conftest import World, method  # noqa: F401 (a fixture)


@pytest.fixture
def world(tmp_path, index, store, monkeypatch):
    """Its releases are over a year old, until `recently` is called."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    world = World(tmp_path, index, store)
    index.time -= 400 * 86_400
    return world
