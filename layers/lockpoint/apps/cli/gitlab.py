"""`lockpoint cache`, `lockpoint gitlab`, and the GitLab options of `lockpoint serve`."""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import TYPE_CHECKING, Any, TypeVar

import click
import msgspec

from lockpoint.apps.cli import options
from lockpoint.apps.cli.options import Command, option
from lockpoint.apps.cli.output import note, print_error, print_json, reporting, warn
from lockpoint.errors import LockpointError
from lockpoint.gitlab.scope import parse_scope
from lockpoint.text import printable

if TYPE_CHECKING:
    from lockpoint.gitlab.maintenance.check import Checked
    from lockpoint.gitlab.maintenance.warm import Warmed

Report = TypeVar("Report", "Warmed", "Checked")

_QUIET_SECONDS = 1


def _stacked(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    return lambda command: reduce(lambda inner, decorator: decorator(inner), reversed(decorators), command)


_registry_options = _stacked(
    option("--gitlab-url", metavar="URL", help="The GitLab whose packages are served to Cargo."),
    option("--gitlab-ca", metavar="FILE", help="PEM certificates of a private CA, to trust as well."),
    option(
        "--cache-releases-older-than",
        metavar="DURATION",
        help='Cache the checksums of releases this old, such as "7 days". Default: cache none.',
    ),
    option("--cache-max-ttl", metavar="DURATION", help="The longest a checksum is cached. Default: 30 days."),
    option("--cache-table", metavar="NAME", help="Cache in this DynamoDB table instead of in the store."),
    option("--group-projects", metavar="PROJECT,...", help="Who may supply a group's index. groups/GROUP means all."),
)
_index_options = _stacked(
    option("--crate-owners", metavar="NAME=PROJECT,...", help="Which project owns a name. NAME may hold `*`."),
    option("--shim-host", metavar="HOST[:PORT],...", help="Where gitlab-cargo-shim ran."),
    option("--former-urls", metavar="URL,...", help="Earlier addresses of this registry, which releases still name."),
    option("--moved-projects", metavar="OLD=NEW,...", help="Earlier paths of projects or of groups/GROUP."),
)
serve_options = _stacked(
    _registry_options,
    _index_options,
    option("--anonymous-indexes", metavar="PROJECT,...", help="Public projects to serve without a token. Takes `*`."),
)
_maintenance_options = _stacked(
    options.store,
    option(
        "--url",
        metavar="URL",
        help="Have a deployed stack or `lockpoint serve` do it. It gets the GitLab token, not LOCKPOINT_TOKEN.",
    ),
    option("--gitlab-token-secret", metavar="NAME", help="Read the GitLab token from Secrets Manager."),
    option("--gitlab-token-parameter", metavar="NAME", help="Read the GitLab token from SSM Parameter Store."),
    _registry_options,
    options.as_json,
)


def _last_with_progress(reports: Iterator[Report], label: str) -> Report:
    from tqdm import tqdm

    with tqdm(desc=label, unit=" releases", delay=_QUIET_SECONDS, mininterval=_QUIET_SECONDS) as bar:
        for report in reports:
            bar.update(report.packages - bar.n)
            if report.next is None:
                bar.close()  # before any warnings
    return report


def _print_report(report: object, **more: str) -> None:
    print_json({key: value for key, value in msgspec.to_builtins(report).items() if key != "next"} | more)


@click.group()
def cache() -> None:
    """Fill and clear the GitLab cache."""


@cache.command()
@click.argument("projects", metavar="PROJECT...", nargs=-1, required=True)
@_maintenance_options
def warm(projects: tuple[str, ...], as_json: bool, **settings: Any) -> None:
    """Read each PROJECT's releases into the cache, and renew those that will soon expire.

    A PROJECT is a full path, an id, or groups/GROUP. It takes a GitLab token, in LOCKPOINT_GITLAB_TOKEN.
    """
    from lockpoint.apps.cli.gitlab_registry import chosen_registry

    status = 0
    with reporting(as_json):
        registry = chosen_registry(**settings)
        for project in projects:
            try:
                report = _last_with_progress(registry.warm(parse_scope(project)), project)
            except LockpointError as error:
                print_error(error, as_json)
                status = max(status, error.exit_status)
                continue
            for path in report.unreadable:
                warn(f"left out {path}, whose packages this token may not read")
            if as_json:
                _print_report(report)
            else:
                counts = f"releases {report.releases}, checksums cached {report.cached}, skipped {report.skipped}"
                click.echo(f"{report.project}: {counts}, GitLab calls {report.gitlab_calls}")
    raise click.exceptions.Exit(status)


@cache.command()
@click.argument("project")
@click.argument("crate", required=False)
@click.argument("version", required=False)
@_maintenance_options
def bust(project: str, crate: str | None, version: str | None, as_json: bool, **settings: Any) -> None:
    """Have PROJECT, or one CRATE or VERSION of it, read afresh from GitLab.

    It takes a maintainer's GitLab token, in LOCKPOINT_GITLAB_TOKEN.
    """
    from lockpoint.apps.cli.gitlab_registry import chosen_registry

    if "" in (crate, version):
        raise click.UsageError("CRATE and VERSION cannot be empty. Leave them out to bust more.")
    with reporting(as_json):
        report = chosen_registry(**settings).bust(parse_scope(project), *filter(None, (crate, version)))
    if as_json:
        _print_report(report)
    else:
        click.echo(f"{report.project}: releases busted {report.busted}")


@click.group()
def gitlab() -> None:
    """Check that Cargo can use the crates in GitLab."""


def _print_findings(report: "Checked") -> None:
    """Print the findings as comments, so that the whole output can be saved as Cargo's configuration."""
    lines = [f"{each.project}: {each.name} {each.version}: {each.reason}." for each in report.findings]
    lines += [f"{path}: not checked, since this token may not read its packages." for path in report.unreadable]
    for each in report.excluded:
        note(f"{each.project}: {each.name} {each.version} is left out of the group, since {each.reason}.")
    at_fault = len({(each.project, each.name, each.version) for each in report.findings})
    lines.append(f"{report.project}: releases checked {report.releases}, unusable {at_fault}")
    for line in lines:
        click.echo(f"# {printable(line)}")


@gitlab.command()
@click.argument("project", metavar="PROJECT|groups/GROUP")
@_maintenance_options
@_index_options
@option("--public-url", metavar="URL", default="http://127.0.0.1:8642", show_default=True, help="The URL Cargo uses.")
@click.option("--token-command", metavar="COMMAND", help="Configure Cargo to take every token from this command.")
def check(project: str, token_command: str | None, as_json: bool, **settings: Any) -> None:
    """Name every release that Cargo could not use and why, and print the Cargo configuration.

    It takes a GitLab token, in LOCKPOINT_GITLAB_TOKEN. The exit status is 1 if there is a finding.
    """
    from lockpoint.apps.cli.gitlab_registry import chosen_registry
    from lockpoint.gitlab.maintenance.check import cargo_config

    with reporting(as_json):
        report = _last_with_progress(chosen_registry(**settings).check(parse_scope(project)), project)
        config = cargo_config(report, token_command)
    if as_json:
        _print_report(report, cargo_config=config)
    else:
        _print_findings(report)
        click.echo(f"\n{config}", nl=False)
    raise click.exceptions.Exit(1 if report.findings or report.unreadable else 0)
