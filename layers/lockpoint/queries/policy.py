"""A project's policy: `lockpoint.toml`, and the ignores that it has written for cargo-audit or cargo-deny."""

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, date, datetime
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path, PurePath
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from lockpoint.cargo.names import is_crate_name
from lockpoint.cargo.semver import parse_version
from lockpoint.cargo.source import is_crates_io, parse_source
from lockpoint.errors import LockpointError
from lockpoint.inputs.project import folders_up_to_repository, shown
from lockpoint.queries.ignores import Ignore
from lockpoint.queries.kinds import WORDINGS
from lockpoint.times import parse_duration
from lockpoint.toml import parse_toml

FILE_NAME = "lockpoint.toml"
MAX_BYTES = 1 << 20
VERDICTS = ("different", "unverified")  # the kinds that only `rebuild` gives

_OTHER_TOOLS = ((".cargo/audit.toml",), ("deny.toml", ".deny.toml", ".cargo/deny.toml"))
_NOTICES = [kind for kind, words in WORDINGS.items() if words.is_notice]

Layout = TypeVar("Layout")
ReadFile = Callable[[PurePath], bytes | None]  # None if there is no such file


class Policy(Struct, frozen=True, kw_only=True, omit_defaults=True):
    min_age: int | None = None  # in seconds
    allowed_sources: tuple[str, ...] | None = None
    deny: tuple[str, ...] = ()  # the notices that count as findings
    ignores: tuple[Ignore, ...] = ()
    expired: tuple[str, ...] = ()  # a sentence for each ignore that has ended, and is not among `ignores`

    def accepting(self, kind: str, name: str, version: str, advisory_ids: Sequence[str] = ()) -> list[Ignore]:
        return [each for each in self.ignores if each.accepts(kind, name, version, advisory_ids)]

    def fails_for(self, kind: str) -> bool:
        return kind not in _NOTICES or kind in self.deny

    def allows_source(self, source: str) -> bool:
        """`source` is as in a lockfile. Paths and crates.io are always allowed."""
        parsed = parse_source(source)
        if self.allowed_sources is None or parsed.kind == "path" or is_crates_io(source):
            return True
        return any(_url_matches(parsed.url, pattern) for pattern in self.allowed_sources)


def _url_parts(url: str) -> tuple[str, str, str]:
    parts = urlsplit(re.sub(r"^(?:git|registry|sparse)\+", "", url))
    host, path = parts.netloc.rpartition("@")[2].lower(), parts.path.rstrip("/").removesuffix(".git")
    return parts.scheme, host, path.lower() if host == "github.com" else path


def _url_matches(url: str, pattern: str) -> bool:
    """Each part is matched alone, so that a `*` in the host cannot take in a stranger's host and path."""
    if "\\" in unquote(url) or ".." in unquote(url).split("/"):  # Cargo would go somewhere else than this reads
        return False
    try:
        parts, patterns = _url_parts(url), _url_parts(pattern)
    except ValueError:
        return False
    return all(fnmatchcase(part, each.replace("[", "[[]")) for part, each in zip(parts, patterns, strict=True))


class _IgnoreTable(Struct, forbid_unknown_fields=True):
    reason: str
    advisory: str = ""
    crate: str = ""
    kind: str = ""
    until: date | None = None


class _PolicyFile(Struct, forbid_unknown_fields=True, rename="kebab"):
    min_age: str | None = None
    allowed_sources: tuple[str, ...] | None = None
    deny: tuple[str, ...] = ()
    ignore: tuple[_IgnoreTable, ...] = ()


class _OtherIgnore(Struct):
    id: str = ""
    crate: str = ""
    name: str = ""
    version: str = ""
    reason: str = ""


class _OtherAdvisories(Struct):
    ignore: tuple[str | _OtherIgnore, ...] = ()


class _OtherFile(Struct):
    advisories: _OtherAdvisories = msgspec.field(default_factory=_OtherAdvisories)


def _invalid(file: str, problem: object) -> LockpointError:
    return LockpointError("invalid_request", f"Cannot use {file}: {str(problem).rstrip('.')[:300]}.")


def _decode(file: str, data: bytes, layout: type[Layout]) -> Layout:
    if len(data) > MAX_BYTES:
        raise _invalid(file, f"it has over {MAX_BYTES >> 20} MiB")
    try:
        document: dict[str, Any] = parse_toml(data.decode("utf-8-sig"))
        return msgspec.convert(document, layout)
    except UnicodeDecodeError:
        raise _invalid(file, "it is not UTF-8 text") from None
    except msgspec.ValidationError as error:
        if not (unknown := re.search("unknown field `(.*?)`", str(error))):
            raise _invalid(file, str(error).replace("$.", "")) from None
        keys = (_IgnoreTable if "$.ignore" in str(error) else _PolicyFile).__struct_encode_fields__
        close = get_close_matches(unknown[1], keys, 1)
        advice = f"Write `{close[0]}`" if close else f"The keys are {', '.join(keys)}"
        raise _invalid(file, f"there is no key `{unknown[1][:60]}`. {advice}") from None
    except (ValueError, LockpointError) as error:
        raise _invalid(file, f"it is not TOML ({error})") from None


