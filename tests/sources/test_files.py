"""What explains a published file, and what may be left out. Each test runs on a checkout and on its repository."""

import json
import shutil
from pathlib import PurePath

import pytest

from tests.sources.world import FILES, against_folder, crate, manifest, write
from tests.support.stores import fails


@pytest.fixture(params=["fetched", "checkout"])
def check(request, world):
    """Commits `source`, and checks a crate that holds `published`. Both come on top of `FILES`."""

    def check(source, published, folder="", submodules=()):
        own = {f"{folder}/{path}".lstrip("/"): text for path, text in FILES.items()}
        data = crate(FILES | published, world.repo.commit(own | source, submodules), folder)
        return world.check(data) if request.param == "fetched" else against_folder(data, world.repo.path)

    return check


def test_links_to_files_and_folders_are_followed(check):
    source = {
        "LICENSE": "MIT",
        "shared/a.rs": "a",
        "t/LICENSE": PurePath("../LICENSE"),
        "t/src/s": PurePath("../../shared"),
    }
    assert check(source, {"LICENSE": "MIT", "src/s/a.rs": "a"}, "t").verdict == "equivalent"
    assert check(source, {"LICENSE": "MIT", "src/s/a.rs": "b"}, "t").differences == ["src/s/a.rs"]
    assert check(source, {"LICENSE": "MIT"}, "t").differences == ["src/s"]


def test_nothing_outside_the_source_is_shown_or_explains_a_file(check, world):
    private = write(world.folder, {"private": "secret\n"}) / "private"
    source = {
        "a": private,
        "b": PurePath("../private"),
        "c": PurePath("c"),
        "d": PurePath(".git/HEAD"),
        "e": PurePath(),
    }
    source["Cargo.toml"] = text = manifest(more='readme = "../private"')
    published = {"Cargo.toml": text, "a": "secret\n", "b": "guess\n", "c": "", "d": "", "private": "guess\n"}
    result = check(source, published)
    assert result.differences == ["a", "b", "c", "d", "private"] and "-secret" not in result.diff


def test_a_readme_from_outside_the_package_cannot_become_a_build_script(check):
    text = manifest(more='readme = "../docs/build.rs"')
    result = check({"t/Cargo.toml": text, "docs/build.rs": "x"}, {"Cargo.toml": text, "build.rs": "x"}, "t")
    assert (result.manifest_keys, result.build_script) == (["package.build"], True)


@pytest.mark.parametrize(
    ("path", "code", "verdict"),
    [
        ("src/a.rs", "", "equivalent"),
        ("README.md", '#![doc = include_str!("../README.md")]', "equivalent"),
        ("README.md", 'const A: &str = include_str!("../README.md");', "different"),
        ("src/a.rs", 'const A: &[u8] = include_bytes!("a.rs");', "different"),
        ("run.sh", "", "different"),
    ],
)
def test_line_ends_pass_only_where_they_cannot_change_the_build(check, path, code, verdict):
    result = check({path: "a\nb\n", "src/lib.rs": code}, {path: "a\r\nb\r\n", "src/lib.rs": code})
    assert result.verdict == verdict and result.explanations[0].startswith("Only the line ends differ")


def test_a_link_from_a_windows_checkout_is_explained(check):
    source = {"LICENSE": "MIT", "t/LICENSE": PurePath("../LICENSE"), "t/data": PurePath("../LICENSE")}
    result = check(source, {"LICENSE": "../LICENSE", "data": "../LICENSE"}, "t")
    assert result.differences == ["data"] and all("Windows" in line for line in result.explanations)


@pytest.mark.parametrize(
    ("path", "more", "verdict"),
    [
        ("build.rs", "", "different"),
        ("src/checks.rs", "", "different"),
        ("keys/revoked.txt", 'include = ["/src", "keys/*.txt"]', "different"),
        ("keys/revoked.txt", 'exclude = ["keys/*", "!revoked.txt"]', "different"),
        ("keys/revoked.txt", 'include = ["/src"]', "equivalent"),
        ("build.rs", 'exclude = ["build.rs"]', "equivalent"),
        ("tests/slow.rs", "", "equivalent"),
        ("fuzz/Cargo.toml", "", "equivalent"),
    ],
)
def test_what_can_change_the_build_may_be_left_out_only_by_the_manifest(check, path, more, verdict):
    result = check({"Cargo.toml": manifest(more=more), path: ""}, {"Cargo.toml": manifest(more=more)})
    assert result.verdict == verdict and result.differences == [path] * (verdict == "different")


