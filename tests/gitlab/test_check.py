"""`lockpoint gitlab check`, and the Cargo configuration that it prints."""

import json
import tomllib

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from lockpoint.apps.cli.gitlab import gitlab as command
from lockpoint.apps.server import serving
from lockpoint.gitlab.maintenance.check import Checked, cargo_config
from tests.gitlab import crates
from tests.gitlab.harness import documented, index_url, needing

SHIM = "ssh://shim.example.test:2222"
OLD_URL = "http://127.0.0.1:9"


def run(token, *arguments):
    return CliRunner().invoke(command, ["check", *map(str, arguments)], env={"LOCKPOINT_GITLAB_TOKEN": token})


@pytest.fixture(params=["--gitlab-url", "--url"])
def check(request, gitlab, group, acme, tmp_path, monkeypatch):
    """Runs the command here or through a server, a crate or two at a time. Returns its exit status and JSON."""
    monkeypatch.setattr("lockpoint.gitlab.maintenance.check._STEP", 2)
    monkeypatch.setattr("lockpoint.apps.web.gitlab_routes.last_in_time", next)

    def check(scope, **settings):
        with serving(group(**settings).app) as url:
            settings["group_projects"] = "groups/acme"
            flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
            here = ["--gitlab-url", gitlab.url, "--store", tmp_path / "local", "--public-url", url, *flags]
            done = run(acme.everyone, scope, "--json", *(["--url", url] if request.param == "--url" else here))
        return done.exit_code, json.loads(done.stdout)

    return check


def kinds(report, field="findings"):
    return sorted((each["name"], each["version"], each["kind"]) for each in report[field])


def test_every_unusable_release_is_named_until_its_remedy_is_applied(check, group, acme, gitlab, release):
    def needs(name, dependency, registry, req="^1"):
        release(name=name, to=acme.apps, dependencies=[crates.dependency(dependency, req, registry=registry)])

    release(name="base", to=acme.core)
    needs("from-shim", "base", f"{SHIM}/acme/core")
    needs("from-laptop", "base", index_url(OLD_URL, "acme/core"))
    needs("indirect", "from-shim", "lockpoint:")
    needs("too-new", "base", "lockpoint:acme/core", "^2")
    needs("lost", "base", "lockpoint:acme/gone")
    needs("public", "serde", None)
    release(name="empty", to=acme.core, files={"metadata.json": b""})
    release(name="half", to=acme.core, files={"half-1.0.0.crate": None})
    release("1.0.0+again", "base", acme.core), release("nightly", "base", acme.core)
    release(name="old", to=acme.core, files={"yanked": b""})
    release(name="util", to=acme.core), release("1.9.0", "util", acme.sandbox)
    gitlab.add_file(gitlab.add_package(acme.apps, "installer", "1.0.0"), "setup.exe", b"MZ")

    status, report = check("groups/acme")
    broken = [
        ("base", "1.0.0+again", "invalid"),
        ("base", "nightly", "invalid"),
        ("empty", "1.0.0", "invalid"),
        ("half", "1.0.0", "invalid"),
        ("lost", "1.0.0", "dependency"),
        ("too-new", "1.0.0", "dependency"),
    ]
    mendable = [
        ("from-laptop", "1.0.0", "former_address"),
        ("from-shim", "1.0.0", "shim_address"),
        ("indirect", "1.0.0", "dependency"),
        ("old", "1.0.0", "old_yank"),
        ("util", "1.0.0", "conflict"),
        ("util", "1.9.0", "conflict"),
    ]
    assert (status, report["releases"], kinds(report)) == (1, 14, sorted(broken + mendable))
    reasons = {each["name"]: each["reason"] for each in report["findings"]}
    assert "add shim.example.test to shim-host" in reasons["from-shim"]
    assert f"add {OLD_URL} to former-urls" in reasons["from-laptop"]
    assert "metadata.json is empty" in reasons["empty"]

    assert group().ask("DELETE", "api/v1/crates/old/1.0.0/yank").status == 200
    settings = {"shim_host": "shim.example.test", "former_urls": OLD_URL, "crate_owners": "util=acme/core"}
    status, report = check("groups/acme", **settings)
    assert (status, kinds(report), kinds(report, "excluded")) == (1, broken, [("util", "1.9.0", "excluded")])

    for project in (acme.core, acme.apps):
        project.packages[:] = [
            each for each in project.packages if (each.name, each.version) not in {b[:2] for b in broken}
        ]
    assert check("groups/acme", **settings)[0] == 0


def test_a_projects_configuration_names_the_indexes_that_it_needs_indirectly(check, acme, release):
    release(name="app", to=acme.apps, dependencies=[crates.dependency("util", registry="lockpoint:acme/core")])
    release(name="util", to=acme.core, dependencies=[crates.dependency("toy", registry="lockpoint:acme/sandbox")])
    release(name="toy", to=acme.sandbox, dependencies=[crates.dependency("util", registry="lockpoint:acme/core")])
    status, report = check("acme/apps")
    assert status == 0
    assert tomllib.loads(report["cargo_config"])["registries"] == {
        f"acme-{name}": {"index": index_url(report["base_url"], f"acme/{name}")} for name in ("apps", "core", "sandbox")
    }


def test_a_closed_project_fails_the_check_by_name(check, acme, release):
    release(to=acme.core)
    acme.core.has_registry = False
    status, report = check("groups/acme")
    assert (status, report["unreadable"], report["findings"]) == (1, ["acme/core"], [])
    assert check("groups/absent")[0] == 2


