"""Real Cargo, old and new, packages random workspaces. Then each key of the manifest that it wrote is changed."""

import copy
import json
import os
import random
import subprocess
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest
import tomli_w

from lockpoint.sources.check import package_in_folder
from lockpoint.sources.compare import compare
from lockpoint.sources.published import read_published
from tests.sources.world import FILES, Repo, against_folder, crate, manifest, write
from tests.support.needs import need_program, need_tool

CARGOS = {95: lambda: need_program("cargo")} | {n: lambda n=n: need_tool(f"rust-1.{n}/bin/cargo") for n in (45, 36)}
SEEDS = range(int(os.environ.get("LOCKPOINT_TEST_SEEDS", 4)))
CRATES = ("a", "b", "c", "d", "sibling")
TARGET_FILES = [
    *("src/main.rs", "src/bin/one.rs", "src/bin/two/main.rs", "examples/demo.rs", "examples/many/main.rs"),
    *("tests/first.rs", "tests/second.rs", "tests/common/mod.rs", "benches/speed.rs", "build.rs", "README.md"),
]
ADDITIONS = [
    (("lib", "proc-macro"), True),
    (("lib", "proc_macro"), True),
    (("lib", "crate-type"), ["proc-macro"]),
    (("lib", "path"), "../other-1.0.0/src/lib.rs"),
    (("package", "build"), "src/lib.rs"),
    (("package", "build"), "../other-1.0.0/build.rs"),
    (("package", "links"), "z"),
    (("package", "workspace"), ".."),
    (("package", "key-of-the-future"), 1),
    (("package", "table-of-the-future"), {}),
    (("workspace",), {}),
    (("features", "default"), ["d/x"]),
    (("features", "empty"), []),
    (("dependencies", "evil"), "1"),
    (("dependencies", "evil"), {}),
    (("dependencies", "a", "package"), "evil"),
    (("dependencies", "a", "path"), "src"),
    (("dependencies", "a", "registry-index"), "https://forge.example/index"),
    (("build_dependencies", "evil"), "1"),
    (("target", "cfg(all())", "build-dependencies", "evil"), "1"),
    (("patch", "crates-io", "a", "path"), "src"),
    (("profile", "release", "package", "a", "overflow-checks"), False),
    (("bin",), [{"name": "evil", "path": "/evil.rs"}]),
]


