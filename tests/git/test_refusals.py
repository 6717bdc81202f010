"""A server that throttles, refuses or breaks off. Only its own "not our ref" means that a commit is absent."""

import time
from email.utils import formatdate

import pytest

from lockpoint.errors import Remedy
from lockpoint.git import upstream as upstream_module
from lockpoint.git.access import GitAccess
from lockpoint.git.upstream import RETRY_DELAYS, Upstream
from lockpoint.history.head import read_head
from tests.support.git_server import Reply, err_packet
from tests.support.indexes import git
from tests.support.ports import reserved_port
from tests.support.stores import Store, Watched, cli, fails

pytestmark = pytest.mark.slow

THROTTLED = "You are being rate limited. Retry later or authenticate."
REFUSALS = {
    "429": Reply(429, THROTTLED.encode()),
    "401 on a fetch": Reply(401),
    "403 that names the limit": Reply(403, THROTTLED.encode()),
    "502": Reply(502, b"<html>Bad gateway</html>", {"Content-Type": "text/html"}),
    "ERR packet": err_packet(THROTTLED),
    "error band": Reply(200, b"000dpackfile\n0012\x03out of memory"),
    "empty reply": Reply(200),
    "no pack": Reply(200, b"0000"),
    "a proxy's page": Reply(200, b"<html>Sign in</html>"),
}
each_refusal = pytest.mark.parametrize("refusal", REFUSALS.values(), ids=REFUSALS)


@pytest.fixture
def waits(monkeypatch):
    """The real delays, recorded and not slept."""
    waits = []
    monkeypatch.setattr(upstream_module, "RETRY_DELAYS", RETRY_DELAYS)
    monkeypatch.setattr(upstream_module, "sleep", waits.append)
    return waits


def refuse_fetches(server, reply, times=10**6):
    left = iter(range(times))
    server.inject = lambda request: reply if request.is_fetch and next(left, None) is not None else None


def fetch_tip(server, index, **access):
    return Upstream(server.index, access=GitAccess(**access)).is_archived(index.tip)


@each_refusal
def test_a_refusal_that_passes_is_waited_out(server, index, waits, refusal):
    refuse_fetches(server, refusal, times=6)
    assert fetch_tip(server, index) is False
    assert len(waits) == 6 and waits == sorted(waits) and sum(waits) > 55


@pytest.mark.parametrize("first", [True, False], ids=["first sync", "later sync"])
def test_an_interrupted_sync_that_is_refused_keeps_its_job(tmp_path, server, index, first):
    def interrupt(verb, key):
        if verb == "put" and "/merged/" in key:
            raise KeyboardInterrupt

    git(tmp_path, "init", "--bare", "archive.git")
    store = Store(tmp_path / "store", server.index, f"{server.url}/archive.git")
    if not first:
        store.sync()
    commit = index.publish("a", "1.0.0")
    with pytest.raises(KeyboardInterrupt):
        store.sync(Watched(store.blobs, interrupt))
    index.publish("a", "2.0.0")
    before = store.contents()
    for name, refusal in {**REFUSALS, "404": Reply(404), "403": Reply(403)}.items():
        server.inject = lambda request, refusal=refusal: (
            refusal if b"deepen" in request.body and "index.git" in request.path else None
        )
        with fails("upstream_unavailable"):
            store.sync()
        assert store.contents() == before and read_head(store.blobs).newer, name
    server.inject = lambda request: None
    store.sync()
    assert store.commit("a 1.0.0") == commit


@pytest.mark.parametrize("refusing", ["index.git", "archive.git"])
def test_a_commit_is_absent_only_if_both_repositories_say_so(tmp_path, server, refusing):
    git(tmp_path, "init", "--bare", "archive.git")
    upstream = Upstream(server.index, f"{server.url}/archive.git")
    assert upstream.is_archived("1" * 40) is None
    assert sum(request.is_fetch for request in server.log) == 2
    server.inject = lambda request: Reply(404) if refusing in request.path else None
    with fails("upstream_unavailable", "HTTP 404"):
        upstream.is_archived("1" * 40)


