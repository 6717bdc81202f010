"""What a search learns without asking the server, and how little it then asks."""

import random
import signal
import threading

import pytest

from lockpoint import Client
from lockpoint.apps.demo.made_up_index import release_line
from lockpoint.cargo.lockfile import PackageId
from lockpoint.cargo.names import CRATES_IO, index_path
from lockpoint.direct.probes import Probes
from tests.support.direct import Direct
from tests.support.git_server import Reply
from tests.support.indexes import git, lockfile
from tests.support.stores import interruptible

pytestmark = pytest.mark.slow


def publish(index, name, version):
    """With the message that crates.io has written since 2023, which names no version."""
    index.files[index_path(name)] = index.files.get(index_path(name), b"") + release_line(name, version)
    return index.commit(f"Update crate `{name}`")


def was_fetched(index, server, revision):
    wanted = b"want " + git(index.path, "rev-parse", revision).strip()
    return any(wanted in request.body for request in server.log)


def test_a_file_that_only_gained_lines_is_fetched_once_and_one_with_a_later_yank_is_fetched_again(
    index, store, server, direct
):
    for minor in range(3):
        publish(index, "yanked", f"1.{minor}.0")
        commit = publish(index, "grown", f"1.{minor}.0")
    for minor in range(3, 9):
        publish(index, "grown", f"1.{minor}.0")
    index.yank("yanked", "1.2.0")
    store.sync()
    packages = "grown 1.2.0", "yanked 1.1.0"
    answer = direct.find(*packages)
    assert answer == store.find(*packages) | {"method": "direct"} and answer["commit"] == commit and answer["pins"]
    assert not was_fetched(index, server, f"{commit}:gr/ow/grown")
    assert was_fetched(index, server, f"{commit}:ya/nk/yanked")


@pytest.mark.parametrize("seed", range(6))
def test_a_probe_says_of_an_odd_file_what_reading_it_would(tmp_path, index, seed):
    chance, lines, files = random.Random(seed), [], {}
    versions = [f"1.{minor}.0" for minor in range(8)]
    for _ in range(40):
        line = release_line("odd", chance.choice(versions), cksum=chance.choice("aab") * 64).rstrip()
        lines += [chance.choice([line, line, line, b"", b"not json " + line])]
        if chance.random() < 0.1:
            del lines[chance.randrange(len(lines))]
        index.files["3/o/odd"] = b"\n".join(lines) + chance.choice([b"\n", b"\n", b""])
        files[index.commit()] = list(lines)
    history = Direct(tmp_path / "cache", index.path).history
    commits = history.objects.commits(dict.fromkeys(files, history.commits.live_tip(history.commits.branches()).place))
    releases = {PackageId("odd", version, CRATES_IO): "a" * 64 for version in versions}
    probes = Probes(history.objects, releases)
    probes.lacking(commits[-1:], releases)
    for commit, lacking in zip(commits, probes.lacking(commits, releases), strict=True):
        held = files[commit.id]
        expected = {p for p in releases if release_line("odd", p.version, cksum="a" * 64).rstrip() not in held}
        assert lacking == expected


def test_messages_without_versions_lead_to_the_answer_in_one_round(index, direct, monkeypatch):
    for module in ("commits", "landmarks"):
        monkeypatch.setattr(f"lockpoint.direct.{module}.COMMITS_PER_RANGE", 1_000)
    publish(index, "other", "1.0.0")
    commits = [publish(index, "busy", f"1.{minor}.0") for minor in range(60)]
    assert direct.commit("other 1.0.0", "busy 1.17.0") == commits[17]
    assert sum(line.startswith("Searching") for line in direct.progress) == 1


def test_ctrl_c_ends_a_search_while_both_of_its_threads_wait_to_try_again(tmp_path, index, server):
    index.publish("serde", "1.0.0")
    (tmp_path / "Cargo.lock").write_bytes(lockfile("serde 1.0.0"))
    refused = threading.Semaphore(0)

    def throttle(_):
        if server.requests > 3:  # past the greeting, the branches and the newest commit
            refused.release()
            return Reply(429, headers={"Retry-After": "200"})
        return None

    server.inject = throttle
    with interruptible("find", tmp_path / "Cargo.lock", "--direct", "--index", f"{server.url}/index.git") as process:
        assert refused.acquire(timeout=60) and refused.acquire(timeout=60)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == 130


def test_what_a_progress_callback_raises_in_the_second_thread_reaches_the_caller(tmp_path, index, server):
    def progress(_):
        if threading.current_thread() is not threading.main_thread():
            raise SystemExit

    index.squash()
    index.publish("serde", "1.0.0")
    with Client(direct=True, index=f"{server.url}/index.git", progress=progress) as client, pytest.raises(SystemExit):
        client.find(lockfile("serde 1.0.0"))


def test_encoding_asks_nothing_about_the_oldest_segment(index, server, monkeypatch):
    monkeypatch.setattr("lockpoint.direct.probes.MIN_COMMITS", 0)
    index.commit()
    oldest_tip = index.commit()
    index.squash()
    publish(index, "log", "0.4.0")
    index.squash()
    publish(index, "log", "0.4.1")
    commit = publish(index, "serde", "1.0.0")
    with Client(direct=True, index=f"{server.url}/index.git") as client:
        assert client.encode(lockfile("log 0.4.1", "serde 1.0.0"))["commit"] == commit
    assert not any(f"have {oldest_tip}".encode() in request.body for request in server.log)
