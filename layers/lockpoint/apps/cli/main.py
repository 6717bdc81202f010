"""The `lockpoint` command: which commands it has, and how it ends when one of them fails."""

import os
import sys
from importlib import import_module
from itertools import pairwise, takewhile
from typing import Any, NamedTuple

import click
from click.shell_completion import get_completion_class

from lockpoint.apps.cli.output import note, print_error
from lockpoint.errors import LockpointError, as_failure

# What a shell reports for a program that a signal ended.
_INTERRUPTED = 130
_OUTPUT_CLOSED = 141


class Listed(NamedTuple):
    """A command, which is imported only when it is needed."""

    name: str
    home: str  # its module in this package, and its name there
    example: str


SECTIONS = {
    "Keep a lockfile, and get it back": [
        Listed("find", "find.find", "find Cargo.lock"),
        Listed("encode", "encoding.encode", "encode Cargo.lock > Cargo.encoded"),
        Listed("decode", "encoding.decode", "decode Cargo.encoded --output Cargo.lock"),
        Listed("show", "encoding.show", "show Cargo.encoded"),
        Listed("verify", "restore.verify", "verify --manifest-path my-app/Cargo.toml"),
        Listed("restore", "restore.restore", "restore 2020-05-15"),
    ],
    "Rebuild a crate": [
        Listed("rebuild", "rebuild.rebuild", "rebuild Cargo.lock"),
        Listed("exec", "restore.execute", "exec 2020-05-15 -- cargo package"),
        Listed("export", "restore.export", "export 2020-05-15 ../offline-registry"),
    ],
    "Learn what happened to your crates": [
        Listed("audit", "audit.audit", "audit --min-age 7d"),
        Listed("diff", "diff.diff", "diff origin/main --sources"),
        Listed("history", "history.history", "history bumpalo@3.2.0"),
        Listed("exposure", "exposure.exposure", "exposure ~/src"),
        Listed("bisect", "bisect.bisect", "bisect --good 2020-03-01 -- cargo check"),
    ],
    "Run a mirror": [
        Listed("sync", "sync.sync", "sync --since 2024-01-01"),
        Listed("status", "status.status", "status"),
        Listed("check", "sync.check", "check --all"),
        Listed("serve", "serve.serve", "serve --port 8642"),
    ],
    "Serve private crates from GitLab": [
        Listed("gitlab", "gitlab.gitlab", "gitlab check groups/acme --gitlab-url https://gitlab.example.com"),
        Listed("cache", "gitlab.cache", "cache warm acme/crates --gitlab-url https://gitlab.example.com"),
    ],
    "Get started": [
        Listed("demo", "demo.demo", "demo"),
        Listed("completion", "main.completion", "completion bash"),
    ],
}
COMMANDS = {each.name: each for section in SECTIONS.values() for each in section}


def _discard_output() -> None:
    """Point stdout at /dev/null. Python flushes it on exit, and would fail a second time."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class _Group(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(COMMANDS)

    def get_command(self, ctx: click.Context | None, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, _, attribute = COMMANDS[cmd_name].home.partition(".")
        command: click.Command = getattr(import_module(f"lockpoint.apps.cli.{module}"), attribute)
        command.epilog = f"\b\nExample:\n  lockpoint {COMMANDS[cmd_name].example}"
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for title, section in SECTIONS.items():
            rows = []
            for each in section:
                command = self.get_command(ctx, each.name)
                assert command
                rows += [(each.name.ljust(width), command.get_short_help_str(120)), ("", f"$ lockpoint {each.example}")]
            with formatter.section(title):
                formatter.write_dl(rows)

    def invoke(self, ctx: click.Context) -> Any:
        """Run the command, and choose the exit status if it fails.

        Python and click would exit with 1 on a crash, Ctrl-C or a closed pipe, but here 1 means that the answer is no.
        """
        arguments = list(takewhile("--".__ne__, ctx.args))
        as_json = "--json" in arguments or "--format=json" in arguments or ("--format", "json") in pairwise(arguments)
        try:
            try:
                return super().invoke(ctx)
            except (click.exceptions.Exit, BrokenPipeError):
                raise
            except click.UsageError as error:
                if not as_json:
                    raise
                failure = LockpointError("invalid_request", error.format_message())
            except Exception as error:
                failure = as_failure(error)
            try:
                sys.stdout.flush()
                print_error(failure, as_json)
            except OSError:
                _discard_output()
                print_error(failure, as_json=False)
            status = failure.exit_status
        except BrokenPipeError:
            _discard_output()
            status = _OUTPUT_CLOSED
        except KeyboardInterrupt:
            note("\nInterrupted.")
            status = _INTERRUPTED
        raise click.exceptions.Exit(status)


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="lockpoint", prog_name="lockpoint")
def main() -> None:
    """Find the crates.io index commit behind a Cargo.lock, and get the lockfile back from it.

    The exit status is 0 for success, 1 if the answer is no (no such commit, not reproduced, a finding),
    2 for bad input, and 3 if something that lockpoint needs is unavailable.
    """


def as_cargo_subcommand() -> None:
    """The program `cargo-lockpoint`, to which Cargo passes the word `lockpoint` before the arguments."""
    main(sys.argv[2:] if sys.argv[1:2] == ["lockpoint"] else sys.argv[1:], prog_name="cargo lockpoint")


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print a shell's completion script.

    In ~/.bashrc: eval "$(lockpoint completion bash)"
    """
    script = get_completion_class(shell)
    assert script
    click.echo(script(main, {}, "lockpoint", "_LOCKPOINT_COMPLETE").source())
