"""Comparing a crate with one package in one source."""

import posixpath
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field

from lockpoint.cargo.crate_diff import crate_diff
from lockpoint.cargo.crate_file import ArchiveMember, Contents
from lockpoint.errors import first_few
from lockpoint.git.failures import Absent
from lockpoint.sources.manifests import KeyDifference, compare_manifests, named_files
from lockpoint.sources.package import Package
from lockpoint.sources.published import (
    LOCKFILE,
    MANIFEST,
    ORIGINAL,
    VCS_INFO,
    Published,
    Table,
    line_end_variants,
    read_manifest,
    table,
)
from lockpoint.sources.roles import Roles, left_out
from lockpoint.sources.trees import FolderTree, join
from lockpoint.sources.verdict import Unverified

_SHOWN_FILES = 50
_SHOWN_BYTES = 16 << 20
_SHOWN_KEYS = 20
_NAMED_PATHS = 5
_MAX_VALUE_LENGTH = 120
_GIT_FILE = re.compile(rb"gitdir: (\.\./)+(\.git/)?(worktrees/[\w.-]{1,60}/)?modules/[\w./-]{1,200}\r?\n")
_PLAIN_FOLDER = re.compile(r"[\w./-]{0,100}")

_CHANGED = "Changed"
_ADDED = "Not in the source"
_UNTRACKED = "Not tracked by git in the source"
_NOT_CHECKED_OUT = "In a submodule that the source has not checked out (run `git submodule update --init`)"
_LEFT_OUT = "Left out of the crate"
_SUBMODULE_LEFT_OUT = "A submodule that the publisher had not checked out"
_LINE_ENDS = "Only the line ends differ"
_LINK_AS_TEXT = "A link that was published as a text file, as from a checkout on Windows"
_IRREGULAR = "A link, a set-user-id file or another entry that Cargo does not write"
_FOREIGN_TEXT = "Holds text that Cargo did not write there"
_STRIPPED = "Dev-dependencies were taken out before publishing, as release tools do"
_OTHER_VERSION = "Only the version differs from the source's"


@dataclass
class Comparison:
    package: Package
    differences: dict[str, str] = field(default_factory=dict)  # the cause for each path, the most urgent first
    harmless: dict[str, str] = field(default_factory=dict)  # the same, for what cannot change the build
    keys: list[KeyDifference] = field(default_factory=list)
    origins: dict[str, str] = field(default_factory=dict)  # where the source has each path of the crate
    unverified: Unverified | None = None  # why a submodule could not be compared

    @property
    def passed(self) -> bool:
        return not self.differences and not self.unverified

    def explanations(self) -> list[str]:
        def value(text: str | None) -> str:
            return "absent" if text is None else text[:_MAX_VALUE_LENGTH] + "..." * (len(text) > _MAX_VALUE_LENGTH)

        lines: dict[str, list[str]] = defaultdict(list)
        for path, cause in self.differences.items():
            if path == MANIFEST and self.keys:
                for key, source, published in self.keys[:_SHOWN_KEYS]:
                    lines[MANIFEST].append(f"{value(key)} is {value(published)}, and {value(source)} in the source")
            else:
                lines[cause].append(path)
        for path, cause in self.harmless.items():
            lines[f"{cause}, which cannot change the build"].append(path)
        return [
            f"{cause}: {items}."
            for cause, listed in lines.items()
            for items in (listed if cause == MANIFEST else [first_few(listed, _NAMED_PATHS)])
        ]

    def diff(self, published: Published) -> str:
        """The files that differ, as a unified diff. This is the only step that fetches them."""
        tree = self.package.tree
        paths = [path for path in self.differences if not (path == MANIFEST and self.keys)]
        origins = {path: self.origins[path] for path in paths[:_SHOWN_FILES] if path in self.origins}
        with suppress(Unverified, Absent):
            tree.prepare(origins.values())
            source: Contents = {}
            for path, origin in origins.items():
                source[path] = (ArchiveMember("file", tree.read(origin)),)
                if sum(len(each.data) for (each,) in source.values()) > _SHOWN_BYTES:
                    paths = paths[: paths.index(path) + 1]
                    break
            return crate_diff(published.contents, source, [p for p in paths if p in source or p in published.contents])
        return ""


def _without_dev_dependencies(manifest: Table) -> Table:
    rest = {key: value for key, value in manifest.items() if key.replace("_", "-") != "dev-dependencies"}
    platforms = {name: _without_dev_dependencies(table(rest, "target", name)) for name in table(rest, "target")}
    rest["target"] = {name: platform for name, platform in platforms.items() if platform}
    return {key: value for key, value in rest.items() if value != {}}


