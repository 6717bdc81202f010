"""`diff --sources`, against repositories behind `git http-backend`."""

import hashlib

import pytest

from tests.review.lockfiles import locked
from tests.sources.world import HOST, Repo, crate, manifest
from tests.support.advisories import ids
from tests.support.git_server import Reply, git_server


class Tool:
    """A crate, with its releases in the index and behind the server."""

    def __init__(self, world, server):
        self.world, self.server, self.crates, self.revisions = world, server, {}, {}
        self.repo = Repo(world.folder / "tool")
        server.inject = self.download
        self.release("1.0.0")

    def download(self, request):
        if request.path.startswith("/crates/"):
            data = self.crates.get(request.path.split("/")[3])
            return Reply(200, data) if data else Reply(403)
        return None

    def release(self, version, files=(), only_in_crate=(), **fields):
        files = {"Cargo.toml": manifest(version=version, **fields), "src/lib.rs": "", **dict(files)}
        self.revisions[version] = self.repo.commit(files)
        self.crates[version] = crate(files | dict(only_in_crate), self.revisions[version])
        self.checksum = hashlib.sha256(self.crates[version]).hexdigest()
        self.world.publish(f"tool {version}", cksum=self.checksum)
        self.world.folder.joinpath(f"{version}.lock").write_bytes(
            locked(f"tool {version}", checksums={"tool": self.checksum})
        )

    def diff(self, *arguments, status):
        self.world.sync()
        command = ["diff", "1.0.0.lock", "1.0.1.lock", "--sources", "--store", self.world.store.path, *arguments]
        return self.world.run(*command, status=status)

    def report(self, *arguments, status):
        return self.diff("--json", *arguments, status=status).objects[0]


@pytest.fixture
def tool(world, monkeypatch):
    with git_server(world.folder) as server:
        (config := world.folder / "gitconfig").write_text(f'[url "{server.url}/"]\ninsteadOf = {HOST}/\n')
        monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(config))
        monkeypatch.setenv("CARGO_HOME", str(world.folder / "cargo"))
        monkeypatch.setenv("LOCKPOINT_DOWNLOAD_URL", f"{server.url}/crates")
        yield Tool(world, server)


def test_a_release_that_matches_passes_with_a_link_to_its_commits(tool):
    tool.release("1.0.1")
    markdown = tool.diff("--format", "markdown", status=0).stdout
    assert f"[1.0.0 → 1.0.1]({HOST}/tool/compare/{tool.revisions['1.0.0']}...{tool.revisions['1.0.1']})" in markdown
    assert "matches forge.example/acme/tool" in markdown and "Notices" not in markdown


def test_a_build_script_that_the_repository_lacks_fails(tool):
    tool.release("1.0.1", only_in_crate={"build.rs": "fn main() {}"})
    report = tool.report(status=1)
    assert ids(report["findings"] + report["notices"]) == ["source_differs:tool@1.0.1", "build_script:tool@1.0.1"]
    assert report["findings"][0]["differences"][0] == "build.rs"
    tool.report("--ignore", "tool", status=1)
    tool.report("--ignore", "source_differs:tool@1.0.1", status=0)


def test_a_new_macro_and_another_repository_are_told_of(tool):
    tool.repo = Repo(tool.world.folder / "fork")
    tool.release("1.0.1", more="[lib]\nproc-macro = true", repository=f"{HOST}/fork")
    report = tool.report(status=0)
    assert [each["kind"] for each in report["notices"]] == ["proc_macro", "repository_changed"]
    assert "compare_url" not in report["changes"][0]


def test_a_repository_that_is_gone_is_a_finding(tool):
    tool.release("1.0.1", repository=f"{HOST}/gone")
    assert ids(tool.report(status=1)["findings"]) == ["source_unverified:tool@1.0.1"]


def test_a_host_that_is_down_is_an_error_that_no_ignore_hides(tool):
    tool.release("1.0.1")
    del tool.crates["1.0.1"]
    [finding] = tool.report("--ignore", "source_unverified:tool", status=3)["findings"]
    assert finding["error"]["code"] == "upstream_unavailable"


def test_leaving_a_release_that_was_removed_passes(tool):
    tool.release("1.0.1")
    tool.world.index.delete("tool", "1.0.0")
    del tool.crates["1.0.0"]
    report = tool.report(status=0)
    assert ids(report["fixed"]) == ["removed:tool@1.0.0"] and "Cannot get tool 1.0.0" in report["warnings"][0]
