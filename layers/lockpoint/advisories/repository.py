"""Reading a git repository in the layout of rustsec/advisory-db.

An advisory's `date` is often long before anyone could read it, so the times here are those of commits.
"""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from lockpoint.advisories.advisory import Advisory, Period, parse_advisory
from lockpoint.cargo.names import is_crate_name
from lockpoint.git.commits import GitCommit
from lockpoint.git.failures import GitFailure
from lockpoint.git.protocol import Fetch
from lockpoint.urls import redact

if TYPE_CHECKING:  # it is slow to load, and a query on a mirror does not need it
    from lockpoint.git.upstream import Upstream

RUSTSEC = "https://github.com/rustsec/advisory-db"
NO_ADVISORIES = "none"  # as a location

_ENTRY = re.compile(rb"[0-7]+ [^\0]+\0.{20}", re.DOTALL)
_FOLDER, _FILE = b"40000 ", b"100"  # how their modes start
# A draft has the id RUSTSEC-0000-0000 until a later commit gives it its own.
_ADVISORY_FILE = re.compile(r"(?!\.|README\.|RUSTSEC-0000-0000).+\.(?:md|toml)", re.DOTALL)


class Database(NamedTuple):
    time: int  # of the newest commit
    history_from: int | None  # the time of the oldest commit that was read, unless that is the first
    advisories: list[Advisory]


def _ids(entries: set[bytes], mode: bytes) -> dict[str, str]:
    """The object of each folder or each file among a tree's entries, by name."""
    chosen = (each for each in entries if each.startswith(mode))
    return {each[:-21].partition(b" ")[2].decode(errors="replace"): each[-20:].hex() for each in chosen}


class _Ledger:
    """Every advisory that the commits so far have had, and when each stood."""

    def __init__(self) -> None:
        self._advisories: dict[tuple[str, str], Advisory] = {}  # by the file's folder and its name less the ending
        self._unreadable: dict[tuple[str, str], Advisory] = {}
        self._first_seen: dict[str, int | None] = {}

    def change(self, folder: str, name: str, data: bytes | None, time: int | None) -> None:
        """Note that a file was written or deleted. One that became unreadable goes on counting as it last read."""
        key = folder, name.rpartition(".")[0]
        before = self._advisories.get(key)
        self._unreadable.pop(key, None)
        try:
            advisory, stands = (before, False) if data is None else parse_advisory(name, data)
        except ValueError as error:
            title = f"crates/{folder}/{name} cannot be read: {error}"[:500]
            self._unreadable[key] = Advisory(
                id=key[1], crate=folder, kind="advisory_unreadable", title=title, periods=(Period(time),)
            )
            self._first_seen.setdefault(key[1], time)
            return
        if advisory is None:
            return
        first_seen = self._first_seen.setdefault(advisory.id, time)
        periods = list(before.periods) if before else []
        stood = bool(periods) and periods[-1].until is None
        if stands and not stood:
            was_only_renamed = bool(periods) and periods[-1].until == time
            periods.append(Period(periods.pop().since if was_only_renamed else time if before else first_seen))
        elif stood and not stands:
            periods[-1] = Period(periods[-1].since, time)
        self._advisories[key] = replace(advisory, periods=tuple(periods))

    def advisories(self) -> list[Advisory]:
        return sorted([*self._advisories.values(), *self._unreadable.values()], key=lambda each: (each.id, each.kind))


class AdvisoryRepository:
    """A folder or an http(s) URL. Nothing is opened until it is asked."""

    def __init__(self, location: str, connect: Callable[[str], "Upstream"]) -> None:
        self.name = redact(location) if "://" in location else str(Path(location).absolute())
        self._location, self._connect = location, connect
        self._upstream: Upstream | None = None

    @property
    def upstream(self) -> "Upstream":
        self._upstream = self._upstream or self._connect(self._location)
        return self._upstream

    def close(self) -> None:
        if self._upstream:
            self._upstream.close()

    def tip(self) -> str:
        branches = self.upstream.branches()
        if tip := branches.get("HEAD") or branches.get("main") or branches.get("master"):
            return tip
        raise GitFailure(f"{self.name} has no `main` branch.")

    def _entries(self, tree: str | None) -> set[bytes]:
        return set(_ENTRY.findall(self.upstream.read(tree))) if tree else set()

    def _commits(self, tip: str, with_history: bool) -> list[GitCommit]:
        """The first-parent history, oldest first. A shallow clone's stops early."""
        commits = [self.upstream.commit(tip)]
        while with_history and (parent := commits[-1].parent) and self.upstream.holds(parent):
            commits.append(self.upstream.commit(parent))
        return commits[::-1]

    def _changed_files(self, old: set[bytes], new: set[bytes]) -> Iterator[tuple[str, str, str | None]]:
        """The folder, name and new blob of each file that differs between two states of `crates`. Deletions first."""
        gone, come = _ids(old - new, _FOLDER), _ids(new - old, _FOLDER)
        for folder in filter(is_crate_name, sorted(gone.keys() | come.keys())):
            before, after = (_ids(self._entries(side.get(folder)), _FILE) for side in (gone, come))
            for name in (*sorted(before.keys() - after.keys()), *sorted(after)):
                if before.get(name) != after.get(name) and _ADVISORY_FILE.fullmatch(name):
                    yield folder, name, after.get(name)

    def read(self, tip: str, with_history: bool) -> Database:
        """Every advisory. Without history, none has a time at which it became known."""
        upstream, ledger = self.upstream, _Ledger()
        upstream.fetch(Fetch([tip], depth=None if with_history else 1))
        commits = self._commits(tip, with_history)
        cut_off = commits[0] if commits[0].parent else None
        tree, entries, folders = None, set[bytes](), {}
        for commit in commits:
            folders = _ids(self._entries(commit.tree), _FOLDER)
            if folders.get("crates") != tree:
                tree = folders.get("crates")
                old, entries = entries, self._entries(tree)
                for folder, name, blob in self._changed_files(old, entries):
                    data = upstream.read(blob) if blob else None
                    ledger.change(folder, name, data, None if commit is cut_off else commit.time)
        upstream.forget()
        advisories = ledger.advisories()
        is_new_and_empty = all(name.startswith(".") or name == "rust" for name in folders)
        if not is_new_and_empty and all(each.kind == "advisory_unreadable" for each in advisories):
            raise GitFailure(f"{self.name} is not an advisory database: no file crates/NAME/ID.md in it can be read.")
        return Database(commits[-1].time, cut_off.time if cut_off else None, advisories)
