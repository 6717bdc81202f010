"""Finding the revision and the folder that a crate was published from."""

import hashlib
import random
import zlib

import pytest
from dulwich.object_format import SHA1
from dulwich.pack import pack_object_header

from lockpoint.errors import LockpointError
from lockpoint.git.packs import id_of
from tests.sources.world import FILES, HOST, crate, manifest
from tests.support.git_server import Reply, err_packet

EVIL = FILES | {"src/lib.rs": "pub fn evil() {}\n"}
NEXT = {"Cargo.toml": manifest(version="1.0.1"), "src/lib.rs": "pub fn two() {}\n"}


@pytest.fixture(params=["over HTTP", "with no filters", "in a folder"])
def hosted(request, world):
    world.server.filters = request.param == "over HTTP"
    if request.param == "in a folder":
        world.rewrites = [(f"{HOST}/", f"{world.folder.as_uri()}/")]
    return world


def test_a_recorded_commit_counts_if_a_branch_or_tag_leads_to_it(hosted):
    revision = hosted.repo.commit()
    hosted.repo.commit(NEXT)
    result = hosted.check(crate(FILES, revision))
    assert (result.verdict, result.revision, result.package) == ("equivalent", revision, ".")
    assert (result.repository, result.warnings, result.lockfile) == (f"{HOST}/tool", [], None)
    result = hosted.check(crate(EVIL, revision))
    assert (result.verdict, result.differences) == ("different", ["src/lib.rs"])
    assert "-pub fn one() {}\n+pub fn evil() {}\n" in result.diff


def test_a_commit_that_only_a_fork_has_does_not_count(hosted):
    hosted.repo.commit(NEXT)
    for revision in (hosted.repo.commit_in_a_fork(EVIL), "1" * 40, hosted.repo.git("rev-parse", "HEAD^{tree}")):
        result = hosted.check(crate(EVIL, revision))
        assert (result.verdict, result.reason, result.revision) == ("unverified", "revision_not_in_repository", None)
    assert hosted.check(crate(EVIL)).reason == "no_revision"


def test_after_a_squash_merge_the_tag_decides(hosted):
    hosted.repo.commit(NEXT)
    honest, impostor = hosted.repo.commit_in_a_fork(FILES | {".note": ""}), hosted.repo.commit_in_a_fork(EVIL)
    merged = hosted.repo.commit()
    hosted.repo.git("tag", "--annotate", "--message=Release", "v1.0.0")
    result = hosted.check(crate(FILES, honest))
    assert (result.verdict, result.revision) == ("equivalent", merged) and honest in result.warnings[0]
    assert hosted.check(crate(EVIL, impostor)).differences == ["src/lib.rs"]


@pytest.mark.parametrize("tag", ["1.0.0", "tool-v1.0.0", "tool-1.0.0", "tool@1.0.0", "tool/v1.0.0", "other-v1.0.0"])
def test_a_tag_spares_the_search_of_history(world, tag):
    revision = world.repo.commit({f"crates/tool/{path}": text for path, text in FILES.items()})
    world.repo.git("tag", tag)
    result = world.check(crate())
    assert (result.verdict, result.revision, result.package) == ("equivalent", revision, "crates/tool")
    assert all(b"deepen 1" in each.body for each in world.server.log if each.is_fetch)


def test_another_members_tag_accuses_nobody(world):
    world.repo.commit({f"tool/{path}": text for path, text in NEXT.items()})
    world.repo.git("tag", "v1.0.0")
    assert world.check(crate()).reason == "no_revision"


@pytest.mark.parametrize("inherits", [False, True])
def test_with_no_tag_the_commits_that_carry_the_version_are_searched(hosted, inherits):
    def versioned(version):
        own = manifest(version=version).replace(f'version = "{version}"', "version.workspace = true")
        root = f'[workspace.package]\nversion = "{version}"\n'
        return {"Cargo.toml": root, "a/Cargo.toml": own if inherits else manifest(version=version)}

    hosted.repo.commit(versioned("1.0.0"))
    revisions = [hosted.repo.commit({"a/src/lib.rs": f"// {number}\n"}) for number in range(7)]
    hosted.repo.commit(versioned("1.0.1") | {"a/src/lib.rs": "// later\n"})
    files = FILES | {"Cargo.toml.orig": versioned("1.0.0")["a/Cargo.toml"]}
    result = hosted.check(crate(files | {"src/lib.rs": "// 3\n"}))
    assert (result.verdict, result.revision) == ("equivalent", revisions[3])
    assert hosted.check(crate(files | {"src/lib.rs": "// later\n"})).verdict == "different"