def random_workspace(rng, minor):
    """The files of a workspace whose member `tool` uses what Cargo 1.`minor` knows."""

    def some(**choices):
        return {key.replace("_", "-"): value for key, value in choices.items() if rng.random() < 0.5}

    def dependency(name, optional=True):
        shared = {"version": rng.choice(["1", "^1.0", ">=1, <2"])} | some(features=["x"])
        shared |= rng.choice([{}, {"default-features": False}, {"default_features": False}][: 2 + (edition < "2024")])
        own = some(optional=True) if optional else {}
        if minor < 64 or rng.random() < 0.5:
            return shared | own
        workspace.setdefault("dependencies", {})[name] = shared
        return {"workspace": True} | own | some(features=["y"], default_features=True)

    editions = [year for year, since in (("2015", 0), ("2018", 31), ("2021", 56), ("2024", 85)) if minor >= since]
    edition, workspace = rng.choice(editions), {"members": ["crates/*"]}
    paths = ["src/lib.rs", *(each for each in TARGET_FILES if rng.random() < 0.6)]
    package = {"version": "1.0.0", "edition": edition}
    package |= some(authors=["A"], description="One\ntwo", keywords=[], exclude=["/tests/second.rs", "benches"])
    package |= some(readme="../../GUIDE.md", license_file="../../LICENSE")
    if minor >= 56:
        package |= some(rust_version="1.85" if edition == "2024" else "1.56")
        workspace |= some(resolver="2")
    for key in some(**package) if minor >= 64 else ():
        value = package[key]
        workspace.setdefault("package", {})[key] = value.removeprefix("../../") if isinstance(value, str) else value
        package[key] = {"workspace": True}
    package |= some(
        autotests=False, autoexamples=True, misspelled=1, metadata={"docs": {"all": True, "list": [{"a": 1}]}}
    )
    package |= rng.choice([{}, {}, {"build": False}, {"build": "./tools/make.rs"}])
    tool = {"package": {"name": "tool", **package}, "dependencies": {"a": dependency("a")}}
    tool["dependencies"] |= some(sibling={"path": "../sibling", "version": "1"}, e={"package": "d", "version": "1"})
    tool["features"] = {"default": ["more"], "more": ["a/x"]} | some(none=[])
    tool |= some(lib=some(name="renamed", doctest=False, crate_type=["rlib", "cdylib"]), badges={"a": {"b": "c"}})
    tool |= some(profile={"release": some(debug=True, lto=True, opt_level="s", overflow_checks=True)})
    tool |= some(target={"cfg(unix)": {"dependencies": {"c": dependency("c")}}})
    tool[rng.choice(["build-dependencies", "build_dependencies"][: 1 + (edition < "2024")])] = {"b": dependency("b")}
    if minor >= 40 and rng.random() < 0.5:
        tool["dev-dependencies"] = {"helper": {"path": "../helper"}}
        tool["features"] |= some(testing=["helper/x"]) if minor >= 80 else {}
    for kind, name, path in (("bin", "one", "src/bin/one.rs"), ("test", "second", "tests/second.rs")):
        if path in paths and rng.random() < 0.5:
            tool[kind] = [{"name": name} | some(path=f"./{path}", required_features=["more"], harness=False)]
    if minor >= 74:
        workspace["lints"] = {"rust": {"unsafe_code": "forbid", "unused": {"level": "warn", "priority": -1}}}
        tool |= some(lints=rng.choice([{"workspace": True}, {"clippy": {"all": {"level": "deny"}}}]))
    files = {f"crates/tool/{path}": "" for path in (*paths, "tools/make.rs")} | {"GUIDE.md": "guide", "LICENSE": "MIT"}
    for name in ("sibling", "helper"):
        files |= {f"crates/{name}/{path}": text for path, text in small_package(name).items()}
    files |= {"Cargo.toml": tomli_w.dumps({"workspace": workspace}), "crates/tool/Cargo.toml": tomli_w.dumps(tool)}
    return files


def small_package(name):
    return {"Cargo.toml": manifest(name, more="[features]\nx = []\ny = []"), "src/lib.rs": ""}


@pytest.fixture(scope="module")
def cargo(tmp_path_factory):
    """Runs a Cargo whose crates.io is a folder of small packages."""
    home = tmp_path_factory.mktemp("cargo-home")
    for name in CRATES:
        write(home / "vendor" / name, small_package(name) | {".cargo-checksum.json": '{"files": {}}'})
    write(home, {"config": f'[source.crates-io]\nreplace-with = "v"\n[source.v]\ndirectory = "{home}/vendor"\n'})

    def run(minor, folder, *arguments):
        program = CARGOS[minor]()
        path = f"{Path(program).parent}{os.pathsep}{os.environ['PATH']}"
        environment = os.environ | {"CARGO_HOME": str(home), "PATH": path}
        return subprocess.run([program, *arguments], cwd=folder, env=environment, capture_output=True, text=True)

    return run


def changes(document, key=()):
    """Each key with another value, and then with none."""
    for name, value in document.items() if isinstance(document, dict) else enumerate(document):
        if isinstance(value, dict | list):
            yield from changes(value, (*key, name))
        else:
            yield (*key, name), (not value) if isinstance(value, bool) else value + type(value)(1)
        yield (*key, name), None


