"""A real removal, and a real release that changes a lockfile."""

from tests.support.needs import need_program
from tests.support.projects import Project
from tests.support.repositories import Repository, manifest
from tests.support.stores import names


def test_exposure_to_graphcore(real, data, tmp_path, monkeypatch):
    monkeypatch.setenv("CARGO_HOME", str(tmp_path / "home"))
    files = {
        "Cargo.toml": manifest('graphcore = "0.1.1"'),
        "Cargo.lock": (data / "edge/deleted-later.lock").read_bytes(),
    }
    commit = Repository(tmp_path / "app").commit(files, at=1_583_020_800)
    report = real.client.exposure(tmp_path, at="head")
    assert (names(report.exposures), report.unchecked) == (["graphcore 0.1.1"], [])
    [found] = report.exposures
    assert found["live"] == [{"from": "2020-02-14T18:10:32Z", "until": "2020-04-01T13:45:23Z"}]
    assert [each["commit"] for each in found["locked"]] == [commit]
    assert [(each["from"], each["until"]) for each in found["would_resolve"]] == [
        ("2020-03-01T00:00:00Z", "2020-04-01T13:45:23Z")
    ]


def test_bisect_names_the_removal_of_graphcore(real, tmp_path, monkeypatch):
    need_program("cargo")
    monkeypatch.setenv("CARGO_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(Project(tmp_path / "app", 'graphcore = "0.1.1"').path)
    result = real.client.bisect(["true"], good="2020-03-30", bad="2020-04-03")
    assert (result["at"], names(result["cause"])) == ("2020-04-01T13:45:23Z", ["graphcore 0.1.1"])
