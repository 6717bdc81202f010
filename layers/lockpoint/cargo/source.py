"""Where a package comes from, compared, ordered and spelled by the rules of Cargo's `SourceId`."""

import re
from enum import Enum
from functools import lru_cache
from urllib.parse import quote_plus, unquote_plus

from msgspec import Struct
from msgspec.structs import replace

from lockpoint.cargo.names import CRATES_IO_SOURCES

_GITHUB = re.compile(r"\w+://((?:[^/@]*+@)?)github\.com(/.*)?", re.IGNORECASE)
_REFERENCE_KINDS = {"tag": "tag", "branch": "branch", "ref": "branch", "rev": "rev"}  # `ref` is from 2014
_REFERENCE = re.compile(rf"\?({'|'.join(_REFERENCE_KINDS)})=(.*)")  # it follows any query of the URL's own

SortKey = tuple[int, str, str]


class SourceOrder(Enum):
    """How Cargo sorts packages that share a name and a version. It has changed three times."""

    CURRENT = "current"
    UNTIL_1_91 = "until-1-91"  # a list of dependencies sorts by canonical URL, as the packages still do
    UNTIL_1_52 = "until-1-52"  # the default branch sorts as `master`, and branches come last
    UNTIL_1_46 = "until-1-46"  # git comes first


_MODERN_RANKS = ("path", "registry", "sparse", "tag", "branch", "rev", "git")
_RANKS = {
    SourceOrder.CURRENT: _MODERN_RANKS,
    SourceOrder.UNTIL_1_91: _MODERN_RANKS,
    SourceOrder.UNTIL_1_52: ("path", "registry", "sparse", "tag", "rev", "branch"),
    SourceOrder.UNTIL_1_46: ("tag", "branch", "rev", "path", "registry", "sparse"),
}


def _escape(reference: str) -> str:
    return quote_plus(reference, safe="*").replace("~", "%7E")


def _unescape(text: str) -> str:
    """Format 4 escapes a git reference, and older formats do not. Cargo reads escapes in any format."""
    plain = unquote_plus(text)
    return plain if "%" in text and _escape(plain) == text else text


class Source(Struct, frozen=True):
    kind: str  # "path", "registry", "sparse" or "git"
    url: str = ""
    reference_kind: str = ""  # "tag", "branch" or "rev". Empty for a repository's default branch
    reference: str = ""
    revision: str = ""

    @property
    def canonical_url(self) -> str:
        """The URL without what Cargo ignores: a query, a final slash, `.git`, and on GitHub scheme and case."""
        url = self.url.partition("?")[0].removesuffix("/")
        if self.kind == "sparse":
            return url
        if github := _GITHUB.fullmatch(url):
            url = f"https://{github[1]}github.com{(github[2] or '').lower()}"
        return url.removesuffix(".git")

    @property
    def identity(self) -> "Source":
        """Equal for any two spellings that Cargo takes for one source. The revision plays no part."""
        return replace(self, url=self.canonical_url, revision="")

    @property
    def names_master(self) -> bool:
        return (self.reference_kind, self.reference) == ("branch", "master")

    def without_master(self) -> "Source":
        """Formats 1 and 2 date from when Cargo took the branch `master` and the default branch for the same."""
        return replace(self, reference_kind="", reference="") if self.names_master else self

    def spelled(self, *, escaped: bool) -> str:
        reference = _escape(self.reference) if escaped else self.reference
        query = f"?{self.reference_kind}={reference}" if self.reference_kind else ""
        return self.url and f"{self.kind}+{self.url}{query}" + (f"#{self.revision}" if self.revision else "")

    def sort_key(self, order: SourceOrder) -> SortKey:
        rank, reference = self.reference_kind or self.kind, self.reference
        if rank not in _RANKS[order]:
            rank, reference = "branch", "master"
        return _RANKS[order].index(rank), reference, self.url if order == SourceOrder.UNTIL_1_46 else self.canonical_url


def split_revision(source: str) -> tuple[str, str]:
    """A source without its git revision, and the revision. Before format 4, a branch's name can hold a `#` too."""
    rest, mark, revision = source.rpartition("#")
    return (rest, revision) if mark else (source, "")


@lru_cache(maxsize=1024)
def parse_source(text: str, *, has_revision: bool = True) -> Source:
    """A package's `source`, or without `has_revision`, the source in a list of dependencies."""
    kind, _, url = text.partition("+")
    if kind != "git":
        return Source(kind or "path", url)
    url, revision = split_revision(url) if has_revision else (url, "")
    if (reference := _REFERENCE.search(url)) is None:
        return Source(kind, url, revision=revision)
    return Source(kind, url[: reference.start()], _REFERENCE_KINDS[reference[1]], _unescape(reference[2]), revision)


def is_crates_io(source: str) -> bool:
    return source in CRATES_IO_SOURCES or parse_source(source).identity in _CRATES_IO


_CRATES_IO = {parse_source(each).identity for each in CRATES_IO_SOURCES}
