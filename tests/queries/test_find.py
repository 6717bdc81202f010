"""One test for each way in which the real index, or a real lockfile, has misled other tools."""

import pytest

from lockpoint.apps.demo.made_up_index import release_line
from lockpoint.times import format_time
from tests.support.indexes import lockfile
from tests.support.stores import fails, names

OTHER = "f" * 64


def test_the_answer_is_where_the_last_locked_version_arrived(index, store):
    index.publish("log", "0.3.0")
    commit = index.publish("log", "0.4.0")
    time = format_time(index.time)
    index.publish("log", "0.4.1")
    store.sync()
    answer = store.find("log 0.3.0", "log 0.4.0")
    assert answer.pop("recipe").startswith("lp1_")
    assert answer == {
        "method": "mirror",
        "commit": commit,
        "committed_at": time,
        "exact": True,
        "packages": 2,
        "decided_by": [{"name": "log", "version": "0.4.0"}],
        "yanked": [],
        "skipped": [{"name": "app", "version": "0.1.0", "source": None}],
        "warnings": [],
        "mirror": {"head": index.tip, "head_at": format_time(index.time), "complete": True},
        "pins": [],
    }


def test_a_squash_root_is_the_answer_only_until_its_predecessor_is_mirrored(index, store):
    commit, root = index.publish("a", "1.0.0"), index.squash()
    store.sync()
    answer = store.find("a 1.0.0")
    assert (answer["commit"], answer["exact"], answer["decided_by"]) == (root, False, [])
    assert "older history" in answer["warnings"][0]
    with fails("unknown_version", "Only history since"):
        store.find("a 2.0.0")
    store.sync(everything=True)
    assert store.commit("a 1.0.0") == commit  # from the same client, whose cache is warm


def test_path_git_and_other_registry_packages_do_not_move_the_answer(index, store):
    commit = index.publish("a", "1.0.0")
    index.publish("app", "0.1.0")
    index.publish("b", "1.0.0")
    store.sync()
    others = ["git+https://user:s3cret@example.invalid/b#abc", "sparse+https://example.invalid/"]
    text = "".join(f'[[package]]\nname = "b"\nversion = "1.0.0"\nsource = "{source}"\n' for source in others)
    answer = store.client.find(lockfile("a 1.0.0") + text.encode())
    assert answer["commit"] == commit
    assert [each["source"] for each in answer["skipped"]] == [None, "git+https://example.invalid/b#abc", others[1]]


def test_no_crates_io_package_means_no_commit(store):
    store.sync()
    assert [store.find()[key] for key in ("commit", "recipe", "packages")] == [None, None, 0]


def test_events_come_from_lines_and_not_from_messages(index, store):
    index.files["1/a"] = release_line("a", "1.0.0", yanked=True) + release_line("a", "2.0.0", yanked=None)
    first = index.commit("Yanking crate `b#9.9.9`")
    index.files["1/a"] = b"".join(release_line("a", f"{n}.0.0", yanked=n == 2) for n in (1, 2, 3))
    mixed = index.commit()
    index.files["1/a"] = index.files["1/a"].replace(b'"features"', b'"pubtime": "2024", "features"')
    index.commit("Normalise every line")
    store.sync()
    assert (store.commit("a 1.0.0", "a 2.0.0"), names(store.find("a 1.0.0", "a 2.0.0")["yanked"])) == (
        first,
        ["a 1.0.0"],
    )
    answer = store.find("a 1.0.0", "a 2.0.0", "a 3.0.0")
    assert (answer["commit"], names(answer["yanked"])) == (mixed, ["a 2.0.0"])


def test_one_deleted_version_leaves_the_others(index, store):
    index.publish("a", "1.0.0")
    deleted = index.publish("a", "2.0.0")
    index.delete("a", "2.0.0")
    commit = index.publish("b", "1.0.0")
    store.sync()
    assert (store.commit("a 1.0.0", "b 1.0.0"), store.commit("a 2.0.0")) == (commit, deleted)
    with fails("never_together", culprits=["a 2.0.0", "b 1.0.0"]):
        store.find("a 1.0.0", "a 2.0.0", "b 1.0.0")


def test_a_version_published_again_is_told_apart_by_its_checksum(index, store):
    first = index.publish("a", "1.0.0")
    index.delete("a")
    index.publish("b", "1.0.0")
    second = index.publish("a", "1.0.0", cksum=OTHER)
    store.sync()
    assert [store.commit(f"a 1.0.0 {checksum}") for checksum in ("", OTHER, "none")] == [first, second, first]
    assert store.commit("a 1.0.0 none", "b 1.0.0") == second
    with fails("never_together"):
        store.find("a 1.0.0", "b 1.0.0")


def test_among_duplicate_lines_any_checksum_counts(index, store):
    index.publish("a", "1.0.0")
    index.publish("a", "1.0.0", cksum=OTHER)
    commit = index.publish("b", "1.0.0")
    store.sync()
    assert store.commit("a 1.0.0", "b 1.0.0") == store.commit(f"a 1.0.0 {OTHER}", "b 1.0.0") == commit


def test_names_and_build_metadata_match_exactly(index, store):
    releases = ["Inflector 1.0.0", "a_b 1.0.0+one", "a_b 1.0.0+two", "test+package 1.0.0"]
    commits = [index.publish(*release.split()) for release in releases]
    store.sync()
    assert [store.commit(release) for release in releases] == commits
    near_misses = ["a-b 1.0.0+one", "a_b 1.0.0", "inflector 1.0.0"]
    with fails("unknown_version", culprits=near_misses):
        store.find(*near_misses, *releases)


