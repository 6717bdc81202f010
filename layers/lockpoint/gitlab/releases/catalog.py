"""The packages that one caller may see, whatever kind of token they have.

GitLab lets a personal, project or group token list projects and groups, a CI job's token only projects, and a deploy
token nothing. So a group can be listed project by project, and the operator's listing token can list a project
for a caller who proves that they can download from it.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress

from lockpoint.errors import LockpointError
from lockpoint.gitlab.api.endpoints import Api
from lockpoint.gitlab.api.http import missing_token
from lockpoint.gitlab.budget import RequestBudget
from lockpoint.gitlab.errors import Refused, Unavailable
from lockpoint.gitlab.model import GenericPackage
from lockpoint.gitlab.scope import Scope
from lockpoint.gitlab.settings import Settings

Read = Callable[[Api, Scope], list[GenericPackage]]

_SAMPLES = 5
_REJECTED = "The token is mistyped, expired or revoked, or is for another GitLab."
_FORBIDDEN = (
    "Its package registry must be turned on, and the token needs read_api and the Reporter role. "
    "A CI job's project must be on its job token allowlist."
)
_JOB_ON_GROUP = (
    "CI job and deploy tokens cannot list a group's packages. Have the operator name each of the group's projects in "
    "group-projects or, in CI, use each project's own index."
)
_DEPLOY = (
    "GitLab does not let a deploy token list packages. Have the operator set a listing token, and for a group also "
    "group-projects. Or use a personal, project, group or CI job token, not a deploy token."
)


class Catalog:
    def __init__(self, api: Api, lister: Callable[[], Api] | None, settings: Settings, budget: RequestBudget) -> None:
        self.reader = api  # what reads the listed packages' files
        self.unreadable: dict[Scope, str] = {}  # the path of each project that a group's listing had to leave out
        self._api = api
        self._lister = lister
        self._settings = settings
        self._budget = budget
        self._access: dict[Scope, LockpointError | None] = {}
        self._paths: dict[Scope, str] = {}
        self._downloadable: set[Scope] = set()
        self._refused_groups: set[Scope] = set()

    def sample(self, scope: Scope) -> list[GenericPackage]:
        """A package or two, which shows cheaply that the caller may list the scope. Raises if not."""
        return self._list(scope, Api.sample, is_complete=True)

    def containing(self, scope: Scope, words: str = "") -> list[GenericPackage]:
        """The packages whose names contain all of the words, oldest first."""
        return self._list(scope, lambda api, each: api.packages(each, words), is_complete=True)

    def named(self, scope: Scope, name: str, version: str = "", status: str = "") -> list[GenericPackage]:
        return self._list(scope, lambda api, each: api.packages_named(each, name, version, status))

    def newest_named(self, project: Scope, name: str) -> list[GenericPackage]:
        """The packages of this name that were created in the last moments, and perhaps some others."""
        return self._list(project, lambda api, each: api.newest_named(each, name))

    def current_path(self, project: Scope) -> str | None:
        """Where the project is now. Empty if it has no package to tell by, and None if the caller cannot read it."""
        if project not in self._paths and self._access.get(project) is None:
            self._try(project)
        return None if self._access.get(project) else self._paths.get(project, "")

    def project_id(self, project: Scope) -> int | None:
        """The project's id, if GitLab tells it to the caller, or to the listing token for a caller who can read it."""
        details = self._api.details(project)
        if not details and self._lister and self.current_path(project):
            details = self._lister().details(project)
        return details.id if details else None

    def readable(self, packages: Iterable[GenericPackage]) -> list[GenericPackage]:
        """The packages whose project's registry the caller may read. The other projects are added to `unreadable`.

        A group's listing is no access check: GitLab can include projects whose registry is closed to the caller.
        """
        packages = list(packages)
        unknown = {package.project for package in packages} - self._access.keys()
        list(self._budget.in_parallel(self._try, unknown))
        for package in packages:
            if self._access[package.project]:
                self._note_unreadable(package.project, package.project_path)
        return [package for package in packages if not self._access[package.project]]

    def require_readable(self, packages: list[GenericPackage]) -> None:
        for package in set(packages).difference(self.readable(packages)):
            message = f"{package.name} is in {package.project_path}, whose packages this token may not read."
            raise LockpointError("forbidden", f"{message} {_FORBIDDEN}")

    def _note_unreadable(self, project: Scope, path: str) -> None:
        self.unreadable[project] = path
        self._budget.log["unreadable"] = sorted(set(self.unreadable.values()))

    def _try(self, project: Scope) -> None:
        with suppress(Refused):
            self._list_project(project, Api.sample)

    def _list(self, scope: Scope, read: Read, is_complete: bool = False) -> list[GenericPackage]:
        try:
            return self._list_group(scope, read, is_complete) if scope.is_group else self._list_project(scope, read)
        except Refused as refusal:
            raise self._explain(scope, refusal) from refusal

    def _list_project(self, project: Scope, read: Read) -> list[GenericPackage]:
        try:
            packages = self._read_project(project, read)
        except Refused as refusal:
            self._access[project] = refusal
            raise
        self._access[project] = None
        for package in packages:
            if package.status == "default":  # GitLab gives no project path for some other statuses
                self._paths[project] = package.project_path
                break
        return packages

    def _read_project(self, project: Scope, read: Read) -> list[GenericPackage]:
        if self.reader is self._api:
            try:
                return read(self._api, project)
            except Refused as refusal:
                if refusal.http_status != 401 or not self._lister or not self._is_accepted_for_files(project):
                    raise
        assert self._lister
        self.reader = lister = self._lister()
        try:
            packages = read(lister, project)
            if self._may_see(lister, project, packages):
                return packages
        except Refused as refusal:
            if refusal.http_status == 401:
                raise Unavailable(f"GitLab rejects this registry's listing token. Have it renewed. {refusal}") from None
        message = "A deploy token needs read_package_registry there, and the listing token the Reporter role."
        raise Refused(403, message)

    def _is_accepted_for_files(self, project: Scope) -> bool:
        """Whether GitLab knows the token on the route for files, which is the only one that takes deploy tokens."""
        return bool(self._api.token) and self._api.download_status(project, "lockpoint", "0", "absent") != 401

    def _may_see(self, lister: Api, project: Scope, packages: list[GenericPackage]) -> bool:
        """Whether the caller can download one of the project's files, or else there are no `packages` to hide."""
        if project in self._downloadable:
            return True
        samples = [each for each in packages if each.status == "default"][-_SAMPLES:]
        for package in samples or lister.sample(project, _SAMPLES):
            if files := lister.files(package):
                if self._api.download_status(project, package.name, package.version, files[-1].name) == 200:
                    self._downloadable.add(project)
                return project in self._downloadable
        return not packages

    def _list_group(self, group: Scope, read: Read, is_complete: bool) -> list[GenericPackage]:
        if group not in self._refused_groups:
            try:
                return self._read_group(group, read, is_complete)
            except Refused as refusal:
                if refusal.http_status != 401 or not self._settings.projects_in(group):
                    raise
                self._refused_groups.add(group)
        # GitLab redirects a moved project's path, so a named project may have left the group and its crate-owners.
        listed = self._list_each(self._settings.projects_in(group), read)
        return [each for each in listed if group.covers(Scope(each.project_path))]

    def _read_group(self, group: Scope, read: Read, is_complete: bool) -> list[GenericPackage]:
        try:
            packages = read(self._api, group)
        except Refused as refusal:
            if refusal.http_status == 404 and refusal.reason:
                self._check_recognised()
            raise
        if is_complete or not packages:
            self._check_recognised()
        return packages

    def _check_recognised(self) -> None:
        """Raise if GitLab took the token for nobody, since a group's listing then silently lacks private projects."""
        try:
            if self._api.token:
                self._api.user_id()
        except Refused as refusal:
            if refusal.http_status == 401:
                raise

    def _list_each(self, projects: list[Scope], read: Read) -> list[GenericPackage]:
        """List a group project by project. As GitLab would, leave out those that the caller cannot read."""

        def attempt(project: Scope) -> list[GenericPackage] | Refused:
            try:
                return self._list_project(project, read)
            except Refused as refusal:
                return refusal

        results = dict(self._budget.in_parallel(attempt, projects))
        refusals = {project: result for project, result in results.items() if isinstance(result, Refused)}
        if len(refusals) == len(results):
            raise self._explain(projects[0], refusals[projects[0]])
        for project in refusals:
            self._note_unreadable(project, project.path)
        found = {each.id: each for result in results.values() if isinstance(result, list) for each in result}
        return [found[package_id] for package_id in sorted(found)]

    def _explain(self, scope: Scope, refusal: Refused) -> LockpointError:
        """The error for a refused listing. It is never a 404, which Cargo would take for "no such crate"."""
        failed = f"Cannot list the packages of {scope}. {refusal}"
        if refusal.http_status == 404 and not refusal.reason:
            return Unavailable(
                f"{failed} That is not how GitLab's API answers for a missing project. Check gitlab-url: it must "
                "include the path that GitLab is served under, as in https://example.com/gitlab."
            )
        if not self._api.token:
            return missing_token()
        if refusal.http_status == 401:
            return LockpointError("unauthorized", f"{failed} {self._why_rejected(scope, self._api.token)}")
        if refusal.http_status == 403:
            return LockpointError("forbidden", f"{failed} {_FORBIDDEN}" if self.reader is self._api else failed)
        if refusal.reason == "404 Not Found":
            return LockpointError("forbidden", f"{failed} This GitLab's package registry is turned off.")
        kind = "group" if scope.is_group else "project"
        return LockpointError("forbidden", f"{failed} The {kind} does not exist, or this token cannot see it.")

    def _why_rejected(self, scope: Scope, token: str) -> str:
        """The usual prefixes tell a token's kind. Administrators can change them, so for others GitLab is asked."""
        if "glpat-" in token:
            return _REJECTED
        if "gldt-" in token:
            return _REJECTED if self._lister and not scope.is_group else _DEPLOY
        if scope.is_group:
            return _JOB_ON_GROUP if "glcbt-" in token or self._api.is_job() else _REJECTED
        return _DEPLOY if self._is_accepted_for_files(scope) else _REJECTED
