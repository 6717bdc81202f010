"""History and audit on the real index, against what git alone says."""

import random
from collections import Counter

import pytest

from lockpoint.times import DAY, parse_time
from tests.support.index_log import IndexLog, findings_of, locked_releases, same_events


@pytest.fixture(scope="module")
def log(real):
    return IndexLog(real.index)


def test_the_events_of_random_crates_and_of_every_deleted_one(real, log):
    """Most crates never changed in these nine months, so another 200 come from those that did."""
    chance, crates = random.Random(13), sorted(log.blobs)
    changed = [each for each in crates if len(log.blobs[each]) > 2]
    deleted = [each for each in crates if not all(blob for _, blob in log.blobs[each])]
    seen = Counter()
    for crate in (*chance.sample(crates, 200), *chance.sample(changed, 200), *deleted):
        expected = log.events(crate)
        assert same_events(real.client.history(crate), expected), crate
        seen.update(kind for _, kind, *_ in expected)
    assert seen.keys() >= {"present", "published", "yanked", "unyanked", "removed"}


@pytest.mark.parametrize("at", [None, "2020-04-15T12:00:00Z", "2020-01-01"])
def test_the_findings_of_every_shared_lockfile(real, data, log, at):
    files = [*data.glob("*/*/Cargo.lock"), *data.glob("edge/*.lock")]
    until = log.commit_by(parse_time(at)) if at else log.commits[-1]
    young_after, seen = (parse_time(at) if at else until.time) - 14 * DAY, Counter()
    for file in files:
        expected = log.findings(locked_releases(file.read_bytes()), until, young_after)
        assert findings_of(real.client.audit(file, at=at or "head", min_age="14d")) == expected, file
        assert findings_of(real.client.audit(file, at=at or "head")) == [
            each for each in expected if each[2] != "young"
        ], file
        seen.update(each[2] for each in expected)
    assert len(files) == 83 and seen.keys() >= {"yanked", "young", "unknown", "checksum_mismatch"}
