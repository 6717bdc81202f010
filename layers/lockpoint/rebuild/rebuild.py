"""Checking crates against their sources: one that the user names, or all those of a lockfile."""

import hashlib
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from lockpoint.cargo.lockfile import parse_lockfile
from lockpoint.cargo.lockfile_text import render_lockfile
from lockpoint.cargo.manifest import parse_manifest
from lockpoint.cargo_runner.cargo import Cargo, CargoFailed
from lockpoint.cargo_runner.index import Host, PinnedIndex
from lockpoint.cargo_runner.processes import cleaning_up_on_signals
from lockpoint.errors import LockpointError, first_few, warnings_without
from lockpoint.inputs.crate import CrateRelease, release_text
from lockpoint.queries.answer import Answer
from lockpoint.queries.find import FIND, FindRequest
from lockpoint.rebuild.lockfiles import contradictions, why_not_binding
from lockpoint.rebuild.releases import Input, Listed, read_subject
from lockpoint.rebuild.repackaging import repackaged_verdict
from lockpoint.recipes.recipe import Recipe, fingerprint, parse_recipe
from lockpoint.restore.diagnosis import Unproven
from lockpoint.restore.verify import prove_crate
from lockpoint.sources.check import Checked, check_against_folder, check_against_repository
from lockpoint.sources.checker import Checker, read_release
from lockpoint.sources.downloads import Release
from lockpoint.sources.package import Package
from lockpoint.sources.published import LOCKFILE, MANIFEST, Published, read_published
from lockpoint.sources.verdict import Rebuilt
from lockpoint.text import printable

# What `find` says of a lockfile that no Cargo can have resolved from the index.
_NOT_FROM_THE_INDEX = ("invalid_lockfile", "unknown_version", "checksum_mismatch", "never_together")


@dataclass(frozen=True)
class RebuildReport:
    """One result or one error for each crate of an input."""

    results: list[Rebuilt]
    errors: list[LockpointError]
    warnings: list[str]  # about the input
    is_one_crate: bool = False  # that the user named


