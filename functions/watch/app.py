"""SQS: audit the watched lockfiles that an upload, a change of the index, an advisory or a verdict concerns."""

from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from lockpoint.apps.lambdas.watching import handle_message, watcher_from_environment

watcher = watcher_from_environment()


def handler(event: dict[str, Any], context: LambdaContext) -> None:
    for record in event["Records"]:
        handle_message(watcher, record["body"], context.get_remaining_time_in_millis() / 1000)
