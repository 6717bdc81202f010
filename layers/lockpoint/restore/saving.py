"""The user's lockfile on disk: reading it, and replacing it so that a failure leaves the old one as it was."""

import secrets
import shutil
from contextlib import suppress
from pathlib import Path

from lockpoint.cargo.lockfile import Lockfile, parse_lockfile
from lockpoint.errors import Code, LockpointError, is_out_of_space
from lockpoint.inputs.files import read_lockfile


def file_error(what: str, error: OSError) -> LockpointError:
    code: Code = "disk_full" if is_out_of_space(error) else "invalid_request"
    return LockpointError(code, f"{what}: {error.strerror}.")


def _replace(path: Path, data: bytes) -> None:
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        draft.write_bytes(data)
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


def save_file(path: Path, data: bytes) -> None:
    """Replace the file at `path` in one step. It keeps its permissions, and a link to it stays a link."""
    try:
        if path.exists() and not path.is_file():  # a pipe or a device, such as /dev/stdout
            path.write_bytes(data)
        else:
            _replace(path.resolve(), data)
    except OSError as error:
        raise file_error(f"Cannot write {path}", error) from error


def existing_lockfile(path: Path) -> Lockfile | None:
    """The lockfile at `path`, or in the `.crate` there. None if there is none that can be read."""
    try:
        return parse_lockfile(read_lockfile(path))
    except LockpointError:
        return None