def _ignore(file: str, table: _IgnoreTable) -> Ignore:
    name, separator, version = table.crate.partition("@")
    if not (table.advisory or table.crate or table.kind):
        raise _invalid(file, "an ignore must name an `advisory`, a `crate` or a `kind`")
    if table.crate and (not is_crate_name(name) or (separator and parse_version(version) is None)):
        raise _invalid(file, f"the crate {table.crate[:80]!r} is not a name, or NAME@VERSION with a whole version")
    if table.kind and table.kind not in (*WORDINGS, *VERDICTS):
        raise _invalid(file, f"there is no kind {table.kind[:40]!r}. The kinds are {', '.join((*WORDINGS, *VERDICTS))}")
    if not table.reason.strip():
        raise _invalid(file, "an ignore's `reason` is empty")
    return Ignore(table.kind, name, version, table.advisory, table.reason, file)


def parse_policy(file: str, data: bytes) -> Policy:
    """The policy in a `lockpoint.toml` that messages call `file`. An ignore holds through its last day, in UTC."""
    parsed, today = _decode(file, data, _PolicyFile), datetime.now(UTC).date()
    if unknown := [each for each in parsed.deny if each not in _NOTICES]:
        raise _invalid(file, f"`deny` has {unknown[0][:40]!r}, and takes only {', '.join(_NOTICES)}")
    if bad := [each for each in parsed.allowed_sources or () if "://" not in each]:
        raise _invalid(file, f"`allowed-sources` has {bad[0][:80]!r}, which is not a URL such as https://HOST/GROUP/*")
    if parsed.min_age is not None and not parsed.min_age.strip():
        raise _invalid(file, "`min-age` is empty")
    ignores = [(_ignore(file, each), each.until or today) for each in parsed.ignore]
    return Policy(
        min_age=parse_duration(f"`min-age` in {file}", parsed.min_age),
        allowed_sources=parsed.allowed_sources,
        deny=parsed.deny,
        ignores=tuple(each for each, until in ignores if until >= today),
        expired=tuple(f"The ignore {each} expired on {until}." for each, until in ignores if until < today),
    )


def _other_ignores(file: str, data: bytes) -> Iterator[Ignore]:
    """Both tools list advisories' ids. cargo-deny also lists yanked crates, as NAME, NAME@VERSION or NAME:RANGE."""
    for each in _decode(file, data, _OtherFile).advisories.ignore:
        if isinstance(each, str):
            is_id = file.endswith("audit.toml") or re.fullmatch(r"[A-Z]+(?:-\w+){2,}", each)
            each = _OtherIgnore(id=each) if is_id else _OtherIgnore(crate=each)
        name, *rest = re.split("([@:])", each.crate or each.name, maxsplit=1)
        version = rest[1] if rest else each.version
        if each.id:
            yield Ignore(advisory=each.id, reason=each.reason, file=file)
        elif name:
            is_partial = rest[:1] == ["@"] and not parse_version(version)
            yield Ignore("yanked", name, f"={version}" if is_partial else version, reason=each.reason, file=file)


def read_policy(read: ReadFile, folders: Sequence[PurePath], named: Policy | None = None) -> Policy:
    """The policy from the nearest file of each tool in `folders`. `named` takes the place of `lockpoint.toml`."""

    def nearest(names: Sequence[str]) -> tuple[str, bytes] | None:
        paths = (folder / name for folder in folders for name in names)
        return next(((shown(path), data) for path in paths if (data := read(path)) is not None), None)

    policy = named or (parse_policy(*found) if (found := nearest([FILE_NAME])) else Policy())
    others = [each for found in filter(None, map(nearest, _OTHER_TOOLS)) for each in _other_ignores(*found)]
    return replace(policy, ignores=(*policy.ignores, *others))


def _read_file(path: PurePath) -> bytes | None:
    try:
        with Path(path).open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise _invalid(shown(path), error.strerror) from None


def policy_in_file(path: Path) -> Policy:
    if (data := _read_file(path)) is None:
        raise _invalid(str(path), "there is no such file")
    return parse_policy(str(path), data)


def policy_for(folder: Path | None, named: Path | None = None) -> Policy:
    """The policy for an input in `folder`: from there, or from above within its repository."""
    folders = folders_up_to_repository(folder) if folder else []
    return read_policy(_read_file, folders, policy_in_file(named) if named else None)
