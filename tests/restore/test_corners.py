"""Situations from public bug reports against Cargo and other tools, rebuilt with made-up crates."""

import hashlib
import subprocess
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from lockpoint import Client
from lockpoint.apps.demo.made_up_index import dependency, made_up_checksum, release_line
from lockpoint.cargo.names import CRATES_IO, index_path
from lockpoint.errors import Remedy
from lockpoint.recipes.recipe import parse_recipe
from tests.restore.commands import cli
from tests.restore.world import SPARSE_CRATES_IO, World
from tests.support.git_server import running
from tests.support.needs import need_tool
from tests.support.released import Release
from tests.support.stores import cli as cli_process
from tests.support.stores import crate_file, fails, served

WIDE = ">=0.4, <0.6"


@pytest.fixture
def world(tmp_path):
    world = World(tmp_path)
    world.index.publish("acorn", "1.0.0")
    world.run = partial(cli, cwd=world.app, env_extra={"LOCKPOINT_STORE": world.store.path})
    return world


def assert_round_trip(world, cargo="cargo"):
    world.store.sync()
    original, verdict = world.lock.read_bytes(), world.store.client.verify(world.app, cargo)
    world.lock.unlink()
    world.store.client.restore(verdict.recipe, world.app, cargo)
    assert world.lock.read_text() == original.decode() and verdict.identical
    return verdict


def from_git(repository, name="birch", **reference):
    references = "".join(f', {kind} = "{value}"' for kind, value in reference.items())
    return f'{{ package = "{name}", git = "{repository.as_uri()}"{references} }}'


def test_one_revision_by_a_branch_and_by_a_tag_comes_back_under_any_hash_seed(world):
    birch = world.repository("birch", "birch", "1.0.0", branches=["work/next"], tags=["v1"])
    both = f"one = {from_git(birch, branch='work/next')}\ntwo = {from_git(birch, tag='v1')}"
    original = world.build_in_format(3, f'acorn = "1"\n{both}')
    world.store.sync()
    recipe = world.store.client.find(original)["recipe"]
    for seed in range(1, 5):
        world.lock.unlink()
        cli_process(
            "restore", recipe, "--store", world.store.path, cwd=world.app, env_extra={"PYTHONHASHSEED": str(seed)}
        )
        assert world.lock.read_bytes() == original


def test_a_member_and_its_own_release_resolve_one_requirement_differently(world):
    world.index.publish("heath", "0.4.0")
    world.index.publish("heath", "0.5.0")
    world.index.publish("app", "0.1.0", [dependency("heath", WIDE)])
    released = '\n[dev-dependencies]\nreleased = { package = "app", version = "0.1" }'
    world.build('heath = "0.4"' + released)
    assert b'"heath 0.5.0"' in world.build(f'heath = "{WIDE}"' + released)
    assert assert_round_trip(world).recipe.startswith("lp2_")


@pytest.mark.parametrize("lockfile_format", [1, 2, 3])
def test_the_branch_master_beside_a_namesake(world, lockfile_format):
    fork = world.repository("fork", "acorn", "1.0.0")
    original = world.build_in_format(lockfile_format, f'acorn = "1"\nf = {from_git(fork, "acorn", branch="master")}')
    assert (b"?branch=master)" in original) == (lockfile_format == 3)
    world.move_branches(fork)
    assert_round_trip(world)


@pytest.mark.parametrize("writer", ["cargo", "rust-1.45/bin/cargo"])
@pytest.mark.parametrize("reader", ["cargo", "rust-1.45/bin/cargo"])
def test_namesakes_keep_the_order_of_the_cargo_that_wrote_them(world, writer, reader):
    writer, reader = (each if each == "cargo" else need_tool(each) for each in (writer, reader))
    one, two = (world.repository(folder, "acorn", "1.0.0", tags=["v1"]) for folder in ("acorn", "acorn-fork"))
    forks = [from_git(one, "acorn"), from_git(one, "acorn", tag="v1"), from_git(two, "acorn", tag="v1")]
    world.cargo_command = writer
    world.build_in_format(2, 'acorn = "1"\n' + "".join(f"f{number} = {each}\n" for number, each in enumerate(forks)))
    assert_round_trip(world, reader)