@pytest.mark.parametrize(("script", "verdict"), [({}, "equivalent"), ({"build.rs": ""}, "different")])
def test_a_submodule_that_the_publisher_lacked_is_explained(check, script, verdict):
    result = check(script, script, submodules={"zlib": "1" * 40})
    assert result.verdict == verdict and "submodule that the publisher had not checked out" in result.explanations[0]


def test_a_stripped_dev_dependency_is_explained(check):
    result = check({"Cargo.toml": manifest(more='[dev-dependencies]\nprobe = "1"')}, {})
    assert result.differences == ["Cargo.toml", "Cargo.toml.orig"]
    assert result.explanations[-1].startswith("Dev-dependencies were taken out")


def test_code_that_is_run_or_compiled_comes_first(check):
    result = check({}, dict.fromkeys(["README.md", "a.txt", "src/z.rs", "build.rs", "tests/a.rs", "src/../x"], "x"))
    assert result.differences == ["build.rs", "Cargo.toml", "src/z.rs", "a.txt", "README.md", "src/../x", "tests/a.rs"]
    assert result.diff.startswith("--- /dev/null\n+++ published/build.rs")


def test_before_cargo_rewrote_manifests_the_bytes_must_be_equal(check):
    assert check({}, {"Cargo.toml.orig": None}).verdict == "equivalent"
    assert check({}, {"Cargo.toml.orig": None, "Cargo.toml": manifest(more="#")}).differences == ["Cargo.toml"]


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"path_in_vcs": "", "payload": "x"}),
        json.dumps({"path_in_vcs": "cGF5bG9hZA"}),
        '{"path_in_vcs": "payload", "path_in_vcs": ""}',
        '{"path_in_vcs": ""' + " \t" * 100 + "}",
    ],
)
def test_foreign_text_in_the_record_of_the_revision_is_a_difference(check, text):
    assert check({}, {".cargo_vcs_info.json": text}).differences == [".cargo_vcs_info.json"]


def test_a_marker_file_in_the_source_hides_nothing(check):
    markers = {".cargo-ok": "", "src/.rustc_info.json": ""}
    assert (
        check(markers, markers | {"Cargo.toml": manifest(more="#"), "Cargo.toml.orig": manifest()}).verdict
        == "equivalent"
    )


def test_only_what_git_tracks_in_a_checkout_explains_a_file(world):
    data = crate(FILES | {"src/extra.rs": "", "c/a.c": ""}, world.repo.commit(FILES, {"c": "1" * 40}))
    result = against_folder(data, write(world.repo.path, {"src/extra.rs": ""}))
    assert result.differences == ["src/extra.rs", "c/a.c"]
    assert "Not tracked by git" in result.explanations[0] and "git submodule update" in result.explanations[1]
    assert against_folder(data, world.folder).differences == result.differences
    shutil.rmtree(world.repo.path / ".git")
    result = against_folder(data, write(world.repo.path, {"c/a.c": ""}))
    assert result.verdict == "equivalent" and "not a git checkout" in result.warnings[0]


@pytest.mark.parametrize("original", [None, manifest()])
@pytest.mark.parametrize("copy", ["vendor/tool", "tool-1.0.0", "target/package/tool"])
def test_a_copy_of_the_crate_is_not_its_source(tmp_path, copy, original):
    write(tmp_path, {"Cargo.toml": manifest("app"), "vendor/tool/.cargo-checksum.json": "{}"})
    write(tmp_path / copy, FILES)
    with fails("invalid_request", "vendored crate does not count"):
        against_folder(crate(FILES | {"Cargo.toml.orig": original}), tmp_path)


def test_a_submodule_counts_only_if_the_manifest_would_package_some_of_it(check):
    for include, differences in (('"/zlib/*.c"', ["zlib"]), ('"/other"', [])):
        files = {"Cargo.toml": manifest(more=f'include = ["*.rs", {include}]'), "build.rs": ""}
        result = check(files | {"data": PurePath("zlib/data")}, files, submodules={"zlib": "1" * 40})
        assert (result.differences, result.reason) == (differences, None)


def test_a_file_in_place_of_a_folder_or_in_endless_folders_is_a_difference(check):
    deep = "a/" * 100_000 + "b"
    assert check({"docs/a.md": ""}, {"docs": "", deep: ""}).differences == [deep, "docs"]
