"""Proving a recipe with real Cargo, and tightening it where the prediction missed."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from msgspec import Struct

from lockpoint.cargo.crate_file import unpack
from lockpoint.cargo.index_file import IndexFile
from lockpoint.cargo.lockfile import Lockfile, PackageId, parse_lockfile
from lockpoint.cargo.names import is_crate_name
from lockpoint.errors import LockpointError, Remedy
from lockpoint.inputs.crate import CrateRelease, crate_release
from lockpoint.inputs.files import read_lockfile
from lockpoint.queries.answer import Answer
from lockpoint.queries.find import FIND, FindRequest
from lockpoint.recipes.predict import Pin, Prediction
from lockpoint.recipes.recipe import Recipe, SolePin, parse_recipe
from lockpoint.restore.cargo import Cargo, Workspace, project_folder
from lockpoint.restore.corrections import IndexAtTime, corrections
from lockpoint.restore.diagnosis import explain, merge_damage, no_recipe
from lockpoint.restore.failures import CargoFailed
from lockpoint.restore.host import Host
from lockpoint.restore.manifests import path_outside
from lockpoint.restore.processes import cleaning_up_on_signals
from lockpoint.restore.registry import CommitIndex
from lockpoint.restore.resolver import Resolver
from lockpoint.restore.tightening import showing_only_locked, tightened
from lockpoint.times import parse_time

MAX_CORRECTIONS = 16  # each one that is tried costs a search and a run of Cargo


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

    index: CommitIndex
    recipe: Recipe
    pins: list[Pin]
    warnings: list[str] = []


def _predict(index: CommitIndex, lockfile: Lockfile) -> Prediction | None:
    """None if the commit lacks a locked release."""
    releases = lockfile.locked_releases
    index.load([each.name.lower() for each in releases])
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
    index = CommitIndex(host, recipe.commit)
    index.load([each.name.lower() for each in expected.from_crates_io])
    yield _Candidate(index, recipe, answer["pins"])
    if error := merge_damage(expected):
        raise error
    start = IndexAtTime(index, parse_time(answer["committed_at"]))
    end = IndexAtTime(CommitIndex(host, answer["mirror"]["head"]), parse_time(answer["mirror"]["head_at"]))
    corrected: set[PackageId] = set()
    for later, packages in islice(corrections(start, end, expected.from_crates_io), MAX_CORRECTIONS):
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
    index, name = CommitIndex(host, answer["mirror"]["head"]), f"{crate.name} {crate.version}"
    content = index.view(None, crate.name.lower()) if is_crate_name(crate.name) else None
    checksums = [line.checksum for line in IndexFile(content or b"").releases(crate.name, crate.version)]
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