@pytest.mark.parametrize("also_by_git_url", [False, True])
def test_crates_io_named_by_its_sparse_url(world, also_by_git_url):
    world.add_registry("quick", SPARSE_CRATES_IO)
    usual = 'usual = { package = "acorn", version = "1" }' if also_by_git_url else ""
    assert b"sparse+" in world.build_in_format(3, f'acorn = {{ version = "1", registry = "quick" }}\n{usual}')
    assert_round_trip(world)
    assert world.try_to_build("--locked")


@pytest.mark.parametrize("branch", ["ticket#7", "c++", "a&b=c", "50%"])
def test_an_escaped_branch_where_cargo_would_write_format_3(world, branch):
    birch = world.repository("birch", "birch", "1.0.0", branches=[branch])
    dependencies = f'acorn = "1"\nbirch = {from_git(birch, branch=branch)}'
    world.build(dependencies)
    world.package(dependencies, lockfile_format=3)
    world.move_branches(birch)
    assert_round_trip(world)


def test_another_reference_to_the_same_revision_is_not_the_lockfile(world):
    birch = world.repository("birch", "birch", "1.0.0", branches=["next"], tags=["v1"])
    world.build(f'acorn = "1"\nbirch = {from_git(birch, branch="next")}')
    world.package(f'acorn = "1"\nbirch = {from_git(birch, tag="v1")}')
    world.store.sync()
    with fails("not_reproduced", "disagrees with its manifests", remedy=Remedy.ENCODE):
        world.store.client.verify(world.app)


@pytest.mark.parametrize("kind", ["path", "git"])
def test_a_patch_that_fits_stays_unused(world, kind):
    world.index.publish("acorn", "1.1.0", [dependency("heath", WIDE)])
    world.index.publish("heath", "0.4.0")
    world.build('acorn = "1"')
    world.index.publish("heath", "0.5.0")
    fork = world.repository("fork", "acorn", "1.0.0")
    patch = '{ path = "../fork" }' if kind == "path" else from_git(fork, "acorn")
    assert b"[[patch.unused]]" in world.build(f'acorn = "1"\n[patch.crates-io]\nacorn = {patch}')
    assert_round_trip(world)


def test_a_wide_requirement_on_another_registry(world):
    for version in ("0.4.0", "0.5.0"):
        world.second.publish("heath", version)
    world.second.publish("old", "1.0.0", [dependency("heath", "^0.4")])
    rest = 'acorn = "1"\nold = { version = "1", registry = "second" }\n'
    world.build(rest + 'heath = { version = "0.5", registry = "second" }')
    world.build(rest + f'heath = {{ version = "{WIDE}", registry = "second" }}')
    assert_round_trip(world)


def test_a_replacement_from_git_keeps_its_revision(world):
    fork = world.repository("fork", "acorn", "1.0.0")
    world.build(f'acorn = "1"\n[replace]\n"acorn:1.0.0" = {from_git(fork, "acorn")}')
    world.move_branches(fork)
    assert_round_trip(world)


