"""Whether a crate's generated Cargo.toml means what its source's manifest does.

Each version of Cargo writes the file in another way. So both manifests are brought to one form, in which all that
Cargo inherits or discovers is written out, and are compared key by key. The rules are those of `prepare_for_publish`
in Cargo's source. Whatever this module does not know is compared as it stands.
"""

import json
import posixpath
import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from lockpoint.sources.package import Package
from lockpoint.sources.published import Published, Table, strings, table
from lockpoint.sources.targets import DISCOVERY, build_scripts, plain_path, respelled, targets_of
from lockpoint.sources.trees import join

Key = tuple[str, ...]

_SECTIONS = ("dependencies", "dev-dependencies", "build-dependencies")
_NOT_PUBLISHED = ("workspace", "patch", "replace")
_MAY_BE_EMPTY = (*_SECTIONS, *DISCOVERY, "target", "features", "profile", "lints", "badges", "hints", "metadata")
_MAX_KEY_LENGTH = 500
_LOCATION = ("path", "base", "git", "branch", "tag", "rev")
_CRATES_IO = ("https://github.com/rust-lang/crates.io-index", "sparse+https://index.crates.io/")
_COPIED = ("readme", "license-file")  # Cargo copies these files into the crate if they lie outside the package
_READMES = ("README.md", "README.txt", "README")
_LISTS = ("authors", "keywords", "categories", "include", "exclude")
_RESOLVERS = {"2015": "1", "2018": "1", "2021": "2", "2024": "3"}  # each edition's default
_DEBUG_LEVELS = {"False": 0, "none": 0, "limited": 1, "True": 2, "full": 2}
_FEATURE_OF_DEPENDENCY = re.compile(r"dep:(.+)|([^/?]+)\??/.+")

# Cargo leaves out a key that it does not know. These are the ones that it has always known, and so must be there.
_TARGET_KEYS = "name|path|crate-type|proc-macro|test|doctest|bench|doc|harness|required-features|edition"
_PROFILE_KEYS = "opt-level|lto|codegen-units|debug|debug-assertions|rpath|panic|overflow-checks|incremental|inherits"
_ALWAYS_KEPT = re.compile(
    r"package\.(name|version|edition|authors|build|links|include|exclude|publish|default-run|description|homepage"
    r"|documentation|readme|keywords|categories|license|license-file|repository|resolver|metadata(\..*)?)"
    r"|(target\..*\.)?(dev-|build-)?dependencies\..*\.(version|package|features|optional|default-features|registry.*)"
    rf"|(lib|(bin|example|test|bench)\..*)\.({_TARGET_KEYS})|profile\..*\.({_PROFILE_KEYS})|features\..*|cargo-features",
    re.DOTALL,
)
# And these are known to every Cargo that writes down the targets that it discovered, which began with 1.80.
_KEPT_SINCE_DISCOVERY = re.compile(r"package\.rust-version|lints\..*|profile\..*\.(strip|split-debuginfo)", re.DOTALL)


class KeyDifference(NamedTuple):
    key: str
    source: str | None  # the value as JSON, or None where that manifest lacks the key
    published: str | None


def _flattened(value: Any, key: Key = ()) -> Iterator[tuple[Key, str]]:
    if value == {} and len(key) == 1 + (key[:1] == ("package",)) and key[-1] not in _MAY_BE_EMPTY:
        yield key, "{}"
    elif isinstance(value, dict):
        for name, inner in value.items():
            yield from _flattened(inner, (*key, name))
    elif value is not None:
        yield key, json.dumps(value, sort_keys=True, default=str, ensure_ascii=False)


def _dependency(written: object) -> object:
    settings = {"version": written} if isinstance(written, str) else written
    if not isinstance(settings, dict):
        return settings
    settings = {"version": "*", **respelled(settings, "default-features")}
    if isinstance(settings["version"], str):
        settings["version"] = re.sub(r"^\^(?=[0-9][^*xX]*$)", "", settings["version"].strip())
    if settings.get("registry-index") in _CRATES_IO:
        del settings["registry-index"]
    if isinstance(features := settings.get("features"), list):
        settings["features"] = sorted(set(map(str, features))) or None
    defaults = (("optional", False), ("default-features", True))
    return settings | {
        key: None for key, usual in defaults if settings.get(key) is usual and "default_features" not in settings
    }


def _platforms(manifest: Table) -> list[Table]:
    """The tables that hold sections of dependencies."""
    return [manifest, *(each for each in table(manifest, "target").values() if isinstance(each, dict))]


