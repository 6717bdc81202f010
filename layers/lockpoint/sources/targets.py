"""The targets and build script that Cargo finds for a manifest, by the rules of `targets.rs` in its source."""

import posixpath
import re
from collections.abc import Collection, Iterator

from lockpoint.sources.published import Table, strings, table

_FOLDERS = {"bin": "src/bin", "example": "examples", "test": "tests", "bench": "benches"}
DISCOVERY = {
    "lib": "autolib",
    "bin": "autobins",
    "example": "autoexamples",
    "test": "autotests",
    "bench": "autobenches",
}


def respelled(settings: Table, *keys: str) -> Table:
    """With `-` in place of the older `_` in these keys. If the two spellings disagree, both stay."""
    result = dict(settings)
    for key in keys:
        old = key.replace("-", "_")
        if old != key and old in result and result.setdefault(key, result[old]) == result[old]:
            del result[old]
    return result


def plain_path(path: object, files: Collection[str]) -> object:
    """A path as Cargo 1.80 writes it. A publisher on Windows may have written it with backslashes."""
    if not isinstance(path, str):
        return path
    return posixpath.normpath(path if posixpath.normpath(path) in files else path.replace("\\", "/"))


def _inferred(kind: str, package_name: str, files: Collection[str]) -> Iterator[tuple[str, str]]:
    if kind == "bin" and "src/main.rs" in files:
        yield package_name, "src/main.rs"
    pattern = re.compile(rf"{_FOLDERS[kind]}/([^./][^/]*)(?:\.rs|/main\.rs)")
    yield from ((match[1], match[0]) for match in map(pattern.fullmatch, files) if match)


def _legacy_paths(kind: str, name: str, has_library: bool) -> list[str]:
    """Where edition 2015 also looks for a target that names no path."""
    if kind == "bin":
        return [*([] if has_library else [f"src/{name}.rs"]), "src/main.rs", "src/bin/main.rs"]
    return [f"src/{name}.rs"] if kind == "lib" or kind == name == "bench" else []


def _complete(target: Table, paths: list[str], files: Collection[str]) -> Table:
    """With its path, which is the first of `paths` that exists if it names none."""
    target = respelled(target, "crate-type", "proc-macro")
    path = plain_path(target.get("path", next((each for each in paths if each in files), None)), files)
    return {key: value for key, value in {**target, "path": path}.items() if (key, value) != ("required-features", [])}


def _others(kind: str, manifest: Table, files: Collection[str], has_library: bool) -> Iterator[Table]:
    package, declared = table(manifest, "package"), manifest.get(kind)
    is_2015 = package.get("edition", "2015") == "2015"
    inferred = list(_inferred(kind, package["name"], files))
    paths_by_name = {name: [path] for name, path in inferred}
    listed = [each if isinstance(each, dict) else {"name": each} for each in declared or ()]
    for target in listed:
        name = str(target.get("name"))
        legacy = _legacy_paths(kind, name, has_library) if is_2015 else []
        yield _complete({"name": "", **target}, [*paths_by_name.get(name, ()), *legacy], files)
    if package.get(DISCOVERY[kind], declared is None or not is_2015) is not False:
        names = {str(each.get("name")) for each in listed}
        paths = {posixpath.normpath(str(each.get("path"))) for each in listed}
        yield from ({"name": name, "path": path} for name, path in inferred if name not in names and path not in paths)


def targets_of(manifest: Table, files: Collection[str]) -> Table:
    """The manifest's `lib`, and its other targets by kind and name, each with its name and path written out."""
    package, found = table(manifest, "package"), {}
    if "lib" in manifest or (package.get("autolib") is not False and "src/lib.rs" in files):
        library = {"name": package["name"].replace("-", "_"), **table(manifest, "lib")}
        legacy = _legacy_paths("lib", library["name"], True) if package.get("edition", "2015") == "2015" else []
        found["lib"] = _complete(library, ["src/lib.rs", *legacy], files)
    if not isinstance(manifest.get("lib", {}), dict):
        found["lib"] = {"?": manifest["lib"]}
    for kind in _FOLDERS:
        found[kind] = {}
        if not isinstance(manifest.get(kind, []), list):
            found[kind]["?"] = {"value": manifest[kind]}
            continue
        for number, target in enumerate(_others(kind, manifest, files, "lib" in found)):
            name = str(target.get("name"))
            found[kind][f"{name} ({number})" if name in found[kind] else name] = target
    return found


def build_scripts(manifest: Table, files: Collection[str]) -> list[str]:
    build = table(manifest, "package").get("build", "build.rs" in files)
    written = ["build.rs"] if build is True else [] if build is False else build if isinstance(build, list) else [build]
    return [str(plain_path(each, files)) for each in written]


def is_proc_macro(manifest: Table) -> bool:
    library = respelled(table(manifest, "lib"), "crate-type", "proc-macro")
    return library.get("proc-macro") is True or "proc-macro" in strings(library.get("crate-type"))
