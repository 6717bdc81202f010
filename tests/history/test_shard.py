"""A shard is decoded in parts, which must say what the whole does."""

from hypothesis import given
from hypothesis import strategies as st

from lockpoint.apps.demo.made_up_index import dependency, release_line
from lockpoint.cargo.semver import parse_version
from lockpoint.history.codec import Decoder
from lockpoint.history.objects.lines import BaseFile, CrateLines, blob_id, split
from lockpoint.history.objects.shard import Shard, ShardAt, derive_shard

VERSIONS = ["0.1.0", "1.0.0-rc.1", "1.0.0", "1.0.0+a", "1.0.0+b", "1.0.1", "1.0.10", "11.0.0", "2.0.0+a"]
# Text that looks like the shard's own JSON.
AWKWARD = st.sampled_from(["plain", '"1.0.0":[[', "1.0.1", ":[[", "},[", '",[{', "\\", "é"])


@given(st.dictionaries(st.sampled_from(VERSIONS), AWKWARD), st.permutations(VERSIONS), st.booleans())
def test_versions_asked_for_in_any_order_agree_with_the_whole_json(published, asked, malformed):
    content = b"not JSON\n" * malformed + b"".join(
        release_line("a", version, [dependency(text, "*"), dependency(text, text)], cksum=text)
        for version, text in published.items()
    )
    derived = derive_shard("key", "a", CrateLines("", {"1/a": BaseFile("1/a", blob_id(content), split(content))}))
    shard, (whole, commits) = Shard("key", derived.data), Decoder(object)("key", derived.data)
    for version in asked:
        stored = [[line[1] for line in event[3]] for event in whole.get(version, [])]
        assert [[line.checksum for line in event.lines] for event in shard.events(version)] == stored
        if version in published:
            floor = parse_version(version.partition("+")[0])
            higher = [each for each in whole if each != version and parse_version(each) >= floor]
            assert list(ShardAt(shard, 0).offered_from("a", version)) == higher
    assert shard.events(f',[{{"{next(iter(whole), "")}') == []
    assert (list(shard.versions), shard.malformed, shard.size) == (list(whole), commits, derived.size)