class _NamedCrate:
    """Adds to a verdict what only a named crate gets: its place in the index, its lockfile, and `cargo package`."""

    def __init__(self, host: Host, published: Published, cargo_command: str) -> None:
        self._host, self._published, self._cargo_command = host, published, cargo_command
        checksum = hashlib.sha256(published.archive).hexdigest()
        release = CrateRelease(name=published.name, version=published.version, checksum=checksum)
        self._arrival = host.backend.ask(FIND, FindRequest(body=release_text(release)))  # this checks the checksum

    @cached_property
    def _cargo(self) -> Cargo | None:
        """None if there is no Cargo, unless the user named one. A toolchain file here may be the source's."""
        if self._cargo_command == "cargo" and not shutil.which("cargo", path=self._host.environment.get("PATH")):
            return None
        with tempfile.TemporaryDirectory(prefix="lockpoint-") as empty:
            return Cargo([self._cargo_command], Path(empty), self._host.environment)

    def _lockfile_differs(self, result: Rebuilt, why: str) -> Rebuilt:
        line = printable(f"{LOCKFILE}: {' '.join(why.split())}")
        explanations = [line, *result.explanations] if result.passed else [*result.explanations, line]
        result = replace(result, verdict="different", reason=None, lockfile="different", explanations=explanations)
        return replace(result, differences=[*result.differences, LOCKFILE])

    def _resolved_again(self, result: Rebuilt, data: bytes, answer: Answer) -> Rebuilt:
        lockfile, own = parse_lockfile(data), (self._published.name, self._published.version, "")
        if foreign := lockfile.packages.keys() - {*lockfile.from_crates_io, own}:
            return self._lockfile_differs(result, f"it has packages from elsewhere: {first_few(sorted(foreign))}.")
        if not lockfile.from_crates_io:
            if any(parse_manifest(self._published.files[MANIFEST]).dependencies()):
                return self._lockfile_differs(result, "it lacks the manifest's dependencies.")
            return replace(result, lockfile="reproduced")
        problem = "there is no Cargo."
        if self._cargo:
            try:
                with tempfile.NamedTemporaryFile(prefix="lockpoint-") as file:
                    Path(file.name).write_bytes(self._published.archive)
                    proof = prove_crate(self._host, Path(file.name), data, answer, self._cargo.path)
            except LockpointError as error:
                is_unreadable = isinstance(error, CargoFailed) and not error.is_unresolvable
                if error.code == "not_reproduced" and not (is_unreadable or isinstance(error, Unproven)):
                    return self._lockfile_differs(result, error.message)
                if error.code not in ("not_reproduced", "invalid_request", "invalid_lockfile"):
                    raise
                problem = error.message
            else:
                result = replace(result, lockfile="reproduced", cargo=self._cargo.version_text)
                return replace(result, commit=proof.commit, recipe=proof.recipe)
        warning = f"Its {LOCKFILE}, which only `cargo install --locked` uses, was not resolved again: {problem}"
        return replace(result, warnings=[*result.warnings, warning])

    def _with_lockfile(self, result: Rebuilt, package: Package | None, data: bytes) -> Rebuilt:
        hint = self._arrival["committed_at"] if self._arrival["exact"] else None
        try:
            parse_lockfile(data)
            answer = self._host.backend.ask(FIND, FindRequest(body=data, published=hint))
        except LockpointError as error:
            if error.code not in _NOT_FROM_THE_INDEX:
                raise
            return self._lockfile_differs(result, error.message)
        warnings = [*result.warnings, *answer["warnings"]]
        result = replace(result, commit=answer["commit"] or result.commit, recipe=answer["recipe"], warnings=warnings)
        if package and (changes := contradictions(self._published, package)):
            why = f"does not follow the source's {LOCKFILE}: {first_few(changes)}."
            if not (excuse := why_not_binding(self._published, package, self._arrival)):
                return self._lockfile_differs(result, f"it {why}")
            warnings.append(f"The crate's {LOCKFILE} {why} {excuse}")
        return self._resolved_again(result, data, answer) if result.passed else result

    def _recipe(self, result: Rebuilt) -> Recipe | None:
        """A lockfile with no crates.io package has no recipe of its own, but its format still counts."""
        if result.recipe or (data := self._published.files.get(LOCKFILE)) is None:
            return parse_recipe(result.recipe) if result.recipe else None
        lockfile = parse_lockfile(data)
        # With no dependencies, format 2 differs from format 1 only by a blank line.
        is_second = render_lockfile(lockfile._replace(format=2)) == data
        return Recipe(result.commit or "", 2 if is_second else lockfile.format, fingerprint(lockfile))

    def finish(self, checked: Checked) -> Rebuilt:
        result, package = replace(checked.result, commit=self._arrival["commit"]), checked.package
        if (lockfile := self._published.files.get(LOCKFILE)) is not None:
            result = self._with_lockfile(result, package, lockfile)
        if result.passed and package and result.repository is None and self._cargo:
            index, arrival = PinnedIndex(self._host, result.commit or ""), self._arrival["commit"] or ""
            verdict = repackaged_verdict(self._published, package, self._cargo, index, self._recipe(result), arrival)
            result = replace(result, verdict=verdict, cargo=self._cargo.version_text)
        is_own_commit = result.commit == self._arrival["commit"]
        own = (
            warnings_without(self._arrival, "input")
            if is_own_commit
            else warnings_without(self._arrival, "input", "inexact")
        )
        return replace(result, warnings=list(dict.fromkeys([*own, *result.warnings])))


@dataclass(frozen=True)
class Rebuilder:
    host: Host
    checker: Checker
    source: Path | None  # where the user has the source of every crate
    cargo_command: str

    @cleaning_up_on_signals()
    def _named(self, subject: Release | bytes) -> Rebuilt:
        crate = subject if isinstance(subject, bytes) else self.checker.downloads.get(subject)
        published = read_published(crate) if isinstance(subject, bytes) else read_release(subject, crate)
        named, checked = _NamedCrate(self.host, published, self.cargo_command), None
        if self.source or isinstance(subject, bytes):
            try:
                checked = check_against_folder(published, self.source or Path())
            except LockpointError:
                if self.source:
                    raise
        if checked is None or (checked.package is None and not self.source):
            checked = check_against_repository(published, self.checker.repositories)
        return named.finish(checked)

    def one(self, given: Input) -> Rebuilt:
        if isinstance(subject := read_subject(self.host, given), Listed):
            message = "This is not a .crate or NAME@VERSION. `rebuild_all` checks the packages of a lockfile."
            raise LockpointError("invalid_request", message)
        return self._named(subject)

    def all(self, given: Input, progress: Callable[[int, int], object] | None) -> RebuildReport:
        if not isinstance(subject := read_subject(self.host, given), Listed):
            return RebuildReport([self._named(subject)], [], [], is_one_crate=True)
        outcomes = {}
        for release, outcome in self.checker.check_all(subject.releases, self.source):
            outcomes[release] = outcome
            if progress:
                progress(len(outcomes), len(subject.releases))
        in_order = [outcomes[each] for each in sorted(outcomes)]
        errors = [*subject.errors, *(each for each in in_order if isinstance(each, LockpointError))]
        return RebuildReport([each for each in in_order if isinstance(each, Rebuilt)], errors, subject.warnings)