def test_the_printed_text_is_a_cargo_configuration_whatever_a_release_says(gitlab, token, release, tmp_path):
    release(dependencies=[crates.dependency("base", registry='ssh://shim.test/a/b\x1b"\r[source.evil]')])
    done = run(token, "acme/crates", "--gitlab-url", gitlab.url, "--store", tmp_path)
    assert done.stdout.startswith("# acme/crates: widget 1.0.0: its dependency base is in ssh://shim.test/a/b")
    assert "# acme/crates: releases checked 1, unusable 1\n" in done.stdout
    assert (done.exit_code, list(tomllib.loads(done.stdout))) == (1, ["registry", "registries"])


paths = st.sampled_from(["a/b", "a/b-2", "a_b/2", "A/B.", "7", "groups/a", "a/all", "crates/io", "_/_"])


@given(st.lists(paths, min_size=1, unique=True), st.text(), st.text(min_size=1))
def test_every_index_gets_a_name_of_its_own(indexes, url, token_command):
    report = Checked(indexes[0], OLD_URL, indexes=indexes, replacements={url: indexes[-1], f"{url}/": indexes[-1]})
    config = tomllib.loads(cargo_config(report, token_command))
    assert [each["index"] for each in config["registries"].values()] == [index_url(OLD_URL, each) for each in indexes]
    assert all(name[0].isalpha() and name != "crates-io" for name in config["registries"])
    assert {each["replace-with"] for each in config["source"].values()} == {list(config["registries"])[-1]}


def add_crate(release, project, name, main=None, lib="pub const VERSION: u8 = 1;", **needs):
    """As the shim's users published one: the manifest and the metadata both hold each dependency's URL."""
    manifest = 'edition = "2021"\n' + "".join(
        f'[dependencies.{dependency}]\nversion = "1"\nregistry-index = "{url}"\n' for dependency, url in needs.items()
    )
    crate = crates.crate_bytes(
        name, "1.0.0", manifest, {"src/main.rs": main.encode()} if main else {"src/lib.rs": lib.encode()}
    )
    dependencies = [crates.dependency(dependency, registry=url) for dependency, url in needs.items()]
    release(name=name, to=project, files={f"{name}-1.0.0.crate": crate}, dependencies=dependencies)


MAIN = 'fn main() { print!("{}", base::VERSION) }'


@pytest.mark.slow
@pytest.mark.parametrize("registry", ["acme-apps", "acme-all"])
def test_cargo_installs_binaries_of_every_origin_with_the_printed_configuration(
    cargo, group, acme, release, monkeypatch, registry
):
    add_crate(release, acme.core, "util")
    add_crate(release, acme.apps, "base", util=f"{SHIM}/acme/core")
    add_crate(release, acme.apps, "from-shim", MAIN, base=f"{SHIM}/acme/apps/", util=f"{SHIM}/acme/core.git")
    with serving(group(shim_host="shim.example.test").app) as url:
        with serving(group(shim_host="shim.example.test").app) as first:
            cargo.configure(acme.everyone, apps=index_url(first, "acme/apps"), core=index_url(first, "acme/core"))
            tool = cargo.new("from-laptop", manifest=needing(base="apps", util="core"), main=MAIN)
            cargo(tool, "publish", "--no-verify", "--registry=apps")
        scope = "groups/acme" if registry == "acme-all" else "acme/apps"
        done = run(acme.everyone, scope, "--url", url, "--token-command", "printenv GITLAB_TOKEN")
        assert done.exit_code == 0, done.output
        cargo.configure(None)
        (cargo.home / "config.toml").write_text(done.stdout)
        monkeypatch.setenv("GITLAB_TOKEN", acme.everyone)
        for name in ("from-shim", "from-laptop"):
            cargo(cargo.folder, "install", "--debug", f"--registry={registry}", name)
            assert (cargo.home / "bin" / name).exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "marker", "registry", "base_url"),
    [
        ("gitlab-shim.md", "[source.shim-crates]", "acme", f"{SHIM}/acme/crates/"),
        ("gitlab.md", "token-from-stdout", "acme-all", None),
    ],
)
def test_cargo_installs_a_binary_with_the_documented_configuration(
    cargo, new_site, project, token, release, monkeypatch, page, marker, registry, base_url
):
    with serving(new_site(shim_host="shim.example.test").app) as url:
        add_crate(release, project, "base")
        add_crate(release, project, "tool", MAIN, base=base_url or index_url(url))
        (cargo.home / "config.toml").write_text(documented(page, "toml", marker, url))
        monkeypatch.setenv("CARGO_REGISTRIES_ACME_TOKEN" if base_url else "GITLAB_TOKEN", token)
        cargo(cargo.folder, "install", "--debug", f"--registry={registry}", "tool")
    assert (cargo.home / "bin" / "tool").exists()


@pytest.mark.slow
def test_the_documented_patch_joins_two_copies_of_a_crate(cargo, group, acme, release, monkeypatch):
    core = f"{SHIM}/acme/core"
    add_crate(release, acme.core, "util", lib="pub struct Unit;")
    add_crate(release, acme.apps, "base", lib="pub fn take(_: util::Unit) {}", util=core)
    add_crate(release, acme.apps, "tool", "fn main() { base::take(util::Unit) }", base=f"{SHIM}/acme/apps", util=core)
    with serving(group(shim_host="shim.example.test").app) as url:
        done = run(acme.everyone, "groups/acme", "--url", url, "--token-command", "printenv GITLAB_TOKEN")
        (cargo.home / "config.toml").write_text(done.stdout)
        (cargo.folder / "patch.toml").write_text(documented("gitlab-shim.md", "toml", "[patch", url))
        monkeypatch.setenv("GITLAB_TOKEN", acme.everyone)
        cargo(cargo.folder, "install", "--debug", "--config=patch.toml", "--registry=acme-all", "tool")
    assert (cargo.home / "bin" / "tool").exists()
