"""Reading the two sides of a change from files or git revisions. The new side may be a stranger's."""

import os
from pathlib import Path, PurePath
from typing import IO, TYPE_CHECKING, NamedTuple

from lockpoint.errors import LockpointError
from lockpoint.fixes.manifests import Declared, read_requirements
from lockpoint.inputs.files import lockfiles_under, read_lockfile
from lockpoint.inputs.local import is_encoded_argument, read_input
from lockpoint.inputs.project import project_folder, repository_of, shown
from lockpoint.queries.diff import naming_side
from lockpoint.queries.policy import Policy, policy_for, policy_in_file, read_policy
from lockpoint.review.base import is_broken, moved_from, readable_part
from lockpoint.text import printable

if TYPE_CHECKING:
    from lockpoint.review.revision import Revision

Side = str | os.PathLike[str] | bytes | IO[bytes]

LOCKFILE = "Cargo.lock"


class Proposal(NamedTuple):
    """A change to one lockfile. A side is None where there is no such file."""

    file: str
    old: bytes | None
    new: bytes | None
    policy: Policy
    requirements: tuple[Declared, ...]
    warnings: list[str]


def _checkout_of(folder: Path) -> Path | None:
    """Only `.git` marks one. A change can add the files of a bare repository, but git never checks out that name."""
    return next((each for each in (folder, *folder.parents) if os.path.lexists(each / ".git")), None)


def _revision(side: Side | None) -> "Revision | None":
    """The revision that a side names, or None if it names a file. A pull request can add a file of any name."""
    if not isinstance(side, str) or is_encoded_argument(side) or side.startswith(("/", ".")):
        return None
    if not side.strip():
        raise LockpointError("invalid_request", "A side of the change is empty. Give a file or a git revision.")
    exists, top = os.path.lexists(side), _checkout_of(Path.cwd())
    if top is None or (exists and PurePath(side).suffix == ".lock"):  # git allows no ref of such a name
        return None
    from lockpoint.review.revision import Revision  # it is slow to load

    try:
        revision = Revision(top, side)
    except LockpointError as error:
        if exists:
            return None
        raise LockpointError(error.code, f"There is no file {side[:80]!r}, and {error.message}") from error
    if exists and (not Path(side).is_dir() or any(isinstance(each, Path) for each in lockfiles_under(Path(side)))):
        message = (
            f"{side[:80]!r} is both a path and a git revision. Write ./ before a path, or a colon after a revision."
        )
        raise LockpointError("invalid_request", message)
    return revision


def _path(side: Side | None) -> Path | None:
    """With links resolved in its folder, but not in the file itself."""
    if not isinstance(side, str | os.PathLike) or (isinstance(side, str) and is_encoded_argument(side)):
        return None
    path = Path(side, LOCKFILE) if Path(side).is_dir() else Path(side)
    return path.parent.resolve() / path.name


def _check_inside(side: Side) -> None:
    """What a link leads to could show in a message, and that in a comment on the pull request."""
    if not isinstance(side, str | os.PathLike) or _path(side) is None:
        return
    path = Path(os.path.abspath(Path(side, LOCKFILE) if Path(side).is_dir() else side))  # noqa: PTH100 (it keeps links)
    top = _checkout_of(Path.cwd())
    if top and path.is_relative_to(top) and not Path(os.path.realpath(path)).is_relative_to(top):
        raise LockpointError("invalid_lockfile", f"{shown(path)} is a link that leads out of the repository.")


def _read(name: str, side: Side) -> bytes | None:
    with naming_side(name):
        _check_inside(side)
        return None if _path(side) == Path(os.devnull) else read_input(side)


def _in_revision(name: str, revision: "Revision", path: Path) -> bytes | None:
    if not path.is_relative_to(revision.top):
        message = f"{shown(path)} is outside the git repository, so name the {name} lockfile as REV:PATH."
        raise LockpointError("invalid_request", message)
    data = revision.read(path)
    return None if data is None else _read(name, data)


def _start_of_change(base: "Revision", old: str) -> tuple["Revision", list[str]]:
    """What the checked-out branch is compared with. What its base has gained since it forked is no part of it."""
    if ":" in old:
        return base, []
    if (fork := base.where_head_forked()) is None:
        warning = (
            f"This clone does not show where HEAD forked from {old}, so what {old} has changed since then, "
            "if anything, shows as undone. Fetch more history."
        )
        return base, [warning]
    warning = (
        f"{old} has commits that HEAD lacks, so the old side is their merge base, {fork.id[:12]}. "
        f"To compare with {old} itself, write a colon after it."
    )
    return fork, [warning] if fork.id != base.id else []


