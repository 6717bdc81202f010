"""Narrowing a good commit and a bad one down to neighbours, with as few runs of the command as it can.

Only a commit that changes a crate which Cargo asked for can change the lockfile, and most of those do not. So the
search halves the commits that look as if they do, and tries the others only to prove that they make no difference.
"""

from collections.abc import Callable, Sequence

from lockpoint.bisect.cause import Bisected, explain
from lockpoint.bisect.trials import Trial, Trials, check_nothing_aside
from lockpoint.cargo.names import CRATES_IO
from lockpoint.cargo.semver import Version, parse_version
from lockpoint.cargo_runner.cargo import project_folder
from lockpoint.cargo_runner.index import Host, PinnedIndex, open_index
from lockpoint.cargo_runner.processes import cleaning_up_on_signals
from lockpoint.errors import LockpointError, Remedy, first_few
from lockpoint.queries.changes import CHANGES, ChangesRequest, CrateEvent, IndexChange
from lockpoint.queries.commit import COMMIT, STATUS, CommitRequest, StatusRequest
from lockpoint.restore.execute import cargo_of, path_option

Progress = Callable[[str], None]


class _Difference:
    """The crates.io packages that only one of two lockfiles has. If Cargo found no bad lockfile, that is all."""

    def __init__(self, good: Trial, bad: Trial, between: Sequence[IndexChange]) -> None:
        events = (event for each in between for event in each["events"])
        self._withdrawn = {(each["name"], each["version"]) for each in events if each["event"] in ("yanked", "removed")}
        before, after = (set(each.lockfile.packages) if each.lockfile else set() for each in (good, bad))
        self._ranges: dict[tuple[str, tuple[int, ...]], list[Version]] = {}
        for each in before ^ after:
            if each.source == CRATES_IO and (version := parse_version(each.version)):
                self._ranges.setdefault((each.name, version.compatible_range), []).append(version)

    def may_come_from(self, event: CrateEvent) -> bool:
        version = parse_version(event["version"])
        locked = self._ranges.get((event["name"], version.compatible_range)) if version else None
        if not version or not locked or (version.is_prerelease and not any(each.is_prerelease for each in locked)):
            return False
        if len(locked) == 1 or min(locked) <= version <= max(locked):
            return True
        # A higher release that is still on offer, and was not taken, is one that a requirement rules out.
        return version > max(locked) and (event["name"], event["version"]) in self._withdrawn


