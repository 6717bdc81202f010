"""A job's first phase: read commits and trees, and note which files each commit changed."""

from collections.abc import Iterator

from lockpoint.git.upstream import Places, Upstream
from lockpoint.history.head import ScanUnit
from lockpoint.history.model import Commit
from lockpoint.history.notes import Change
from lockpoint.mirror.trees import changed_files, list_files


def scan(upstream: Upstream, unit: ScanUnit, places: Places) -> tuple[list[Commit], Iterator[Change]]:
    """A unit's commits, and the files that they change."""
    if unit.size == 0:
        return [], list_files(upstream, Commit(unit.position, unit.commit, 0), places(unit.position))
    if unit.size > 1:
        upstream.load_history(unit.commit, unit.before, places(unit.position).archived, with_trees=True)
    ends = [(unit.commit, unit.position), (unit.before, unit.position - unit.size)]
    upstream.load("commits", [(commit, places(at)) for commit, at in ends if commit])

    commits, trees = [], []
    commit_id = unit.commit
    for at in range(unit.position, unit.position - unit.size, -1):
        tree, parent, time = upstream.commit(commit_id)
        commits.append(Commit(at, commit_id, time))
        trees.append(tree)
        commit_id = parent or ""
    if unit.before is None:
        return commits, iter(())
    trees.append(upstream.commit(unit.before).tree)
    pairs = [Change("", commit, trees[index + 1], trees[index]) for index, commit in enumerate(commits)]
    return commits, changed_files(upstream, pairs, places)