def read_proposal(old: Side, new: Side | None = None, policy_file: Path | None = None) -> Proposal:
    """A revision with no path stands for the other side's file, or else for the lockfile of the current project."""
    base, head = _revision(old), _revision(new)
    old_path, new_path = base.lockfile if base else _path(old), head.lockfile if head else _path(new)
    if new is None or (head and not new_path):
        is_in_repository = head and old_path and old_path.name == LOCKFILE and old_path.is_relative_to(head.top)
        new_path = old_path if is_in_repository else project_folder(Path.cwd()) / LOCKFILE
    if base and not old_path:
        is_lockfile = new_path and (new_path.name == LOCKFILE or base.read(new_path) is not None)
        old_path = new_path if is_lockfile else project_folder(Path.cwd()) / LOCKFILE

    start, warnings = base, list[str]()
    if base and old_path == new_path and (not head or new == "HEAD"):
        start, warnings = _start_of_change(base, str(old))

    before = _in_revision("old", start, old_path) if start and old_path else _read("old", old)
    # Only the file that the old revision has can have been deleted. Any other that is missing was misspelled.
    may_be_deleted = base and before is not None and old_path == new_path
    if head and new_path:
        if (after := _in_revision("new", head, new_path)) is None and not may_be_deleted:
            raise LockpointError("invalid_lockfile", f"The new revision has no {shown(new_path)}.")
    elif new_path and may_be_deleted and not os.path.lexists(new_path):
        after = None
    else:
        after = _read("new", (new_path or LOCKFILE) if new is None else new)

    if start and before is None and after and old_path == new_path and (moved := moved_from(start, head, after)):
        old_path, before = moved, _in_revision("old", start, moved)
        warnings.append(f"This lockfile was moved from {printable(shown(moved))}.")
    if start and before is not None and after is not None and is_broken(before):
        before = readable_part(before)  # or else no change could repair it
        warnings.append("The old lockfile is broken, so only the packages that can still be read in it count as old.")

    if base and old_path:
        folders = [each for each in old_path.parents if each.is_relative_to(base.top)]
        policy = read_policy(base.read, folders, policy_in_file(policy_file) if policy_file else None)
    else:
        policy = policy_for(new_path.parent if new_path else None, policy_file)
    requirements: tuple[Declared, ...] = ()
    if new_path and new_path.name == LOCKFILE and not head:
        requirements = tuple(read_requirements(new_path.parent, repository_of(new_path.parent) or new_path.parent))
    return Proposal(shown(new_path) if new_path else LOCKFILE, before, after, policy, requirements, warnings)


def lockfiles_to_review(old: str, new: str | None) -> list[Side | None]:
    """For a revision and a folder, each lockfile under the folder that differs, or else the first. Otherwise `new`."""
    base = _revision(old) if new and os.path.isdir(new) and not _revision(new) else None  # noqa: PTH112
    if base is None or base.lockfile or new is None:
        return [new]
    folder, start = Path(new).resolve(), _start_of_change(base, old)[0]
    # The revision's own count too, so that a change cannot hide one by making its folder look like Cargo's.
    paths = set(start.lockfiles_under(folder))
    for each in lockfiles_under(folder):
        if isinstance(each, Path):
            if _checkout_of(each.parent) == _checkout_of(folder):  # a submodule's would be new in every change
                paths.add(each)
        elif not paths or not each.message.startswith("There is no Cargo.lock"):  # all may have been deleted
            raise each

    def is_same(path: Path) -> bool:
        before = start.read(path)
        is_plain = before is not None and path.is_file() and not path.is_symlink()
        return is_plain and path.stat().st_size == len(before or b"") and path.read_bytes() == before

    ordered = sorted(paths, key=lambda path: (len(path.parts), path))
    changed = [each for each in ordered if not is_same(each)]
    added = (each for each in changed if start.read(each) is None and each.is_file() and not each.is_symlink())
    moved = {moved_from(start, None, read_lockfile(each)) for each in added}
    return [each for each in changed if each not in moved] or [*ordered[:1]] or [new]