class _Search:
    def __init__(self, host: Host, trials: Trials, progress: Progress) -> None:
        self._host, self._trials, self._progress = host, trials, progress
        self._listed: set[str] = set()  # the crates whose changes `_changes` has
        self._changes: list[IndexChange] = []  # after the good commit, up to the bad one
        self._skipped: set[str] = set()
        self._has_tried_the_last = False

    def try_at(self, commit: str, at: str) -> Trial:
        trial = self._trials.at(commit)
        if not trial.is_repeat:
            remark = ", since Cargo cannot resolve the project" if trial.failure else ""
            self._progress(f"{at}  {commit[:10]}  {trial.verdict}{remark}")
        return trial

    def list_changes(self, good: str, bad: str) -> None:
        self._listed = set(self._trials.crates)
        request = ChangesRequest(body="\n".join(self._listed).encode(), after=good, until=bad)
        self._changes = self._host.backend.ask(CHANGES, request)["changes"]

    def _next(self, good: Trial, bad: Trial) -> IndexChange | None:
        difference = _Difference(good, bad, self._changes)
        untried = [each for each in self._changes if each["commit"] not in self._skipped]
        likely = [each for each in untried if any(map(difference.may_come_from, each["events"]))]
        # The last likely change should give the bad lockfile itself, so trying it halves nothing.
        if likely and (choice := likely[max(len(likely) - 2, 0) // 2])["commit"] != bad.commit:
            return choice
        others = [each for each in untried if each["commit"] != bad.commit]
        is_first, self._has_tried_the_last = not self._has_tried_the_last, True
        return others[-1 if is_first else len(others) // 2] if others else None

    def narrow(self, good: Trial, bad: Trial) -> tuple[Trial, Trial, IndexChange]:
        """The last good trial, the first bad one, and what its commit did."""
        while True:
            if self._trials.crates != self._listed:
                self.list_changes(good.commit, bad.commit)
            if (change := self._next(good, bad)) is None:
                break
            trial, place = self.try_at(change["commit"], change["at"]), self._changes.index(change)
            if trial.verdict == "good":
                good, self._changes = trial, self._changes[place + 1 :]
            elif trial.verdict == "bad":
                bad, self._changes = trial, self._changes[: place + 1]
            else:
                self._skipped.add(trial.commit)
        if [each["commit"] for each in self._changes] != [bad.commit]:
            raise _undecided(self._changes)
        return good, bad, self._changes[0]


def _undecided(changes: Sequence[IndexChange]) -> LockpointError:
    if not changes:
        message = "No commit of the index explains the difference. A git dependency or the project changed meanwhile."
        return LockpointError("not_reproduced", message)
    events = [event for each in changes for event in each["events"]]
    listed = first_few(f"{each['name']} {each['version']} {each['event']}" for each in events)
    message = (
        f"The command skipped the lockfiles that would decide it. The first bad commit is one of {len(changes)}, from "
        f"{changes[0]['commit']} ({changes[0]['at']}) to {changes[-1]['commit']} ({changes[-1]['at']}): {listed}."
    )
    return LockpointError("not_reproduced", message, [(each["name"], each["version"]) for each in events])


def _commit_of(host: Host, when: str) -> tuple[str, str]:
    """The id and the time of the commit that `when` names."""
    if when.lower() == "head":
        when = host.backend.ask(STATUS, StatusRequest())["head"] or "1970-01-01"  # any moment shows an empty mirror
    found = host.backend.ask(COMMIT, CommitRequest(open_index(host, when)[0].commit))
    return found["commit"], found["committed_at"]


def _wrong_end(trial: Trial, at: str, expected: str, remedy: Remedy | None = None) -> LockpointError:
    outcome = {"good": "the command succeeds", "bad": "the command fails", "skip": "the command skips the lockfile"}
    what = "Cargo cannot resolve the project" if trial.failure else outcome[trial.verdict]
    message = f"As of {at} {what}, so that moment is not {expected}. Give another."
    return LockpointError("not_reproduced", "\n".join(filter(None, [message, trial.failure])), remedy=remedy)


def _refuse_a_gap(host: Host, result: Bisected) -> None:
    """The commit that ends a gap holds all that happened in it, so it is not the cause."""
    for gap in host.backend.ask(STATUS, StatusRequest()).get("gaps", ()):
        if gap["before"] == result["commit"]:
            suspects = [(each["name"], each["version"] or "") for each in result["cause"]]
            message = (
                f"It broke between {gap['after_at']} and {gap['before_at']}, where the mirror has a gap. These "
                f"releases changed meanwhile: {first_few(' '.join(each).strip() for each in suspects)}."
            )
            raise LockpointError("not_judged", message, suspects)


@cleaning_up_on_signals()
def bisect(
    host: Host, good: str, bad: str, command: Sequence[str], cargo_command: str | None, progress: Progress
) -> Bisected:
    """`good` and `bad` are whatever `restore` takes, or `head`. The project is the one that `command` would build."""
    if not command:
        raise LockpointError("invalid_request", "Give the command that tells good from bad.")
    (first, first_at), (last, last_at) = _commit_of(host, good), _commit_of(host, bad)
    cargo, manifest = cargo_of(host, command, cargo_command), path_option(command, "--manifest-path")
    workspace = cargo.users_workspace(project_folder(None), manifest and project_folder(manifest) / "Cargo.toml")
    check_nothing_aside(workspace.lockfile)
    trials = Trials(host, cargo, workspace, command, progress)
    search = _Search(host, trials, progress)
    search.list_changes(first, last)  # this refuses ends in the wrong order before anything is built

    if (oldest := search.try_at(first, first_at)).verdict != "good":
        raise _wrong_end(oldest, first_at, "good")
    if (newest := search.try_at(last, last_at)).verdict != "bad":
        raise _wrong_end(newest, last_at, "bad", Remedy.NEWER_HISTORY if bad == "head" else None)
    result = explain(*search.narrow(oldest, newest), newest, PinnedIndex(host, last), trials.runs)
    _refuse_a_gap(host, result)
    return result
