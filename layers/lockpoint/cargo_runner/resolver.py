"""Having Cargo resolve a workspace against a recipe's index, in a scratch folder."""

import os
import secrets
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from lockpoint.cargo.lockfile import Lockfile, Package, PackageId, parse_lockfile
from lockpoint.cargo.lockfile_text import render_lockfile, with_git_references
from lockpoint.cargo.names import CRATES_IO
from lockpoint.cargo.source import is_crates_io
from lockpoint.cargo_runner.cargo import Cargo, CargoFailed, Workspace
from lockpoint.cargo_runner.config import LOCKFILE_PATH, environment_with_home, user_home
from lockpoint.cargo_runner.index import PinnedIndex, serving_files
from lockpoint.cargo_runner.lockfiles import Seeds, as_in_recipe, with_locked_edges
from lockpoint.cargo_runner.manifests import crates_named
from lockpoint.cargo_runner.shadow import shadow_home, shadow_project
from lockpoint.recipes.recipe import Recipe

# `cargo update -p` of a package that nothing needs is the one command with which every Cargo completes a
# lockfile, keeps all else that is in it, and downloads no crate.
_DECOY = PackageId("lockpoint-decoy", "0.0.0", CRATES_IO)

# A recipe's pins are for a Cargo that takes the highest version. These undo the settings that make it take another.
_PREFERRING_HIGHEST = {
    "CARGO_RESOLVER_INCOMPATIBLE_RUST_VERSIONS": "allow",
    "CARGO_UNSTABLE_MINIMAL_VERSIONS": "false",
    "CARGO_UNSTABLE_DIRECT_MINIMAL_VERSIONS": "false",
}


class Redirected(NamedTuple):
    stand_in: Path  # for the project's folder
    folder: Path  # to run Cargo in
    environment: dict[str, str]


@contextmanager
def cargo_seeing(
    cargo: Cargo, index: PinnedIndex, recipe: Recipe | None, project: Path, lockfile: Path | None = None
) -> Iterator[Redirected]:
    """How to run Cargo with the settings of the folder `project`, and with the recipe's index for crates.io.

    Whatever `resolver.lockfile-path` says, Cargo will use `lockfile`, or else the stand-in's Cargo.lock.
    """
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="lockpoint-"))).resolve()
        if cargo.speaks_sparse:
            secret = secrets.token_urlsafe()  # other users of this machine can reach the port
            url = "sparse+" + stack.enter_context(serving_files(partial(index.sparse_file, recipe), secret))
        else:
            index.git_checkout(recipe).write_bare(scratch / "index")
            url = (scratch / "index").as_uri()
        stand_in, folder = shadow_project(project, scratch / "project", url)
        home = shadow_home(user_home(index.host.environment), project, scratch / "home")
        environment = environment_with_home(home, index.host.environment)
        environment[LOCKFILE_PATH] = os.path.relpath(lockfile or stand_in / "Cargo.lock", folder)
        yield Redirected(stand_in, folder, environment)


def _git_manifests(home: Path, lockfile: Lockfile) -> Iterator[Path]:
    """The manifests of the git packages and patches that Cargo checked out on its way to `lockfile`."""
    sources = {each.source for each in (*lockfile.packages, *lockfile.unused_patches)}
    for revision in (source.partition("#")[2] for source in sources if source.startswith("git+")):
        yield from home.glob(f"git/checkouts/*/{revision[:7]}*/**/Cargo.toml")


class Resolver:
    """Runs Cargo on a scratch stand-in for `workspace`, with `index` in place of crates.io."""

    def __init__(
        self, cargo: Cargo, workspace: Workspace, index: PinnedIndex, settings: Mapping[str, str] = {}
    ) -> None:
        self._settings = settings
        self._cargo = cargo
        self._workspace = workspace
        self._index = index
        self._seeds = Seeds(workspace)
        self._load_for_old_cargo(crates_named(workspace.manifests))

    def _load_for_old_cargo(self, names: Iterable[str]) -> None:
        """Cargo before 1.68 gets a git registry, which holds only the files that were loaded before it starts."""
        if not self._cargo.speaks_sparse:
            self._index.load_closure(names)

    def _seed_text(self, recipe: Recipe | None, seed: Lockfile) -> bytes:
        """The seed as any Cargo reads it: in format 3 at most, with git references escaped, and with checksums."""
        packages = {**seed.packages, _DECOY: Package(None)}
        for each, package in seed.packages.items():
            if package.checksum is None and is_crates_io(each.source):
                for checksum in self._index.checksums(each.name, each.version, recipe):
                    packages[each] = package._replace(checksum=checksum)
        seed = seed._replace(format=min(seed.format, 3), packages=packages)
        return render_lockfile(with_git_references(seed, escaped=True))

    def _run(self, recipe: Recipe | None, seed: Lockfile | None) -> bytes:
        with cargo_seeing(self._cargo, self._index, recipe, self._workspace.root) as (root, folder, environment):
            command = ["generate-lockfile"]
            if seed:
                (root / "Cargo.lock").write_bytes(self._seed_text(recipe, seed))
                command = ["update", "--package", _DECOY.name]
            command += ["--manifest-path", str(root / "Cargo.toml")]
            self._cargo.run(command, folder, {**environment, **self._settings})
            text = (root / "Cargo.lock").read_bytes()
            if not self._cargo.speaks_sparse:  # what a git package needs shows only once Cargo has fetched it
                home = Path(environment["CARGO_HOME"])
                self._load_for_old_cargo(crates_named(_git_manifests(home, parse_lockfile(text))))
            return text

    def complete(self, recipe: Recipe | None, seed: Lockfile | None) -> bytes:
        """The lockfile that Cargo makes of `seed`, or of nothing. Old Cargo runs again while it needs more files."""
        while True:
            known, failure = len(self._index.files), None
            try:
                text = self._run(recipe, seed)
            except CargoFailed as error:
                failure = self._index.failure or error
                self._load_for_old_cargo(error.missing_crates)
            if self._cargo.speaks_sparse or len(self._index.files) == known:
                if failure:
                    raise failure
                return text

    def resolve(self, recipe: Recipe | None) -> bytes:
        """The lockfile in the recipe's format. The caller checks whether it is the expected one."""
        if recipe is None:
            return self.complete(None, None)
        first = self._seeds.first(recipe)
        text = as_in_recipe(self.complete(recipe, first), recipe)
        # Cargo ignores the edges of a lockfile that lacks a member's dependency, so edges go into a whole one.
        # One edge can bring in the parent of another, which then takes a further run.
        given: set[PackageId] = set()
        parents = {(edge.parent, edge.parent_version) for edge in recipe.locked_edges}
        while parents:
            lockfile = parse_lockfile(text)
            present = {each for each in lockfile.packages if (each.name, each.version) in parents}
            if present <= given or recipe.describes(lockfile):
                break
            given |= present
            lockfile = lockfile.as_written()
            seed = with_locked_edges(
                lockfile._replace(packages=first.packages | lockfile.packages), recipe.locked_edges
            )
            text = as_in_recipe(self.complete(recipe, seed), recipe)
        return text

    def reproduce(self, recipe: Recipe | None) -> bytes:
        """As `resolve`, but where Cargo's settings prefer other versions than the recipe's, the recipe wins."""
        text = self.resolve(recipe)
        if recipe and not recipe.describes(parse_lockfile(text)):
            again = Resolver(self._cargo, self._workspace, self._index, _PREFERRING_HIGHEST).resolve(recipe)
            return again if recipe.describes(parse_lockfile(again)) else text
        return text
