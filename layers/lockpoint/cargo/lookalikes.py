"""Crate names that a reader could take for another crate's."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache, lru_cache
from importlib.resources import files

_FILLERS = ("rs", "rust")
_SHORTEST = 4  # nearly every shorter name is one letter from another
_LONG = 10  # from this length, two wrong letters pass unnoticed


@cache
def well_known_names() -> list[str]:
    """The 500 crates with the most dependents in a sample of one eighth of the index, in February 2025."""
    return files(__package__).joinpath("well_known_crates.txt").read_text().split()


def _words(name: str) -> list[str]:
    words = name.lower().replace("_", "-").split("-")
    return [each for each in words if each not in _FILLERS] or words


def are_related(name: str, other: str) -> bool:
    """Whether two names read as parts of one project, as `serde` and `serde_derive`, or `gix-ref` and `gix-url`, do."""
    first, second = sorted((_words(name)[0], _words(other)[0]), key=len)
    return first == second or (len(first) >= _SHORTEST and first in second)


def _shared_length(one: str, other: str) -> int:
    return next((n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))


def _differ_by_a_slip(one: str, other: str) -> bool:
    """Whether one letter was added, dropped, changed or swapped with the next."""
    start = _shared_length(one, other)
    end = _shared_length(one[start:][::-1], other[start:][::-1])
    left, right = one[start : len(one) - end], other[start : len(other) - end]
    allowed = 2 if min(len(one), len(other)) >= _LONG else 1
    return max(len(left), len(right)) <= allowed or (len(left) == 2 and left == right[::-1])


@lru_cache(maxsize=1 << 13)
def _readings(name: str) -> tuple[tuple[str, ...], set[str]]:
    """A name's words in any order, and its letters with and without the fillers."""
    words = _words(name)
    return tuple(sorted(words)), {"".join(words), name.lower().replace("-", "").replace("_", "")}


class KnownNames:
    """The well-known crates, and a project's own `names`."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = dict.fromkeys([*names, *well_known_names()])
        self._by_words: dict[tuple[str, ...], str] = {}
        self._by_length: defaultdict[int, dict[str, str]] = defaultdict(dict)
        for each in self._names:
            words, spellings = _readings(each)
            self._by_words[words] = each
            for letters in spellings:
                self._by_length[len(letters)][letters] = each

    def resembled_by(self, name: str) -> str | None:
        """The known name that `name` could pass for, unless it is known itself."""
        if name in self._names:
            return None
        words = _words(name)
        letters = "".join(words)
        lengths = (len(letters) + step for step in (0, 1, -1, 2, -2))
        near = (each for length in lengths if length >= _SHORTEST for each in self._by_length.get(length, {}).items())
        slips = (known for other, known in near if _differ_by_a_slip(letters, other))
        return self._by_words.get(tuple(sorted(words))) or next(slips, None)
