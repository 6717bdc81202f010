"""Scratch stand-ins for a workspace and for Cargo's home, in which Cargo can write and harm nothing.

They are made of symbolic links, which Cargo does not resolve. So members, `../` dependencies, settings and toolchain
files are where it expects them. Nothing is copied, so not even SIGKILL can leave a copy of a token behind.
"""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import tomli_w

from lockpoint.cargo_runner.config import CONFIG_NAMES, SOURCE, config_name, is_found_from, replacing_crates_io

_DOWNLOADS = ("registry", ".global-cache", ".global-cache-journal")


def _link_entries(real: Path, stand_in: Path, left_out: Collection[Path]) -> None:
    stand_in.mkdir()
    with suppress(PermissionError, FileNotFoundError):
        for entry in real.iterdir():
            if entry not in left_out:
                (stand_in / entry.name).symlink_to(entry)


def _shadow(folder: Path, scratch: Path, left_out: Collection[Path]) -> Path:
    """Make the folders from `/` down to `folder` in `scratch`, with links to everything else in them."""
    way = [*reversed(folder.parents), folder]
    for real in way:
        _link_entries(real, scratch / real.relative_to(folder.anchor), {*way, *left_out})
    return scratch / folder.relative_to(folder.anchor)


def shadow_home(home: Path, folder: Path, scratch: Path) -> Path:
    """A home with the user's settings, credentials and git checkouts, for a Cargo that runs as if in `folder`."""
    home = Path(os.path.normpath(home))
    names = [*_DOWNLOADS, *(CONFIG_NAMES if is_found_from(folder, home) else ())]
    return _shadow(home, scratch, [home / name for name in names])


def shadow_project(root: Path, scratch: Path, index_url: str) -> tuple[Path, Path]:
    """A stand-in for `root` without its Cargo.lock, and a folder to run Cargo in.

    That folder's settings outrank all of the user's, and replace crates.io with `index_url`.
    """
    if (root / ".cargo").is_dir():
        stand_in = _shadow(root / ".cargo", scratch, [root / "Cargo.lock"]).parent
        folder = stand_in / ".cargo" / SOURCE
    else:  # a new folder in the root could match `members = ["*"]`
        stand_in = _shadow(root, scratch, [root / "Cargo.lock"])
        folder = stand_in.with_name(f".{SOURCE}")
        _link_entries(root, folder, [root / ".cargo"])  # for a version manager, which may pick Cargo by a file there
    (folder / ".cargo").mkdir(parents=True)
    config = tomli_w.dumps({"source": replacing_crates_io(index_url)})
    (folder / ".cargo" / config_name(index_url)).write_text(config, "utf-8")
    return stand_in, folder
