"""lockpoint for other Python programs. The command line is built on it."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from datetime import datetime, timedelta
from functools import cached_property, wraps
from pathlib import Path
from typing import IO, TYPE_CHECKING, ParamSpec, Self, TypeVar

from lockpoint import settings
from lockpoint.advisories.repository import NO_ADVISORIES
from lockpoint.backends import Progress, SourceSettings, open_backend
from lockpoint.errors import LockpointError, add_warnings, as_failure
from lockpoint.fixes.manifests import read_requirements
from lockpoint.history.model import Status
from lockpoint.inputs.local import is_encoded_argument, read_input
from lockpoint.queries.answer import Answer
from lockpoint.queries.audit import AuditRequest, Project, audit_with, policy_with_options
from lockpoint.queries.commit import STATUS, StatusRequest
from lockpoint.queries.diff import Diff, diff_with
from lockpoint.queries.encoding import Encoded, TextInBody, decode_from, encode_with
from lockpoint.queries.find import FIND, FindRequest
from lockpoint.queries.history import HISTORY, CrateHistory, HistoryRequest
from lockpoint.queries.policy import policy_for
from lockpoint.queries.report import Audit
from lockpoint.queries.show import SHOW_BODY, Shown
from lockpoint.times import format_time, parse_time

if TYPE_CHECKING:  # each service is loaded when it is first used
    from lockpoint.bisect.cause import Bisected
    from lockpoint.cargo_runner.index import Host
    from lockpoint.exposure.report import ExposureReport
    from lockpoint.rebuild.rebuild import Rebuilder, RebuildReport
    from lockpoint.restore.export import Exported
    from lockpoint.restore.restore import Restored
    from lockpoint.restore.verify import Verdict
    from lockpoint.review.sides import Proposal
    from lockpoint.sources.checker import Checker
    from lockpoint.sources.verdict import Rebuilt

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
StrPath = str | os.PathLike[str]
Input = StrPath | bytes | IO[bytes]


def moment_text(moment: str | datetime, project: StrPath | None = None) -> str:
    """A moment as questions take it. `git:REV` is that commit's time, in the repository that holds `project`."""
    if isinstance(moment, datetime):
        return moment.isoformat()
    if not moment.startswith("git:"):
        return moment
    from lockpoint.git.project import commit_time

    return format_time(commit_time(moment.removeprefix("git:"), Path(project or ".")))


def _time(moment: str | datetime | None, project: Path | None) -> str | None:
    text = moment and moment_text(moment, project)
    if text:
        parse_time(text)
    return text or None


def _path(path: StrPath | None) -> Path | None:
    return Path(path) if path else None


def _place(source: Input) -> tuple[Path | None, bool]:
    """An input's folder if it has one, and whether it is the Cargo.lock of that folder's project."""
    if not isinstance(source, str | os.PathLike) or (isinstance(source, str) and is_encoded_argument(source)):
        return None, False
    path = Path(source)
    return (path, True) if path.is_dir() else (path.parent, path.name == "Cargo.lock")


def _audit_request(
    body: bytes, folder: Path | None, at: str | datetime | None, min_age: str | timedelta | None, ignore: Iterable[str]
) -> AuditRequest:
    return AuditRequest(
        body=body,
        at=None if at is None else moment_text(at, folder),
        min_age=f"{int(min_age.total_seconds())}s" if isinstance(min_age, timedelta) else min_age,
        ignore=(ignore if isinstance(ignore, str) else ",".join(ignore)) or None,
    )


def _location(given: StrPath | None, variable: str) -> str | None:
    return (settings.setting(variable) or None) if given is None else os.fspath(given)


