"""`audit`, `history` and `find --timeline` as users run them."""

import pytest
import urllib3

from lockpoint.apps.demo.made_up_index import release_line
from lockpoint.times import DAY
from tests.support.documents import auditable
from tests.support.indexes import Index, lockfile
from tests.support.stores import Store, cli, served

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audit")
    index = Index(folder / "index.git")
    index.publish("My_crate", "1.0.0")
    index.publish("My_crate", "1.0.1")
    index.yank("My_crate", "1.0.0")
    index.time += 4 * 3600
    index.delete("My_crate", "1.0.1")
    index.time += 3 * DAY
    index.yank("My_crate", "1.0.0", False)
    index.files["my/_c/my_crate"] += release_line("My_crate", "1.0.1", cksum="f" * 64)
    index.commit()
    index.publish("b", "1.0.0+x")
    index.yank("b", "1.0.0+x")
    store = Store(folder / "store", index.path)
    store.sync()
    return store


@pytest.fixture
def projects(tmp_path):
    files = {
        "clean": lockfile("My_crate 1.0.0"),
        "group/one": lockfile("My_crate 1.0.1", "b 1.0.0+x"),
        "group/two": lockfile("My_crate 1.0.1"),
        "clean/target/package/app": lockfile("not-searched 1.0.0"),
        "clean/vendor/b": lockfile("not-searched 1.0.0"),
    }
    for folder, data in files.items():
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "Cargo.lock").write_bytes(data)
    (tmp_path / "clean/target/CACHEDIR.TAG").touch()
    (tmp_path / "clean/vendor/b/.cargo-checksum.json").touch()
    return tmp_path


def test_history_says_which_crate_it_found_and_how_long_things_lasted(store):
    first, *events, head = cli("history", "my-crate", "--store", store.path).stdout.splitlines()
    assert first == "My_crate (the index's spelling of my-crate)"
    assert [" ".join(line.split()[2:]) for line in events] == [
        "1.0.0 published",
        "1.0.1 published",
        "1.0.0 yanked",
        "1.0.1 removed after 6 hours in the index",
        "1.0.0 unyanked after 3 days",
        "1.0.1 published again after 3 days, with another checksum",
    ]
    assert head.startswith("The mirror's head is from 2024-01-04") and " days ago" in head


def test_a_folder_is_searched_and_the_summary_names_the_files_of_each_finding(store, projects):
    output = cli("audit", ".", "--at", "head", "--store", store.path, cwd=projects, status=1).stdout
    assert output.partition("\nSummary: ")[2].splitlines()[:-2] == [
        "findings in 2 of 3 inputs.",
        "  replaced  My_crate 1.0.1: 2 inputs",
        "    group/one/Cargo.lock",
        "    group/two/Cargo.lock",
        "  yanked    b 1.0.0+x: 1 input",
        "    group/one/Cargo.lock",
    ]
    assert " days ago" in output.splitlines()[-1]
    ignores = ("--ignore", "b", "--ignore", "replaced:My_crate@1.0.1", "--ignore", "c")
    said = cli("audit", ".", *ignores, "--at", "head", "--store", store.path, cwd=projects).stderr
    assert said.count("matched nothing") == 1 and "The ignore c matched nothing" in said


def test_a_mirror_that_has_stopped_does_not_pass(store, projects):
    said = cli("audit", ".", "--store", store.path, cwd=projects, status=3).stderr
    assert said.count("mirror_stale") == 1 and "--at head" in said and "lockpoint sync" in said
    with served(store) as url:
        reply = urllib3.request("POST", f"{url}/v1/audit", body=lockfile("My_crate 1.0.0"), retries=False)
    assert (reply.status, reply.json()["error"]["code"]) == (503, "mirror_stale")


def test_an_input_that_fails_hides_no_other_and_outranks_a_finding(store, projects):
    (projects / "empty").mkdir()
    word = store.client.encode(lockfile("b 1.0.0+x"))["encoded"]
    inputs = ("absent.lock", "empty", "-", word, "clean")
    arguments = ("audit", *inputs, "--at", "head", "--json", "--store", store.path)
    replies = cli(*arguments, cwd=projects, input=auditable("b 1.0.0+x").decode(), status=2).objects
    outcomes = [each["error"]["code"] if "error" in each else len(each["findings"]) for each in replies]
    assert outcomes == ["invalid_lockfile", "invalid_lockfile", 1, 1, 0]


def test_an_empty_mirror_is_reported_once(projects):
    assert cli("audit", ".", "--store", projects / "store", cwd=projects, status=3).stderr.count("mirror_empty") == 1


def test_a_server_gives_the_same_replies_as_the_store(store, projects):
    commands = {
        ("audit", ".", "--at", "2024-01-01T05:30:00+01:00", "--min-age", "1d 1h", "--ignore", "b@1.0.0+x"): 1,
        ("history", "B@1.0.0+x"): 0,
        ("history", "absent"): 1,
        ("find", "group/one/Cargo.lock", "--timeline"): 1,
        ("find", "clean", "--timeline"): 0,
    }
    with served(store) as url:
        for command, status in commands.items():
            here, there = (
                cli(*command, "--json", *where, cwd=projects, status=status).objects
                for where in (("--store", store.path), ("--url", url))
            )
            assert here == [{key: each[key] for key in each if key != "index_url"} for each in there]
        reply = urllib3.request("POST", f"{url}/v1/audit?at=head", body=lockfile("b 1.0.0+x"))
        assert (reply.status, reply.json()["findings"][0]["kind"]) == (200, "yanked")
    assert here[0]["timeline"] == [{"name": "My_crate", "version": "1.0.0", "at": "2024-01-01T02:00:00Z"}]


def test_a_misspelled_parameter_does_not_let_an_audit_pass(store):
    with served(store) as url:
        reply = urllib3.request("POST", f"{url}/v1/audit?min-age=30d", body=lockfile())
        empty = urllib3.request("POST", f"{url}/v1/audit?min_age=", body=lockfile())
    assert reply.status == 400 and "min_age" in reply.json()["error"]["message"]
    assert empty.status == 400 and "empty" in empty.json()["error"]["message"]
    assert "empty" in cli("audit", "-", "--min-age", "", "--url", url, input="", status=2).stderr


def test_find_does_not_say_that_the_commit_will_do_for_a_withdrawn_release(store, projects):
    result = cli("find", "group/two", "--timeline", "--store", store.path, cwd=projects)
    assert "commit alone should do" not in result.stdout and "My_crate 1.0.1 was given another" in result.stderr
    assert "arrived     2024-01-01T03:00:00Z  My_crate 1.0.1" in result.stdout
