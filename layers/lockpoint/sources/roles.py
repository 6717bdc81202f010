"""What a file can do to a build, and which of the source's files Cargo would have packaged."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from dulwich.ignore import Pattern
from dulwich.wildmatch import MalformedPattern

from lockpoint.sources.package import Package, folders_above
from lockpoint.sources.published import LOCKFILE, MANIFEST, ORIGINAL, Published, strings, table
from lockpoint.sources.targets import build_scripts, targets_of
from lockpoint.sources.trees import Entry, join

_FOR_DEVELOPERS = re.compile(r"(tests|examples|benches)/|(.*/)?\.")
_FOR_READERS = re.compile(
    r"(.*/)?((licen[cs]e|copying|copyright|notice|readme|unlicense)[^/.]*(\.txt)?|[^/]*\.md)", re.I
)
_MERE_MENTION = re.compile(rb"doc\s*=\s*include_str!\s*\([^)]{0,200}\)|rerun-if-changed=[^\"]{0,200}")
_READS_FILES = re.compile(rb"include_(str|bytes)!")
_MAX_WILDCARDS = 4  # matching takes exponential time in their number
_MAX_PATTERNS = 1_000


class Roles:
    def __init__(self, published: Published) -> None:
        self._files = published.files
        self.build_scripts = build_scripts(published.manifest, published.contents)
        targets = targets_of(published.manifest, published.contents)
        roots = [str(each.get("path")) for each in (table(targets, "lib"), *targets["bin"].values()) if each]
        self._code_folders = tuple({f"{posixpath.dirname(path)}/" for path in (*roots, *self.build_scripts)})

    def _is_for_people(self, path: str) -> bool:
        is_built = path.endswith(".rs") and path.startswith(self._code_folders)
        return bool(_FOR_READERS.fullmatch(path) or (_FOR_DEVELOPERS.match(path) and not is_built))

    @cached_property
    def _named_by_code(self) -> set[bytes]:
        """The file names at the ends of strings, in the code that can read other files while the crate is built."""
        names = set()
        for path, data in self._files.items():
            is_script = path in self.build_scripts
            if is_script or (path.endswith(".rs") and b"include_" in data and not self._is_for_people(path)):
                code = _MERE_MENTION.sub(b"", data)
                if is_script or _READS_FILES.search(code):
                    names |= {text.replace(b"\\", b"/").rpartition(b"/")[2] for text in code.split(b'"')}
        return names

    def _is_data(self, path: str) -> bool:
        return posixpath.basename(path.rstrip("/")).encode(errors="replace") in self._named_by_code

    def is_inert(self, path: str) -> bool:
        """Whether the file is documentation, a test or a tool's setting, and no code that is built names it."""
        return self._is_for_people(path) and not self._is_data(path)

    def ignores_line_ends(self, path: str) -> bool:
        """Rust, TOML and XML read both kinds of line end alike, even within a string. `include_str!` does not."""
        is_parsed = path.endswith((".rs", ".toml", ".natvis")) or path == ORIGINAL
        return (is_parsed or self._is_for_people(path)) and not self._is_data(path)

    def urgency(self, path: str) -> tuple[int, str]:
        """Sorts what is run first, then what steers the build, then what is compiled, and what is inert last."""
        tests = (path in self.build_scripts, path == MANIFEST, not self._is_for_people(path) and path.endswith(".rs"))
        return next((rank for rank, holds in enumerate(tests) if holds), 3 + self._is_for_people(path)), path


class _Patterns:
    """A manifest's `include` or `exclude`, which Cargo reads as it would a .gitignore."""

    def __init__(self, lines: object) -> None:
        self.patterns: list[Pattern] = []
        for line in list(strings(lines))[:_MAX_PATTERNS]:
            with suppress(MalformedPattern, re.error):
                if len(re.findall(r"\*+", line)) <= _MAX_WILDCARDS:
                    self.patterns.insert(0, Pattern(line.rstrip().encode()))

    def reach_into(self, folder: str) -> bool:
        return any(str(each).lstrip("/").startswith(f"{folder}/") for each in self.patterns)

    def match(self, path: str, is_folder: bool) -> bool:
        """The last pattern that names the path decides, or else the one that names the nearest folder above it."""
        while path:
            name = path.encode(errors="replace")
            if pattern := next((each for each in self.patterns if each.matches(name, is_folder)), None):
                return pattern.is_exclude
            path, is_folder = posixpath.dirname(path), True
        return False


def left_out(package: Package, published: Published) -> Iterator[tuple[str, Entry]]:
    """The files that Cargo would have packaged but the crate lacks.

    A submodule or a link to a folder that the crate lacks wholly counts as one file. Links could multiply without end.
    """
    tree, include, exclude = package.tree, _Patterns(package.field("include")), _Patterns(package.field("exclude"))
    folders = {folder for path in published.files for folder in folders_above(path)}

    def is_packaged(path: str, is_folder: bool) -> bool:
        if not include.patterns:
            return not exclude.match(path, is_folder)
        return include.match(path, is_folder) or (is_folder and include.reach_into(path))

    waiting = [("", package.folder)]
    for prefix, real in waiting:
        for name, entry in tree.entries(real).items():
            path, target = join(prefix, name), join(real, name)
            if path in published.contents or path in (LOCKFILE, "target"):
                continue
            if name.startswith(".") and tree.revision is None and not include.patterns:
                continue  # without git, Cargo packages no hidden files
            if entry.kind == "link" and (path in folders or is_packaged(path, True) or is_packaged(path, False)):
                if (found := tree.resolve(target)) is None or f"{real}/".startswith(found and f"{found}/"):
                    continue  # it leads nowhere, or in a circle
                if tree.entry(found).kind == "file" or path in folders:
                    target, entry = found, tree.entry(found)
            if entry.kind == "folder" or (entry.kind == "submodule" and path in folders):
                may_hold_some = include.patterns or path in folders or not exclude.match(path, True)
                if may_hold_some and MANIFEST not in tree.entries(target):  # another package is never packaged
                    waiting.append((path, target))
            elif is_packaged(path, entry.kind != "file"):
                yield path, entry
