"""What lockpoint reads from a commit object."""

import re
from typing import NamedTuple

from lockpoint.git.failures import GitFailure

# Stands for the history before a root that says it is a squash, but not of what.
UNNAMED_COMMIT = "0" * 40

_COMMIT = re.compile(rb"tree ([0-9a-f]{40})\n(?:parent ([0-9a-f]{40})\n)?(?:.*+\n)*?committer .*> (\d+)")
_PARENT = re.compile(rb"^parent ([0-9a-f]{40})$", re.MULTILINE)
_USUAL_WORDING = re.compile(rb"^Previous HEAD was ([0-9a-f]{40})\b", re.MULTILINE)
_FULL_ID = re.compile(rb"(?<![0-9a-f])[0-9a-f]{40}(?![0-9a-f])")
_ABBREVIATED_ID = re.compile(rb"\b[0-9a-f]{7,39}\b")
_SQUASH_WORDS = re.compile(rb"collaps|squash|compact|snapshot|truncat|previous (head|tip|commit|history)")


class GitCommit(NamedTuple):
    tree: str
    parent: str | None  # the first
    time: int


def parse_commit(commit: str, content: bytes) -> GitCommit:
    match = _COMMIT.match(content)
    if match is None:
        raise GitFailure(f"The index's object {commit} is not a commit.")
    tree, parent, time = match.groups()
    return GitCommit(tree.decode(), parent.decode() if parent else None, int(time))


def parents_of(content: bytes) -> list[str]:
    return [parent.decode() for parent in _PARENT.findall(content.partition(b"\n\n")[0])]


class SquashClaim(NamedTuple):
    """What a root's message says about the history before it."""

    commits: list[str]  # the full ids that it names
    abbreviations: list[str]
    sounds_like_a_squash: bool


def squash_claim(content: bytes) -> SquashClaim:
    message = content.partition(b"\n\n")[2]
    if usual := _USUAL_WORDING.search(message):
        return SquashClaim([usual[1].decode()], [], True)
    message = message.lower()
    commits, abbreviations = (
        [found.decode() for found in dict.fromkeys(pattern.findall(message))] for pattern in (_FULL_ID, _ABBREVIATED_ID)
    )
    # Digits alone may be a date, and letters alone a word.
    names_a_commit = bool(commits) or any(not each.isdigit() and not each.isalpha() for each in abbreviations)
    return SquashClaim(commits, abbreviations, names_a_commit or bool(_SQUASH_WORDS.search(message)))
