"""Findings as SARIF 2.1.0, which GitHub's code scanning and many editors read."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from lockpoint.apps.cli.findings import advisory_link, describe_problem
from lockpoint.cargo.lockfile import MAX_BYTES
from lockpoint.cargo.source import is_crates_io
from lockpoint.inputs.project import repository_of
from lockpoint.queries.fix_text import describe_fix
from lockpoint.queries.kinds import wording
from lockpoint.queries.report import Finding
from lockpoint.text import printable
from lockpoint.urls import redact

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_FIELD = re.compile(r"""\s*(name|version|source)\s*=\s*["']([^"']*)["']""")

Json = dict[str, Any]


def _message(text: str) -> Json:
    """In SARIF's plain text, brackets make a link and braces a placeholder."""
    return {"text": re.sub(r"[\\\[\]]", r"\\\g<0>", printable(text)).replace("{", "{{").replace("}", "}}")}


def _lines_of_packages(lockfile: bytes) -> dict[tuple[str, str, str], int]:
    """The line that names each package, by its name, version and source. The source is empty for crates.io."""
    tables: list[tuple[dict[str, str], dict[str, int]]] = []
    is_package = False
    for number, line in enumerate(lockfile.decode("utf-8-sig", errors="replace").split("\n"), 1):
        if line.lstrip().startswith("["):
            if is_package := line.lstrip().startswith(("[[package]]", "[root]")):
                tables.append(({}, {}))
        elif is_package and (field := _FIELD.match(line)):
            tables[-1][0][field[1]], tables[-1][1][field[1]] = field[2], number
    return {
        (fields["name"], fields["version"], "" if is_crates_io(fields["source"]) else redact(fields["source"])): at[
            "name"
        ]
        for fields, at in tables
        if len(fields) == 3
    }


def _uri(file: str) -> str:
    """Relative to the repository's top, as code scanning needs, or else to the current folder."""
    path = Path(file).parent.resolve() / Path(file).name
    base = repository_of(path.parent) or Path.cwd()
    return quote(os.fsencode(path.relative_to(base).as_posix())) if path.is_relative_to(base) else path.as_uri()


def _content(file: str) -> bytes:
    with suppress(OSError):
        if Path(file).is_file():  # a pipe cannot be read twice
            with Path(file).open("rb") as opened:
                return opened.read(MAX_BYTES)
    return b""


class SarifLog:
    """One run, over any number of inputs. It leaves out ignored findings, which code scanning would show as open."""

    def __init__(self) -> None:
        self._rules: dict[str, Json] = {}
        self._results: list[Json] = []
        self._notifications: list[Json] = []

    def _rule(self, finding: Finding) -> str:
        advisory = finding.get("advisory")
        rule = advisory["id"] if advisory else finding["kind"]
        if rule not in self._rules:
            title = _message(describe_problem(finding) if advisory else wording(rule).title)
            self._rules[rule] = {"id": rule, "shortDescription": title, "fullDescription": title, "help": title}
            self._rules[rule]["properties"] = {"tags": sorted({"security", finding["kind"]})}
            if advisory and (link := advisory_link(advisory)):
                self._rules[rule]["helpUri"] = link
        return rule

    def add(
        self, file: str, findings: Iterable[Finding], notices: Iterable[Finding], content: bytes | None = None
    ) -> None:
        """Add what was found in the input `file`, whose `content` is by default read from it."""
        lines, uri = _lines_of_packages(_content(file) if content is None else content), _uri(file)
        for level, each in [*(("error", each) for each in findings), *(("note", each) for each in notices)]:
            fix = ", ".join(describe_fix(each, file))
            sentences = [f"{each['name']} {each['version']}: {describe_problem(each)}", fix[:1].upper() + fix[1:]]
            sentences.append(f"It comes in through {' > '.join(each['via'])}" if each["via"] else "")
            line = lines.get((each["name"], each["version"], each.get("source", "")), 1)
            place = {"artifactLocation": {"uri": uri}, "region": {"startLine": line}}
            self._results.append(
                {
                    "ruleId": self._rule(each),
                    "level": level,
                    "message": _message(" ".join(f"{text.removesuffix('.')}." for text in sentences if text)),
                    "locations": [{"physicalLocation": place}],
                    "partialFingerprints": {"lockpoint/v1": f"{uri} {each.get('id', each['kind'])}"},
                }
            )

    def notify(self, level: str, text: str) -> None:
        """Add a `warning`, or an `error`, which marks the run as failed."""
        self._notifications.append({"level": level, "message": _message(text)})

    def to_json(self) -> Json:
        from importlib.metadata import version  # slow to load

        driver = {"name": "lockpoint", "version": version("lockpoint"), "rules": list(self._rules.values())}
        invocation = {
            "executionSuccessful": all(each["level"] != "error" for each in self._notifications),
            "toolExecutionNotifications": self._notifications,
        }
        run = {"tool": {"driver": driver}, "invocations": [invocation], "results": self._results}
        return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}
