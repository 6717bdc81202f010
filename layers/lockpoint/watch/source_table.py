"""The DynamoDB table of source verdicts, with one item for each `.crate` file."""

import hashlib
import time
from collections.abc import Collection

import msgspec
from msgspec import Struct

from lockpoint.blobs.aws import Record, aws_client, aws_errors, in_batches
from lockpoint.queries.verdicts import DIFFERENT, CrateFile, SourceVerdict
from lockpoint.sources.verdict_cache import method_id
from lockpoint.times import DAY, parse_time

_RECHECK_SECONDS = 7 * DAY  # the author may yet push the commit or the tag
_RETRY_DELAYS = (0.05, 0.2, 0.8, 2.0)
_KEYS_PER_READ = 100
_TABLE = "the table of source verdicts"


def method_for(hosts: Collection[str]) -> str:
    """Stands for all that decides a verdict, apart from the crate and its repository."""
    return hashlib.sha256(" ".join((method_id(), *sorted(hosts))).encode()).hexdigest()[:16]


def key_of(file: CrateFile) -> str:
    return hashlib.sha256(" ".join(file).encode()).hexdigest()


class Entry(Struct, frozen=True, kw_only=True):
    verdict: SourceVerdict | None = None
    method: str = ""  # that gave the verdict. By any other than today's, it is shown to nobody
    untold: bool = False  # the files that lock the release have yet to be audited again
    unfinished: int = 0  # checks that were begun, and gave neither a verdict nor an error

    @property
    def differs(self) -> bool:
        return self.verdict is not None and self.verdict["verdict"] == DIFFERENT


class SourceTable:
    def __init__(self, name: str, hosts: Collection[str]) -> None:
        self._name, self.method = name, method_for(hosts)
        self._client = aws_client("dynamodb")

    def entries(self, files: Collection[CrateFile]) -> dict[CrateFile, Entry]:
        """The read is consistent, since a notice tells a file only once that a verdict has changed."""
        by_key, found = {key_of(each): each for each in files}, dict.fromkeys(files, Entry())

        def read(keys: list[Record]) -> list[Record]:
            reply = self._client.batch_get_item(RequestItems={self._name: {"Keys": keys, "ConsistentRead": True}})
            for item in reply["Responses"].get(self._name, ()):
                found[by_key[item["pk"]["S"]]] = msgspec.json.decode(item["entry"]["S"], type=Entry)
            return list(reply["UnprocessedKeys"].get(self._name, {}).get("Keys", ()))

        with aws_errors(_TABLE):
            in_batches(read, ({"pk": {"S": key}} for key in by_key), _KEYS_PER_READ, _RETRY_DELAYS)
        return found

    def put(self, file: CrateFile, entry: Entry) -> None:
        item = {"pk": {"S": key_of(file)}, "entry": {"S": msgspec.json.encode(entry).decode()}}
        with aws_errors(_TABLE):
            self._client.put_item(TableName=self._name, Item=item)

    def current(self, entry: Entry) -> SourceVerdict | None:
        return entry.verdict if entry.method == self.method else None

    def is_due(self, entry: Entry) -> bool:
        """Whether the file should be checked, for the first time or again."""
        if (verdict := self.current(entry)) is None:
            return True
        return verdict["verdict"] != "equivalent" and time.time() > parse_time(verdict["checked_at"]) + _RECHECK_SECONDS

    def get(self, files: Collection[CrateFile]) -> dict[CrateFile, SourceVerdict]:
        return {file: verdict for file, entry in self.entries(files).items() if (verdict := self.current(entry))}
