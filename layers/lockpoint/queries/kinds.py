"""The kinds of finding, with their order and wording. The command line, the page and the alerts all use this table."""

from enum import Enum
from typing import NamedTuple


class Wording(NamedTuple):
    title: str
    grave: bool = True  # otherwise it is common, and shown as a caution
    when: str = "since"  # introduces the finding's time
    # Whether only an ignore that names this kind accepts it, so that accepting a yank cannot hide a later attack.
    must_be_named: bool = False
    is_notice: bool = False  # it fails no run, unless the policy denies it
    may_go_back: bool = False  # the release itself is at fault, so an earlier one is a fix too
    has_fix: bool = True  # whether another release is sought for it


class FindingKind(Enum):
    """The gravest first. A reply carries a kind's name."""

    malicious = Wording("Malicious", must_be_named=True, may_go_back=True)
    checksum_mismatch = Wording("The index did not have this checksum", must_be_named=True)
    replaced = Wording("Replaced: it now has another checksum", must_be_named=True, may_go_back=True)
    removed = Wording("Deleted from the index", must_be_named=True, may_go_back=True)
    suspicious = Wording("Looks like a takeover", when="published", must_be_named=True, has_fix=False)
    source_changed = Wording("Its source changed", must_be_named=True, has_fix=False)
    source_differs = Wording("Differs from its repository", must_be_named=True, has_fix=False)
    source_not_allowed = Wording("From a source that the policy does not allow", must_be_named=True, has_fix=False)
    vulnerable = Wording("Vulnerable")
    advisory_unreadable = Wording("Has an advisory that cannot be read", has_fix=False)
    unknown = Wording("Not in the index's known history")
    source_unverified = Wording("Has no source to compare with", grave=False, must_be_named=True, has_fix=False)
    yanked = Wording("Yanked", grave=False, may_go_back=True)
    young = Wording("Younger than the minimum age", grave=False, when="arrived", may_go_back=True)
    unusual = Wording("Has one sign of a takeover", grave=False, when="published", is_notice=True, has_fix=False)
    build_script = Wording("Runs a build script", grave=False, is_notice=True, has_fix=False)
    proc_macro = Wording("Is a procedural macro", grave=False, is_notice=True, has_fix=False)
    repository_changed = Wording("Names another repository", grave=False, is_notice=True, has_fix=False)
    unsound = Wording("Unsound", grave=False, is_notice=True)
    unmaintained = Wording("Unmaintained", grave=False, is_notice=True)
    notice = Wording("Has a notice", grave=False, is_notice=True)


WORDINGS = {kind.name: kind.value for kind in FindingKind}


def wording(kind: str) -> Wording:
    """A newer lockpoint may send a kind that this one does not know, which counts as grave."""
    return WORDINGS.get(kind) or Wording(kind, must_be_named=True)


def rank(kind: str) -> int:
    """A key that sorts the gravest first."""
    return list(WORDINGS).index(kind) if kind in WORDINGS else -1
