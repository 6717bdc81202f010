"""Packaging a published crate again from its source, and comparing the two."""

import io
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Literal

from lockpoint.cargo.crate_diff import crate_diff, differing_paths
from lockpoint.cargo.crate_file import MAX_UNPACKED_BYTES, Contents, read_contents
from lockpoint.cargo.lockfile import parse_lockfile
from lockpoint.cargo.lockfile_text import render_lockfile
from lockpoint.cargo_runner.cargo import Cargo, CargoFailed, project_folder
from lockpoint.cargo_runner.index import Host, PinnedIndex
from lockpoint.cargo_runner.packaging import Packaged, Packager, lockfile_in
from lockpoint.cargo_runner.processes import cleaning_up_on_signals
from lockpoint.errors import LockpointError, first_few, warnings_without
from lockpoint.inputs.crate import CrateRelease, crate_release, crate_text, split_crate
from lockpoint.inputs.files import read_path
from lockpoint.queries.answer import Answer
from lockpoint.queries.find import FIND, FindRequest
from lockpoint.rebuild.generated_files import (
    VCS_INFO,
    VcsInfo,
    manifests_mean_the_same,
    only_file,
    stable_cargo_at,
    vcs_info,
)
from lockpoint.rebuild.source_copy import SourceCopy, copy_source, find_package
from lockpoint.recipes.recipe import Recipe, fingerprint, parse_recipe
from lockpoint.restore.verify import prove_crate
from lockpoint.text import printable
from lockpoint.times import parse_time

_NAMED_IN_WARNING = 5


@dataclass(frozen=True)
class Rebuilt:
    name: str
    version: str
    commit: str  # of the index
    recipe: str | None  # None for a crate that locks no crates.io package
    verdict: Literal["identical", "same_contents", "different"]
    differences: list[str]  # paths in the crate
    warnings: list[str]
    diff: str
    package: str  # its folder, from the source's
    cargo: str  # the version that packaged it


@dataclass(frozen=True)
class _Published:
    path: Path
    data: bytes
    release: CrateRelease
    contents: Contents
    lockfile: bytes | None
    arrival: Answer  # of the crate itself in the index
    locked: Answer | None  # for its lockfile

    @property
    def commit(self) -> str:
        return (self.locked and self.locked["commit"]) or self.arrival["commit"] or ""

    @property
    def recipe(self) -> Recipe | None:
        """A lockfile with no crates.io package has no recipe of its own, but its format still counts."""
        if self.lockfile is None:
            return None
        if self.locked and self.locked["recipe"]:
            return parse_recipe(self.locked["recipe"])
        lockfile = parse_lockfile(self.lockfile)
        # With no dependencies, format 2 differs from format 1 only by a blank line.
        second = render_lockfile(lockfile._replace(format=2)) == self.lockfile
        return Recipe(self.commit, 2 if second else lockfile.format, fingerprint(lockfile))


@dataclass(frozen=True)
class _Attempt:
    packaged: Packaged
    recipe: Recipe | None
    warnings: tuple[str, ...] = ()


def _read_published(host: Host, path: Path) -> _Published:
    if path.is_dir():
        raise LockpointError("invalid_request", f"{path} is a folder. Name the published .crate file.")
    data = read_path(path, lambda file: file.read(MAX_UNPACKED_BYTES + 1))
    release = crate_release(io.BytesIO(data))
    itself, rest = split_crate(crate_text(data))  # `find` would ask only about the lockfile, if there is one
    arrival = host.backend.ask(FIND, FindRequest(body=itself or rest))  # this checks the file's SHA-256
    lockfile = rest if itself else None
    hint = arrival["committed_at"] if arrival["exact"] else None
    locked = None if lockfile is None else host.backend.ask(FIND, FindRequest(body=lockfile, published=hint))
    return _Published(path, data, release, read_contents(data), lockfile, arrival, locked)


def _same_graph(first: bytes | None, second: bytes | None) -> bool:
    return bool(first and second and fingerprint(parse_lockfile(first)) == fingerprint(parse_lockfile(second)))