def _with_sections(platform: Table) -> Table:
    platform = respelled(platform, *_SECTIONS)
    sections = {key: platform[key] for key in _SECTIONS if isinstance(platform.get(key), dict)}
    return platform | {key: {name: _dependency(each) for name, each in sections[key].items()} for key in sections}


def _profile(settings: object) -> object:
    if not isinstance(settings, dict):
        return settings
    return {
        key: _DEBUG_LEVELS.get(str(value), value) if key == "debug" and not isinstance(value, dict) else _profile(value)
        for key, value in settings.items()
    }


def _lint(setting: object) -> object:
    if isinstance(setting, dict):
        return {key: value for key, value in setting.items() if (key, value) != ("priority", 0)}
    return {"level": setting}


def _meaning(manifest: Table, files: Collection[str]) -> Table:
    """A manifest that inherits nothing, with one spelling for each thing that it can say."""
    package = {key: value for key, value in manifest["package"].items() if key not in DISCOVERY.values()}
    package |= {key: None for key in _LISTS if package.get(key) == []}
    package |= {key: plain_path(package.get(key), files) for key in _COPIED}
    package["readme"] = "README.md" if package["readme"] is True else package["readme"] or None
    package["build"] = build_scripts(manifest, files) or None
    package.setdefault("edition", "2015")
    package.setdefault("resolver", _RESOLVERS.get(str(package["edition"])))
    if isinstance(package.get("description"), str):
        package["description"] = package["description"].replace("\r\n", "\n")
    meaning = _with_sections(manifest) | targets_of(manifest, files) | {"package": package}
    for name, platform in table(manifest, "target").items():
        if isinstance(platform, dict):
            meaning["target"] = meaning["target"] | {name: _with_sections(platform)}
    for tool, lints in table(manifest, "lints").items():
        if isinstance(lints, dict):
            meaning["lints"] = meaning["lints"] | {tool: {name: _lint(each) for name, each in lints.items()}}
    return meaning | {"profile": _profile(manifest.get("profile"))}


def _inherited_dependency(name: str, own: Table, package: Package) -> Table:
    shared = table(package.workspace, "dependencies").get(name)
    if not isinstance(shared, str | dict):
        return own
    merged: Table = {"version": shared} if isinstance(shared, str) else dict(shared)
    wanted = own.get("default-features", own.get("default_features"))
    # A member can turn the default features on. It can turn them off only since edition 2024.
    if wanted is True or (wanted is False and str(package.field("edition") or "") >= "2024"):
        merged["default-features"] = wanted
    features = [*strings(merged.get("features")), *strings(own.get("features"))]
    return merged | {"features": features, "optional": own.get("optional"), "public": own.get("public")}


def _published_sections(platform: Table, package: Package) -> Table:
    """With its dependencies as Cargo publishes them: inherited, and from the registry."""
    result = {key: value for key, value in platform.items() if key.replace("_", "-") not in _SECTIONS}
    for section in _SECTIONS:
        result[section] = {}
        for name, written in table(platform, section if section in platform else section.replace("-", "_")).items():
            settings = written if isinstance(written, dict) else {"version": written}
            if settings.get("workspace") is True:
                settings = _inherited_dependency(name, settings, package)
            if section != "dev-dependencies" or "version" in settings:
                dropped = (*_LOCATION, "registry") if settings.get("registry") == "crates-io" else _LOCATION
                result[section][name] = {key: value for key, value in settings.items() if key not in dropped}
    return result


def _default_readme(package: Package) -> str | None:
    return next((name for name in _READMES if package.tree.file(join(package.folder, name))), None)


def _named_file(package: Package, key: str) -> str | None:
    """The readme or the licence, as a path from the package's folder."""
    is_inherited = isinstance(table(package.manifest, "package").get(key), dict)
    owner, value = package.root if is_inherited else package, package.field(key)
    if key == "readme" and not isinstance(value, str | bool):
        value = _default_readme(owner)
    if not isinstance(value := "README.md" if value is True else value, str):
        return None
    path = value.replace("\\", "/")
    if not is_inherited or path.startswith("/"):
        return path
    above = "/above" * (path.count("..") + 1)  # so that a path out of the source stays one
    return posixpath.relpath(f"{above}/source/{owner.folder}/{path}", f"{above}/source/{package.folder}")


def named_files(package: Package) -> list[str]:
    """The readme and the licence, which Cargo packages wherever they are, as paths from the package's folder."""
    return [posixpath.normpath(path) for key in _COPIED if (path := _named_file(package, key))]


