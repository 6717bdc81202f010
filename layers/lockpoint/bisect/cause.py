"""What `bisect` answers: the cause, the path by which it came in, and the command that holds it back."""

from typing import TypedDict

from lockpoint.bisect.trials import Trial
from lockpoint.cargo.changes import PackageChange, changed_packages
from lockpoint.cargo.index_entry import dependencies_of
from lockpoint.cargo.index_file import IndexFile
from lockpoint.cargo.lockfile import Lockfile, PackageId
from lockpoint.cargo.names import CRATES_IO
from lockpoint.cargo.semver import parse_version
from lockpoint.cargo_runner.index import PinnedIndex
from lockpoint.fixes.releases import allows
from lockpoint.inputs.inventory import inventory_of, path_to
from lockpoint.queries.changes import CrateEvent, IndexChange


class Cause(TypedDict):
    name: str
    version: str | None  # None if the commit only rewrote the crate's lines
    event: str
    via: list[str]


class Changed(TypedDict):
    name: str
    old: str | None
    new: str | None


class Bisected(TypedDict):
    commit: str  # the first bad one
    at: str
    cause: list[Cause]
    changes: list[Changed]  # from the last good lockfile to the first bad one
    runs: int
    good: str  # a commit that gives the last good lockfile
    unresolvable: str | None  # what Cargo said, if it found no resolution at the first bad commit
    hold: list[list[str]]  # the commands that hold the cause back


def _via(name: str, version: str | None, trials: list[Trial]) -> list[str]:
    """The path to that release in either lockfile, or else to another release of the crate."""
    inventories = [inventory_of(each.lockfile) for each in trials if each.lockfile]
    found = [(each, inventory) for inventory in inventories for each in inventory.releases if each.name == name]
    if not found:
        return []
    package, inventory = min(found, key=lambda pair: pair[0].version != version)
    return path_to(package, inventory.dependents())


def _relevant(events: list[CrateEvent], changes: list[PackageChange], good: Trial) -> list[CrateEvent]:
    """One commit can change many releases. Those that entered or left the lockfile are the ones that count."""
    moved = {each[:2] for change in changes for each in (change.old, change.new) if each}
    locked = {each[:2] for each in good.lockfile.packages} if good.lockfile else set()
    chosen = ([each for each in events if (each["name"], each["version"]) in known] for known in (moved, locked))
    return next(filter(None, chosen), events)


def _is_compatible(first: PackageId, second: PackageId) -> bool:
    versions = parse_version(first.version), parse_version(second.version)
    return (first.name, first.source) == (second.name, second.source) and (
        len({each and each.compatible_range for each in versions}) == 1
    )


def _can_move(package: PackageId, version: str, lockfile: Lockfile, index: PinnedIndex) -> bool:
    """Whether its dependents on crates.io allow `version` in its place. A later release of one may ask for more."""
    now, wanted = parse_version(package.version), parse_version(version)
    dependents = (each for each in lockfile.from_crates_io if package in lockfile.packages[each].dependencies)
    lines = (raw for each in dependents for raw in IndexFile(index.view(None, each.name) or b"").lines(each.version))
    stated = [each.req for raw in lines for each in dependencies_of(raw) if each.crate == package.name]
    return bool(now and wanted and all(allows(each, wanted) for each in stated if allows(each, now)))


def _update(event: CrateEvent, changes: list[PackageChange], newest: Trial, index: PinnedIndex) -> list[str] | None:
    """The `cargo update` that undoes an event in the lockfile of the bad end, if there is one."""
    package = PackageId(event["name"], event["version"], CRATES_IO)
    change = next((each for each in changes if package in (each.old, each.new)), None)
    if not (change and change.old and change.new and newest.lockfile) or event["event"] in ("removed", "replaced"):
        return None
    now = next((each for each in newest.lockfile.packages if _is_compatible(each, change.new)), None)
    if not (now and _can_move(now, change.old.version, newest.lockfile, index)):
        return None
    return ["cargo", "update", "-p", f"{now.name}@{now.version}", "--precise", change.old.version]


def explain(good: Trial, bad: Trial, commit: IndexChange, newest: Trial, index: PinnedIndex, runs: int) -> Bisected:
    """`newest` is the trial at the bad end, whose lockfile the user has today, and `index` is as of then."""
    changes = changed_packages(good.lockfile.packages, bad.lockfile.packages) if good.lockfile and bad.lockfile else []
    events = _relevant(commit["events"], changes, good)
    causes: list[tuple[str, str | None, str]] = [(each["name"], each["version"], each["event"]) for each in events]
    updates = [update for each in events if (update := _update(each, changes, newest, index))]
    return {
        "commit": commit["commit"],
        "at": commit["at"],
        "cause": [
            {"name": name, "version": version, "event": event, "via": _via(name, version, [bad, good])}
            for name, version, event in causes or [(crate, None, "rewritten") for crate in commit["crates"]]
        ],
        "changes": [
            {"name": name, "old": old.version if old else None, "new": new.version if new else None}
            for name, old, new in changes
        ],
        "runs": runs,
        "good": good.commit,
        "unresolvable": bad.failure,
        "hold": updates if events and len(updates) == len(events) else [["lockpoint", "restore", good.commit]],
    }