@pytest.mark.parametrize("scheme", ["https", "ssh"])
def test_credentials_in_a_git_url_come_from_the_manifest_and_not_from_the_recipe(world, monkeypatch, scheme):
    url = f"{scheme}://me:s3cret@example.invalid"
    git_rewrite = {"COUNT": "1", "KEY_0": f"url.{world.folder.as_uri()}.insteadOf", "VALUE_0": url}
    for name, value in git_rewrite.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    monkeypatch.setenv("CARGO_NET_GIT_FETCH_WITH_CLI", "true")
    repositories = [world.repository(name, name, "1.0.0", branches=["work/next"]) for name in ("acorn", "birch")]
    birch, acorn = (f'{name} = {{ git = "{url}/{name}", branch = "work/next" }}' for name in ("birch", "acorn"))
    world.index.publish("late", "1.0.0")
    assert b"s3cret" in world.build_in_format(3, f'late = "1"\nacorn = "1"\n{birch}\n[patch.crates-io]\n{acorn}')
    for repository in repositories:
        world.move_branches(repository)
    assert "s3cret" not in repr(parse_recipe(assert_round_trip(world).recipe))
    if scheme == "ssh":  # whose password the first release kept, in a recipe's lines and in its digest
        first, its_store = Release(world.folder / "release"), ("--store", world.folder / "its-store")
        first.run("sync", "--index", world.index.path, "--jobs", "1", *its_store)
        original, recipe = world.lock.read_bytes(), first.run("verify", *its_store, cwd=world.app).stdout.split()[-1]
        world.lock.unlink()
        world.store.client.restore(recipe, world.app)
        assert "s3cret" in repr(parse_recipe(recipe)) and world.lock.read_bytes() == original


def test_a_token_in_a_git_urls_query_comes_from_the_manifest_and_not_from_the_recipe(world, monkeypatch):
    url = "https://example.invalid/birch?token=s3cret"
    world.repository("birch", "birch", "1.0.0")
    git_rewrite = {"COUNT": "1", "KEY_0": f"url.{(world.folder / 'birch').as_uri()}.insteadOf", "VALUE_0": url}
    for name, value in git_rewrite.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    monkeypatch.setenv("CARGO_NET_GIT_FETCH_WITH_CLI", "true")
    world.index.publish("late", "1.0.0")
    world.build(f'late = "1"\nbirch = {{ git = "{url}" }}')
    assert b"s3cret" in world.lock.read_bytes()
    assert "s3cret" not in repr(parse_recipe(assert_round_trip(world).recipe))


def correct(index, name, *deps):
    index.files[index_path(name)] = release_line(name, "1.0.0", deps)
    return index.commit()


@pytest.mark.parametrize("wrong", [[dependency("wrong-name", "^1")], [dependency("acorn", "^2")], []])
def test_verify_takes_the_commit_that_corrected_a_line(world, wrong):
    first = world.index.publish("birch", "1.0.0", wrong)
    correct(world.index, "birch", dependency("still-wrong", "^1"))
    world.index.publish("acorn", "1.0.1", yanked=True)
    corrected = correct(world.index, "birch", dependency("acorn", "^1"))
    world.build('birch = "1"')
    world.index.publish("acorn", "1.0.2")
    if wrong:  # a search of git, below, cannot find a deleted crate
        world.index.delete("birch")
    verdict = assert_round_trip(world)
    assert (world.store.client.find(world.app)["commit"], verdict.commit) == (first, corrected)
    with fails("not_reproduced", remedy=Remedy.VERIFY):
        world.store.client.restore(world.store.client.find(world.app)["recipe"], world.app)
    assert first in verdict.warnings[-1] and "birch 1.0.0" in verdict.warnings[-1]
    if not wrong:
        with served(world.store) as url:
            for source in (["--url", url], ["--direct", "--index", world.index.path]):
                assert world.run("verify", *source, "--json", env_extra={}).objects[0]["recipe"] == verdict.recipe


def test_a_line_that_is_still_wrong_is_not_blamed_on_the_manifests_alone(world):
    world.index.publish("birch", "1.0.0", [dependency("wrong-name", "^1")])
    world.store.sync()
    correct(world.index, "birch", dependency("acorn", "^1"))
    world.build('birch = "1"')
    with fails("not_reproduced", r"(?s)or with the index.*wrong-name", remedy=Remedy.ENCODE):
        world.store.client.verify(world.app)


