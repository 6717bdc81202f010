"""Proving a recipe with real Cargo, and tightening it where the prediction missed."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from msgspec import Struct

from lockpoint.cargo.crate_file import unpack
from lockpoint.cargo.index_entry import resolution_key
from lockpoint.cargo.index_file import IndexFile, lines_by_version
from lockpoint.cargo.lockfile import Lockfile, PackageId, parse_lockfile
from lockpoint.cargo.names import is_crate_name
from lockpoint.cargo_runner.cargo import Cargo, CargoFailed, Workspace, project_folder
from lockpoint.cargo_runner.index import Host, PinnedIndex
from lockpoint.cargo_runner.manifests import path_outside
from lockpoint.cargo_runner.processes import cleaning_up_on_signals
from lockpoint.cargo_runner.resolver import Resolver
from lockpoint.errors import LockpointError, Remedy
from lockpoint.inputs.crate import CrateRelease, crate_release
from lockpoint.inputs.files import read_lockfile
from lockpoint.queries.answer import Answer
from lockpoint.queries.find import FIND, FindRequest
from lockpoint.recipes.predict import Pin, Prediction
from lockpoint.recipes.recipe import Recipe, SolePin, parse_recipe
from lockpoint.restore.diagnosis import explain, merge_damage, no_recipe
from lockpoint.restore.tightening import showing_only_locked, tightened
from lockpoint.times import format_time, parse_time

MAX_CORRECTIONS = 16  # each one that is tried costs a search and a run of Cargo


class _IndexAtTime(Struct, frozen=True):
    index: PinnedIndex
    time: int

    def resolution_keys(self, packages: list[PackageId]) -> dict[PackageId, list[bytes]]:
        self.index.load(each.name for each in packages)
        lines = (lines_by_version(self.index.files[p.name.lower()] or b"").get(p.version, []) for p in packages)
        return {package: list(map(resolution_key, raws)) for package, raws in zip(packages, lines, strict=True)}


def _corrections(
    start: _IndexAtTime, end: _IndexAtTime, packages: list[PackageId]
) -> Iterator[tuple[PinnedIndex, list[PackageId]]]:
    """Each commit after `start`, up to `end`, that changed some of the packages' lines, and which. Oldest first.

    `find` matches a release by its checksum, but Cargo also reads its dependencies and features, which crates.io has
    sometimes corrected afterwards. This halves the time between two commits, so it misses a change that was undone.
    """
    before, after = start.resolution_keys(packages), end.resolution_keys(packages)
    changed = [each for each in packages if before[each] != after[each]]
    if not changed:
        return
    if end.time - start.time <= 1:
        yield end.index, changed
        return
    time, host = (start.time + end.time) // 2, start.index.host
    commit = host.backend.commit_at(format_time(time))
    known = (each.index for each in (start, end) if each.index.commit == commit)
    middle = _IndexAtTime(next(known, None) or PinnedIndex(host, commit), time)
    yield from _corrections(start, middle, changed)
    yield from _corrections(middle, end, changed)


@dataclass(frozen=True)
class Verdict:
    """A recipe from which Cargo did write the same packages, checksums and edges."""

    recipe: str
    commit: str
    identical: bool  # byte for byte
    pins: list[Pin]
    warnings: list[str]
    listed: bool | None = None  # True for a `.crate`, since the index must list that very file


class _Candidate(Struct):
    """A predicted recipe, and the index at its commit."""

    index: PinnedIndex
    recipe: Recipe
    pins: list[Pin]
    warnings: list[str] = []


def _predict(index: PinnedIndex, lockfile: Lockfile) -> Prediction | None:
    """None if the commit lacks a locked release."""
    releases = lockfile.locked_releases
    index.load(each.name for each in releases)
    files = {each.name: IndexFile(index.files[each.name.lower()] or b"") for each in releases}
    for each, checksum in releases.items():
        if not any(checksum in (None, line.checksum) for line in files[each.name].releases(each.name, each.version)):
            return None
    return Prediction(lockfile, files, index.commit)


def _candidates(host: Host, answer: Answer, expected: Lockfile) -> Iterator[_Candidate]:
    """The recipe that `find` predicts, and then one for each later commit that corrected a locked release's line."""
    if answer["recipe"] is None or answer["committed_at"] is None:
        raise no_recipe("this lockfile has no crates.io package.")
    recipe = parse_recipe(answer["recipe"])
    index = PinnedIndex(host, recipe.commit)
    index.load(each.name for each in expected.from_crates_io)
    yield _Candidate(index, recipe, answer["pins"])
    if error := merge_damage(expected):
        raise error
    start = _IndexAtTime(index, parse_time(answer["committed_at"]))
    end = _IndexAtTime(PinnedIndex(host, answer["mirror"]["head"]), parse_time(answer["mirror"]["head_at"]))
    corrected: set[PackageId] = set()
    for later, packages in islice(_corrections(start, end, expected.from_crates_io), MAX_CORRECTIONS):
        corrected.update(packages)
        if prediction := _predict(later, expected):
            warning = (
                f"The earliest commit with every package is {recipe.commit}, but the recipe needs a later one. "
                f"The index has since corrected what it says of {', '.join(map(str, sorted(corrected)))}."
            )
            yield _Candidate(later, prediction.recipe(), prediction.pins, [warning])


