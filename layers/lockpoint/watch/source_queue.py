"""The FIFO queue of releases whose sources are to be checked.

Each `.crate` file is a message group of its own. SQS hands out one message of a group at a time, so two runs never
check the same file at once, and a repeated message finds the verdict of the first.
"""

from collections.abc import Iterable

import msgspec

from lockpoint.blobs.aws import aws_client, aws_errors
from lockpoint.queries.verdicts import CrateFile
from lockpoint.times import HOUR
from lockpoint.watch.notices import send_messages
from lockpoint.watch.source_table import key_of

_FIRST_DELAY_SECONDS = 60
_MAX_DELAY_SECONDS = 2 * HOUR
_QUEUE = "the queue of source checks"


def parse_message(body: str) -> CrateFile:
    return CrateFile(**msgspec.json.decode(body, type=dict[str, str]))


class SourceQueue:
    def __init__(self, url: str) -> None:
        self._url = url
        self._client = aws_client("sqs")

    def send(self, files: Iterable[CrateFile], method: str) -> int:
        """SQS drops a message that repeats one of the last five minutes, as when many files are put at once."""
        messages = (
            {
                "MessageBody": msgspec.json.encode(each._asdict()).decode(),
                "MessageGroupId": key_of(each),
                "MessageDeduplicationId": f"{key_of(each)}-{method}",
            }
            for each in files
        )
        return send_messages(self._client, self._url, _QUEUE, messages)

    def postpone(self, receipt: str, tries: int, retry_after: float) -> None:
        """Have a message come again after twice as long as the last time, or as late as the host asked for."""
        delay = min(max(_FIRST_DELAY_SECONDS * 2 ** (tries - 1), int(retry_after) + 1), _MAX_DELAY_SECONDS)
        with aws_errors(_QUEUE):
            self._client.change_message_visibility(QueueUrl=self._url, ReceiptHandle=receipt, VisibilityTimeout=delay)