@pytest.mark.parametrize("direct", [False, True])
def test_the_checksum_of_a_build_twin_is_not_called_tampering(world, direct):
    world.index.publish("birch", "1.0.0+one")
    world.index.publish("birch", "1.0.0+two")
    world.lock.write_bytes(world.build('birch = "1"').replace(b"+two", b"+one"))  # as Cargo 1.45 can write it
    world.store.sync()
    client = Client(direct=True, index=str(world.index.path)) if direct else world.store.client
    with fails("mirror_needed" if direct else "checksum_mismatch", r"is that of birch 1\.0\.0\+two"):
        client.find(world.app)


def test_old_cargo_finds_a_version_with_a_yanked_build_twin(world):
    world.index.publish("birch", "1.0.0+one")
    world.index.publish("birch", "1.0.0+two", yanked=True)
    world.index.publish("late", "1.0.0")
    world.build_in_format(2, 'birch = "1"\nlate = "1"')
    assert_round_trip(world, need_tool("rust-1.45/bin/cargo"))


@pytest.mark.parametrize(
    ("referred_to", "cause", "culprits"),
    [
        (False, "nothing in the workspace depends on", ["acorn 1.0.0"]),
        (True, "compatible", ["acorn 1.0.0", "acorn 1.0.1"]),
    ],
)
def test_a_version_left_over_from_a_merge_is_named(world, referred_to, cause, culprits):
    world.index.publish("acorn", "1.0.1")
    start, checksum = '[[package]]\nname = "acorn"\n', made_up_checksum("acorn", "1.0.0")
    leftover = f'{start}version = "1.0.0"\nsource = "{CRATES_IO}"\nchecksum = "{checksum}"\n\n'
    edges = ' "acorn 1.0.0",\n "acorn 1.0.1",' if referred_to else ' "acorn 1.0.1",'
    merged = world.build('acorn = "1"').decode().replace(start, leftover + start).replace(' "acorn",', edges)
    world.lock.write_text(merged)
    world.store.sync()
    with fails("not_reproduced", cause, culprits, Remedy.ENCODE):
        world.store.client.verify(world.app)
    with fails("not_reproduced", "- acorn 1.0.0"):
        world.store.client.restore(world.store.client.find(world.app)["recipe"], world.app)
    assert world.cargo("update", "--workspace").returncode == 0  # the message's advice
    assert_round_trip(world)


def test_verify_points_to_encode_where_there_is_no_recipe(world):
    world.build("")
    world.store.sync()
    assert "`lockpoint encode`" in world.run("verify", status=1).stderr
    assert "encode" in world.run("verify", "--json", status=1).objects[0]["error"]["message"]


@pytest.mark.parametrize(
    ("edit", "is_kept"),
    [
        (lambda text: text.replace("editing.\n", "editing.\n# A note.\n").replace("\n", "\r\n"), True),
        (lambda text: "\ufeff" + text, True),
        (lambda text: text.replace("version = 4", "version = 3"), False),
        (lambda text: text.replace(CRATES_IO, SPARSE_CRATES_IO), False),
        (lambda text: text.replace("checksum", "# checksum"), False),
        (lambda text: text + '\n[[patch.unused]]\nname = "gone"\nversion = "1.0.0"\n', False),
    ],
)
def test_restore_leaves_a_right_lockfile_alone(world, once, edit, is_kept):
    world.package('acorn = "1"')
    original = once("acorn locked", lambda: world.build('acorn = "1"'))
    world.store.sync()
    world.lock.write_bytes(edited := edit(original.decode()).encode())
    result = world.store.client.restore(world.store.client.find(original)["recipe"], world.app)
    assert (world.lock.read_bytes(), result.changed) == (edited if is_kept else original, not is_kept)