class _Comparer:
    def __init__(self, published: Published, package: Package) -> None:
        self._published, self._package, self._tree = published, package, package.tree
        self._roles = Roles(published)
        self._copied = {posixpath.basename(path): path for path in named_files(package) if path.startswith("../")}
        self._own_files: set[str] = set()
        self._result = Comparison(package)

    def _record(self, path: str, cause: str, is_harmless: bool = False) -> None:
        (self._result.harmless if is_harmless else self._result.differences)[path] = cause

    def _why_absent(self, path: str) -> str:
        if not isinstance(self._tree, FolderTree):
            return _ADDED
        folder, inner = join(self._package.folder, path), ""
        while (real := self._tree.resolve(folder)) is None:
            inner, folder = posixpath.basename(folder), posixpath.dirname(folder)
        if self._tree.entry(real).kind == "submodule" and not self._tree.entries(real):
            return _NOT_CHECKED_OUT
        is_hidden = self._tree.entry(real).kind != "file" and inner and inner not in self._tree.entries(real)
        return _UNTRACKED if self._tree.checkout and is_hidden and (self._tree.root / real / inner).exists() else _ADDED

    def _is_submodule_marker(self, path: str, data: bytes) -> bool:
        """Cargo packages a submodule's one-line `.git` file if it gets there by a link."""
        folder, name = posixpath.split(join(self._package.folder, path))
        real = self._tree.resolve(folder) if name == ".git" and _GIT_FILE.fullmatch(data) else None
        return real is not None and self._tree.entry(real).kind == "submodule"

    def _compare_file(self, path: str, source_path: str) -> None:
        tree, data, file_id = self._tree, self._published.files[path], self._published.ids[path]
        place = join(self._package.folder, source_path)
        if own := tree.file(place):
            self._own_files.add(path)
        if own and tree.id(own) == file_id:
            self._result.origins[path] = own
            return
        copied = tree.file(join(self._package.folder, self._copied[path])) if path in self._copied else None
        origins = list(filter(None, (copied, own)))
        if origins:
            self._result.origins[path] = origins[-1]
        if (copied and tree.id(copied) == file_id) or self._is_submodule_marker(path, data):
            return
        if not line_end_variants(data).isdisjoint(map(tree.id, origins)):
            self._record(path, _LINE_ENDS, self._roles.ignores_line_ends(path))
        elif (
            (link := tree.resolve(place, follow_last=False))
            and tree.entry(link).kind == "link"
            and tree.id(link) == file_id
        ):
            self._record(path, _LINK_AS_TEXT, self._roles.is_inert(path))
        else:
            self._record(path, _CHANGED if origins else self._why_absent(path))

    def _is_true_record(self) -> bool:
        """Whether `.cargo_vcs_info.json` has only a revision and the package's folder."""
        recorded = self._published.folder
        if recorded is None or recorded == self._package.folder:
            return self._published.vcs_info is not None
        return self._tree.revision is None and bool(
            _PLAIN_FOLDER.fullmatch(recorded)
        )  # nothing shows where the root was

    def _compare_files(self) -> None:
        published = self._published
        manifest = ORIGINAL if ORIGINAL in published.contents else MANIFEST
        for path in published.contents:
            try:
                if path not in published.files:
                    self._record(path, _IRREGULAR)
                elif path == VCS_INFO and not self._is_true_record():
                    self._record(path, _FOREIGN_TEXT)
                elif path == manifest or path not in (MANIFEST, LOCKFILE, VCS_INFO):
                    self._compare_file(path, MANIFEST if path == manifest else path)
            except Unverified as error:
                if error.reason == "too_large":
                    raise
                self._result.unverified = error
                self._own_files.add(path)

    def _find_left_out(self) -> None:
        for path, entry in left_out(self._package, self._published):
            if entry.kind == "submodule":  # without a build script, only Rust's own modules lead into one
                is_unused = self._roles.is_inert(f"{path}/") or not (
                    self._roles.build_scripts or path.startswith("src/")
                )
                self._record(path, _SUBMODULE_LEFT_OUT, is_unused)
                continue
            self._record(path, _LEFT_OUT, self._roles.is_inert(path if entry.kind == "file" else f"{path}/"))
            if origin := self._tree.file(join(self._package.folder, path)):
                self._result.origins[path] = origin

    def _explain_original(self) -> None:
        ours, theirs = self._package.manifest, read_manifest(self._published.original)
        if ours == theirs:
            return
        if _without_dev_dependencies(ours) == _without_dev_dependencies(theirs):
            if all(key.source is not None and key.published is None for key in self._result.keys):
                self._record(ORIGINAL, _STRIPPED)
        elif ours | {"package": ours["package"] | {"version": self._published.version}} == theirs:
            self._record(ORIGINAL, _OTHER_VERSION)

    def run(self) -> Comparison:
        result = self._result
        self._compare_files()
        try:
            self._find_left_out()
        except Unverified as error:
            result.unverified = result.unverified or error
        if ORIGINAL in self._published.contents:
            result.keys = compare_manifests(self._published, self._package, self._own_files)
            if result.keys:
                self._record(MANIFEST, _CHANGED)
            if result.differences.get(ORIGINAL) == _CHANGED:
                self._explain_original()
        result.differences = dict(sorted(result.differences.items(), key=lambda item: self._roles.urgency(item[0])))
        return result


def compare(published: Published, package: Package) -> Comparison:
    package.prepare()
    return _Comparer(published, package).run()