class _Repackaging:
    """Gets a crate from the source, in each of the ways in which Cargo may have come to the published lockfile."""

    def __init__(self, host: Host, cargo: Cargo, published: _Published, source: SourceCopy, scratch: Path) -> None:
        self._host, self._cargo, self._published, self._source = host, cargo, published, source
        self._packager = Packager(cargo, source.workspace, published.release.name, scratch)
        self._index_at = cache(partial(PinnedIndex, host))

    def _package(self, lockfile: bytes | None, index: PinnedIndex, recipe: Recipe | None) -> Packaged:
        self._source.workspace.lockfile.unlink(missing_ok=True)  # first, as it may be a link to another file
        if lockfile is not None:
            self._source.workspace.lockfile.write_bytes(lockfile)
        return self._packager.package(index, recipe, with_lockfile=self._published.lockfile is not None)

    def _matches(self, packaged: Packaged) -> bool:
        return _same_graph(lockfile_in(packaged.crate), self._published.lockfile)

    def _from_source_lockfile(self, recipe: Recipe) -> _Attempt:
        """The workspace's lockfile may hold versions that came after the recipe's commit, but not after the crate."""
        with suppress(CargoFailed):
            if self._matches(packaged := self._package(self._source.lockfile, self._index_at(recipe.commit), recipe)):
                return _Attempt(packaged, recipe)
        at_arrival = self._index_at(self._published.arrival["commit"] or "")
        return _Attempt(self._package(self._source.lockfile, at_arrival, None), recipe)

    def _with_proven_recipe(self) -> _Attempt | None:
        """A predicted recipe can miss a pin, or a later correction of the index. `verify` finds both."""
        path, lockfile, answer = self._published.path, self._published.lockfile, self._published.locked
        assert lockfile is not None and answer is not None
        with suppress(LockpointError):
            recipe = parse_recipe(prove_crate(self._host, path, lockfile, answer, self._cargo.path).recipe)
            if self._matches(packaged := self._package(None, self._index_at(recipe.commit), recipe)):
                return _Attempt(packaged, recipe)
        return None

    def _resolved_afresh(self, recipe: Recipe) -> _Attempt:
        try:
            attempt = _Attempt(self._package(None, self._index_at(recipe.commit), recipe), recipe)
        except CargoFailed as error:
            if error.is_unresolvable and (proven := self._with_proven_recipe()):
                return proven
            raise
        if self._matches(attempt.packaged) or lockfile_in(attempt.packaged.crate) is None:
            return attempt
        return self._with_proven_recipe() or attempt

    def _best_attempt(self, recipe: Recipe) -> _Attempt:
        if self._source.lockfile is None:
            return self._resolved_afresh(recipe)
        # Every Cargo that writes format 4 starts from the workspace's lockfile, for a member too.
        if self._source.lockfile_is_binding or (self._source.checkout and recipe.format >= 4):
            return self._from_source_lockfile(recipe)
        with suppress(CargoFailed):
            if self._matches((attempt := self._from_source_lockfile(recipe)).packaged):
                return attempt
        attempt = self._resolved_afresh(recipe)
        warning = (
            "The source's Cargo.lock does not lead to the published one, so Cargo resolved without it. "
            "Cargo before 1.68 always did that for a workspace member."
        )
        return replace(attempt, warnings=(warning,))

    def run(self) -> _Attempt:
        recipe, lockfile = self._published.recipe, self._published.lockfile
        index = self._index_at(self._published.commit)
        if recipe is None or lockfile is None:
            return _Attempt(self._package(None, index, None), None)
        index.load(each.name for each in parse_lockfile(lockfile).from_crates_io)
        attempt = self._best_attempt(recipe)
        if attempt.recipe is None or lockfile_in(attempt.packaged.crate) == lockfile:
            return attempt
        index = self._index_at(attempt.recipe.commit)
        crate = self._packager.in_recipe_format(attempt.packaged.crate, index, attempt.recipe)
        return replace(attempt, packaged=replace(attempt.packaged, crate=crate))


def _revision_warnings(recorded: VcsInfo, source: SourceCopy, uncommitted: list[str]) -> Iterator[str]:
    if recorded.git is None:
        yield "The crate records no git revision, so nothing shows which one it was published from."
    elif source.checkout is None:
        yield f"The crate was published from revision {recorded.git.sha1}, but the source is not a git checkout."
    elif source.checkout.revision != recorded.git.sha1:
        yield (
            f"The crate was published from revision {recorded.git.sha1}, but the checkout is at "
            f"{source.checkout.revision}."
        )
    if recorded.git and recorded.git.dirty:
        yield "The crate was published with uncommitted changes."
    if source.links_left_out:
        yield printable(f"These links lead out of the source, and were left out: {first_few(source.links_left_out)}.")
    if uncommitted := [path for path in uncommitted if path not in source.links_left_out]:
        more = ", and more" if len(uncommitted) > _NAMED_IN_WARNING else ""
        yield printable(f"The checkout has uncommitted changes: {', '.join(uncommitted[:_NAMED_IN_WARNING])}{more}.")


