"""Finding a crate whose name was given in another case, or with `-` and `_` mixed up."""

import re
from collections.abc import Iterator
from itertools import product

from lockpoint.history.model import Timeline
from lockpoint.history.protocol import MirrorSnapshot

_MAX_SEPARATORS = 7  # each one doubles the spellings to read


def likely_spellings(name: str) -> list[str]:
    """The name as given, with only `-`, and with only `_`."""
    return list(dict.fromkeys([name, name.replace("_", "-"), name.replace("-", "_")]))


def _spellings(name: str) -> Iterator[list[str]]:
    """The names that crates.io takes for the same crate: the likely ones first, and then the mixed ones."""
    yield (likely := likely_spellings(name))
    first, *rest = re.split("[-_]", name)
    if len(rest) <= _MAX_SEPARATORS:
        every = (first + "".join(parts) for parts in product(*((f"-{part}", f"_{part}") for part in rest)))
        yield [each for each in every if each not in likely]


def look_up(name: str, snapshot: MirrorSnapshot) -> list[Timeline]:
    """The crates that `name` may mean. There are several if one was deleted and its name taken in another spelling."""
    for spellings in _spellings(name):
        timelines = snapshot.timelines(spellings)
        if found := [timelines[each] for each in spellings if timelines[each]]:
            return found
    return []


def latest_spelling(timeline: Timeline, snapshot: MirrorSnapshot) -> str:
    states = (state for states in timeline.values() for state in states if state.releases)
    return max(states, key=lambda state: state.since or snapshot.oldest).releases[-1].name
