"""`lockpoint demo`."""

from importlib.util import find_spec

import click

from lockpoint.apps.cli.diff_text import describe_diff
from lockpoint.apps.cli.find import describe_answer
from lockpoint.apps.cli.output import reporting
from lockpoint.errors import LockpointError


@click.command()
def demo() -> None:
    """Show lockpoint at work on a made-up registry.

    The real Lambda handlers run on moto, offline.
    """
    with reporting():
        if find_spec("moto") is None:
            raise LockpointError("invalid_request", "The demo needs moto: `pip install 'moto[s3]'`.")
        from lockpoint.apps.demo.tour import tour

        tour(click.echo, describe_answer, describe_diff)