@pytest.mark.parametrize("refusal", [REFUSALS["429"], REFUSALS["ERR packet"]])
def test_patience_ends_after_minutes_with_the_servers_words_and_the_token(server, index, waits, refusal):
    refuse_fetches(server, refusal)
    with fails("upstream_unavailable", f"{THROTTLED}.*Gave up after", remedy=Remedy.GIT_TOKEN):
        fetch_tip(server, index)
    assert 240 <= sum(waits) <= 300


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_obeyed(server, index, waits, as_date):
    when = formatdate(time.time() + 100, usegmt=True) if as_date else "100"
    refuse_fetches(server, Reply(429, headers={"Retry-After": when}), times=1)
    fetch_tip(server, index)
    assert len(waits) == 1 and (70 if as_date else 100) <= waits[0] <= 101


def test_a_wait_longer_than_the_patience_or_the_time_left_is_not_started(server, index, waits):
    refuse_fetches(server, Reply(429, headers={"Retry-After": "100"}))
    with fails("upstream_unavailable", "in 100 seconds, as the server asks"):
        fetch_tip(server, index, patience_seconds=60)
    upstream = Upstream(server.index)
    upstream.session.seconds_left = lambda: 103
    with fails("upstream_unavailable", "in 100 seconds"):
        upstream.is_archived(index.tip)
    assert waits == []


def test_a_download_that_stalls_is_tried_again(server, index, monkeypatch):
    def stall(request):
        reply = server.answer(request)
        reply.stall_after = len(reply.body) - 30
        return reply

    def recover(seconds, reason):
        reasons.append(reason)
        server.inject = lambda request: None
        monkeypatch.setattr("lockpoint.git.access.STALL_SECONDS", 60)

    upstream, reasons = Upstream(server.index), []
    upstream.live_tip()
    server.inject, upstream.session.on_wait = stall, recover
    monkeypatch.setattr("lockpoint.git.access.STALL_SECONDS", 0.3)
    assert upstream.is_archived(index.tip) is False
    assert len(reasons) == 1 and "timed out" in reasons[0]


def test_a_pack_with_a_flipped_bit_is_fetched_again(server, index):
    flips = iter([1])
    server.tamper = lambda body: (
        body[:-50] + bytes([body[-50] ^ next(flips, 0)]) + body[-49:] if b"packfile" in body else body
    )
    assert fetch_tip(server, index) is False
    assert sum(request.is_fetch for request in server.log) == 2


@pytest.mark.parametrize(
    ("reply", "words", "remedy"),
    [
        (Reply(401), "wants a token", Remedy.GIT_TOKEN),
        (Reply(404, b"Repository not found."), "not a git repository.*Repository not found", Remedy.CHECK_INDEX),
        (Reply(200, b"<html>", {"Content-Type": "text/html"}), "smart HTTP", Remedy.CHECK_INDEX),
    ],
)
def test_what_waiting_cannot_fix_fails_at_once(server, waits, reply, words, remedy):
    server.inject = lambda request: reply
    with fails("upstream_unavailable", words, remedy=remedy):
        Upstream(server.index).live_tip()
    assert waits == []


def test_a_server_with_the_old_protocol_is_named(server):
    server.inject = lambda request: request.headers.replace_header("Git-Protocol", "")
    with fails("upstream_unavailable", "version 2"):
        Upstream(server.index).live_tip()


def test_a_server_that_forbids_a_filter_is_named_at_once(server, index, waits):
    git(index.path, "config", "uploadpackfilter.tree.allow", "false")
    with fails("upstream_unavailable", "must allow the filters"):
        fetch_tip(server, index)
    assert waits == []


def test_a_host_that_never_answered_is_not_waited_for(waits):
    with reserved_port() as port, fails("upstream_unavailable", "refused"):
        Upstream(f"http://127.0.0.1:{port}/index.git").live_tip()
    assert sum(waits) < 3


def test_a_servers_words_cannot_steer_the_terminal(server, index):
    refuse_fetches(server, err_packet("\x1b[2Jslow\ndown" + "!" * 5_000))
    with fails("upstream_unavailable", "slow down") as caught:
        fetch_tip(server, index)
    assert caught.value.message.isprintable() and len(caught.value.message) < 600


def test_the_command_says_why_it_waits_and_how_to_give_a_token(tmp_path, server):
    refuse_fetches(server, REFUSALS["ERR packet"])
    flags = "--store", tmp_path / "store", "--index", server.index
    said = cli("sync", *flags, status=3, env_extra={"LOCKPOINT_GIT_PATIENCE": "1"}).stderr
    assert said.count(THROTTLED) == 2 and "Trying again in 1 s" in said and "LOCKPOINT_GIT_TOKEN" in said
