"""The backfill's side of Step Functions: running one step, and starting the state machine."""

from collections.abc import Callable

import boto3

from lockpoint.apps.lambdas.upstream import upstream_from_environment
from lockpoint.apps.telemetry import recorded
from lockpoint.blobs.base import Blobs
from lockpoint.git_settings import whole_number
from lockpoint.mirror.backfill import State, Step, advance, plan


def run_step(blobs: Blobs, step: Step, state: State, seconds_left: Callable[[], float]) -> State:
    with recorded("backfill", step=step, job=state.get("job"), unit=state.get("unit")) as record:
        workers = whole_number("BACKFILL_CONCURRENCY", default=1, least=1) if "unit" in state else 1
        upstream = upstream_from_environment(workers)
        upstream.session.seconds_left = seconds_left
        if step == "plan":
            return plan(blobs, upstream, state)
        result, tally = advance(blobs, upstream, step, state)
        record.update(
            tally.summary(), git_requests=upstream.session.requests, git_bytes=upstream.session.bytes_received
        )
        return result


def start_fill(state_machine: str) -> None:
    """Have the state machine mirror the live segment, unless it is at work already."""
    client = boto3.client("stepfunctions")
    if not client.list_executions(stateMachineArn=state_machine, statusFilter="RUNNING", maxResults=1)["executions"]:
        client.start_execution(stateMachineArn=state_machine, input="{}")
