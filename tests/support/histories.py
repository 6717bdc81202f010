"""Random index histories, and the right answers for them by brute force over real git."""

import functools
import json
import random

from lockpoint import LockpointError
from lockpoint.apps.demo.made_up_index import made_up_checksum, release_line
from lockpoint.cargo.names import index_path
from tests.support.indexes import git
from tests.support.stores import names

CRATES = ["a", "Bb", "ccc", "dd-dd", "dd_dd"]
VERSIONS = ["0.1.0", "1.0.0", "1.0.0+x", "1.1.0-rc.1"]
CHECKSUMS = ["1" * 64, "2" * 64]


def _change_a_file(index, chance):
    name, version = chance.choice(CRATES), chance.choice(VERSIONS)
    path = index_path(name)
    lines = [json.loads(line) for line in index.files.pop(path, b"").splitlines()]
    action = chance.choices(["publish", "yank", "delete", "delete crate", "shuffle"], [12, 4, 3, 1, 1])[0]
    if action == "publish":  # also again, with another checksum or beside the old line
        lines = [line for line in lines if line["vers"] != version or chance.random() < 0.3]
        lines.append(json.loads(release_line(name, version, cksum=chance.choices(CHECKSUMS, [4, 1])[0])))
    elif action == "yank" and lines:
        line = chance.choice(lines)
        line["yanked"] = not line["yanked"]
    elif action == "shuffle":
        chance.shuffle(lines)
    elif action.startswith("delete"):
        lines = [line for line in lines if line["vers"] != version and action == "delete"]
    if lines:
        index.files[path] = "".join(json.dumps(line) + "\n" for line in lines).encode()


def grow(index, chance, steps):
    for _ in range(steps):
        kind = chance.choices(["commit", "merge", "squash", "changing squash"], [20, 2, 2, 1])[0]
        mainline = index.tip
        if kind != "squash":
            for _ in range(chance.choice([1, 1, 3])):
                _change_a_file(index, chance)
        if chance.random() < 0.1:
            index.time -= chance.randrange(20_000)  # clocks disagree
        if kind.endswith("squash"):
            index.squash()
        else:
            side = index.commit()
            if kind == "merge":
                _change_a_file(index, chance)
                index.commit("Merge", parents=[mainline, side])


def random_lockfiles(seed, count):
    chance = random.Random(seed)
    pairs = [(name, version) for name in CRATES for version in VERSIONS]
    return [
        [
            f"{n} {v} {chance.choices([*CHECKSUMS, 'none'], [4, 1, 3])[0]}"
            for n, v in chance.sample(pairs, chance.randint(1, 3))
        ]
        for _ in range(count)
    ]


@functools.cache
def _parsed(file):
    return [json.loads(line) for line in (file or b"").splitlines()]


class Truth:
    """Every first-parent commit across squashes, oldest first, with all its files."""

    def __init__(self, repository):
        self.commits, self.times, self.files = [], {}, {}
        tip = "master"
        while tip:
            rows = git(repository, "log", "--first-parent", "--format=%H %ct", tip).decode().splitlines()
            self.times.update({row[:40]: int(row[41:]) for row in rows})
            self.commits[:0] = [row[:40] for row in reversed(rows)]
            message = git(repository, "log", "-1", "--format=%B", self.commits[0]).decode()
            tip = message.partition("Previous HEAD was ")[2][:40]
        wanted = [(commit, name) for commit in self.commits for name in CRATES]
        batch = "".join(f"{commit}:{index_path(name)}\n" for commit, name in wanted)
        output = git(repository, "cat-file", "--batch", input=batch.encode())
        for key in wanted:
            header, _, output = output.partition(b"\n")
            self.files[key] = None
            if not header.endswith(b"missing"):
                size = int(header.split()[2])
                self.files[key], output = output[:size], output[size + 1 :]

    def _lines(self, commit, name, version, checksum="none"):
        lines = _parsed(self.files[commit, name])
        return [line for line in lines if line["vers"] == version and checksum in ("none", line["cksum"])]

    def answer(self, packages, first=None, last=None):
        commits = self.commits[
            self.commits.index(first or self.commits[0]) : self.commits.index(last or self.commits[-1]) + 1
        ]
        locked = sorted([*each.split(), made_up_checksum(*each.split()[:2])][:3] for each in packages)
        for code, width in (("unknown_version", 2), ("checksum_mismatch", 3)):
            if absent := [p for p in locked if not any(self._lines(commit, *p[:width]) for commit in commits)]:
                return {"error": code, "culprits": [" ".join(p[:2]) for p in absent]}
        for before, commit in zip([None, *commits], commits, strict=False):
            if all(self._lines(commit, *p) for p in locked):
                exact = before is not None or commit == self.commits[0]
                arrived = [p for p in locked if exact and not (before and self._lines(before, *p))]
                return {
                    "commit": commit,
                    "exact": exact,
                    "decided_by": [" ".join(p[:2]) for p in arrived],
                    "yanked": [" ".join(p[:2]) for p in locked if self._lines(commit, *p)[-1]["yanked"]],
                }
        return {"error": "never_together"}


def outcome(ask):
    """An answer or error in `Truth`'s form."""
    try:
        answer = ask()
    except LockpointError as error:
        culprits = {} if error.code == "never_together" else {"culprits": [" ".join(each) for each in error.packages]}
        return {"error": error.code, **culprits}
    return {key: answer[key] for key in ("commit", "exact")} | {k: names(answer[k]) for k in ("decided_by", "yanked")}
