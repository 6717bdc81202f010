"""The command that carries out each remedy."""

import shlex

import click

from lockpoint.errors import Remedy
from lockpoint.settings import default_store

SEARCHES_GIT = "lockpoint.searches_git"  # in a click context's `meta`: whether git answers, not a mirror

_ON_A_STORE = {
    Remedy.FIRST_SYNC: "Run `lockpoint sync{store}`.",
    Remedy.NEWER_HISTORY: "`lockpoint sync{store}` adds newer history.",
    Remedy.OLDER_HISTORY: "`lockpoint sync --since DATE{store}` adds older history.",
    Remedy.OTHER_HISTORY: "`lockpoint sync{store}` adds newer history, and `--since DATE` older.",
    Remedy.FULL_MIRROR: "`lockpoint sync --all{store}` makes a mirror, and `--since DATE` a smaller one.",
    Remedy.REPAIR: "Run `lockpoint check --repair{store}`.",
}
_ANYWHERE = {
    Remedy.CHECK_INDEX: "Check --index and --archive.",
    Remedy.NAME_ARCHIVE: "Name the archive with --archive.",
    Remedy.GIT_TOKEN: "Set LOCKPOINT_GIT_TOKEN to a token for that host.",
    Remedy.ALLOW_UNFILTERED: "To go on all the same, add --allow-unfiltered.",
    Remedy.FEWER_WORKERS: "Run it again with fewer --jobs.",
    Remedy.NAME_CARGO: "Name your Cargo with --cargo.",
    Remedy.VERIFY: "With the original lockfile, `lockpoint verify` makes a stricter recipe.",
    Remedy.ENCODE: "`lockpoint encode` keeps any lockfile, byte for byte.",
    Remedy.RESTORE_FIRST: "Run `lockpoint restore`, and then the command without `exec`.",
    Remedy.REBUILD: "`lockpoint rebuild` does that.",
}
# A search of git does without the history that a store lacks, and costs far less than mirroring it.
_DIRECT_HELPS = {Remedy.FIRST_SYNC, Remedy.NEWER_HISTORY, Remedy.OLDER_HISTORY, Remedy.OTHER_HISTORY}


def advice(remedy: Remedy | None) -> str:
    """A sentence for the command that is running, with the store that it names. Empty if there is none."""
    context = click.get_current_context(silent=True)
    parameters = context.params if context else {}
    if remedy is Remedy.ALLOW_UNFILTERED and "allow_unfiltered" not in parameters:
        return "To go on all the same, set LOCKPOINT_ALLOW_UNFILTERED=1."
    if remedy not in _ON_A_STORE:
        return _ANYWHERE[remedy] if remedy else ""
    if remedy in _DIRECT_HELPS and context and context.meta.get(SEARCHES_GIT):
        lacks_archive = remedy is Remedy.OLDER_HISTORY and parameters.get("index") and not parameters.get("archive")
        return _ANYWHERE[Remedy.NAME_ARCHIVE] if lacks_archive else ""
    sentences = []
    needs_mirror = parameters.get("timeline") or (context and context.command.name == "exposure")
    if remedy in _DIRECT_HELPS and "direct" in parameters and not needs_mirror:
        sentences.append("Add --direct to search the index's git history instead.")
    if not parameters.get("url"):
        store = parameters.get("store")
        flag = "" if store in (None, default_store()) else f" --store {shlex.quote(str(store))}"
        sentences.append(_ON_A_STORE[remedy].format(store=flag))
    return " ".join(sentences)


def with_advice(message: str, remedy: Remedy | None) -> str:
    sentence = advice(remedy)
    separator = "\n" if "\n" in message else " "
    return f"{message}{separator}{sentence}" if sentence else message
