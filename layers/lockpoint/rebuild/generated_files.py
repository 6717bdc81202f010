"""The files that `cargo package` generates, and how they vary with Cargo's version."""

import io
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated

import msgspec
import tomli_w
from msgspec import Meta, Struct

from lockpoint.cargo.crate_file import Contents, unpack
from lockpoint.cargo_runner.cargo import Cargo
from lockpoint.cargo_runner.manifests import path_outside
from lockpoint.errors import LockpointError
from lockpoint.toml import parse_toml

VCS_INFO = ".cargo_vcs_info.json"

_RUST_1_1 = datetime(2015, 6, 25, tzinfo=UTC)
_RELEASE_INTERVAL = timedelta(weeks=6)

# Cargo's versions spell these differently, or write out what others leave implied. `cargo metadata` has their meaning.
_TARGET_TABLES = ("lib", "bin", "example", "test", "bench")
_DEPENDENCY_TABLES = (
    "dependencies",
    "dev-dependencies",
    "dev_dependencies",
    "build-dependencies",
    "build_dependencies",
)
_DISCOVERY_KEYS = ("autolib", "autobins", "autoexamples", "autotests", "autobenches", "build", "readme")
_DEBUG_LEVELS = {"False": 0, "none": 0, "limited": 1, "True": 2, "full": 2}


class _Git(Struct, forbid_unknown_fields=True):
    sha1: Annotated[str, Meta(pattern=r"\A[0-9a-f]{40,64}\Z")]
    dirty: bool = False


class VcsInfo(Struct, forbid_unknown_fields=True):
    git: _Git | None = None
    path_in_vcs: Annotated[str, Meta(max_length=1000)] | None = None


def only_file(contents: Contents, path: str) -> bytes | None:
    """The bytes at `path`, if the crate has one regular file there."""
    entries = contents.get(path, ())
    return entries[0].data if len(entries) == 1 and entries[0].kind == "file" else None


def vcs_info(contents: Contents) -> VcsInfo | None:
    """The crate's record of its git revision. It is empty if there is none, and None if Cargo never wrote it so."""
    if VCS_INFO not in contents:
        return VcsInfo()
    try:
        return msgspec.json.decode(only_file(contents, VCS_INFO) or b"", type=VcsInfo)
    except (ValueError, RecursionError):
        return None


def stable_cargo_at(time: int) -> tuple[int, int]:
    """The newest stable Rust at that time, by the six-week release schedule. Cargo ships with it."""
    return 1, max(0, 1 + (datetime.fromtimestamp(time, UTC) - _RUST_1_1) // _RELEASE_INTERVAL)


class _Target(Struct, frozen=True, order=True):
    src_path: str
    kind: tuple[str, ...]
    name: str
    crate_types: tuple[str, ...]
    edition: str = ""
    required_features: tuple[str, ...] = msgspec.field(name="required-features", default=())


class _Meaning(Struct):
    """What Cargo makes of the parts of a manifest that have several spellings."""

    targets: list[_Target]
    dependencies: list[object]
    features: dict[str, list[str]]
    readme: str | None = None


class _Metadata(Struct):
    packages: tuple[_Meaning]


def _with_debug_levels(profiles: object) -> object:
    """Newer Cargo writes a profile's `debug` as a number."""
    if not isinstance(profiles, dict):
        return profiles
    return {
        key: _DEBUG_LEVELS.get(str(value), value) if key == "debug" else _with_debug_levels(value)
        for key, value in profiles.items()
    }


def _meaning(cargo: Cargo, crate: bytes, folder: Path) -> tuple[_Meaning, dict[str, object]]:
    """What Cargo reads from a crate's manifest, and all of its other keys."""
    unpack(io.BytesIO(crate), folder)
    if path_outside(folder, folder):
        raise ValueError("the manifest leads out of the crate")
    manifest = folder / "Cargo.toml"
    document = parse_toml(manifest.read_text("utf-8-sig"))
    package = document["package"] = document.get("package") or document.pop("project")
    if package.get("readme") is False:  # Cargo before 1.46 cannot read this
        del package["readme"]
        manifest.write_text(tomli_w.dumps(document), "utf-8")
    [meaning] = msgspec.json.decode(cargo.metadata(folder.parent, manifest), type=_Metadata).packages
    meaning.dependencies.sort(key=repr)
    meaning.targets = sorted(
        msgspec.structs.replace(
            each,
            src_path=str(Path(each.src_path).relative_to(folder)),
            name=each.name if "bin" in each.kind else each.name.replace("-", "_"),
        )
        for each in meaning.targets
        if Path(each.src_path).exists()  # newer Cargo drops an example or test whose file it did not package
    )
    rest = {
        key: document[key] for key in document.keys() - {*_TARGET_TABLES, *_DEPENDENCY_TABLES, "target", "features"}
    }
    rest["package"] = {key: value for key, value in package.items() if key not in _DISCOVERY_KEYS and value != []}
    rest["profile"] = _with_debug_levels(rest.get("profile"))
    return meaning, {key: value for key, value in rest.items() if value}


def manifests_mean_the_same(cargo: Cargo, published: bytes, rebuilt: bytes, scratch: Path) -> bool | None:
    """Whether the two crates' manifests give the same targets, dependencies, features and settings.

    None if this Cargo cannot read one of them.
    """
    scratch = scratch / "target" / "package"  # Cargo's search for a workspace stops there
    with suppress(LockpointError, OSError, ValueError, KeyError, AttributeError):
        return _meaning(cargo, published, scratch / "published") == _meaning(cargo, rebuilt, scratch / "rebuilt")
    return None
