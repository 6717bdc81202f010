"""Having Cargo package a crate against a recipe's index, with the lockfile in the recipe's format."""

import io
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from lockpoint.cargo.crate_file import read_contents, read_member, replace_member
from lockpoint.cargo.lockfile import MAX_BYTES
from lockpoint.cargo_runner.cargo import Cargo, CargoFailed, Workspace
from lockpoint.cargo_runner.index import PinnedIndex
from lockpoint.cargo_runner.lockfiles import as_in_recipe
from lockpoint.cargo_runner.manifests import crates_named
from lockpoint.cargo_runner.resolver import Resolver, cargo_seeing
from lockpoint.recipes.recipe import Recipe

_SELECTS_PACKAGES = (1, 56)  # the first Cargo with `cargo package --package`
_EXCLUDES_LOCKFILE = (1, 87)  # the first Cargo with `--exclude-lockfile`


def lockfile_in(crate: bytes) -> bytes | None:
    return read_member(io.BytesIO(crate), "Cargo.lock", MAX_BYTES)


@contextmanager
def _temporary_file(path: Path, content: bytes) -> Iterator[None]:
    """Raises `FileExistsError` rather than touch a file that is there."""
    file = path.open("xb")
    try:
        with file:
            file.write(content)
        yield
    finally:
        path.unlink(missing_ok=True)


@dataclass(frozen=True)
class Packager:
    """Runs `cargo package --no-verify`, which builds nothing, for the workspace's package `name`."""

    cargo: Cargo
    workspace: Workspace
    name: str
    folder: Path  # whose Cargo settings apply

    @property
    def manifest(self) -> Path:
        return Path(self.workspace.members[self.name].manifest_path)

    def package(self, index: PinnedIndex, recipe: Recipe | None, *, with_lockfile: bool = True) -> bytes:
        if not self.cargo.speaks_sparse:
            if self.workspace.lockfile.exists():
                Resolver(self.cargo, self.workspace, index).resolve(recipe)  # to load what git dependencies need too
            index.load_closure(crates_named([self.manifest]))
        with (
            tempfile.TemporaryDirectory(prefix="lockpoint-") as target,
            cargo_seeing(self.cargo, index, recipe, self.folder, self.workspace.lockfile) as (_, folder, environment),
        ):
            command = ["package", "--no-verify", "--manifest-path", str(self.manifest), "--target-dir", target]
            if self.cargo.version >= _SELECTS_PACKAGES:  # at the root, it would take the `default-members`
                command += ["--package", self.name]
            if not with_lockfile and self.cargo.version >= _EXCLUDES_LOCKFILE:
                command.append("--exclude-lockfile")
            try:
                self._run(command, folder, environment)
            except CargoFailed as error:
                raise index.failure or error from None
            [crate] = Path(target).glob("package/[!.]*.crate")
            return crate.read_bytes()

    def _run(self, command: list[str], folder: Path, environment: dict[str, str]) -> None:
        """`--allow-dirty` comes second, as with it older Cargo records no revision."""
        try:
            self.cargo.run(command, folder, environment)
        except CargoFailed as error:
            if "not yet committed into git" not in error.said:
                raise
            self.cargo.run([*command, "--allow-dirty"], folder, environment)

    def in_recipe_format(self, crate: bytes, index: PinnedIndex, recipe: Recipe) -> bytes:
        """`crate`, with its lockfile converted to the recipe's format.

        Since 1.68, Cargo takes the format from the workspace's lockfile. So where there is none, Cargo is lent one
        and packages again, which also gives its own compression. Otherwise the archive is rewritten.
        """
        written = lockfile_in(crate)
        if written is None or (wanted := as_in_recipe(written, recipe)) == written:
            return crate
        rewritten = replace_member(crate, "Cargo.lock", wanted)
        if self.cargo.speaks_sparse and self.name in self.workspace.members and not self.workspace.lockfile.exists():
            with suppress(CargoFailed, OSError):  # as when another member needs a later index
                seed = Resolver(self.cargo, self.workspace, index).resolve(recipe)
                with _temporary_file(self.workspace.lockfile, seed):
                    again = self.package(index, recipe)
                if read_contents(again) == read_contents(rewritten):
                    return again
        return rewritten
