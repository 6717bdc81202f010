import pytest

from tests.restore.conftest import cargo_home, once, path_with_toolchain  # noqa: F401
from tests.support.projects import Project
from tests.support.publishing import CARGOS, find_cargo, serving_registry


@pytest.fixture(params=CARGOS)
def cargo(request):
    return find_cargo(request.param)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """The temporary folder of the commands that a test starts. They get a cache folder of their own too."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return folder


@pytest.fixture
def registry(tmp_path, index, monkeypatch):
    """It starts with a 1.0.0, whose function returns the path that it was compiled from."""
    with serving_registry(index, tmp_path / "downloads", monkeypatch) as registry:
        registry.release("a", "1.0.0", code="pub fn path() -> &'static str { file!() }")
        yield registry


@pytest.fixture
def app(tmp_path, registry):
    """A binary, so that every Cargo puts a lockfile in its crate."""
    project = Project(tmp_path / "my app", 'a = "1"', package='edition = "2018"')
    (project.path / "src" / "main.rs").write_text('fn main() { println!("{}", a::path()); }\n')
    (project.path / ".gitignore").write_text("target\nCargo.lock\n")
    return project


@pytest.fixture
def packaged(app, registry, once):  # noqa: F811
    """The app's crate, from today's Cargo and with no git."""
    return once("app packaged", lambda: registry.package(app))


@pytest.fixture
def app_lockfile(app, index, once):  # noqa: F811
    """Gives the app a lockfile."""
    app.lock.write_bytes(once("app locked", lambda: app.cargo(index, "generate-lockfile")))


@pytest.fixture
def member(tmp_path, registry):
    """A binary in a workspace. It depends on another member, and the root needs a crate that it does not."""
    root = Project(tmp_path / "workspace", 'extra = "1"\n[workspace]\nmembers = ["crates/*"]', name="root")
    (root.path / ".gitignore").write_text("target\nCargo.lock\n")
    Project(root.path / "crates" / "core", name="my-core")
    project = Project(root.path / "crates" / "cli", 'a = "1"\nmy-core = { path = "../core", version = "0.1" }')
    (project.path / "src" / "main.rs").write_text("fn main() {}\n")
    registry.release("extra", "1.0.0")
    registry.release("my-core", "0.1.0")
    project.root = root
    return project
