"""A finding's fix in plain text, which the command line and the alerts share."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from lockpoint.fixes.search import Blocker
from lockpoint.queries.kinds import wording
from lockpoint.queries.report import Finding, describe_avoid


def command_line(command: Sequence[str]) -> str:
    return shlex.join(command)


def _describe_blocker(blocker: Blocker, file: str) -> str:
    package = f"{blocker['name']} {blocker['version']}"
    required = " ".join(filter(None, (blocker.get("dependency"), blocker["requires"])))
    if "manifest" in blocker:
        return f"{PurePath(file).parent / blocker['manifest']}:{blocker.get('line')}, which requires {required}"
    if blocker["requires"] is None:
        return f"{package}, unless its manifest allows that"
    way_out = f"its {blocker['first_allowing']} would not" if blocker["first_allowing"] else "so do its later releases"
    return f"{package}, which requires {required} ({way_out}{' block' if blocker['first_allowing'] else ''})"


def describe_fix(finding: Finding, file: str) -> Iterator[str]:
    """Lines about the fix for a finding in the input `file`. The first can stand alone."""
    if "fix" not in finding or not wording(finding["kind"]).has_fix:
        return
    if (fix := finding["fix"]) is None:
        patched = finding["advisory"]["patched"] if "advisory" in finding else None
        if patched:
            lacking = "the index has no such release, or none that is three days old and free of findings"
            yield f"patched in {' or '.join(patched)}, but {lacking}"
        elif not wording(finding["kind"]).is_notice:
            yield "no release fixes it" if patched == [] else "no other release is three days old and free of findings"
    elif fix["command"]:
        yield f"fix: {command_line(fix['command'])}"
    else:
        yield f"fixed in {fix['version']}, which `cargo update` cannot reach"
        yield from (f"blocked by {_describe_blocker(each, file)}" for each in fix["blocked_by"])
    if "avoid" in finding:
        yield describe_avoid(finding)