def test_restore_takes_an_encoded_lockfile_without_cargo(world):
    member = world.package('acorn = "1"', folder="app/crates/member")
    original = b"# A note.\r\n" + world.build('[workspace]\nmembers = ["crates/*"]').replace(b"\n", b"\r\n")
    world.store.sync()
    world.lock.write_bytes(original)
    encoded = world.run("encode", "Cargo.lock", "--json").objects[0]["encoded"]
    world.lock.write_bytes(original.replace(b"\r", b""))
    no_cargo = {"PATH": "", "LOCKPOINT_STORE": world.store.path}
    for changed in (True, False):
        result = world.run("restore", encoded, "--json", cwd=member / "src", env_extra=no_cargo).objects[0]
        assert (result["path"], result["checked"], result["changed"]) == (str(world.lock), True, changed)
        assert world.lock.read_bytes() == original
    other = world.package(folder="other")
    with fails("not_reproduced", "another project"):
        world.store.client.restore(encoded, other)
    with fails("invalid_recipe"):
        world.store.client.restore(encoded[:-2], world.app)
    assert world.lock.read_bytes() == original and not (other / "Cargo.lock").exists()


@pytest.mark.parametrize(
    ("root", "member"),
    [
        ('[workspace]\nmembers = ["in/m"]', ""),
        ('[workspace]\nexclude = ["in"]', ""),
        ('[workspace]\nexclude = ["in"]\nmembers = ["in/m"]', ""),
        ("[workspace]", "[workspace]"),
        ("", ""),
    ],
)
def test_an_encoded_lockfile_goes_where_cargo_keeps_it(world, root, member):
    world.package(root)
    folder = world.package(member, folder="app/in/m")
    subprocess.run(["cargo", "generate-lockfile", "--offline"], cwd=folder, check=True, capture_output=True)
    [lockfile] = world.app.rglob("Cargo.lock")
    encoded = world.run("encode", lockfile, "--json").objects[0]["encoded"]
    assert world.store.client.restore(encoded, folder).path == lockfile


def test_verify_says_what_it_proved_of_a_crate_and_whether_the_index_lists_it(world):
    files = {"Cargo.lock": world.build('acorn = "1"'), "Cargo.toml": (world.app / "Cargo.toml").read_bytes()}
    published, tampered = world.folder / "published.crate", world.folder / "tampered.crate"
    published.write_bytes(crate_file(files | {"src/lib.rs": b""}))
    tampered.write_bytes(crate_file(files | {"src/lib.rs": b"", "build.rs": b"fn main() {}"}))
    world.store.sync()
    assert "does not list app 0.1.0" in world.run("verify", published, status=1).stderr
    world.index.publish("app", "0.1.0", cksum=hashlib.sha256(published.read_bytes()).hexdigest())
    world.store.sync()
    result = world.run("verify", published)
    assert result.stdout.startswith("Reproduced the lockfile of this .crate byte for byte.") and not result.stderr
    assert world.store.client.verify(published).listed
    verdict = world.run("verify", tampered, "--json", status=1).objects[0]
    assert (verdict["reproduced"], verdict["error"]["code"]) == (False, "checksum_mismatch")
    world.index.delete("app")
    world.store.sync()
    with fails("unknown_version", "deleted", ["app 0.1.0"]):
        world.store.client.verify(published)


@pytest.fixture
def private(world, monkeypatch):
    """A project with a crate from a registry that wants the token `right`, and answers others with `refusal`."""

    class Registry(BaseHTTPRequestHandler):
        def do_GET(self):
            config = f'{{"dl": "{(world.folder / "no-downloads").as_uri()}", "auth-required": true}}'.encode()
            is_config = self.path.endswith("config.json")
            is_allowed = self.headers["Authorization"] == "right" or (is_config and world.refusal == 404)
            body = (config if is_config else release_line("secret", "1.0.0")) if is_allowed else b""
            self.send_response(200 if is_allowed else world.refusal)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    world.refusal = 401
    with running(ThreadingHTTPServer(("127.0.0.1", 0), Registry)) as server:
        world.add_registry("private", f"sparse+{server.url}/")
        monkeypatch.setenv("CARGO_REGISTRIES_PRIVATE_CREDENTIAL_PROVIDER", "cargo:token")
        monkeypatch.setenv("CARGO_REGISTRIES_PRIVATE_TOKEN", "right")
        monkeypatch.setenv("CARGO_NET_RETRY", "0")
        world.build('acorn = "1"\nsecret = { version = "1", registry = "private" }')
        world.store.sync()
        world.recipe = world.store.client.find(world.app)["recipe"]
        yield world