def test_a_file_at_a_mixed_case_path_counts_and_its_move_is_no_event(index, store):
    index.files["Ru/st/RustyXML"] = release_line("RustyXML", "0.1.0")
    first = index.commit()
    second = index.publish("RustyXML", "0.2.0")
    index.files["ru/st/rustyxml"] = index.files.pop("Ru/st/RustyXML") + index.files["ru/st/rustyxml"]
    index.files[".github/ci/a"] = index.files["README.md"] = release_line("a", "1.0.0")
    index.commit()
    store.sync()
    assert (store.commit("RustyXML 0.1.0"), store.commit("RustyXML 0.1.0", "RustyXML 0.2.0")) == (first, second)
    assert store.client.backend.index_files(second, ["rustyxml"]) == [index.files["ru/st/rustyxml"]]
    assert [key.rpartition("/")[2] for key in store.contents() if "/shards/" in key] == ["rustyxml"]


def test_a_line_of_2014_is_a_release(index, store):
    commit = index.publish("curl", "0.0.2", ["url||*"])
    store.sync()
    assert store.commit("curl 0.0.2") == commit


def test_the_publish_time_is_a_hint_and_no_filter(index, store):
    commit = index.publish("a", "1.0.0")
    store.sync()
    answer = store.find("a 1.0.0", published=format_time(index.time - 1))
    assert answer["commit"] == commit and "later than the publish time" in answer["warnings"][0]
    assert store.find("a 1.0.0", published="2030-01-01")["warnings"] == []


def test_errors_come_in_the_order_of_what_to_mend_first(index, store):
    index.publish("a", "1.0.0")
    index.delete("a")
    index.publish("b", "1.0.0")
    index.publish("c", "1.0.0")
    store.sync()
    apart, forged = ["a 1.0.0", "b 1.0.0"], f"c 1.0.0 {OTHER}"
    with fails("mirror_behind", culprits=["d 1.0.0"]):
        store.find(*apart, forged, "d 1.0.0", published="2030-01-01")
    with fails("unknown_version", culprits=["d 1.0.0"]):
        store.find(*apart, forged, "d 1.0.0", published="2020-01-01")
    with fails("checksum_mismatch", culprits=["c 1.0.0"]):
        store.find(*apart, forged)


def test_an_empty_store_says_so(store):
    with fails("mirror_empty"):
        store.find("a 1.0.0")


@pytest.mark.parametrize("kind", ["shard", "head"])
@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda data: b"", "damaged"),
        (lambda data: data[:-1], "damaged"),
        (lambda data: b"LP\x03" + data[3:], "has store format 3"),
    ],
)
def test_an_unreadable_object_is_never_taken_for_absence(index, store, kind, harm, cause):
    index.publish("a", "1.0.0")
    store.sync()
    store.overwrite("head" if kind == "head" else store.head.key("shards", "a"), harm)
    with fails("store_unavailable", cause):
        store.find("a 1.0.0")


def test_a_deleted_shard_is_no_unknown_crate(index, store):
    index.publish("a", "1.0.0")
    store.sync()
    store.blobs.delete([store.head.key("shards", "a")])
    with fails("store_unavailable", "shards/a is damaged"):
        store.find("a 1.0.0")


@pytest.mark.parametrize(
    ("package", "first_sentence"),
    [
        ("serde_json 1.0.6", "This lockfile looks newer than the mirror, which lacks 1 of its 2 packages."),
        ("serde_json 0.9.1", "This lockfile looks newer than the mirror"),  # a fix for an older range
        ("serde-json 1.0.5", "The name serde-json is misspelled: the index has serde_json,"),
        ("Serde_Json 1.0.5", "The name Serde_Json is misspelled: the index has serde_json,"),
        (
            "sedre_json 1.0.5",
            "The mirror knows no crate named sedre_json: the name is misspelled, or the crate is new.",
        ),
        ("serde_json 1.0.4", "serde_json 1.0.4 looks mistyped, since the mirror has later versions"),
    ],
)
def test_the_first_sentence_tells_a_newer_lockfile_from_a_misspelling(index, store, package, first_sentence):
    for release in ("serde_json 0.9.0", "serde_json 1.0.5", "a 1.0.0"):
        index.publish(*release.split())
    store.sync()
    with fails("unknown_version", f"^{first_sentence}", culprits=[package]):
        store.find(package, "a 1.0.0")


def test_a_much_newer_lockfile_gets_a_short_message(index, store):
    index.publish("zlib", "1.0.0")
    store.sync()
    with fails("unknown_version", "^This lockfile looks newer than the mirror, which lacks 1,001 of") as caught:
        store.find("zlib 1.1.0", *(f"crate{number} 1.0.0" for number in range(1_000)))
    assert (len(caught.value.message) < 600, len(caught.value.packages)) == (True, 1_001)


def test_a_version_that_has_since_been_removed_or_replaced_is_mentioned(index, store):
    commit = [index.publish(name, "1.0.0") for name in "abc"][-1]
    removal = index.delete("a")
    index.files["1/b"] = release_line("b", "1.0.0", cksum=OTHER)
    replacement = index.commit()
    store.sync()
    answer = store.find("a 1.0.0", "b 1.0.0", "c 1.0.0")
    withdrawn = [(each["name"], each["kind"], each["commit"]) for each in answer["withdrawn"]]
    assert (answer["commit"], withdrawn) == (commit, [("a", "removed", removal), ("b", "replaced", replacement)])
    assert ["a 1.0.0 was removed" in answer["warnings"][0], "another checksum" in answer["warnings"][1]] == [True] * 2