def changed(document, key, value):
    inner = document = copy.deepcopy(document)
    for name in key[:-1]:
        inner = inner.setdefault(name, {}) if isinstance(inner, dict) else inner[name]
    if value is None:
        del inner[key[-1]]
    else:
        inner[key[-1]] = value
    return document


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("minor", CARGOS)
def test_what_cargo_wrote_passes_and_no_change_that_cargo_would_notice_does(tmp_path, cargo, minor, seed):
    repo = Repo(tmp_path / "repo")
    repo.commit(random_workspace(random.Random(seed * 100 + minor), minor))
    done = cargo(minor, repo.path / "crates/tool", "package", "--no-verify")
    assert done.returncode == 0, done.stderr
    data = (repo.path / "target/package/tool-1.0.0.crate").read_bytes()
    result = against_folder(data, repo.path)
    assert (result.verdict, result.explanations) == ("equivalent", [])

    published = read_published(data)
    package, unpacked = package_in_folder(published, repo.path), tmp_path / "unpacked"
    write(unpacked, {path: text.decode() for path, text in published.files.items()})

    def as_cargo_reads(document):
        write(unpacked, {"Cargo.toml": tomli_w.dumps(document)})
        done = cargo(95, unpacked, "metadata", "--no-deps", "--format-version=1")
        [read] = json.loads(done.stdout)["packages"] if done.returncode == 0 else [{"error": done.stderr}]
        read["targets"] = sorted((each for each in read.get("targets", ()) if Path(each["src_path"]).exists()), key=str)
        # Cargo does not show these, so they are compared as they are written.
        lints = {tool: each for tool, each in document.get("lints", {}).items() if each}
        profiles = {name: each for name, each in document.get("profile", {}).items() if each}
        return read | {"readme": None}, str(lints).replace(", 'priority': 0", ""), profiles

    written = tomllib.loads(published.files["Cargo.toml"].decode())
    honest = as_cargo_reads(written)
    for key, value in [*changes(written), *ADDITIONS]:
        document = changed(written, key, value)
        if (
            key not in (("package",), ("package", "name"))
            and compare(replace(published, manifest=document), package).passed
        ):
            assert (key, value) not in ADDITIONS
            assert as_cargo_reads(document) == honest, (key, value)


@pytest.mark.parametrize(
    ("source", "published", "keys"),
    [
        ("", "[lib]\nproc-macro = true", ["lib.proc-macro"]),
        ("", '[build-dependencies.proc-macro1]\nversion = "1"', ["build-dependencies.proc-macro1.version"]),
        ('[dependencies]\na = "1"', '[dependencies.a]\nversion = "=1.0.7"', ["dependencies.a.version"]),
        ('[dependencies]\na = "1"', '[dependencies.a]\nversion = "^1"\nfeatures = []', []),
        ("future = 1", "future = true", ["package.future"]),
        ("future = 1", "", []),
        ('[workspace]\nresolver = "2"', 'resolver = "1"', ["package.resolver"]),
        ('[workspace]\nresolver = "2"', '[[bin]]\nname = "a"', ["bin.a.name", "package.resolver"]),
        ('[workspace]\nresolver = "2"', "", []),
    ],
)
def test_the_keys_that_differ_are_named(tmp_path, source, published, keys):
    write(tmp_path, FILES | {"Cargo.toml": manifest(more=source)})
    files = FILES | {"Cargo.toml": manifest(more=published), "Cargo.toml.orig": manifest(more=source)}
    result = against_folder(crate(files), tmp_path)
    assert (result.manifest_keys, result.passed) == (keys, not keys)
    assert all(key in line for key, line in zip(keys, result.explanations, strict=True))
    assert result.proc_macro == ("proc-macro =" in published)


@pytest.mark.parametrize("value", ["1", '"x"', "[[]]", "[{}]", "{ a = [1] }", "2024-01-01"])
def test_a_value_of_the_wrong_type_is_a_difference_and_no_crash(tmp_path, value):
    write(tmp_path, FILES)
    own = ("build", "readme", "edition", "resolver", "include", "license-file")
    tables = ("bin", "lib", "target", "features", "lints", "profile", "dependencies")
    others = (*tables, *(f"{each}.name" for each in tables), "lib.path")
    for text in [
        *(manifest(more=f"{key} = {value}") for key in own),
        *(f"{k} = {value}\n{manifest()}" for k in others),
    ]:
        data = crate(FILES | {"Cargo.toml": text, "Cargo.toml.orig": manifest()})
        assert not against_folder(data, tmp_path).passed, text