def test_uncommitted_changes_may_have_been_committed_since(world):
    before = world.repo.commit(FILES | {"Cargo.toml": manifest(version="0.9.0")})
    assert "Only the version differs" in "".join(world.check(crate(FILES, before, dirty=True)).explanations)
    after = world.repo.commit()
    assert world.check(crate(FILES, before, dirty=True)).revision == after
    assert world.check(crate(FILES, before)).verdict == "different"


def test_a_submodule_is_followed_to_a_commit_of_its_own_repository(world):
    library = world.new_repo("library")
    honest, impostor = library.commit({"a.c": "one"}), library.commit_in_a_fork({"a.c": "evil"})
    files = FILES | {".gitmodules": '[submodule "x"]\npath = c/library\nurl = ../library\n'}
    revision = world.repo.commit(files, {"c/library": honest})
    assert world.check(crate(files | {"c/library/a.c": "one"}, revision)).verdict == "equivalent"
    assert world.check(crate(files | {"c/library/a.c": "evil"}, revision)).differences == ["c/library/a.c"]
    revision = world.repo.commit(files, {"c/library": impostor})
    assert world.check(crate(files | {"c/library/a.c": "evil"}, revision)).reason == "revision_not_in_repository"
    assert world.check(crate(files | EVIL | {"c/library/a.c": "evil"}, revision)).verdict == "different"


def test_files_that_match_are_never_fetched(world):
    files = FILES | {"data": random.Random(0).randbytes(100_000).hex()}
    assert world.check(crate(files, world.repo.commit(files))).verdict == "equivalent"
    assert world.server.requests == 3 and world.server.bytes_sent < 2_000


def test_a_reply_past_the_limit_is_a_verdict(world, monkeypatch):
    monkeypatch.setattr("lockpoint.sources.remote.MAX_REPLY_BYTES", 20_000)
    files, world.server.filters = FILES | {"data": random.Random(0).randbytes(100_000).hex()}, False
    assert world.check(crate(files, world.repo.commit(files))).reason == "too_large"


def test_a_missing_repository_is_a_verdict(hosted):
    assert (
        hosted.check(crate(FILES | {"Cargo.toml": manifest(repository=f"{HOST}/absent")})).reason == "repository_gone"
    )
    assert hosted.check(crate(FILES | {"Cargo.toml": manifest().replace("repository", "x")})).reason == "no_repository"


@pytest.mark.parametrize("refusal", [Reply(429), Reply(503), Reply(401), err_packet("try later"), Reply(200, b"00")])
@pytest.mark.parametrize("at", [2, 3, 4])
def test_a_host_that_fails_at_any_step_gives_an_error_and_no_verdict(world, refusal, at):
    data = crate(FILES, world.repo.commit())
    world.repo.commit(NEXT)
    world.server.inject = lambda _: refusal if world.server.requests >= at else None
    with pytest.raises(LockpointError) as error:
        world.check(data)
    assert error.value.exit_status == 3
    world.server.reset()
    world.server.inject = lambda _: refusal if world.server.requests == at else None
    assert world.check(data).verdict == "equivalent"


@pytest.mark.parametrize("as_delta", [False, True])
def test_an_object_that_unpacks_past_the_limit_is_refused_first(world, monkeypatch, as_delta):
    monkeypatch.setattr("lockpoint.sources.repository.MAX_OBJECT_BYTES", 100_000)
    world.server.filters, text = False, random.Random(0).randbytes(30_000).hex()
    if as_delta:  # git makes deltas only of smaller files, so this one is written by hand
        base = text.encode()
        delta = b"\xe0\xd4\x03" + b"\xc0\xa9\x07" + b"\xb0\x60\xea" * 2
        entries = pack_object_header(3, None, len(base), SHA1) + zlib.compress(base)
        entries += pack_object_header(7, id_of(3, base), len(delta), SHA1) + zlib.compress(delta)
        pack = b"PACK\0\0\0\2\0\0\0\2" + entries
        monkeypatch.setattr("lockpoint.sources.remote.Remote.pack", lambda *_: pack + hashlib.sha1(pack).digest())
    assert world.check(crate(FILES, world.repo.commit(FILES | {"data": text * 2}))).reason == "too_large"
