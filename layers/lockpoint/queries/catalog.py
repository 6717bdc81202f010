"""Every question that the HTTP API answers."""

from typing import Any

from lockpoint.queries.advisories import ADVISORIES
from lockpoint.queries.audit import AUDIT, AUDIT_PROJECT
from lockpoint.queries.changes import CHANGES
from lockpoint.queries.commit import COMMIT, STATUS
from lockpoint.queries.diff import DIFF
from lockpoint.queries.encoding import DECODE, DECODE_BODY, ENCODE
from lockpoint.queries.example import EXAMPLE
from lockpoint.queries.find import FIND
from lockpoint.queries.history import HISTORY
from lockpoint.queries.question import Question
from lockpoint.queries.reduce import REDUCE
from lockpoint.queries.show import SHOW, SHOW_BODY
from lockpoint.queries.sources import SOURCE, SOURCES

QUESTIONS: tuple[Question[Any, Any], ...] = (
    FIND,
    ENCODE,
    DECODE,
    DECODE_BODY,
    SHOW,
    SHOW_BODY,
    AUDIT,
    AUDIT_PROJECT,
    DIFF,
    SOURCE,
    SOURCES,
    HISTORY,
    CHANGES,
    ADVISORIES,
    COMMIT,
    EXAMPLE,
    REDUCE,
    STATUS,
)
