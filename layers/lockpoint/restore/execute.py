"""Running the user's command against a recipe's index, and checking that its result is the recipe's."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from lockpoint.cargo.lockfile import Lockfile, parse_lockfile
from lockpoint.cargo.names import is_crate_name
from lockpoint.cargo_runner.cargo import Cargo, CargoFailed, Workspace, project_folder
from lockpoint.cargo_runner.index import Host, PinnedIndex, open_index
from lockpoint.cargo_runner.lockfiles import as_in_recipe
from lockpoint.cargo_runner.manifests import crates_named
from lockpoint.cargo_runner.packaging import Packager
from lockpoint.cargo_runner.processes import cleaning_up_on_signals, run_child
from lockpoint.cargo_runner.resolver import Resolver
from lockpoint.errors import LockpointError, Remedy
from lockpoint.recipes.recipe import Recipe
from lockpoint.restore.exec_home import KeptHomes, index_caches
from lockpoint.restore.saving import existing_lockfile, save_file

_OTHER_REVISION = (
    "the workspace's own packages or their dependencies are other ones. Check out the revision that the recipe is for."
)


def path_option(command: Sequence[str], flag: str) -> Path | None:
    parts = [part for argument in command for part in argument.split("=", 1)]
    return Path(parts[parts.index(flag) + 1]) if flag in parts[:-1] else None


def _cargo_arguments(command: Sequence[str]) -> list[str] | None:
    """What follows `cargo` and its toolchain, or None if the command is another program."""
    return [each for each in command[1:] if not each.startswith("+")] if Path(command[0]).stem == "cargo" else None


def cargo_of(host: Host, command: Sequence[str], cargo_command: str | None) -> Cargo:
    if cargo_command is None and Path(command[0]).stem == "cargo":
        toolchain = [each for each in command[1:2] if each.startswith("+")]
        return Cargo([command[0], *toolchain], Path.cwd(), host.environment)
    return Cargo([cargo_command or "cargo"], Path.cwd(), host.environment)


def _workspace_of(cargo: Cargo, command: Sequence[str]) -> Workspace | None:
    try:
        manifest = path_option(command, "--manifest-path")
        return cargo.users_workspace(Path.cwd(), manifest and project_folder(manifest) / "Cargo.toml")
    except LockpointError:
        if not cargo.speaks_sparse:  # the manifests tell which crates its git registry must hold
            raise
        return None


def _preload(cargo: Cargo, workspace: Workspace, index: PinnedIndex, recipe: Recipe | None) -> None:
    """Read index files ahead, in batches. Old Cargo will see only these."""
    lockfile = existing_lockfile(workspace.lockfile)
    names = crates_named(workspace.manifests) | {each.name for each in (lockfile.from_crates_io if lockfile else ())}
    index.load(sorted(filter(is_crate_name, names)))
    if not cargo.speaks_sparse:
        index.load_closure(names)
        with suppress(CargoFailed):  # resolving shows what git dependencies need
            Resolver(cargo, workspace, index).resolve(recipe)


def is_offline(command: Sequence[str]) -> bool:
    return not {"--offline", "--frozen"}.isdisjoint(command)


def _starts_afresh(command: Sequence[str]) -> bool:
    """Whether the command keeps nothing of an existing lockfile."""
    arguments = _cargo_arguments(command) or []
    return arguments[:1] == ["generate-lockfile"] or arguments == ["update"]


def _check_beforehand(
    cargo: Cargo, workspace: Workspace, index: PinnedIndex, recipe: Recipe, command: Sequence[str]
) -> None:
    """Refuse to run a command whose Cargo would lock other versions than the recipe's."""
    lockfile = kept = None if _starts_afresh(command) else existing_lockfile(workspace.lockfile)
    if kept is None and not is_offline(command):
        with suppress(CargoFailed):  # the command will say why, or needs only a part of the workspace
            lockfile = parse_lockfile(as_in_recipe(Resolver(cargo, workspace, index).complete(recipe, None), recipe))
    if lockfile is None or recipe.describes(lockfile):
        return
    is_same_workspace = recipe.fingerprint_of(lockfile).workspace == recipe.expected.workspace
    arguments = _cargo_arguments(command)
    may_package = not is_same_workspace if arguments is None else not {"package", "publish"}.isdisjoint(arguments)
    if may_package and workspace.may_package(recipe, lockfile):
        return  # only the crate will tell
    if kept:
        why = f"{workspace.lockfile} does not lock what the recipe does, and Cargo would keep its versions."
    elif is_same_workspace:
        why = "Cargo would lock other versions or git revisions than the recipe's, since an index cannot force them."
    elif arguments is None:
        return  # a script may change the manifests before it runs Cargo
    else:
        raise LockpointError("not_reproduced", f"The command was not run: {_OTHER_REVISION}")
    raise LockpointError("not_reproduced", f"The command was not run. {why}", remedy=Remedy.RESTORE_FIRST)