def _cargo_of_the_time(published: _Published, cargo: Cargo) -> str:
    time = published.arrival["committed_at"] or ""
    major, minor = stable_cargo_at(parse_time(time))
    then = (
        f"Cargo {major}.{minor} was current when the crate was published, on {time[:10]}"
        if published.arrival["exact"]
        else f"The crate was published by {time[:10]}, so with Cargo {major}.{minor} or an older one"
    )
    return f"{then}. This rebuild used Cargo {cargo.version_text}."


def _cargo_warnings(
    published: _Published, crate: bytes, rebuilt: Contents, paths: list[str], cargo: Cargo, scratch: Path
) -> Iterator[str]:
    """Explain the differences that another version of Cargo would account for."""
    advice = _cargo_of_the_time(published, cargo)
    # Until Cargo began to rewrite the manifest, a crate held the original as Cargo.toml.
    original = published.contents.get("Cargo.toml.orig") or published.contents.get("Cargo.toml")
    if "Cargo.toml" in paths and original == rebuilt.get("Cargo.toml.orig"):
        is_plain = only_file(published.contents, "Cargo.toml") is not None
        same = is_plain and manifests_mean_the_same(cargo, published.data, crate, scratch)
        if same:
            yield f"Cargo.toml differs only in how another Cargo writes it. {advice}"
        elif same is None:
            yield f"This Cargo cannot read the published Cargo.toml, so only its text was compared. {advice}"
        else:
            yield f"Cargo.toml differs in its values, though the manifest that it was made from is the same. {advice}"
    if "Cargo.lock" in paths and "Cargo.lock" not in rebuilt:
        yield f"This Cargo puts no Cargo.lock in this crate. Cargo 1.84 and later always do. {advice}"
    elif "Cargo.lock" in paths and _same_graph(published.lockfile, only_file(rebuilt, "Cargo.lock")):
        yield f"Cargo.lock has the same packages, checksums and dependencies, written in another way. {advice}"


def _index_warnings(published: _Published) -> list[str]:
    """What the index's history says of the crate and of its lockfile, without what is beside the point here."""
    if published.arrival["commit"] == published.commit:
        own = warnings_without(published.arrival, "input")
    else:
        own = warnings_without(published.arrival, "input", "inexact")
    return list(dict.fromkeys([*own, *(published.locked["warnings"] if published.locked else ())]))


@cleaning_up_on_signals()
def rebuild(host: Host, crate: Path, source: Path, cargo_command: str) -> Rebuilt:
    published, source = _read_published(host, crate), project_folder(source)
    name, version = published.release.name, published.release.version
    recorded = vcs_info(published.contents)
    manifest = find_package(source, name, version, recorded.path_in_vcs if recorded else None)
    with tempfile.TemporaryDirectory(prefix="lockpoint-") as temporary:
        # Cargo runs outside the source, whose `.cargo` folder and toolchain file could name programs to run.
        scratch = Path(temporary).resolve()
        cargo = Cargo([cargo_command], scratch, host.environment)
        copy = copy_source(cargo, source, manifest, scratch)
        try:
            attempt = _Repackaging(host, cargo, published, copy, scratch).run()
        except CargoFailed as error:
            message = f"{error.message}\n{_cargo_of_the_time(published, cargo)}"
            raise LockpointError(error.code, message) from error
        result = attempt.packaged.crate
        rebuilt = read_contents(result)
        warnings = [*_index_warnings(published), *attempt.warnings]
        warnings += _revision_warnings(recorded or VcsInfo(), copy, attempt.packaged.uncommitted)
        if "Cargo.lock" in rebuilt.keys() - published.contents.keys():
            del rebuilt["Cargo.lock"]
            warnings.append("The published crate has no Cargo.lock, so the one that this Cargo added was left out.")
        # The record of the revision says where the files came from, and the warnings above cover it.
        paths = [path for path in differing_paths(published.contents, rebuilt) if path != VCS_INFO or not recorded]
        warnings += _cargo_warnings(published, result, rebuilt, paths, cargo, scratch)
    has_recipe = published.locked and published.locked["recipe"]
    return Rebuilt(
        name=name,
        version=version,
        commit=attempt.recipe.commit if attempt.recipe else published.commit,
        recipe=str(attempt.recipe) if has_recipe else None,
        verdict="identical" if result == published.data else "different" if paths else "same_contents",
        differences=[printable(path) for path in paths],
        warnings=warnings,
        diff=crate_diff(published.contents, rebuilt, paths),
        package=printable(manifest.parent.relative_to(source).as_posix()),
        cargo=cargo.version_text,
    )
