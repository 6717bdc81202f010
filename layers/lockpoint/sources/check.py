"""The verdict on one crate, against its repository or against a folder."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from lockpoint.errors import LockpointError, first_few
from lockpoint.sources.addresses import repository_url
from lockpoint.sources.compare import Comparison, compare
from lockpoint.sources.package import Package, find_package, package_at
from lockpoint.sources.published import LOCKFILE, MANIFEST, Published, line_end_variants, table
from lockpoint.sources.repository import Repositories
from lockpoint.sources.revisions import Revisions
from lockpoint.sources.targets import build_scripts, is_proc_macro
from lockpoint.sources.trees import FolderTree
from lockpoint.sources.verdict import Rebuilt, Unverified
from lockpoint.text import printable


class Checked(NamedTuple):
    result: Rebuilt
    package: Package | None = None  # if there was a source


def _unverified(published: Published, error: Unverified | None = None, repository: str | None = None) -> Rebuilt:
    return Rebuilt(
        printable(published.name),
        printable(published.version),
        "unverified",
        reason=error.reason if error else None,
        repository=repository,
        explanations=[printable(str(error))] if error else [],
        build_script=bool(build_scripts(published.manifest, published.contents)),
        proc_macro=is_proc_macro(published.manifest),
        lockfile="not_checked" if LOCKFILE in published.contents else None,
    )


def _revision_warnings(published: Published, revision: str | None, is_fetched: bool) -> Iterator[str]:
    recorded = f"The crate was published from revision {published.revision}"
    if published.revision is None:
        yield "The crate records no git revision, so nothing shows which one it was published from."
    elif revision is None:
        yield f"{recorded}, but the source is not a git checkout."
    elif revision != published.revision and not is_fetched:
        yield f"{recorded}, but the checkout is at {revision}."
    elif revision != published.revision and not published.is_dirty:
        yield f"{recorded}, but no branch or tag has the package at that revision. It was compared with {revision}."
    if published.is_dirty:
        yield "The crate was published with uncommitted changes."


def _uncommitted(comparison: Comparison) -> Iterator[str]:
    tree = comparison.package.tree
    if isinstance(tree, FolderTree) and (checkout := tree.checkout):
        changed = [
            path
            for path in sorted(checkout.tracked.intersection(comparison.origins.values()))
            if (committed := checkout.committed.get(path)) != tree.id(path)
            and committed not in line_end_variants(tree.read(path))
        ]
        if changed:
            yield printable(f"The checkout has uncommitted changes: {first_few(changed)}.")


def _judged(published: Published, comparison: Comparison, repository: str | None) -> Checked:
    result, package = _unverified(published, comparison.unverified, repository), comparison.package
    if comparison.differences or not comparison.unverified:
        result = replace(result, verdict="different" if comparison.differences else "equivalent", reason=None)
    result = replace(
        result,
        revision=package.tree.revision,
        package=printable(package.folder or "."),
        differences=[printable(path) for path in comparison.differences],
        manifest_keys=[printable(each.key) for each in comparison.keys],
        explanations=[*map(printable, comparison.explanations()), *result.explanations],
        diff=comparison.diff(published),
        warnings=[*_revision_warnings(published, package.tree.revision, bool(repository)), *_uncommitted(comparison)],
    )
    return Checked(result, package)


def _closest(published: Published, repositories: Repositories, url: str) -> Comparison:
    """The comparison with the first revision that explains the crate, or else with the one that comes closest."""
    tried = []
    try:
        for package in Revisions(repositories, repositories.open(url), published):
            tried.append(compare(published, package))
            if not tried[-1].differences:
                break
    except Unverified:
        if not tried:
            raise
    if tried:
        return min(tried, key=lambda each: len(each.differences))
    nothing_else = f"no tag or commit of {url} has this version"
    if published.revision is None:
        raise Unverified("no_revision", f"The crate records no revision, and {nothing_else}.")
    message = f"No branch or tag has the package at {published.revision}, which the crate records, and {nothing_else}."
    raise Unverified("revision_not_in_repository", message)


def check_against_repository(published: Published, repositories: Repositories) -> Checked:
    """Raises `upstream_unavailable` if a host is down or throttling, which says nothing about the crate."""
    url = None
    try:
        if not isinstance(written := table(published.manifest, "package").get("repository"), str):
            raise Unverified("no_repository", "Its manifest names no repository.")
        url = repository_url(written)
        return _judged(published, _closest(published, repositories, url), url)
    except Unverified as error:
        return Checked(_unverified(published, error, url))


def package_in_folder(published: Published, folder: Path) -> Package:
    """The crate's package in or below `folder`, which may also be given by its Cargo.toml."""
    folder = folder.parent if folder.name in (MANIFEST, LOCKFILE) and folder.is_file() else folder
    if not folder.is_dir():
        raise LockpointError("invalid_request", f"The source {folder} is not a Cargo.toml or a folder.")
    tree = FolderTree(folder)
    package = find_package(tree, published, tree.start)
    if package and (inner := FolderTree(tree.root / package.folder)).checkout and inner.root != tree.root:
        package = package_at(inner, inner.start)  # it is in a checkout of its own, where only tracked files count
    if package is None:
        message = (
            f"{folder} has no valid Cargo.toml for a package named {printable(published.name)}. Name a checkout of the "
            "crate's repository as the source. An unpacked or vendored crate does not count, nor does an untracked one."
        )
        raise LockpointError("invalid_request", message)
    return package


def check_against_folder(published: Published, folder: Path) -> Checked:
    try:
        return _judged(published, compare(published, package_in_folder(published, folder)), None)
    except Unverified as error:
        return Checked(_unverified(published, error))