class _Results:
    """The workspace's lockfile and the crates that the command packages. Make it before the command runs."""

    def __init__(self, cargo: Cargo, workspace: Workspace, target: Path, index: PinnedIndex, recipe: Recipe) -> None:
        self._cargo, self._workspace, self._target, self._index, self._recipe = cargo, workspace, target, index, recipe
        self._before = self._write_times()

    def _write_times(self) -> dict[Path, int]:
        times = {}
        for file in (*sorted(self._target.glob("package/[!.]*.crate")), self._workspace.lockfile):
            with suppress(OSError):
                times[file] = file.stat().st_mtime_ns
        return times

    def _convert(self, file: Path, lockfile: Lockfile) -> None:
        content = file.read_bytes()
        if file == self._workspace.lockfile:
            matches = self._recipe.describes(lockfile)
            converted = as_in_recipe(content, self._recipe) if matches else content
        else:
            name = next(each.name for each in lockfile.packages if not each.source)
            packager = Packager(self._cargo, self._workspace, name, Path.cwd())
            converted = packager.in_recipe_format(content, self._index, self._recipe)
        if converted != content:
            save_file(file, converted)

    def finish(self) -> bool:
        """Give what the command wrote the recipe's format, and check it. False if there is no lockfile to check.

        The recipe is either of one of the packaged crates, or of the workspace itself.
        """
        written = [file for file, time in self._write_times().items() if time != self._before.get(file)]
        files = dict.fromkeys([*written, self._workspace.lockfile])
        lockfiles = {file: lockfile for file in files if (lockfile := existing_lockfile(file))}
        found = {file: self._recipe.fingerprint_of(each) for file, each in lockfiles.items()}
        expected = self._recipe.expected
        for file in written:
            if file in found and found[file].workspace == expected.workspace:
                self._convert(file, lockfiles[file])
        meant = next((file for file in found if found[file].workspace == expected.workspace), None)
        if found and meant is None:
            message = f"{next(iter(found))} does not lock what the recipe does: {_OTHER_REVISION}"
            raise LockpointError("not_reproduced", message)
        if meant and found[meant] != expected:
            message = (
                f"{meant} does not lock what the recipe does, so do not use what the command made. Cargo keeps the "
                "versions of an existing Cargo.lock, so remove that first. Otherwise the recipe needs more pins."
            )
            raise LockpointError("not_reproduced", message, remedy=Remedy.VERIFY)
        return bool(found)


@cleaning_up_on_signals()
def execute(
    host: Host,
    target: str,
    command: Sequence[str],
    cargo_command: str | None,
    warn: Callable[[str], None],
    strict: bool = False,
) -> int:
    """Run `command`, and return its exit status. With `strict`, it must have asked the index.

    A result that is not the recipe's is an error. So is a failed read of the index, whatever Cargo made of it.
    """
    index, recipe = open_index(host, target)
    cargo = cargo_of(host, command, cargo_command)
    workspace, results = _workspace_of(cargo, command), None
    if workspace:
        _preload(cargo, workspace, index, recipe)
    if workspace and recipe:
        _check_beforehand(cargo, workspace, index, recipe, command)
        results = _Results(cargo, workspace, path_option(command, "--target-dir") or workspace.target, index, recipe)

    with KeptHomes(cargo, index, recipe, Path.cwd(), is_offline(command)).environment(warn) as environment:
        finished = run_child(command, environment)
        asked = bool(index_caches(Path(environment["CARGO_HOME"])))
    if finished.status and finished.received:
        return finished.status
    if finished.status and index.failure:
        raise index.failure
    try:
        is_checked = results is not None and results.finish()
    except LockpointError:
        if not finished.status:
            raise
    if finished.status:
        return finished.status
    if recipe and asked and not is_checked:
        message = (
            "The command left no lockfile here to check against the recipe. Run it in the recipe's workspace. "
            f"To use the index with no check, give the commit in place of the recipe: {index.commit}."
        )
        raise LockpointError("not_reproduced", message)
    if not asked:
        warn("The command never asked the recipe's index, so the recipe had no effect on it.")
    return 1 if strict and not asked else 0