def _explained(method: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Makes every failure of `method` a `LockpointError`."""

    @wraps(method)
    def call(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        try:
            return method(*arguments, **options)
        except LockpointError:
            raise
        except Exception as error:
            raise as_failure(error) from error

    return call


class Client:
    """Answers from a mirror, or by searching the index's git history. Every method raises `LockpointError`.

    The mirror is `store` (a folder or `s3://BUCKET/PREFIX`), or the lockpoint at `url` with its `token`.
    With `direct`, git is searched instead: crates.io's repositories, or `index` and `archive`. With none of the three,
    the default store answers, or git while that is empty. `progress` is told of each step of a search, by any thread.
    `advisories` is a git repository of advisories to use in place of the mirror's or RustSec's, or `none`.
    """

    @_explained
    def __init__(
        self,
        store: StrPath | None = None,
        *,
        url: str | None = None,
        token: str | None = None,
        direct: bool = False,
        index: StrPath | None = None,
        archive: StrPath | None = None,
        progress: Progress | None = None,
        advisories: StrPath | None = None,
    ) -> None:
        if url and not direct and advisories not in (None, NO_ADVISORIES):
            raise LockpointError("invalid_request", "A lockpoint at a URL has its own advisories. Name no others.")
        source = SourceSettings(
            store=os.fspath(store) if store else None,
            url=url,
            token=token,
            direct=direct,
            may_search_git=not (store or settings.setting("STORE") or settings.setting("URL")),
            index=_location(index, "INDEX"),
            archive=_location(archive, "ARCHIVE"),
            advisories=_location(advisories, "ADVISORIES"),
            progress=progress,
        )
        self.source = source
        self._opened = ExitStack()
        self.backend = open_backend(source, self._opened)

    def close(self) -> None:
        """Close the client's files and connections."""
        self._opened.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def host(self) -> "Host":
        """What the commands that run Cargo need: this client's history, and this process's environment."""
        from lockpoint.cargo_runner.index import Host

        return Host(
            self.backend, settings.environment(), settings.download_url(), settings.cache_folder(), settings.network()
        )

    @_explained
    def find(self, lockfile: Input, published: str | datetime | None = None, *, timeline: bool = False) -> Answer:
        """The answer for a lockfile or `.crate`: its path, its folder, its bytes or the open file."""
        return self.backend.ask(
            FIND,
            FindRequest(published=_time(published, _place(lockfile)[0]), body=read_input(lockfile), timeline=timeline),
        )

    @_explained
    def encode(self, lockfile: Input) -> Encoded:
        """Encode the exact bytes of a lockfile, or of the one in a `.crate`."""
        return encode_with(self.backend, read_input(lockfile))

    @_explained
    def decode(self, word: str) -> bytes:
        """The exact bytes that an encoded lockfile was made from."""
        return decode_from(self.backend, word)

    @_explained
    def show(self, word: str) -> Shown:
        """What a recipe or an encoded lockfile holds."""
        return self.backend.ask(SHOW_BODY, TextInBody.of(word))

    @_explained
    def audit(
        self,
        source: Input,
        *,
        at: str | datetime | None = None,
        min_age: str | timedelta | None = None,
        ignore: Iterable[str] = (),
        policy: StrPath | None = None,
        folder: StrPath | None = None,
    ) -> Audit:
        """What is wrong with the locked versions, and what fixes it. It takes what `find` takes.

        The project's manifests and policy are looked for in `folder`, by default the input's own. `policy` names
        another policy file.
        """
        own_folder, is_projects_lockfile = _place(source)
        home = _path(folder) or own_folder
        request = _audit_request(read_input(source), home, at, min_age, ignore)
        project = Project(
            policy=policy_for(home, _path(policy)),
            requirements=tuple(read_requirements(home)) if home and (folder or is_projects_lockfile) else (),
            without_advisories=self.source.advisories == NO_ADVISORIES,
        )
        return audit_with(self.backend, request, project)

    @_explained
    def diff(
        self,
        old: Input,
        new: Input | None = None,
        *,
        sources: bool = False,
        at: str | datetime | None = None,
        min_age: str | timedelta | None = None,
        ignore: Iterable[str] = (),
        policy: StrPath | None = None,
    ) -> Diff:
        """What a change to a lockfile brings and ends. `new` is by default the current project's lockfile.

        A side is what `audit` takes, or a string `REV` or `REV:PATH` in the current git repository. With `sources`,
        each new release is also compared with its repository.
        """
        from lockpoint.review.sides import read_proposal

        proposal = read_proposal(old, new, _path(policy))
        return self.review(proposal, sources=sources, at=at, min_age=min_age, ignore=ignore)

    @_explained
    def review(
        self,
        proposal: "Proposal",
        *,
        sources: bool,
        at: str | datetime | None,
        min_age: str | timedelta | None,
        ignore: Iterable[str],
    ) -> Diff:
        """`diff`, for a change that has been read already."""
        request = _audit_request(b"", None, at, min_age, ignore)
        project = Project(
            policy=proposal.policy,
            requirements=proposal.requirements,
            without_advisories=self.source.advisories == NO_ADVISORIES,
        )
        report = diff_with(self.backend, request, proposal.old, proposal.new, project)
        add_warnings(report, "change", proposal.warnings)
        if sources:
            from lockpoint.review.sources import check_sources

            check_sources(report, self.checker, policy_with_options(proposal.policy, request))
        return report

    @_explained
    def history(self, crate: str, version: str | None = None) -> CrateHistory:
        """What happened to a crate, or to one version of it. `crate` may also be `NAME@VERSION`."""
        name, _, given = crate.partition("@")
        return self.backend.ask(HISTORY, HistoryRequest(name=name, version=version or given or None))

    @_explained
    def exposure(
        self,
        *folders: StrPath,
        crates: Sequence[str] = (),
        advisories: Sequence[str] = (),
        at: str | datetime | None = None,
    ) -> "ExposureReport":
        """Search the git repositories in or below the folders, by default the current one, and Cargo's cache.

        It looks for `crates` (`NAME` or `NAME@VERSION`) and for what `advisories` affect. With neither, it looks for
        every removed or malicious release.
        """
        from lockpoint.cargo_runner.config import user_home
        from lockpoint.exposure.scope import open_scope
        from lockpoint.exposure.search import search

        crates, advisories = ([each] if isinstance(each, str) else each for each in (crates, advisories))
        moment = None if at is None else moment_text(at, folders[0] if len(folders) == 1 else None)
        scope = open_scope(self.backend, crates, advisories, moment, self.source.advisories == NO_ADVISORIES)
        return search(scope, [Path(each) for each in folders or ["."]], user_home(settings.environment()))

    @_explained
    def bisect(
        self,
        command: Sequence[str],
        *,
        good: str | datetime,
        bad: str | datetime = "head",
        cargo: str | None = None,
        progress: Progress | None = None,
    ) -> "Bisected":
        """The first commit of the index at which `command` fails on a fresh resolution of the current folder's project.

        The command's output goes to standard error. `progress` is told of each verdict.
        """
        from lockpoint.bisect.search import bisect

        return bisect(self.host(), moment_text(good), moment_text(bad), command, cargo, progress or (lambda _: None))

    @_explained
    def status(self) -> Status:
        """What `lockpoint status --json` prints."""
        return self.backend.ask(STATUS, StatusRequest())

    @_explained
    def restore(self, recipe: str, manifest_path: StrPath | None = None, cargo: str = "cargo") -> "Restored":
        """Have Cargo write the workspace's Cargo.lock. `recipe` may also be a commit, time or date."""
        from lockpoint.restore.restore import restore

        return restore(self.host(), moment_text(recipe, manifest_path), _path(manifest_path), cargo)

    @_explained
    def verify(self, path: StrPath | None = None, cargo: str = "cargo") -> "Verdict":
        """Prove a recipe for a project (its folder or Cargo.toml) or a `.crate`, in a scratch copy."""
        from lockpoint.restore.verify import verify

        return verify(self.host(), _path(path), cargo)

    @cached_property
    def checker(self) -> "Checker":
        """What compares releases with their repositories, with this process's settings."""
        from lockpoint.git_settings import open_checker

        return self._opened.enter_context(closing(open_checker()))

    def _rebuilder(self, source: StrPath | None, cargo: str) -> "Rebuilder":
        from lockpoint.rebuild.rebuild import Rebuilder

        return Rebuilder(self.host(), self.checker, _path(source), cargo)

    @_explained
    def rebuild(self, crate: Input, source: StrPath | None = None, cargo: str = "cargo") -> "Rebuilt":
        """Compare a `.crate` or `NAME@VERSION` with the folder `source`, or else with its own repository."""
        return self._rebuilder(source, cargo).one(crate)

    @_explained
    def rebuild_all(
        self,
        lockfile: Input,
        source: StrPath | None = None,
        cargo: str = "cargo",
        *,
        progress: Callable[[int, int], object] | None = None,
    ) -> "RebuildReport":
        """As `rebuild`, for each crates.io package of what `audit` takes. `progress` is told how many of how many."""
        return self._rebuilder(source, cargo).all(lockfile, progress)

    @_explained
    def export(
        self, recipe: str, folder: StrPath, manifest_path: StrPath | None = None, cargo: str = "cargo"
    ) -> "Exported":
        """Write the recipe's index, and the crates that the project needs, into `folder` for offline builds."""
        from lockpoint.restore.export import export

        return export(self.host(), moment_text(recipe, manifest_path), Path(folder), _path(manifest_path), cargo)