def _strictest(resolver: Resolver, recipe: Recipe, expected: Lockfile) -> tuple[Recipe, bytes | CargoFailed]:
    """Add pins until Cargo's result matches, or no more would help. Returns the last recipe, and what came of it."""
    while True:  # each round adds to a finite set of pins, or ends
        try:
            result: bytes | CargoFailed = resolver.resolve(recipe)
        except CargoFailed as error:
            if not error.is_unresolvable:
                raise
            # Old Cargo cannot see a version behind another that differs only in `+build`.
            result, stricter = error, showing_only_locked(recipe, expected, error.missing_crates)
        if isinstance(result, bytes):
            got = parse_lockfile(result)
            stricter = recipe if recipe.describes(got) else tightened(recipe, expected, got)
        if stricter == recipe:
            return recipe, result
        recipe = stricter


def _added_pins(recipe: Recipe) -> list[Pin]:
    added = {(pin.name, pin.version) for pin in recipe.versions if SolePin(pin.name) in recipe.sole}
    added |= {(edge.name, edge.version) for edge in recipe.locked_edges}
    return [Pin(name=name, version=version, reason="verified", by=None) for name, version in sorted(added)]


def _prove(host: Host, cargo: Cargo, workspace: Workspace, original: bytes, answer: Answer) -> Verdict:
    expected = parse_lockfile(original)
    for candidate in _candidates(host, answer, expected):
        resolver = Resolver(cargo, workspace, candidate.index)
        recipe, result = _strictest(resolver, candidate.recipe, expected)
        got = result if isinstance(result, CargoFailed) else parse_lockfile(result)
        if not isinstance(got, CargoFailed) and recipe.describes(got):
            pins, warnings = [*candidate.pins, *_added_pins(recipe)], [*answer["warnings"], *candidate.warnings]
            return Verdict(str(recipe), recipe.commit, result == original, pins, warnings)
    raise explain(resolver, recipe, expected, got)


def _check_listed(host: Host, crate: CrateRelease, answer: Answer) -> None:
    """Raise an error unless the newest index lists the file's checksum for its release."""
    index, name = PinnedIndex(host, answer["mirror"]["head"]), f"{crate.name} {crate.version}"
    checksums = index.checksums(crate.name, crate.version) if is_crate_name(crate.name) else []
    if not checksums:
        message = (
            f"The index, as of {answer['mirror']['head_at']}, does not list {name}: it was deleted, or is newer, or "
            "was never published. To prove only its lockfile, unpack it and verify the folder."
        )
        raise LockpointError("unknown_version", message, [(crate.name, crate.version)], remedy=Remedy.NEWER_HISTORY)
    if crate.checksum not in checksums:
        message = (
            f"This file is not the one that the index lists for {name}: its SHA-256 is {crate.checksum}, and the "
            f"listed checksum is {checksums[-1]}. Download it again before you trust it."
        )
        raise LockpointError("checksum_mismatch", message, [(crate.name, crate.version)])


def _lockfile_of(crate: Path) -> bytes:
    text = read_lockfile(crate)
    parse_lockfile(text)
    if crate.stat().st_size == len(text) and crate.read_bytes() == text:
        raise LockpointError(
            "invalid_request", "A lockfile alone cannot be verified. Give its project's folder, or a .crate."
        )
    return text


def prove_crate(host: Host, crate: Path, lockfile: bytes, answer: Answer, cargo_command: str) -> Verdict:
    """Prove a recipe for the lockfile in a `.crate`. `answer` is what `find` says of that lockfile."""
    with tempfile.TemporaryDirectory(prefix="lockpoint-") as scratch, crate.open("rb") as file:
        folder = Path(scratch).resolve() / "target" / "package" / "crate"  # Cargo looks for no workspace above this
        unpack(file, folder)
        if path_outside(folder, folder):
            message = "This .crate's manifest names a path outside it, which `cargo package` never writes."
            raise LockpointError("invalid_lockfile", message)
        cargo = Cargo([cargo_command], folder, host.environment)
        workspace = cargo.workspace(folder)
        if workspace.root != folder:
            message = "This .crate's manifest names a workspace elsewhere, which `cargo package` never writes."
            raise LockpointError("invalid_lockfile", message)
        return _prove(host, cargo, workspace, lockfile, answer)


@cleaning_up_on_signals()
def verify(host: Host, path: Path | None, cargo_command: str) -> Verdict:
    """Prove a recipe for the lockfile of a project or a `.crate`. Nothing else in a `.crate` is reproduced."""
    if path is None or path.name in ("Cargo.toml", "Cargo.lock") or path.is_dir():
        folder = project_folder(path)
        cargo = Cargo([cargo_command], folder, host.environment)
        workspace = cargo.users_workspace(folder)
        lockfile = read_lockfile(workspace.lockfile)
        return _prove(host, cargo, workspace, lockfile, host.backend.ask(FIND, FindRequest(body=lockfile)))
    lockfile = _lockfile_of(path)
    answer = host.backend.ask(FIND, FindRequest(body=lockfile))
    with path.open("rb") as file:
        _check_listed(host, crate_release(file), answer)
    return replace(prove_crate(host, path, lockfile, answer, cargo_command), listed=True)