def test_a_crate_from_a_registry_that_wants_a_token_comes_back(private):
    assert_round_trip(private)


@pytest.mark.parametrize("missing", [["TOKEN"], ["TOKEN", "CREDENTIAL_PROVIDER"]])
def test_a_missing_registry_token_is_not_blamed_on_the_manifests(private, monkeypatch, missing):
    for name in missing:
        monkeypatch.delenv(f"CARGO_REGISTRIES_PRIVATE_{name}")
    for command in (private.store.client.verify, partial(private.store.client.restore, private.recipe)):
        with fails("unauthorized", "no credentials") as caught:
            command(private.app)
        assert "manifest" not in caught.value.message


@pytest.mark.parametrize(
    ("refusal", "code", "cause"),
    [
        (401, "unauthorized", "token rejected"),
        (403, "unauthorized", "403"),
        (404, "not_reproduced", "limited token"),
        (500, "upstream_unavailable", "500"),
    ],
)
def test_a_registrys_refusal_is_not_blamed_on_the_manifests(private, monkeypatch, refusal, code, cause):
    private.refusal = refusal
    monkeypatch.setenv("CARGO_REGISTRIES_PRIVATE_TOKEN", "s3cret")
    with fails(code, cause) as caught:
        private.store.client.verify(private.app)
    assert "manifest" not in caught.value.message and "s3cret" not in caught.value.message


def test_recipes_pass_between_this_release_and_the_first(tmp_path, world):
    """One project that needs every kind of line that the first release wrote."""
    for version in ("0.4.0", "0.5.0"):
        world.index.publish("heath", version)
    world.index.publish("ivy", "0.4.0")
    world.index.publish("juniper", "0.4.0")
    world.index.publish("new", "1.0.0", [dependency("heath", "^0.5"), dependency("juniper", WIDE)])
    world.second.publish("pine", "1.0.0")
    birch = world.repository("birch", "birch", "1.0.0", branches=["work/next"])
    unused = world.repository("unused", "acorn", "2.0.0")
    rest = (
        f'acorn = "1"\nivy = "*"\nnew = "1"\nbirch = {from_git(birch, branch="work/next")}\n'
        f'pine = {{ version = "1", registry = "second" }}\n[patch.crates-io]\nacorn = {from_git(unused, "acorn")}'
    )
    world.build(f'heath = "0.4"\n{rest}', lockfile_format=3)
    for name, version in (("acorn", "1.0.1"), ("ivy", "0.5.0"), ("juniper", "0.5.0"), ("late", "1.0.0")):
        world.index.publish(name, version)
    world.build(f'late = "1"\nheath = "0.4"\n{rest}', lockfile_format=3)
    original = world.build_in_format(3, f'late = "1"\nheath = "{WIDE}"\n{rest}')
    world.move_branches(birch)
    first, its_store = Release(tmp_path / "release"), ("--store", tmp_path / "its-store")
    first.run("sync", "--index", world.index.path, "--jobs", "1", *its_store)
    recipe = first.run("verify", *its_store, cwd=world.app).stdout.split()[-1]
    held = parse_recipe(recipe)
    assert all((held.versions, held.edges, held.sole, held.locked_edges, held.external_packages, held.unused_patches))
    assert parse_recipe(assert_round_trip(world).recipe) == held
    for restore in (partial(world.run, "restore", recipe), partial(first.run, "restore", str(held), *its_store)):
        world.lock.unlink()
        restore(cwd=world.app)
        assert world.lock.read_bytes() == original