def _workspace_resolver(package: Package) -> object:
    root = package.root
    stated = package.workspace.get("resolver") or root.field("resolver")
    return stated or _RESOLVERS.get(str(root.field("edition") or "2015"))


def _as_published(package: Package) -> Table:
    """The source's manifest, with what it inherits, and without what Cargo never publishes."""
    manifest = _published_sections(package.manifest, package)
    own = {key: package.field(key) for key in package.manifest["package"] if key != "workspace"}
    manifest["package"] = own | {key: _named_file(package, key) for key in _COPIED}
    manifest["target"] = {
        name: _published_sections(table(manifest, "target", name), package) for name in table(manifest, "target")
    }
    if table(manifest, "lints").get("workspace") is True:
        manifest["lints"] = package.workspace.get("lints", manifest["lints"])
    elif "lints" in manifest:
        manifest["lints"] = {tool: lints for tool, lints in table(manifest, "lints").items() if tool != "workspace"}
    return {key: value for key, value in manifest.items() if key not in _NOT_PUBLISHED}


def _allow_for_files(expected: Table, actual: Table, files: Collection[str]) -> None:
    """Cargo 1.80 began to drop targets whose files it does not package. Any Cargo may rename what it copies in."""
    if "lib" not in actual and table(expected, "lib").get("path") not in files:
        expected.pop("lib", None)
    for kind in DISCOVERY.keys() - {"lib"}:
        kept = (name for name, each in expected[kind].items() if name in actual[kind] or str(each.get("path")) in files)
        expected[kind] = {name: expected[kind][name] for name in kept}
    ours, theirs = expected["package"], actual["package"]
    if ours["build"] != theirs["build"]:
        ours["build"] = [each for each in ours["build"] or () if each in files] or None
    for key in _COPIED:
        if ours[key] != theirs[key] and str(ours[key]).startswith("../"):
            ours[key] = posixpath.basename(ours[key])


def _allow_for_features(expected: Table, actual: Table) -> None:
    """Newer Cargo takes the dev-dependencies that it drops out of the features too."""
    names = {name for platform in _platforms(expected) for section in _SECTIONS for name in table(platform, section)}

    def remains(item: str) -> bool:
        match = _FEATURE_OF_DEPENDENCY.fullmatch(item)
        return match is None or (match[1] or match[2]) in names

    for feature, items in table(expected, "features").items():
        written = table(actual, "features").get(feature)
        if isinstance(written, list) and sorted(map(str, written)) in (
            sorted(strings(items)),
            sorted(filter(remains, strings(items))),
        ):
            expected["features"] = expected["features"] | {feature: written}


def compare_manifests(published: Published, package: Package, own_files: Collection[str]) -> list[KeyDifference]:
    """The keys that differ. `own_files` are those of the crate's files that the package's folder has too."""
    expected, actual = _meaning(_as_published(package), own_files), _meaning(published.manifest, published.contents)
    _allow_for_files(expected, actual, own_files)
    _allow_for_features(expected, actual)
    written, ours = published.manifest["package"], expected["package"]
    is_recent = {"build", "readme", "autobins", "autoexamples", "autotests", "autobenches"} <= written.keys()
    if "readme" not in written and "readme" not in package.manifest["package"]:
        ours["readme"] = None  # Cargo before 1.46 looked for none
    # The workspace's resolver is the one that counts. Older Cargo did not always write it down, which matters only
    # to a program, since a library is built with the resolver of whatever depends on it.
    resolver = _workspace_resolver(package)
    if "resolver" in written or is_recent or (resolver != "1" and actual["bin"]):
        ours["resolver"] = resolver
    has_folder = published.folder is not None
    source, crate = dict(_flattened(expected)), dict(_flattened(actual))

    def must_be_there(key: str) -> bool:
        if len(key) > _MAX_KEY_LENGTH:  # the patterns would be slow
            return True
        # `rust-version` came with edition 2021, and before Cargo recorded the package's folder.
        knows_rust_version = key == "package.rust-version" and (str(ours["edition"]) >= "2021" or has_folder)
        return bool(
            _ALWAYS_KEPT.fullmatch(key) or knows_rust_version or (is_recent and _KEPT_SINCE_DISCOVERY.fullmatch(key))
        )

    return [
        KeyDifference(".".join(key), source.get(key), crate.get(key))
        for key in sorted(source.keys() | crate.keys())
        if source.get(key) != crate.get(key) and (key in crate or must_be_there(".".join(key)))
    ]
