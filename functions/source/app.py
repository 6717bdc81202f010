"""SQS: compare a release that a watched file locks with its source."""

from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from lockpoint.apps.lambdas.source_checks import checks_from_environment, handle_record
from lockpoint.settings import setting
from lockpoint.watch.source_queue import SourceQueue

checks, queue = checks_from_environment(), SourceQueue(setting("SOURCE_QUEUE"))


def handler(event: dict[str, Any], context: LambdaContext) -> None:
    for record in event["Records"]:
        handle_record(checks, queue, record, context.get_remaining_time_in_millis() / 1000)
