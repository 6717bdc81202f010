"""The upload bucket's three folders for watching: the users' files, their audits, and what is remembered of each."""

import hashlib
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import IO

import msgspec
from msgspec import Struct

from lockpoint.blobs.aws import aws_client, aws_errors
from lockpoint.inputs.files import input_bytes
from lockpoint.queries.answer import Mirror
from lockpoint.queries.ignores import Ignore
from lockpoint.queries.report import Finding
from lockpoint.watch.alerts import Alert
from lockpoint.watch.incidents import LastAudit

WATCHED = "watched/"
_MAX_KEY_BYTES = 1024


class FileState(Struct, frozen=True, kw_only=True):
    """What is remembered of a watched file from one audit to the next."""

    subscribed: frozenset[str] = frozenset()
    unsettled: frozenset[str] = frozenset()  # subjects that a run was adding or dropping, so the table may have them
    findings: tuple[Finding, ...] = ()  # as of the last audit
    notices: tuple[Finding, ...] = ()
    error: str | None = None  # the code of the error that the last alert reported
    unsent: tuple[Alert, ...] = ()
    last_audit: LastAudit | None = None


class _StoredAudit(Struct):
    mirror: Mirror | None = None  # an error has none


def _audit_key(file: str) -> str | None:
    """None if the key would be too long. Such a file gets only alerts."""
    key = f"audits/{file.removeprefix(WATCHED)}.json"
    return key if len(key.encode()) <= _MAX_KEY_BYTES else None


def _state_key(file: str) -> str:
    return f"watch-state/{hashlib.sha256(file.encode()).hexdigest()}"


class WatchBucket:
    def __init__(self, name: str) -> None:
        self.name = name
        self._what = f"the bucket {name}"
        self._client = aws_client("s3")

    def _open(self, key: str) -> IO[bytes] | None:
        try:
            body: IO[bytes] = self._client.get_object(Bucket=self.name, Key=key)["Body"]
        except self._client.exceptions.NoSuchKey:
            return None
        return body

    def _replace(self, key: str, value: object | None) -> None:
        """Write `value` as JSON, or delete the object if it is None."""
        with aws_errors(self._what):
            if value is None:
                self._client.delete_object(Bucket=self.name, Key=key)
            else:
                body = msgspec.json.encode(value) + b"\n"
                self._client.put_object(Bucket=self.name, Key=key, Body=body, ContentType="application/json")

    def read_input(self, file: str) -> bytes | None:
        """The text that lists the file's packages, or None if the file has been deleted."""
        with aws_errors(self._what):
            if (body := self._open(file)) is None:
                return None
            with closing(body):
                return input_bytes(body)

    def write_audit(self, file: str, audit: Mapping[str, object] | None) -> None:
        """Write the file's audit, or delete it."""
        if key := _audit_key(file):
            self._replace(key, None if audit is None else {"file": file, **audit})

    def read_state(self, file: str) -> FileState:
        with aws_errors(self._what):
            body = self._open(_state_key(file))
            state = msgspec.json.decode(body.read(), type=FileState) if body else FileState()
            return self._upgraded(file, state) if state.last_audit is None else state

    def _upgraded(self, file: str, state: FileState) -> FileState:
        """Release 0.2 gave findings no id, and kept the head of a file's last audit only in the audit object."""
        for each in state.findings:
            each.setdefault("id", str(Ignore(each["kind"], each["name"], each["version"])))
        if (key := _audit_key(file)) and (body := self._open(key)):
            with suppress(msgspec.DecodeError):  # users can write there too
                if mirror := msgspec.json.decode(body.read(), type=_StoredAudit).mirror:
                    return msgspec.structs.replace(state, last_audit=LastAudit(mirror, state.subscribed))
        return state

    def write_state(self, file: str, state: FileState) -> None:
        self._replace(_state_key(file), None if state == FileState() else state)
