"""What an operator configures. The command line and the Lambda functions use the same names."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from lockpoint.errors import LockpointError
from lockpoint.gitlab.model import fold_name
from lockpoint.gitlab.scope import Scope, match_scope
from lockpoint.times import DAY, parse_duration

DEFAULT_MAX_TTL = 30 * DAY


def parse_url(setting: str, text: str) -> str:
    """The URL without its last slash. An error does not repeat the URL, since it may hold a token."""
    text = text.strip().rstrip("/")
    if not re.fullmatch(r"https?://(\[[0-9a-fA-F:]+\]|[\w.-]+)(:[0-9]{1,5})?(/[\w.~/-]*)?", text, re.ASCII):
        message = f"{setting} must look like https://host[:port][/path], with no user name, token or query."
        raise LockpointError("invalid_request", message)
    return text


def split_list(text: str | None) -> list[str]:
    """The items between commas or spaces. Spaces around `=` do not separate."""
    return "=".join(part.strip() for part in (text or "").split("=")).replace(",", " ").split()


def _invalid(setting: str, item: str, example: str) -> LockpointError:
    return LockpointError("invalid_request", f"{setting} cannot take {item[:100]!r}. Write it like {example}.")


def _shim_host(text: str) -> str:
    """`host[:port]`, from that or from a whole index URL."""
    address = urlsplit(text).netloc if text.startswith("ssh://") else text
    host = address.rpartition("@")[2].lower()
    if not re.fullmatch(r"[a-z0-9_.-]+(:[0-9]{1,5})?", host):
        raise LockpointError("invalid_request", "shim-host must be a host name, with or without :port.")
    return host


def _former_url(text: str) -> str:
    """A base URL, from that or from a whole index URL."""
    return parse_url("former-urls", re.sub(r"^sparse\+(.*?)/gitlab/.*", r"\1", text))


def _moves(text: str | None) -> Iterator[tuple[Scope, Scope]]:
    for item in split_list(text):
        old, _, new = map(match_scope, item.partition("="))
        if not old or not new or old.is_group != new.is_group:
            raise _invalid("moved-projects", item, "acme/old=acme/new or groups/old=groups/new")
        yield old, new


def _group_projects(text: str | None) -> Iterator[Scope]:
    for item in split_list(text):
        scope = match_scope(item)
        if not scope or scope.is_id:
            raise _invalid("group-projects", item, "acme/core or groups/acme/libs, with paths and not ids")
        yield scope


def _owners(text: str | None) -> Iterator[tuple[str, Scope]]:
    seen: dict[tuple[str, Scope], Scope] = {}
    for item in split_list(text):
        names, _, path = item.partition("=")
        project = match_scope(path)
        if not re.fullmatch(r"[\w*-]+", names, re.ASCII) or not project or project.is_group or project.is_id:
            raise _invalid("crate-owners", item, "util=acme/core or acme-*=acme/core, with a project's path")
        if not seen.setdefault((fold_name(names), project.top_level_group), project).covers(project):
            raise LockpointError("invalid_request", f"crate-owners gives {names} to two projects. Keep one.")
        yield fold_name(names), project


def _anonymous_indexes(text: str | None) -> Iterator[str]:
    for item in split_list(text):
        if item != "*" and not match_scope(item.replace("*", "x")):
            raise _invalid("anonymous-indexes", item, "acme/open, acme/*, * or groups/open")
        yield item.strip("/").lower()


@dataclass(frozen=True)
class Settings:
    gitlab_url: str
    gitlab_ca: str | None
    older_than: int | None
    max_ttl: int
    shim_hosts: tuple[str, ...]
    former_urls: tuple[str, ...]
    moves: tuple[tuple[Scope, Scope], ...]  # the longest old path first
    group_projects: tuple[Scope, ...]
    owners: tuple[tuple[str, Scope], ...]  # whole names first, and then the longest pattern
    anonymous_indexes: tuple[str, ...]

    @classmethod
    def parse(
        cls,
        gitlab_url: str,
        gitlab_ca: str | None = None,
        cache_releases_older_than: str | None = None,
        cache_max_ttl: str | None = None,
        shim_host: str | None = None,
        former_urls: str | None = None,
        moved_projects: str | None = None,
        group_projects: str | None = None,
        crate_owners: str | None = None,
        anonymous_indexes: str | None = None,
    ) -> "Settings":
        max_ttl = parse_duration("cache-max-ttl", cache_max_ttl)
        return cls(
            gitlab_url=parse_url("gitlab-url", gitlab_url).removesuffix("/api/v4"),
            gitlab_ca=gitlab_ca or None,
            older_than=parse_duration("cache-releases-older-than", cache_releases_older_than),
            max_ttl=DEFAULT_MAX_TTL if max_ttl is None else max_ttl,
            shim_hosts=tuple(map(_shim_host, split_list(shim_host))),
            former_urls=tuple(map(_former_url, split_list(former_urls))),
            moves=tuple(sorted(_moves(moved_projects), key=lambda move: -len(move[0].path))),
            group_projects=tuple(_group_projects(group_projects)),
            owners=tuple(sorted(_owners(crate_owners), key=lambda rule: ("*" in rule[0], -len(rule[0])))),
            anonymous_indexes=tuple(_anonymous_indexes(anonymous_indexes)),
        )

    def after_move(self, scope: Scope) -> Scope | None:
        """Where `moved-projects` says that a project or group is now, if it says anything."""
        for old, new in self.moves:
            if old.covers(scope):
                return Scope(new.path + scope.path[len(old.path) :], scope.is_group)
        return None

    def owners_of(self, name: str) -> list[Scope]:
        """The project of every rule that matches a crate's name, in any top-level group. The best match is first."""
        return [project for names, project in self.owners if fnmatchcase(fold_name(name), names)]

    def owner(self, name: str, near: Scope) -> Scope | None:
        """The project that owns a crate's name, within the top-level group that `near` is in."""
        return next((each for each in self.owners_of(name) if each.top_level_group == near.top_level_group), None)

    def owners_in(self, group: Scope) -> list[Scope]:
        return list(dict.fromkeys(project for _, project in self.owners if group.covers(project)))

    def why_not_in_groups(self, name: str, project: Scope) -> str:
        """Why group indexes leave out this project's crate of that name. Empty if they serve it."""
        listed = [each for each in self.group_projects if each.top_level_group == project.top_level_group]
        owner = self.owner(name, project)
        if (listed or not owner) and not any(each.covers(project) for each in listed):
            return f"{project} is not in group-projects"
        return f"crate-owners gives the name to {owner}" if owner and not owner.covers(project) else ""

    def suppliers(self, group: Scope) -> list[Scope]:
        """What `group-projects` names inside the group. An entry that covers all of it gives the group itself."""
        inside = (group if each.covers(group) else each for each in self.group_projects)
        return list(dict.fromkeys(each for each in inside if group.covers(each)))

    def projects_in(self, group: Scope) -> list[Scope]:
        """All the projects that a group's index serves, if `group-projects` names each. Otherwise none."""
        suppliers = self.suppliers(group)
        return [] if any(each.is_group for each in suppliers) else suppliers

    def allows_anonymous(self, scope: Scope) -> bool:
        """Whether the index may be read without a token. A group matches only a pattern that starts with `groups/`."""
        return any(
            pattern.startswith("groups/") == scope.is_group and fnmatchcase(str(scope).lower(), pattern)
            for pattern in self.anonymous_indexes
        )
