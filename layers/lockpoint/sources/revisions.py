"""The revisions of a repository from which a release may have been published, the likeliest first."""

import re
from collections.abc import Iterator
from functools import cache

from lockpoint.sources.package import Package, find_package
from lockpoint.sources.published import MANIFEST, ORIGINAL, Published, read_manifest, table
from lockpoint.sources.repository import Repositories, Repository
from lockpoint.sources.trees import CommitTree, join
from lockpoint.sources.verdict import Unverified

_TAGS_TRIED = 4
_COMMITS_TRIED = 3
_MAX_MANIFESTS = 20_000
_MAX_LOOK_UPS = 300_000
_FOLDER, _FILE = b"40000", b"100644|100755"  # git's modes


def release_tags(refs: dict[str, str], name: str, version: str) -> list[tuple[str, bool]]:
    """The commits of the tags that end in the version, and for each whether the tag names the crate.

    A workspace's members are often released under one member's tag, so those count too, after the crate's own.
    """
    number, _, build = version.partition("+")
    pattern = re.compile(rf"refs/tags/(.*?)[-_/@]?v?(?<![0-9.]){re.escape(number)}(?:\+{re.escape(build)})?")
    ranks = {name.replace("_", "-").lower(): 0, "": 1}
    matches = ((pattern.fullmatch(ref), tip) for ref, tip in refs.items() if number in ref and len(ref) < 300)
    found = sorted((ranks.get(match[1].replace("_", "-").lower(), 2), tip) for match, tip in matches if match)
    return [(tip, rank == 0) for rank, tip in found[:_TAGS_TRIED]]


class Revisions:
    def __init__(self, repositories: Repositories, repository: Repository, published: Published) -> None:
        self._repositories, self._repository, self._published = repositories, repository, published
        self._cached_find = cache(self._find)  # commits share most of their folders
        self._tried: set[str] = set()

    def _package_in(self, commit: str) -> Package | None:
        return find_package(CommitTree(self._repositories, self._repository, commit), self._published)

    def _untried(self, commit: str) -> Package | None:
        if commit in self._tried:
            return None
        self._tried.add(commit)
        return self._package_in(commit)

    def _find(self, tree: str, path: str, modes: bytes = _FOLDER) -> str:
        """The id at `path`, or an empty string. This only picks commits, so it searches a folder without parsing it."""
        name, _, rest = path.partition("/")
        if not (tree and name):
            return tree
        pattern = b"(?:%s) %s\0(.{20})" % (_FOLDER if rest else modes, re.escape(name.encode(errors="replace")))
        match = re.search(pattern, self._repository.read("tree", tree) or b"", re.DOTALL)
        return self._cached_find(match[1].hex(), rest, modes) if match else ""

    def _manifest_id(self, tree: str, folder: str) -> str:
        return self._cached_find(tree, join(folder, MANIFEST), _FILE)

    def _giving_the_version(self, manifests: set[str], *keys: str) -> set[str]:
        """Those of the manifests, by id, in which the table at `keys` has the release's version."""
        if len(manifests) > _MAX_MANIFESTS:
            raise Unverified("too_large", f"{self._repository.url} has too many versions of the manifest to search.")
        self._repository.fetch_files(manifests - {""})
        version = self._published.version
        texts = ((each, self._repository.read("blob", each) or b"") for each in manifests - {""})
        return {
            each
            for each, text in texts
            if version.encode() in text and table(read_manifest(text), *keys).get("version") == version
        }

    def _with_the_version(self, trees: dict[str, str], folder: str, root: str) -> list[str]:
        """The commits in which the package in `folder` has the release's version. `root` is its workspace's folder."""
        own = {commit: self._manifest_id(tree, folder) for commit, tree in trees.items()}
        if isinstance(table(read_manifest(self._published.original), "package").get("version"), dict):
            roots = {commit: self._manifest_id(trees[commit], root) for commit in own if own[commit]}
            matching = self._giving_the_version(set(roots.values()), "workspace", "package")
            return [commit for commit in roots if roots[commit] in matching]
        ids = set(own.values())
        matching = ids & self._published.original_ids or self._giving_the_version(ids, "package")
        return [commit for commit in own if own[commit] in matching]

    def _search_history(self) -> list[str]:
        """The commits that carry the release's version, with those first that have most of its files."""
        published, head = self._published, self._repository.refs().get("HEAD")
        trees = dict(self._repository.history())
        today = self._package_in(head) if head in trees else None
        root = today.root.folder if today else ""
        for folder in dict.fromkeys((published.folder, today.folder if today else None, "", published.name)):
            if folder is not None and (commits := self._with_the_version(trees, folder, root)):
                break
        else:
            return []
        files = {**published.ids, MANIFEST: published.ids.get(ORIGINAL, published.ids.get(MANIFEST))}

        @cache
        def files_in_common(top: str) -> int:
            return sum(self._cached_find(top, path, _FILE) == each for path, each in sample)

        # Commits that agree in the package's folder and the workspace's manifest give the same answer.
        distinct = {(self._find(trees[each], folder), self._manifest_id(trees[each], root)): each for each in commits}
        sample = list(files.items())[:: 1 + len(files) * len(distinct) // _MAX_LOOK_UPS]
        oldest_first = list(distinct)[::-1]
        return [distinct[key] for key in sorted(oldest_first, key=lambda key: -files_in_common(key[0]))]

    def __iter__(self) -> Iterator[Package]:
        """The package at each revision. Each step fetches more, so stop at the first that explains the crate."""
        published, repository = self._published, self._repository
        recorded = published.revision
        if recorded and repository.is_on_a_ref(recorded) and (package := self._untried(recorded)):
            yield package
            if not published.is_dirty:  # what was uncommitted then may have been committed since
                return
        for commit, names_the_crate in release_tags(repository.refs(), published.name, published.version):
            package = self._untried(commit)
            if package and (names_the_crate or not package.folder or package.field("version") == published.version):
                yield package
        yield from filter(None, map(self._untried, self._search_history()[:_COMMITS_TRIED]))
